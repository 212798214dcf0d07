/* How fast products of a few rows read their weights, beside a plain copy on the same device.
 *
 * usage: bench_products [DEVICE [CASE...]]
 *
 * A case is WEIGHTS,ROWS,INPUT[,COLUMNS,DEPTH]: Q4_K,1,float32, say. The weights are a float type,
 * a block format, or int4 or int8 with a float16 scale for every 32. They lie as [COLUMNS, DEPTH],
 * by default 14336 × 4096, or the other way round if the name ends in ".T". The products take
 * copies of them in turn, so that no cache holds them, and each waits for the one before. The input
 * is a float type, or int8 for float32 with that precision. */
#include "replays.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_COPIES = 256,
    LEAST_PRODUCTS = 64,
    BLOCK = 32,
    CHECKED_COLUMNS = 8,
    ROTATED_BYTES = 512 << 20
};

typedef struct bench {
    dunnage_device *device;
    dunnage_queue *queue;
    double copy_speed; /* Bytes read and written in a nanosecond. */
} bench;

typedef struct product {
    char weights[32], input[32];
    int64_t rows, columns, depth;
    bool transposed;
    bool rounded; /* The input is float32, and may be rounded to int8. */
} product;

static dunnage_dtype dtype_named(const char *name)
{
    for (dunnage_dtype dtype = 1; dn_dtype_kind(dtype); dtype++) {
        if (strcmp(dunnage_dtype_name(dtype), name) == 0)
            return dtype;
    }
    return DUNNAGE_DTYPE_DEFAULT;
}

/* Random bytes without bit 6, so that whichever of them are a float's exponent, it is below 2. */
static dunnage_tensor *random_tensor(const bench *b, dunnage_dtype dtype, int64_t rows,
                                     int64_t columns)
{
    static uint64_t state = 1;
    dunnage_tensor *tensor;
    must(dunnage_tensor_create(b->device, dtype, DUNNAGE_LIST(rows, columns), NULL, &tensor));
    const size_t size = dunnage_tensor_byte_count(tensor);
    uint8_t *bytes = allocate(size);
    for (size_t i = 0; i < size; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        bytes[i] = (uint8_t)(state >> 56) & 0xbf;
    }
    must(dunnage_tensor_write(b->queue, tensor, bytes, size));
    free(bytes);
    return tensor;
}

/* Replaces the tensor by a view or a result that was made of it. */
static void replace(dunnage_tensor **tensor, dunnage_tensor **made)
{
    dunnage_tensor_release(*tensor);
    *tensor = *made;
    *made = NULL;
}

static dunnage_tensor *copy_of(const bench *b, const dunnage_tensor *tensor)
{
    dunnage_tensor *copy = NULL;
    must(dunnage_op_copy(b->queue, tensor, &copy));
    return copy;
}

/* New copies of the stored values and their scales, which may be NULL, as [DEPTH, COLUMNS]. */
static dunnage_tensor *weights_from(const bench *b, const product *p, const dunnage_tensor *stored,
                                    const dunnage_tensor *scales)
{
    dunnage_tensor *weights = copy_of(b, stored), *made = NULL;
    if (scales) {
        dunnage_tensor *scale = copy_of(b, scales);
        const dunnage_quantization *blocked = DUNNAGE_OPTIONS(
            dunnage_quantization, .scale = scale, .axis = !p->transposed, .block = BLOCK);
        must(dunnage_tensor_with_quantization(weights, blocked, &made));
        dunnage_tensor_release(scale);
        replace(&weights, &made);
    } else if (!dtype_named(p->weights)) {
        must(dunnage_tensor_with_packing(weights, p->weights, &made));
        replace(&weights, &made);
    }
    must(dunnage_tensor_permute(weights, DUNNAGE_LIST(!p->transposed, p->transposed), &made));
    replace(&weights, &made);
    return weights;
}

/* Returns how many copies there are, and sets the bytes of one. */
static int make_weights(const bench *b, const product *p, dunnage_tensor **copies, uint64_t *size)
{
    const dunnage_dtype dtype = dtype_named(p->weights);
    int64_t elements = 1, bytes = 1;
    if (!dtype)
        must(dunnage_packing_get_block(p->weights, &elements, &bytes));
    const int64_t stored_shape[] = {p->columns, p->depth / elements * bytes};
    const int64_t scale_shape[] = {p->columns, (p->depth + BLOCK - 1) / BLOCK};
    dunnage_tensor *stored =
        random_tensor(b, dtype ? dtype : DUNNAGE_UINT8, stored_shape[p->transposed],
                      stored_shape[!p->transposed]);
    dunnage_tensor *scales = NULL;
    if (dtype && dn_dtype_kind(dtype) != 'f')
        scales = random_tensor(b, DUNNAGE_FLOAT16, scale_shape[p->transposed],
                               scale_shape[!p->transposed]);

    *size = dunnage_tensor_byte_count(stored) + (scales ? dunnage_tensor_byte_count(scales) : 0);
    int count = 0;
    while (count < MOST_COPIES && (uint64_t)count * *size < ROTATED_BYTES)
        copies[count++] = weights_from(b, p, stored, scales);
    dunnage_tensor_release(stored);
    dunnage_tensor_release(scales);
    return count;
}

static double time_copy(const bench *b)
{
    enum { COPIES = 8 };
    dunnage_tensor *source = random_tensor(b, DUNNAGE_UINT8, 1, ROTATED_BYTES / 2),
                   *copy = copy_of(b, source);
    dunnage_recording *recording;
    must(dunnage_recording_create(b->device, &recording));
    for (int i = 0; i < COPIES; i++)
        must(dunnage_op_copy(dunnage_recording_queue(recording), source, &copy));
    dunnage_tensor_release(source);
    dunnage_tensor_release(copy);
    return ROTATED_BYTES / (time_replays(b->queue, recording) / COPIES);
}

/* The last few columns of a matrix, or all of it, as float32 on the host. */
static float *read_columns(const bench *b, const dunnage_tensor *matrix, int64_t count)
{
    dunnage_tensor *columns, *real = NULL;
    must(dunnage_tensor_slice(matrix, 1, -count, INT64_MAX, 1, &columns));
    must(dn_dtype_kind(dunnage_tensor_dtype(matrix)) == 'f'
             ? dunnage_op_cast(b->queue, columns, DUNNAGE_FLOAT32, NULL, &real)
             : dunnage_op_dequantize(b->queue, columns, DUNNAGE_FLOAT32, &real));
    float *values = allocate(dunnage_tensor_byte_count(real));
    must(dunnage_tensor_read(b->queue, real, values, dunnage_tensor_byte_count(real)));
    dunnage_tensor_release(columns);
    dunnage_tensor_release(real);
    return values;
}

static bool is_right(const bench *b, const product *p, const dunnage_tensor *input,
                     const dunnage_tensor *weights, const dunnage_tensor *result)
{
    float *x = read_columns(b, input, p->depth), *w = read_columns(b, weights, CHECKED_COLUMNS);
    float *y = read_columns(b, result, CHECKED_COLUMNS);
    /* Tensor cores round packed weights to float16. */
    const bool halved = !strcmp(p->input, "float16") && strcmp(p->weights, "float16") != 0;
    const double tolerance = p->rounded ? 1e-2 : halved ? 0x1p-11 : 1e-5;
    bool right = true;
    for (int64_t i = 0; i < p->rows * CHECKED_COLUMNS; i++) {
        double sum = 0, size = 0;
        for (int64_t k = 0; k < p->depth; k++) {
            const double term = (double)x[i / CHECKED_COLUMNS * p->depth + k] *
                                w[k * CHECKED_COLUMNS + i % CHECKED_COLUMNS];
            sum += term;
            size += fabs(term);
        }
        right &= fabs(y[i] - sum) <= tolerance * size;
    }
    free(x);
    free(w);
    free(y);
    return right;
}

static bool run_case(const bench *b, const product *p)
{
    dunnage_tensor *copies[MOST_COPIES], *result;
    uint64_t size;
    const int count = make_weights(b, p, copies, &size);
    dunnage_tensor *input =
        random_tensor(b, p->rounded ? DUNNAGE_FLOAT32 : dtype_named(p->input), p->rows, p->depth);
    const dunnage_matmul_options *options = DUNNAGE_OPTIONS(
        dunnage_matmul_options, .precision = p->rounded ? DUNNAGE_INT8 : DUNNAGE_DTYPE_DEFAULT);
    must(dunnage_tensor_create(b->device, DUNNAGE_FLOAT32, DUNNAGE_LIST(p->rows, p->columns), NULL,
                               &result));
    dunnage_recording *recording;
    must(dunnage_recording_create(b->device, &recording));
    /* A GPU needs many, or the time is that of submitting them. */
    const int products = count * (b->copy_speed > 100 ? (LEAST_PRODUCTS + count - 1) / count : 1);
    for (int i = 0; i < products; i++)
        must(dunnage_op_matmul_with(dunnage_recording_queue(recording), input, copies[i % count],
                                    options, &result));

    const double time = time_replays(b->queue, recording) / products, speed = (double)size / time;
    const bool right = is_right(b, p, input, copies[count - 1], result);
    printf("| %s%s, %" PRId64 " × %" PRId64 " | %" PRId64 " × %s | %.1f | %.1f | %.2f |%s\n",
           p->weights, p->transposed ? ".T" : "", p->columns, p->depth, p->rows, p->input,
           time / 1e3, speed, speed / b->copy_speed, right ? "" : " WRONG");
    for (int i = 0; i < count; i++)
        dunnage_tensor_release(copies[i]);
    dunnage_tensor_release(input);
    dunnage_tensor_release(result);
    return right;
}

static product parse_case(const char *text)
{
    product p = {.columns = 14336, .depth = 4096};
    const int fields = sscanf(text, "%31[^,],%" SCNd64 ",%31[^,],%" SCNd64 ",%" SCNd64, p.weights,
                              &p.rows, p.input, &p.columns, &p.depth);
    if ((fields != 3 && fields != 5) || p.rows < 1 || p.columns < CHECKED_COLUMNS || p.depth < 1) {
        fprintf(stderr, "bench_products: %s is not WEIGHTS,ROWS,INPUT[,COLUMNS,DEPTH]\n", text);
        exit(2);
    }
    p.rounded = strcmp(p.input, "int8") == 0;
    char *suffix = strstr(p.weights, ".T");
    p.transposed = suffix != NULL;
    if (suffix)
        *suffix = '\0';
    return p;
}

int main(int argc, char **argv)
{
    static const char *const usual[] = {
        "float16,1,float16", "float16,1,float32",  "bfloat16,1,float32", "float16.T,1,float16",
        "Q4_0,1,float16",    "Q4_0,1,float32",     "Q4_K,1,float16",     "Q4_K,1,float32",
        "Q6_K,1,float32",    "Q8_0,1,float32",     "int4,1,float16",     "int8,1,float16",
        "float16,4,float16", "float16,16,float16", "Q4_K,16,float16",
    };
    bench b;
    must(dunnage_device_open(argc > 1 ? argv[1] : "auto", NULL, &b.device));
    must(dunnage_queue_create(b.device, NULL, &b.queue));
    b.copy_speed = time_copy(&b);
    printf("A copy moves %.1f GB/s.\n\n| Weights | Input | µs | GB/s | Of copy "
           "|\n|---|---|---|---|---|\n",
           b.copy_speed);

    bool right = true;
    const size_t count = argc > 2 ? (size_t)argc - 2 : sizeof usual / sizeof *usual;
    for (size_t i = 0; i < count; i++) {
        const product p = parse_case(argc > 2 ? argv[i + 2] : usual[i]);
        right &= run_case(&b, &p);
    }
    dunnage_queue_release(b.queue);
    dunnage_device_release(b.device);
    return !right;
}
