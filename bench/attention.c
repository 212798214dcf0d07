/* The time of attention on a device, with each result held to the CPU backend's.
 *
 * usage: bench_attention [DEVICE [WORD]]
 *
 * It is sized for a GPU. With a word, only the cases whose names hold it are run. The calls take
 * copies of the keys and the values in turn, as a model's layers would, and each waits for the one
 * before. Cases without pages or a causal mask are also timed as a product, a softmax and a
 * product. */
#include "replays.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MOST_COPIES = 32, ROTATED_BYTES = 256 << 20, PAGE_TOKENS = 16, MOST_COMPARED = 128 };

typedef struct problem {
    const char *name;
    int64_t sequences, heads, key_heads, size, queries;
    int64_t length, capacity; /* With pages. Further sequences are evenly shorter. */
    bool causal, single;      /* The latter is for float32, and not float16. */
} problem;

static const problem problems[] = {
    {"decode 135M", 1, 9, 3, 64, 1, 64, .capacity = 256},
    {"decode 1B", 1, 32, 8, 64, 1, 64, .capacity = 256},
    {"decode 8B", 1, 32, 8, 128, 1, 1, .capacity = 256},
    {"decode 8B", 1, 32, 8, 128, 1, 128, .capacity = 256},
    {"decode 8B", 1, 32, 8, 128, 1, 512, .capacity = 512},
    {"decode 8B", 1, 32, 8, 128, 1, 600, .capacity = 1024},
    {"decode 8B", 1, 32, 8, 128, 1, 4160, .capacity = 8192},
    {"decode 8B", 1, 32, 8, 128, 1, 32768, .capacity = 32768},
    {"decode 1B", 16, 32, 8, 64, 1, 512, .capacity = 512},
    {"decode 1B", 16, 32, 8, 64, 1, 2048, .capacity = 2048},
    {"prefill 8B", 1, 32, 8, 128, 512, 512, 512, .causal = true},
    {"prefill 8B", 1, 32, 8, 128, 512, 4096, 4096, .causal = true},
    {"prefill 1B", 1, 32, 8, 64, 512, 512, 512, .causal = true},
    {"prefill Gemma", 1, 8, 4, 256, 512, 512, 512, .causal = true},
    {"MiniLM, float32", 1, 12, 12, 32, 128, 128, .single = true},
    {"ViT-B/16, float32", 1, 12, 12, 64, 197, 197, .single = true},
    {"ViT-B/16, float32", 32, 12, 12, 64, 197, 197, .single = true},
    {"ViT-B/16", 1, 12, 12, 64, 197, .length = 197},
    {"ViT-B/16", 32, 12, 12, 64, 197, .length = 197},
    {"long", 1, 16, 16, 64, 4096, .length = 4096},
};

typedef struct operands {
    dunnage_tensor *q, *k, *v, *table, *result;
} operands;

/* From -1 to 1, and the same on each device. */
static dunnage_tensor *random_tensor(dunnage_queue *queue, uint64_t seed, bool single, int rank,
                                     const int64_t *shape)
{
    dunnage_tensor *levels, *tensor;
    dunnage_device *device = dunnage_queue_device(queue);
    must(dunnage_tensor_create(device, DUNNAGE_FLOAT16, rank, shape, NULL, &levels));
    const size_t size = dunnage_tensor_byte_count(levels);
    uint16_t *bits = allocate(size);
    for (size_t i = 0; i < size / 2; i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        bits[i] = (uint16_t)(seed >> 48 & 0x8bff) | 0x3000;
    }
    must(dunnage_tensor_write(queue, levels, bits, size));
    free(bits);
    tensor = NULL;
    must(dunnage_op_cast(queue, levels, single ? DUNNAGE_FLOAT32 : DUNNAGE_FLOAT16, NULL, &tensor));
    dunnage_tensor_release(levels);
    return tensor;
}

static int64_t length_of(const problem *p, int64_t sequence)
{
    return p->length - p->length * sequence / p->sequences;
}

static dunnage_tensor *create_table(dunnage_queue *queue, const problem *p)
{
    const int64_t columns = 1 + p->capacity / PAGE_TOKENS;
    dunnage_tensor *table;
    must(dunnage_tensor_create(dunnage_queue_device(queue), DUNNAGE_INT32,
                               DUNNAGE_LIST(p->sequences, columns), NULL, &table));
    int32_t *numbers = allocate(dunnage_tensor_byte_count(table));
    for (int64_t i = 0; i < p->sequences * columns; i++) {
        const int64_t sequence = i / columns, column = i % columns;
        numbers[i] =
            (int32_t)(column ? (column - 1) * p->sequences + sequence : length_of(p, sequence));
    }
    must(dunnage_tensor_write(queue, table, numbers, dunnage_tensor_byte_count(table)));
    free(numbers);
    return table;
}

static operands create_operands(dunnage_queue *queue, const problem *p)
{
    const int64_t plain[] = {p->sequences, p->key_heads, p->length, p->size};
    const int64_t pool[] = {p->sequences * ((p->length + PAGE_TOKENS - 1) / PAGE_TOKENS),
                            PAGE_TOKENS, p->key_heads, p->size};
    return (operands){random_tensor(queue, 1, p->single,
                                    DUNNAGE_LIST(p->sequences, p->heads, p->queries, p->size)),
                      random_tensor(queue, 2, p->single, 4, p->capacity ? pool : plain),
                      random_tensor(queue, 3, p->single, 4, p->capacity ? pool : plain),
                      p->capacity ? create_table(queue, p) : NULL, NULL};
}

static void release_all(size_t count, dunnage_tensor *const *tensors)
{
    for (size_t i = 0; i < count; i++)
        dunnage_tensor_release(tensors[i]);
}

static void attend(dunnage_queue *queue, const problem *p, operands *o)
{
    must(dunnage_op_attention(
        queue, o->q, o->k, o->v,
        DUNNAGE_OPTIONS(dunnage_attention_options, .causal = p->causal, .page_table = o->table),
        &o->result));
}

/* The results of the last few queries, as float32 on the host. Releases the operands. */
static float *finish(dunnage_queue *queue, operands *o, size_t *count)
{
    dunnage_tensor *last, *real = NULL;
    must(dunnage_tensor_slice(o->result, 2, -MOST_COMPARED, INT64_MAX, 1, &last));
    must(dunnage_op_cast(queue, last, DUNNAGE_FLOAT32, NULL, &real));
    *count = dunnage_tensor_byte_count(real) / sizeof(float);
    float *values = allocate(*count * sizeof *values);
    must(dunnage_tensor_read(queue, real, values, *count * sizeof *values));
    release_all(7, (dunnage_tensor *[]){o->q, o->k, o->v, o->table, o->result, last, real});
    return values;
}

static bool agrees_with_cpu(dunnage_queue *queue, dunnage_queue *cpu, const problem *p, operands *o)
{
    operands reference = create_operands(cpu, p);
    attend(cpu, p, &reference);
    size_t count;
    float *found = finish(queue, o, &count), *expected = finish(cpu, &reference, &count);
    bool right = true;
    /* Tensor cores round each weight to float16, and the values are up to 1. */
    const float slack = p->single ? 1e-5F : 0x1p-11F;
    for (size_t i = 0; i < count; i++)
        right &= fabsf(found[i] - expected[i]) <= slack + 1e-3F * fabsf(expected[i]);
    free(found);
    free(expected);
    return right;
}

static double time_attention(dunnage_queue *queue, const problem *p, operands *o)
{
    dunnage_recording *recording;
    must(dunnage_recording_create(dunnage_queue_device(queue), &recording));
    const int calls = p->queries * p->sequences > 500 ? 2 : MOST_COPIES;
    const size_t size = 2 * dunnage_tensor_byte_count(o->k);
    operands copies[MOST_COPIES];
    int count = 0;
    attend(queue, p, o);
    for (; count < calls && (size_t)count * size < ROTATED_BYTES; count++) {
        copies[count] = (operands){o->q, .table = o->table, .result = o->result};
        must(dunnage_op_copy(queue, o->k, &copies[count].k));
        must(dunnage_op_copy(queue, o->v, &copies[count].v));
    }
    for (int i = 0; i < calls; i++)
        attend(dunnage_recording_queue(recording), p, &copies[i % count]);
    for (int i = 0; i < count; i++)
        release_all(2, (dunnage_tensor *[]){copies[i].k, copies[i].v});
    return time_replays(queue, recording) / calls;
}

static double time_three_ops(dunnage_queue *queue, const problem *p, const operands *o)
{
    dunnage_recording *recording;
    must(dunnage_recording_create(dunnage_queue_device(queue), &recording));
    dunnage_queue *into = dunnage_recording_queue(recording);
    dunnage_tensor *turned, *scores = NULL, *result = NULL;
    must(dunnage_tensor_permute(o->k, DUNNAGE_LIST(0, 1, 3, 2), &turned));
    const int calls = p->queries * p->sequences > 500 ? 2 : MOST_COPIES;
    for (int i = 0; i < calls; i++) {
        must(dunnage_op_matmul(into, o->q, turned, &scores));
        must(dunnage_op_softmax(into, scores, -1, &scores));
        must(dunnage_op_matmul(into, scores, o->v, &result));
    }
    release_all(3, (dunnage_tensor *[]){turned, scores, result});
    return time_replays(queue, recording) / calls;
}

static bool run_problem(dunnage_queue *queue, dunnage_queue *cpu, const problem *p)
{
    operands o = create_operands(queue, p);
    double tokens = 0;
    for (int64_t i = 0; i < p->sequences; i++)
        tokens += (double)(p->capacity ? length_of(p, i) : p->length);
    const double time = time_attention(queue, p, &o), elements = 2 * tokens * (double)p->size;
    printf("| %s | %" PRId64 " | %" PRId64 " | %" PRId64 " | %.1f | %.0f | %.2f | ", p->name,
           p->sequences, p->queries, p->length, time / 1e3,
           elements * (double)p->key_heads * (p->single ? 4 : 2) / time,
           elements * (double)(p->heads * p->queries) * (p->causal ? 1 : 2) / time / 1e3);
    if (!p->capacity)
        printf("%.1f ", time_three_ops(queue, p, &o) / 1e3);
    const bool right = agrees_with_cpu(queue, cpu, p, &o);
    puts(right ? "|" : "| WRONG");
    fflush(stdout);
    return right;
}

int main(int argc, char **argv)
{
    dunnage_device *devices[2];
    dunnage_queue *queues[2];
    for (int i = 0; i < 2; i++) {
        must(dunnage_device_open(i ? "cpu" : argc > 1 ? argv[1] : "auto", NULL, &devices[i]));
        must(dunnage_queue_create(devices[i], NULL, &queues[i]));
    }
    puts("| Case | Sequences | Queries | Keys | µs | GB/s | TFLOPS | Three ops, µs |\n"
         "|---|---|---|---|---|---|---|---|");
    bool right = true;
    for (size_t i = 0; i < sizeof problems / sizeof *problems; i++) {
        if (argc < 3 || strstr(problems[i].name, argv[2]))
            right &= run_problem(queues[0], queues[1], &problems[i]);
    }
    for (int i = 0; i < 2; i++) {
        dunnage_queue_release(queues[i]);
        dunnage_device_release(devices[i]);
    }
    return !right;
}
