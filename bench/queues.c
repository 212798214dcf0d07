/* What a command costs: on the host, on the device, and from enqueuing to its end.
 *
 * usage: bench_queues [DEVICE [MOST_COMMANDS]] */
#include <dunnage/dunnage.h>
#include <dunnage/tools.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { ELEMENTS = 64, TENSORS = 1000, ROUNDS = 21, WARM_UP_NANOSECONDS = 500000000 };

typedef struct bench {
    dunnage_device *device;
    dunnage_queue *queue;
    dunnage_tensor *source, *results[TENSORS];
} bench;

static void must(dunnage_status status)
{
    if (status) {
        fprintf(stderr, "bench_queues: %s\n", dunnage_error_message());
        exit(1);
    }
}

/* Copies of 256 bytes: each from the last one's result, or all from one source. */
static void enqueue(bench *b, size_t count, bool dependent)
{
    for (size_t i = 0; i < count; i++) {
        const dunnage_tensor *source = dependent && i ? b->results[(i - 1) % TENSORS] : b->source;
        must(dunnage_op_copy(b->queue, source, &b->results[i % TENSORS]));
    }
}

static double microseconds_since(uint64_t start)
{
    return (double)(dn_clock_now() - start) / 1e3;
}

/* These each give microseconds. */
typedef double measure(bench *b, size_t count, bool dependent);

static double time_to_enqueue(bench *b, size_t count, bool dependent)
{
    const uint64_t start = dn_clock_now();
    enqueue(b, count, dependent);
    const double time = microseconds_since(start);
    must(dunnage_queue_finish(b->queue));
    return time;
}

static double time_to_submit(bench *b, size_t count, bool dependent)
{
    enqueue(b, count, dependent);
    const uint64_t start = dn_clock_now();
    must(dunnage_queue_flush(b->queue));
    const double time = microseconds_since(start);
    must(dunnage_queue_finish(b->queue));
    return time;
}

static double time_to_the_end(bench *b, size_t count, bool dependent)
{
    const uint64_t start = dn_clock_now();
    enqueue(b, count, dependent);
    must(dunnage_queue_finish(b->queue));
    return microseconds_since(start);
}

static double time_on_device(bench *b, size_t count, bool dependent)
{
    dunnage_event *before, *after;
    uint64_t start, end;
    must(dunnage_queue_timestamp(b->queue, &before));
    enqueue(b, count, dependent);
    must(dunnage_queue_timestamp(b->queue, &after));
    must(dunnage_event_get_times(after, &end, NULL));
    must(dunnage_event_get_times(before, NULL, &start));
    dunnage_event_release(before);
    dunnage_event_release(after);
    return (double)(end - start) / 1e3;
}

static double median(bench *b, measure *time, size_t count, bool dependent)
{
    enum { MOST_ROUNDS = 1001 };
    const size_t rounds = count == 1         ? MOST_ROUNDS
                          : count <= TENSORS ? ROUNDS
                          : count <= 10000   ? 5
                                             : 1;
    double times[MOST_ROUNDS];
    for (size_t i = 0; i < rounds; i++)
        times[i] = time(b, count, dependent);
    return dn_sort_for_median(rounds, times);
}

static void print_host_time(bench *b, const char *what, measure *time)
{
    const double apart = median(b, time, TENSORS, false), chained = median(b, time, TENSORS, true);
    printf("%s, on the host: independent %.2f µs each, dependent %.2f µs\n", what, apart / TENSORS,
           chained / TENSORS);
}

static double peak_mebibytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (double)usage.ru_maxrss / 1024;
}

static void set_up(bench *b, const char *id)
{
    must(dunnage_device_open(id, NULL, &b->device));
    must(dunnage_queue_create(b->device, NULL, &b->queue));
    must(dunnage_tensor_create(b->device, DUNNAGE_INT32, DUNNAGE_LIST(ELEMENTS), NULL, &b->source));
    int32_t values[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++)
        values[i] = i;
    must(dunnage_tensor_write(b->queue, b->source, values, sizeof values));
    time_to_the_end(b, TENSORS, false);
    for (const uint64_t start = dn_clock_now(); dn_clock_now() - start < WARM_UP_NANOSECONDS;)
        time_to_the_end(b, TENSORS, true);
}

/* Returns whether a chain of copies, over cleared results, carried the source to its end. */
static bool check_and_tear_down(bench *b)
{
    for (size_t i = 0; i < TENSORS; i++)
        must(dunnage_tensor_write(b->queue, b->results[i], (int32_t[ELEMENTS]){0}, ELEMENTS * 4));
    enqueue(b, TENSORS, true);
    int32_t values[ELEMENTS];
    must(dunnage_tensor_read(b->queue, b->results[TENSORS - 1], values, sizeof values));
    bool right = true;
    for (int i = 0; i < ELEMENTS; i++)
        right &= values[i] == i;
    for (size_t i = 0; i < TENSORS; i++)
        dunnage_tensor_release(b->results[i]);
    dunnage_tensor_release(b->source);
    dunnage_queue_release(b->queue);
    dunnage_device_release(b->device);
    return right;
}

int main(int argc, char **argv)
{
    bench b = {0};
    setvbuf(stdout, NULL, _IOLBF, 0);
    set_up(&b, argc > 1 ? argv[1] : NULL);
    const size_t most = argc > 2 ? strtoul(argv[2], NULL, 10) : 1000000;
    dunnage_device_info info = {.struct_size = sizeof info};
    must(dunnage_device_describe(b.device, &info));
    printf("%s (%s), copies of %d bytes\n", info.name, info.driver, ELEMENTS * 4);

    const double apart = median(&b, time_on_device, TENSORS, false);
    const double chained = median(&b, time_on_device, TENSORS, true);
    printf("%d on the device: independent %.0f µs, dependent %.0f µs, %.1f times as long\n",
           TENSORS, apart, chained, chained / apart);
    print_host_time(&b, "enqueue", time_to_enqueue);
    print_host_time(&b, "record and submit", time_to_submit);
    printf("enqueue, submit and wait for one: %.1f µs\n", median(&b, time_to_the_end, 1, false));

    printf("%10s %16s %14s %18s\n", "commands", "independent, µs", "dependent, µs",
           "peak memory, MiB");
    for (size_t count = TENSORS; count <= most; count *= 10) {
        const double each_apart = median(&b, time_to_the_end, count, false) / (double)count;
        const double each_chained = median(&b, time_to_the_end, count, true) / (double)count;
        printf("%10zu %15.2f %13.2f %18.1f\n", count, each_apart, each_chained, peak_mebibytes());
    }
    if (check_and_tear_down(&b))
        return 0;
    fputs("bench_queues: the results are wrong\n", stderr);
    return 1;
}
