/* Times products, convolutions and attention of float16 with tensor cores and without, and compares
 * their results.
 *
 * usage: bench_tensor_cores [DEVICE [SEED [COUNT]]]
 *
 * It takes layers of common networks, and then COUNT shapes that SEED draws. The operands are views
 * of one large tensor of noise. Each repeat takes other weights, and waits for the one before. */
#include <dunnage/dunnage.h>
#include <dunnage/tools.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    NOISE_PERIOD = 1000003, /* In halves. A prime, so that rows do not repeat each other. */
    NOISE_COPIES = 256,
    MOST_REPEATS = 32,
    MOST_DRAWN = 256,
    SAMPLES = 20011,
    ROUNDS = 5,
    TURNS = 4,
    Q4_0_ELEMENTS = 32,
    Q4_0_BYTES = 18,
};

/* A product's weights lie as [COLUMNS, DEPTH], or the other way round, as in a compiled model. So
 * do a convolution's, and its tensors have their channels last. */
typedef enum form { STORED, TURNED, Q4_0, CONVOLUTION, ATTENTION } form;

/* A convolution has `rows` images, and `depth` channels in its input. Attention has `rows` queries
 * and as many keys, in `columns` heads of size `depth`. */
typedef struct layer {
    const char *name;
    form form;
    int64_t rows, depth, columns;
    int64_t height, width, window, stride;
} layer;

static const layer known_layers[] = {
    {"Square", STORED, 4096, 4096, 4096, .stride = 1},
    {"Square", TURNED, 4096, 4096, 4096, .stride = 1},
    {"Prefill", STORED, 512, 4096, 14336, .stride = 1},
    {"Prefill", Q4_0, 512, 4096, 14336, .stride = 1},
    {"Prefill", STORED, 512, 8192, 2048, .stride = 1},
    {"Prefill", STORED, 512, 576, 1536, .stride = 1},
    {"Decoding", STORED, 3, 4096, 14336, .stride = 1},
    {"Decoding", STORED, 16, 4096, 14336, .stride = 1},
    {"Decoding", STORED, 16, 14336, 4096, .stride = 1},
    {"Decoding", Q4_0, 3, 4096, 14336, .stride = 1},
    {"Decoding", Q4_0, 16, 4096, 14336, .stride = 1},
    {"Decoding", Q4_0, 16, 576, 1536, .stride = 1},
    {"ViT", TURNED, 197, 768, 768, .stride = 1},
    {"ViT", TURNED, 197, 768, 3072, .stride = 1},
    {"ViT", TURNED, 197, 3072, 768, .stride = 1},
    {"ViT", TURNED, 6304, 768, 3072, .stride = 1},
    {"ResNet", CONVOLUTION, 1, 3, 64, 224, 224, 7, 2},
    {"ResNet", CONVOLUTION, 1, 64, 64, 56, 56, 3, 1},
    {"ResNet", CONVOLUTION, 1, 256, 1024, 14, 14, 1, 1},
    {"ResNet", CONVOLUTION, 1, 512, 512, 7, 7, 3, 1},
    {"ResNet", CONVOLUTION, 32, 3, 64, 224, 224, 7, 2},
    {"ResNet", CONVOLUTION, 32, 64, 256, 56, 56, 1, 1},
    {"ResNet", CONVOLUTION, 32, 128, 128, 28, 28, 3, 1},
    {"ResNet", CONVOLUTION, 32, 1024, 256, 14, 14, 1, 1},
    {"ResNet", CONVOLUTION, 32, 512, 512, 7, 7, 3, 1},
    {"Upscaler", CONVOLUTION, 1, 64, 64, 1080, 1920, 3, 1},
    {"Attention", ATTENTION, 4096, 64, 16, .stride = 1},
    {"Attention", ATTENTION, 512, 128, 32, .stride = 1},
    {"Attention", ATTENTION, 197, 64, 12, .stride = 1},
    {"Attention", ATTENTION, 50, 32, 12, .stride = 1},
};

enum { KNOWN_LAYERS = sizeof known_layers / sizeof *known_layers };

typedef struct bench {
    dunnage_device *device;
    dunnage_queue *queue;
    dunnage_tensor *halves, *bytes; /* Noise, from which operands are cut. */
    bool software;
} bench;

static void must(dunnage_status status)
{
    if (status) {
        fprintf(stderr, "bench_tensor_cores: %s\n", dunnage_error_message());
        exit(1);
    }
}

static uint32_t draw(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 32);
}

/* Evenly on a logarithmic scale. Three in four are multiples of 8. */
static int64_t draw_extent(uint64_t *state, double least, double most)
{
    const int64_t extent = (int64_t)(least * pow(most / least, draw(state) * 0x1p-32));
    return draw(state) % 4 ? (extent + 7) / 8 * 8 : extent;
}

static layer draw_layer(uint64_t *state)
{
    layer drawn = {"Drawn", draw(state) % 2 ? CONVOLUTION : (form)(draw(state) % 2), .stride = 1};
    const bool window = drawn.form == CONVOLUTION;
    drawn.rows = window ? 1 + draw(state) % 4 : draw_extent(state, 3, 4096);
    drawn.depth = window ? draw_extent(state, 3, 512) : draw_extent(state, 24, 4096);
    drawn.columns = draw_extent(state, 8, window ? 512 : 4096);
    if (window) {
        drawn.height = drawn.width = draw_extent(state, 7, 128);
        drawn.window = draw(state) % 2 ? 3 : 1;
    }
    return drawn;
}

static int64_t weight_count(const layer *l)
{
    return l->depth * l->columns * (l->form == CONVOLUTION ? l->window * l->window : 1);
}

static int64_t result_count(const layer *l)
{
    if (l->form == CONVOLUTION)
        return l->rows * (l->height / l->stride) * (l->width / l->stride) * l->columns;
    return l->rows * l->columns * (l->form == ATTENTION ? l->depth : 1);
}

static double operations_of(const layer *l)
{
    const int64_t products = l->form == ATTENTION ? 2 * l->rows : weight_count(l) / l->columns;
    return 2.0 * (double)result_count(l) * (double)products;
}

/* As halves, from ±1/16 to ±1/4; so are the scales of blocks, which start at even bytes. */
static dunnage_tensor *make_noise(const bench *b, dunnage_dtype dtype)
{
    static uint16_t period[NOISE_PERIOD];
    uint64_t state = 1;
    for (size_t i = 0; i < NOISE_PERIOD; i++)
        period[i] = (uint16_t)((draw(&state) & 0x87ff) + 0x2c00);
    const int64_t count = (int64_t)sizeof period * 8 / dunnage_dtype_bits(dtype);
    dunnage_tensor *once, *repeated, *noise = NULL;
    must(dunnage_tensor_create(b->device, dtype, DUNNAGE_LIST(count), NULL, &once));
    must(dunnage_tensor_write(b->queue, once, period, sizeof period));
    must(dunnage_tensor_restride(once, DUNNAGE_LIST(b->software ? 16 : NOISE_COPIES, count),
                                 (int64_t[]){0, 1}, 0, &repeated));
    must(dunnage_op_copy(b->queue, repeated, &noise));
    dunnage_tensor_release(once);
    dunnage_tensor_release(repeated);
    return noise;
}

static dunnage_tensor *view_of(const dunnage_tensor *noise, int rank, const int64_t *shape,
                               const int64_t *strides, int64_t offset)
{
    dunnage_tensor *view;
    must(dunnage_tensor_restride(noise, rank, shape, strides, offset, &view));
    return view;
}

static dunnage_tensor *weights_of(const bench *b, const layer *l, int repeat)
{
    const int64_t k = l->depth, n = l->columns, w = l->window;
    const int64_t room = (weight_count(l) + 63) / 64 * 64;
    const int64_t offset = repeat % (dunnage_tensor_element_count(b->halves) / room) * room;
    if (l->form == CONVOLUTION)
        return view_of(b->halves, DUNNAGE_LIST(n, k, w, w), (int64_t[]){1, n, w * k * n, k * n},
                       offset);
    if (l->form != Q4_0)
        return view_of(b->halves, DUNNAGE_LIST(k, n),
                       l->form == STORED ? (int64_t[]){1, k} : (int64_t[]){n, 1}, offset);
    const int64_t pitch = k / Q4_0_ELEMENTS * Q4_0_BYTES;
    dunnage_tensor *bytes =
        view_of(b->bytes, DUNNAGE_LIST(n, pitch), (int64_t[]){pitch, 1}, 2 * offset);
    dunnage_tensor *packed, *turned;
    must(dunnage_tensor_with_packing(bytes, "Q4_0", &packed));
    must(dunnage_tensor_permute(packed, DUNNAGE_LIST(1, 0), &turned));
    dunnage_tensor_release(bytes);
    dunnage_tensor_release(packed);
    return turned;
}

static dunnage_tensor *images_of(const dunnage_tensor *storage, const layer *l, int64_t channels,
                                 int64_t stride)
{
    const int64_t height = l->height / stride, width = l->width / stride;
    return view_of(storage, DUNNAGE_LIST(l->rows, channels, height, width),
                   (int64_t[]){height * width * channels, 1, width * channels, channels}, 0);
}

static dunnage_tensor *create_results(const bench *b, const layer *l)
{
    const int64_t count = result_count(l);
    dunnage_tensor *results;
    must(dunnage_tensor_create(b->device, DUNNAGE_FLOAT16, DUNNAGE_LIST(count), NULL, &results));
    return results;
}

static void record_attention(const bench *b, const layer *l, const dunnage_tensor *results,
                             dunnage_queue *queue)
{
    const int64_t shape[] = {1, l->columns, l->rows, l->depth};
    const int64_t strides[] = {0, l->depth, l->columns * l->depth, 1};
    dunnage_tensor *operands[3], *y = view_of(results, 4, shape, strides, 0);
    for (int i = 0; i < 3; i++)
        operands[i] = view_of(b->halves, 4, shape, strides, i * result_count(l));
    /* The noise is so small that the usual scale would weigh all keys alike. */
    must(dunnage_op_attention(queue, operands[0], operands[1], operands[2],
                              DUNNAGE_OPTIONS(dunnage_attention_options, .scale = 8), &y));
    for (int i = 0; i < 3; i++)
        dunnage_tensor_release(operands[i]);
    dunnage_tensor_release(y);
}

static void record_layer(const bench *b, const layer *l, int repeat, const dunnage_tensor *results,
                         dunnage_recording *recording)
{
    dunnage_queue *queue = dunnage_recording_queue(recording);
    if (l->form == ATTENTION) {
        record_attention(b, l, results, queue);
        return;
    }
    dunnage_tensor *weights = weights_of(b, l, repeat), *x, *y;
    if (l->form == CONVOLUTION) {
        const int64_t pads[] = {l->window / 2, l->window / 2}, strides[] = {l->stride, l->stride};
        dunnage_tensor *bias = view_of(b->halves, DUNNAGE_LIST(l->columns), (int64_t[]){1}, 0);
        x = images_of(b->halves, l, l->depth, 1);
        y = images_of(results, l, l->columns, l->stride);
        must(dunnage_op_conv(queue, x, weights, bias,
                             DUNNAGE_OPTIONS(dunnage_window_options, .strides = strides,
                                             .pad_before = pads, .pad_after = pads),
                             &y));
        dunnage_tensor_release(bias);
    } else {
        x = view_of(b->halves, DUNNAGE_LIST(l->rows, l->depth), (int64_t[]){l->depth, 1}, 64);
        y = view_of(results, DUNNAGE_LIST(l->rows, l->columns), (int64_t[]){l->columns, 1}, 0);
        must(dunnage_op_matmul(queue, x, weights, &y));
    }
    dunnage_tensor_release(weights);
    dunnage_tensor_release(x);
    dunnage_tensor_release(y);
}

/* One recording of all the layers compiles their pipelines side by side, and warms the device. */
static void warm_up(const bench *b, size_t count, const layer *layers)
{
    enum { NANOSECONDS = 150000000 };
    dunnage_recording *recording;
    must(dunnage_recording_create(b->device, &recording));
    for (size_t i = 0; i < count; i++) {
        dunnage_tensor *results = create_results(b, &layers[i]);
        record_layer(b, &layers[i], 0, results, recording);
        dunnage_tensor_release(results);
    }
    must(dunnage_recording_finish(recording));
    for (const uint64_t first = dn_clock_now(); dn_clock_now() - first < NANOSECONDS;) {
        must(dunnage_recording_replay(b->queue, recording));
        must(dunnage_queue_finish(b->queue));
    }
    dunnage_recording_release(recording);
}

/* The median time of a layer, in nanoseconds. */
static double time_layer(const bench *b, const layer *l, const dunnage_tensor *results)
{
    const int repeats = b->software ? 1 : (int)fmin(2 + 1e11 / operations_of(l), MOST_REPEATS);
    dunnage_recording *recording;
    must(dunnage_recording_create(b->device, &recording));
    for (int i = 0; i < repeats; i++)
        record_layer(b, l, i, results, recording);
    must(dunnage_recording_finish(recording));

    dunnage_event *marks[ROUNDS + 1];
    for (int i = 0; i <= ROUNDS; i++) {
        must(dunnage_recording_replay(b->queue, recording));
        must(dunnage_queue_timestamp(b->queue, &marks[i]));
    }
    must(dunnage_queue_finish(b->queue));
    double times[ROUNDS];
    uint64_t ends[ROUNDS + 1], unused;
    for (int i = 0; i <= ROUNDS; i++) {
        must(dunnage_event_get_times(marks[i], &unused, &ends[i]));
        dunnage_event_release(marks[i]);
    }
    for (int i = 0; i < ROUNDS; i++)
        times[i] = (double)(ends[i + 1] - ends[i]) / repeats;
    dunnage_recording_release(recording);
    return dn_sort_for_median(ROUNDS, times);
}

/* What one device makes of a layer: its time, and results from all over the destination. */
typedef struct outcome {
    double nanoseconds;
    int64_t count;
    float samples[SAMPLES];
} outcome;

static void run_layer(const bench *b, const layer *l, outcome *found)
{
    dunnage_tensor *results = create_results(b, l), *samples, *wide = NULL;
    found->nanoseconds = time_layer(b, l, results);
    const int64_t step = (dunnage_tensor_element_count(results) / SAMPLES + 1) | 1;
    must(dunnage_tensor_slice(results, 0, 0, INT64_MAX, step, &samples));
    must(dunnage_op_cast(b->queue, samples, DUNNAGE_FLOAT32, NULL, &wide));
    found->count = dunnage_tensor_element_count(wide);
    must(dunnage_tensor_read(b->queue, wide, found->samples, dunnage_tensor_byte_count(wide)));
    dunnage_tensor_release(results);
    dunnage_tensor_release(samples);
    dunnage_tensor_release(wide);
}

/* To within float16's rounding of the largest. */
static bool agree(const outcome *a, const outcome *b)
{
    float largest = 0;
    for (int64_t i = 0; i < b->count; i++)
        largest = fmaxf(largest, fabsf(b->samples[i]));
    bool close = isfinite(largest) && largest > 0;
    for (int64_t i = 0; i < b->count; i++)
        close &= fabsf(a->samples[i] - b->samples[i]) <= largest * 0x1p-9F;
    return close;
}

static void print_row(const layer *l, double with, double without, bool right)
{
    static const char *const forms[] = {[STORED] = "[N, K]", [TURNED] = "[K, N]", [Q4_0] = "Q4_0"};
    printf("| %s | ", l->name);
    if (l->form == CONVOLUTION)
        printf("%" PRId64 " of %" PRId64 "×%" PRId64 ", %" PRId64 " to %" PRId64 ", %" PRId64
               "×%" PRId64,
               l->rows, l->height, l->width, l->depth, l->columns, l->window, l->window);
    else if (l->form == ATTENTION)
        printf("%" PRId64 " heads × %" PRId64 " × %" PRId64, l->columns, l->rows, l->depth);
    else
        printf("%" PRId64 " × %" PRId64 " × %" PRId64 ", %s", l->rows, l->depth, l->columns,
               forms[l->form]);
    const double bytes =
        l->form == Q4_0 ? (double)Q4_0_BYTES / Q4_0_ELEMENTS : 2.0 * (l->form != ATTENTION);
    printf(" | %.1f | %.1f | %.2f | %.1f | %.0f |%s\n", with / 1e3, without / 1e3, without / with,
           operations_of(l) / with / 1e3, bytes * (double)weight_count(l) / with,
           right ? "" : " WRONG");
    fflush(stdout);
}

static bench open_bench(const char *id, bool tensor_cores)
{
    bench b;
    dunnage_device_info info = {.struct_size = sizeof info};
    must(dunnage_device_open(
        id, DUNNAGE_OPTIONS(dunnage_device_options, .no_tensor_cores = !tensor_cores), &b.device));
    must(dunnage_device_describe(b.device, &info));
    if (info.tensor_cores != tensor_cores) {
        fprintf(stderr, "bench_tensor_cores: %s has no tensor cores\n", info.name);
        exit(1);
    }
    must(dunnage_queue_create(b.device, NULL, &b.queue));
    b.software = info.kind == DUNNAGE_DEVICE_SOFTWARE;
    b.halves = make_noise(&b, DUNNAGE_FLOAT16);
    b.bytes = make_noise(&b, DUNNAGE_UINT8);
    return b;
}

static void close_bench(const bench *b)
{
    dunnage_tensor_release(b->halves);
    dunnage_tensor_release(b->bytes);
    dunnage_queue_release(b->queue);
    dunnage_device_release(b->device);
}

int main(int argc, char **argv)
{
    const char *id = argc > 1 ? argv[1] : "vulkan";
    uint64_t state = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
    const size_t drawn = argc > 3 ? strtoul(argv[3], NULL, 10) : 20;
    if (argc > 4 || drawn > MOST_DRAWN) {
        fprintf(stderr, "usage: bench_tensor_cores [DEVICE [SEED [COUNT, up to %d]]]\n",
                MOST_DRAWN);
        return 2;
    }
    const bench sides[] = {open_bench(id, true), open_bench(id, false)};

    /* A software driver takes only the small ones. */
    static layer layers[KNOWN_LAYERS + MOST_DRAWN];
    size_t count = 0;
    for (size_t i = 0; i < KNOWN_LAYERS + drawn; i++) {
        layers[count] = i < KNOWN_LAYERS ? known_layers[i] : draw_layer(&state);
        count += !sides[0].software || operations_of(&layers[count]) < 3e7;
    }
    warm_up(&sides[0], count, layers);
    warm_up(&sides[1], count, layers);

    printf("| Layer | Shape | µs | Without, µs | Gain | TFLOPS | Weights, GB/s |\n"
           "|---|---|---|---|---|---|---|\n");
    bool all_right = true;
    for (size_t i = 0; i < count; i++) {
        static outcome found[2];
        double least[] = {INFINITY, INFINITY};
        for (int turn = 0; turn < (sides[0].software ? 2 : TURNS); turn++) {
            const int side = (turn + 1) / 2 % 2; /* Each goes first as often as the other. */
            run_layer(&sides[side], &layers[i], &found[side]);
            least[side] = fmin(least[side], found[side].nanoseconds);
        }
        const bool right = agree(&found[0], &found[1]);
        print_row(&layers[i], least[0], least[1], right);
        all_right &= right;
    }
    close_bench(&sides[0]);
    close_bench(&sides[1]);
    return !all_right;
}
