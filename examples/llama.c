/* Greedy decoding of Llama, Mistral, Qwen2 and Qwen3 models, from a GGUF file or a Hugging Face
 * folder. It prints the new token ids, a line for each prompt, and its speed on standard error.
 *
 * One program serves every step. Lengths and pages are data, which the cache writes into a table
 * before each run, and a step leaves its tokens on the device for the next. */
#include "llama_model.h"

#include <getopt.h>
#include <time.h>

#define USAGE                                                                                      \
    "usage: llama MODEL --prompt ID,ID,... [--prompt ...] [--count N] [--stop ID]\n"               \
    "             [--device D] [--cache TYPE] [--precision TYPE] [--repeat N]\n"                   \
    "             [--memory-budget BYTES] [--speeds F32,F16,MEMORY,BUS,KERNEL,COPY,WAIT]"

enum {
    MOST_PROMPTS = 64,
    CHUNK = 512,       /* Of a prompt, in one run. */
    LONG_CHUNK = 4096, /* Under a budget, where each run sends the weights again. */
    LEAD = 3,          /* Steps that are queued beyond the one whose tokens are read. */
    PAGE = 16,
};

/* ---- The network. Activations are written as float32, [sequences, tokens, features]. ---- */

/* A program for one shape, and the tensors through which it is told what to do. */
typedef struct step {
    int64_t batch, tokens;
    dunnage_scope *scope; /* Owns the tensors. */
    dunnage_tensor *ids, *table, *slots;
    dunnage_program *program;
} step;

typedef struct network {
    const model *m;
    const step *step;
    dunnage_graph *graph;
    dunnage_scope *scope; /* Its ops add to the graph. */
    dunnage_tensor *cos, *sin;
    int layer;
} network;

static dunnage_tensor *weight(const network *net, const char *gguf, const char *folder,
                              const char *part, bool required)
{
    return find(net->m, net->graph, net->scope, net->layer, gguf, folder, part, required);
}

static dunnage_tensor *widen(const network *net, dunnage_tensor *x)
{
    if (dunnage_tensor_dtype(x) == DUNNAGE_FLOAT32)
        return x;
    return dunnage_tensor_packing(x, NULL) ? DUNNAGE_OP(net->scope, dequantize, x, DUNNAGE_FLOAT32)
                                           : DUNNAGE_OP(net->scope, cast, x, DUNNAGE_FLOAT32, NULL);
}

/* What is about to be multiplied. The cast joins the kernel that computes it. */
static dunnage_tensor *factor(const network *net, dunnage_tensor *x)
{
    return net->m->half_factors ? DUNNAGE_OP(net->scope, cast, x, DUNNAGE_FLOAT16, NULL) : x;
}

/* x × weightsᵀ, which is how both formats store them. */
static dunnage_tensor *product(const network *net, dunnage_tensor *x, const dunnage_tensor *weights)
{
    const dunnage_dtype rounded = net->m->precision == DUNNAGE_INT8 ? DUNNAGE_INT8 : 0;
    const int64_t *shape = dunnage_tensor_shape(x);
    dunnage_tensor *y =
        DUNNAGE_MAKE(net->scope, dunnage_graph_add_tensor, net->graph, DUNNAGE_FLOAT32,
                     DUNNAGE_LIST(shape[0], shape[1], dunnage_tensor_shape(weights)[0]));
    check(dunnage_op_matmul_with(dunnage_scope_queue(net->scope), x,
                                 DUNNAGE_VIEW(net->scope, permute, weights, DUNNAGE_LIST(1, 0)),
                                 DUNNAGE_OPTIONS(dunnage_matmul_options, .precision = rounded),
                                 &y));
    return y;
}

static dunnage_tensor *linear(const network *net, dunnage_tensor *x, const char *gguf,
                              const char *folder)
{
    const dunnage_tensor *weights = weight(net, gguf, folder, "weight", true);
    dunnage_tensor *bias = weight(net, gguf, folder, "bias", false);
    x = product(net, x, weights);
    return bias ? DUNNAGE_OP(net->scope, binary, DUNNAGE_ADD, x, widen(net, bias)) : x;
}

static dunnage_tensor *norm(const network *net, dunnage_tensor *x, const char *gguf,
                            const char *folder)
{
    const dunnage_tensor *scale = weight(net, gguf, folder, "weight", true);
    return DUNNAGE_OP(net->scope, rms_norm, x, scale, -1, net->m->epsilon);
}

/* A projection, as [sequences, heads, tokens, size]. */
static dunnage_tensor *heads(const network *net, dunnage_tensor *x, const char *gguf,
                             const char *folder)
{
    x = DUNNAGE_VIEW(net->scope, reshape, linear(net, x, gguf, folder),
                     DUNNAGE_LIST(net->step->batch, net->step->tokens, -1, net->m->head_size));
    return DUNNAGE_VIEW(net->scope, permute, x, DUNNAGE_LIST(0, 2, 1, 3));
}

static dunnage_tensor *attend(const network *net, dunnage_tensor *x)
{
    const model *m = net->m;
    dunnage_tensor *q = heads(net, x, "attn_q", "self_attn.q_proj");
    dunnage_tensor *k = heads(net, x, "attn_k", "self_attn.k_proj");
    dunnage_tensor *v = heads(net, x, "attn_v", "self_attn.v_proj");
    if (!strcmp(m->family, "qwen3")) {
        q = norm(net, q, "attn_q_norm", "self_attn.q_norm");
        k = norm(net, k, "attn_k_norm", "self_attn.k_norm");
    }
    /* llama.cpp's converter reorders a Llama's rows, so that each rotated pair lies together. */
    const dunnage_rotary_options *pairs = DUNNAGE_OPTIONS(
        dunnage_rotary_options, .interleaved = m->format == GGUF && !strcmp(m->family, "llama"));
    q = factor(net, DUNNAGE_OP(net->scope, rotary, q, net->cos, net->sin, pairs));
    k = DUNNAGE_OP(net->scope, rotary, k, net->cos, net->sin, pairs);

    dunnage_tensor *keys = dunnage_cache_keys(m->cache, net->layer);
    dunnage_tensor *values = dunnage_cache_values(m->cache, net->layer);
    check(dunnage_op_append(dunnage_scope_queue(net->scope), keys, net->step->slots, k));
    check(dunnage_op_append(dunnage_scope_queue(net->scope), values, net->step->slots, v));
    x = DUNNAGE_OP(net->scope, attention, q, keys, values,
                   DUNNAGE_OPTIONS(dunnage_attention_options, .causal = true, .window = m->window,
                                   .page_table = net->step->table));
    x = DUNNAGE_VIEW(net->scope, permute, x, DUNNAGE_LIST(0, 2, 1, 3));
    return linear(net, DUNNAGE_VIEW(net->scope, flatten, x, 2, 3), "attn_output",
                  "self_attn.o_proj");
}

static dunnage_tensor *feed_forward(const network *net, dunnage_tensor *x)
{
    dunnage_tensor *gate = linear(net, x, "ffn_gate", "mlp.gate_proj");
    gate = DUNNAGE_OP(net->scope, unary, DUNNAGE_SILU, gate, NULL);
    x = linear(net, x, "ffn_up", "mlp.up_proj");
    x = DUNNAGE_OP(net->scope, binary, DUNNAGE_MULTIPLY, x, gate);
    return linear(net, factor(net, x), "ffn_down", "mlp.down_proj");
}

/* The new tokens end each sequence, whose length is the table's first column. */
static void find_angles(network *net)
{
    const int64_t tokens = net->step->tokens;
    float from_end[LONG_CHUNK];
    for (int i = 0; i < tokens; i++)
        from_end[i] = (float)(i - tokens);
    dunnage_tensor *x = DUNNAGE_VIEW(net->scope, select, net->step->table, 1, 0);
    x = widen(net, DUNNAGE_VIEW(net->scope, unsqueeze, x, DUNNAGE_LIST(1, 2, 3)));
    x = DUNNAGE_OP(net->scope, binary, DUNNAGE_ADD, x,
                   DUNNAGE_MAKE(net->scope, dunnage_graph_add_constant_copy, net->graph,
                                DUNNAGE_FLOAT32, DUNNAGE_LIST(tokens, 1), from_end));
    x = DUNNAGE_OP(net->scope, binary, DUNNAGE_MULTIPLY, x,
                   DUNNAGE_MAKE(net->scope, dunnage_graph_add_constant, net->graph, DUNNAGE_FLOAT32,
                                DUNNAGE_LIST(net->m->head_size / 2), net->m->frequencies));
    net->cos = DUNNAGE_OP(net->scope, unary, DUNNAGE_COS, x, NULL);
    net->sin = DUNNAGE_OP(net->scope, unary, DUNNAGE_SIN, x, NULL);
}

static double now(void)
{
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Under a budget, it says what the plan promised and what the program then took. */
static dunnage_program *compile_graph(const model *m, dunnage_graph *graph)
{
    const dunnage_device *device = dunnage_queue_device(m->queue);
    const uint64_t available = dunnage_device_available_bytes(device);
    const double start = now();
    dunnage_graph_report plan = {.struct_size = sizeof plan};
    check(dunnage_graph_plan(graph, &plan));
    const double planning = now() - start;
    dunnage_program *program;
    check(dunnage_graph_compile(graph, &program));
    if (m->budget)
        fprintf(stderr,
                "planned in %.2f s: %" PRIu64 " bytes, and it takes %" PRIu64
                "; a run streams %" PRIu64 " bytes of weights, and %" PRIu64 " cross the bus\n",
                planning, plan.peak_bytes, available - dunnage_device_available_bytes(device),
                plan.streamed_bytes, plan.crossing_bytes);
    if (m->speeds)
        fprintf(stderr, "a run should take %.4f s\n", plan.predicted_seconds);
    return program;
}

/* The program reads `ids`, and leaves each sequence's next token in their first column. */
static void compile(const model *m, step *s)
{
    dunnage_graph *graph;
    const dunnage_dtype precision = m->precision == DUNNAGE_INT8 ? 0 : m->precision;
    check(dunnage_graph_create(
        dunnage_queue_device(m->queue),
        DUNNAGE_OPTIONS(dunnage_graph_options, .precision = precision, .speeds = m->speeds),
        &graph));
    network *net = &(network){m, s, graph, open_scope(dunnage_graph_queue(graph)), .layer = -1};
    find_angles(net);
    const dunnage_tensor *embeddings =
        weight(net, "token_embd", "model.embed_tokens", "weight", true);
    dunnage_tensor *x = widen(net, DUNNAGE_OP(net->scope, gather, embeddings, s->ids, 0, NULL));

    for (net->layer = 0; net->layer < m->layers; net->layer++) {
        dunnage_tensor *y = attend(net, factor(net, norm(net, x, "attn_norm", "input_layernorm")));
        x = DUNNAGE_OP(net->scope, binary, DUNNAGE_ADD, y, x);
        y = feed_forward(net, factor(net, norm(net, x, "ffn_norm", "post_attention_layernorm")));
        x = DUNNAGE_OP(net->scope, binary, DUNNAGE_ADD, y, x);
    }

    net->layer = -1;
    x = DUNNAGE_VIEW(net->scope, slice, x, 1, -1, s->tokens, 1);
    x = factor(net, norm(net, x, "output_norm", "model.norm"));
    const dunnage_tensor *head = weight(net, "output", "lm_head", "weight", m->own_head);
    x = DUNNAGE_VIEW(net->scope, select, product(net, x, head ? head : embeddings), 1, 0);
    dunnage_tensor *next = DUNNAGE_VIEW(net->scope, slice, s->ids, 1, 0, 1, 1);
    check(dunnage_op_argmax(dunnage_graph_queue(graph), x, -1, NULL, &next));
    s->program = compile_graph(m, graph);
    dunnage_scope_release(net->scope);
    dunnage_graph_release(graph);
}

/* ---- Generating ---- */

typedef struct request {
    int64_t batch, count, stop;
    int64_t pages; /* The most that a sequence takes. */
    int64_t *prompts[MOST_PROMPTS], lengths[MOST_PROMPTS];
    dunnage_sequence *sequences[MOST_PROMPTS];
    dunnage_tensor *answers; /* A row of tokens for each step, in host memory. */
} request;

static dunnage_tensor *create(dunnage_scope *scope, dunnage_dtype dtype, int64_t rows,
                              int64_t columns)
{
    dunnage_device *device = dunnage_queue_device(dunnage_scope_queue(scope));
    return DUNNAGE_MAKE(scope, dunnage_tensor_create, device, dtype, DUNNAGE_LIST(rows, columns),
                        NULL);
}

static step prepare(const model *m, const request *r, int64_t batch, int64_t tokens)
{
    step s = {batch, tokens, .scope = open_scope(m->queue)};
    s.ids = create(s.scope, DUNNAGE_INT64, batch, tokens);
    s.table = create(s.scope, DUNNAGE_INT32, batch, 1 + r->pages);
    s.slots = create(s.scope, DUNNAGE_INT32, batch, tokens);
    return s;
}

static void release(const step *s)
{
    dunnage_program_release(s->program);
    dunnage_scope_release(s->scope);
}

static void run(const model *m, const step *s, dunnage_sequence **sequences)
{
    check(
        dunnage_cache_extend(m->queue, (size_t)s->batch, sequences, s->tokens, s->table, s->slots));
    check(dunnage_program_run(m->queue, s->program));
}

/* From the first column of `ids` to a row of `rows`. */
static void copy_tokens(dunnage_queue *queue, const step *s, const dunnage_tensor *rows, int64_t i)
{
    dunnage_scope *scope = open_scope(queue);
    dunnage_tensor *row = DUNNAGE_VIEW(scope, select, rows, 0, i);
    check(dunnage_op_copy(queue, DUNNAGE_VIEW(scope, select, s->ids, 1, 0), &row));
    dunnage_scope_release(scope);
}

/* Runs a prompt, and puts the token that follows it in its row of `next`. Returns the seconds that
 * it ran. */
static double prefill(const model *m, request *r, int64_t i, dunnage_tensor *next)
{
    double seconds = 0;
    step s = {0};
    for (int64_t done = 0; done < r->lengths[i]; done += s.tokens) {
        const int64_t chunk = m->budget ? LONG_CHUNK : CHUNK;
        const int64_t tokens = r->lengths[i] - done < chunk ? r->lengths[i] - done : chunk;
        if (tokens != s.tokens) {
            release(&s);
            s = prepare(m, r, 1, tokens);
            compile(m, &s);
        }
        const double start = now();
        check(
            dunnage_tensor_write(m->queue, s.ids, r->prompts[i] + done, tokens * sizeof(int64_t)));
        run(m, &s, &r->sequences[i]);
        check(dunnage_queue_finish(m->queue));
        seconds += now() - start;
    }
    copy_tokens(m->queue, &s, next, i);
    release(&s);
    return seconds;
}

/* Queues a step, which leaves its tokens in their row. Step 0's are the prompts' own. */
static void queue_step(const model *m, request *r, const step *s, int64_t i)
{
    if (i > 0)
        run(m, s, r->sequences);
    copy_tokens(m->queue, s, r->answers, i);
    if (i % 2 == 0) /* Each submission idles the device for a few microseconds. */
        check(dunnage_queue_flush(m->queue));
}

/* A sequence's tokens from `first` to `end`, of the `count` that its line will have. */
static void print(const int64_t *tokens, int64_t stride, int64_t first, int64_t end, int64_t count)
{
    for (int64_t i = first; i < end && i < count; i++)
        printf("%" PRId64 "%c", tokens[i * stride], i + 1 < count ? ',' : '\n');
    fflush(stdout);
}

/* Returns the number of steps. Their tokens are read on a queue of their own, which does not wait
 * for later steps, and the first sequence's are printed as they come. */
static int64_t decode(const model *m, request *r, const step *s, bool printed)
{
    dunnage_queue *reader;
    check(dunnage_queue_create(dunnage_queue_device(m->queue), NULL, &reader));
    dunnage_scope *scope = open_scope(reader);
    int64_t *tokens = allocate((size_t)(r->count * r->batch), sizeof *tokens);
    int64_t counts[MOST_PROMPTS], unfinished = r->batch, done = 0;
    for (int i = 0; i < MOST_PROMPTS; i++)
        counts[i] = r->count;
    for (int64_t queued = 0; unfinished > 0 && done < r->count; done++) {
        while (queued <= done + LEAD && queued < r->count)
            queue_step(m, r, s, queued++);
        int64_t *row = tokens + done * r->batch;
        check(dunnage_tensor_read(reader, DUNNAGE_VIEW(scope, select, r->answers, 0, done), row,
                                  r->batch * sizeof *row));
        for (int64_t i = 0; i < r->batch; i++) {
            if (row[i] == r->stop && done < counts[i]) {
                counts[i] = done + 1;
                unfinished--;
            }
        }
        if (printed)
            print(tokens, r->batch, done, done + 1, counts[0]);
    }
    for (int64_t i = 1; printed && i < r->batch; i++)
        print(tokens + i, r->batch, 0, done, counts[i]);
    free(tokens);
    dunnage_scope_release(scope);
    dunnage_queue_release(reader);
    return done - 1;
}

static void generate(const model *m, request *r, step *s, bool printed)
{
    int64_t prompt_tokens = 0;
    double prompt_seconds = 0;
    if (m->budget) { /* One program at a time has all of it. */
        dunnage_program_release(s->program);
        s->program = NULL;
    }
    for (int64_t i = 0; i < r->batch; i++) {
        check(dunnage_sequence_truncate(r->sequences[i], 0));
        prompt_seconds += prefill(m, r, i, s->ids);
        prompt_tokens += r->lengths[i];
    }

    if (!s->program)
        compile(m, s);
    const double start = now();
    const int64_t decoded = decode(m, r, s, printed) * r->batch;
    fprintf(stderr, "decode: %.1f tokens/s; prefill: %.1f tokens/s\n",
            (double)decoded / (now() - start), (double)prompt_tokens / prompt_seconds);
}

/* ---- The command line ---- */

static int64_t number(const char *text, int64_t least, int64_t most)
{
    char *end;
    const int64_t value = strtoll(text, &end, 10);
    if (end == text || *end || value < least || value > most)
        fail("'%s' is not a number from %" PRId64 " to %" PRId64, text, least, most);
    return value;
}

static void add_prompt(request *r, char *text)
{
    if (r->batch == MOST_PROMPTS)
        fail("there are more than %d prompts", MOST_PROMPTS);
    int64_t *ids = r->prompts[r->batch] = allocate(strlen(text) + 1, sizeof *ids);
    for (char *comma = text; comma; text = comma + 1) {
        if ((comma = strchr(text, ',')))
            *comma = 0;
        ids[r->lengths[r->batch]++] = number(text, 0, INT32_MAX);
    }
    r->batch++;
}

static dunnage_dtype dtype_named(const char *name)
{
    const dunnage_dtype dtypes[] = {DUNNAGE_FLOAT32, DUNNAGE_FLOAT16, DUNNAGE_BFLOAT16,
                                    DUNNAGE_INT8};
    for (int i = 0; i < 4; i++) {
        if (!strcmp(name, dunnage_dtype_name(dtypes[i])))
            return dtypes[i];
    }
    fail("'%s' is not float32, float16, bfloat16 or int8", name);
}

static const dunnage_speeds *read_speeds(char *text)
{
    static dunnage_speeds s = {.struct_size = sizeof s};
    double *const fields[] = {
        &s.float32_flops,        &s.float16_flops,  &s.memory_bytes_per_second,
        &s.bus_bytes_per_second, &s.kernel_seconds, &s.copy_bytes_per_second,
        &s.wait_seconds};
    for (int i = 0; i < 7; i++, text++) {
        *fields[i] = strtod(text, &text);
        if (*text != (i < 6 ? ',' : 0))
            fail("--speeds takes seven numbers, separated by commas");
    }
    return &s;
}

/* The cache has room for the whole request, so its pools stay the tensors that the programs use. */
static void create_cache(model *m, request *r, dunnage_dtype dtype)
{
    int64_t total = 0;
    for (int64_t i = 0; i < r->batch; i++) {
        if (r->lengths[i] + r->count > MOST_TOKENS)
            fail("a prompt and the count together exceed %d tokens", MOST_TOKENS);
        const int64_t pages = (r->lengths[i] + r->count + PAGE - 1) / PAGE;
        r->pages = pages > r->pages ? pages : r->pages;
        total += pages;
    }
    /* By default the entries are as in each format's usual engine: llama.cpp, or transformers. */
    if (!dtype)
        dtype = m->format == GGUF ? DUNNAGE_FLOAT16 : DUNNAGE_FLOAT32;
    check(dunnage_cache_create(
        dunnage_queue_device(m->queue), m->layers, m->key_heads, m->head_size,
        DUNNAGE_OPTIONS(dunnage_cache_options, .dtype = dtype, .page_tokens = PAGE, .pages = total),
        &m->cache));
    for (int64_t i = 0; i < r->batch; i++)
        check(dunnage_sequence_create(m->cache, &r->sequences[i]));
}

int main(int argc, char **argv)
{
    static const struct option options[] = {{"prompt", required_argument, NULL, 'p'},
                                            {"count", required_argument, NULL, 'n'},
                                            {"device", required_argument, NULL, 'd'},
                                            {"cache", required_argument, NULL, 'c'},
                                            {"repeat", required_argument, NULL, 'r'},
                                            {"stop", required_argument, NULL, 's'},
                                            {"precision", required_argument, NULL, 'f'},
                                            {"memory-budget", required_argument, NULL, 'm'},
                                            {"speeds", required_argument, NULL, 'v'},
                                            {0}};
    static model m;
    static request r = {.count = 32, .stop = -1};
    const char *device = "auto";
    dunnage_dtype entries = DUNNAGE_DTYPE_DEFAULT;
    int64_t repeat = 1;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'p')
            add_prompt(&r, optarg);
        else if (option == 'n')
            r.count = number(optarg, 1, MOST_TOKENS);
        else if (option == 's')
            r.stop = number(optarg, 0, INT32_MAX);
        else if (option == 'd')
            device = optarg;
        else if (option == 'c')
            entries = dtype_named(optarg);
        else if (option == 'f')
            m.precision = dtype_named(optarg);
        else if (option == 'm')
            m.budget = (uint64_t)number(optarg, 1, INT64_MAX);
        else if (option == 'v')
            m.speeds = read_speeds(optarg);
        else if (option == 'r')
            repeat = number(optarg, 1, 100);
        else
            fail(USAGE);
    }
    if (optind != argc - 1 || r.batch == 0)
        fail(USAGE);

    dunnage_device *opened;
    check(dunnage_device_open(
        device, DUNNAGE_OPTIONS(dunnage_device_options, .memory_budget = m.budget), &opened));
    check(dunnage_queue_create(opened, NULL, &m.queue));
    dunnage_device_release(opened);
    load(&m, argv[optind]);
    create_cache(&m, &r, entries);
    step one_token = prepare(&m, &r, r.batch, 1);
    r.answers =
        DUNNAGE_MAKE(one_token.scope, dunnage_tensor_create, dunnage_queue_device(m.queue),
                     DUNNAGE_INT64, DUNNAGE_LIST(r.count, r.batch),
                     DUNNAGE_OPTIONS(dunnage_tensor_options, .memory = DUNNAGE_MEMORY_HOST));
    for (int64_t turn = 0; turn < repeat; turn++)
        generate(&m, &r, &one_token, turn == 0);

    /* Closing the device saves its compiled pipelines for the next start. */
    release(&one_token);
    for (int64_t i = 0; i < r.batch; i++) {
        dunnage_sequence_release(r.sequences[i]);
        free(r.prompts[i]);
    }
    dunnage_cache_release(m.cache);
    unload(&m);
    dunnage_queue_release(m.queue);
}
