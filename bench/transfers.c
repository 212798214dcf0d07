/* Dunnage's half of the transfer benchmark, which transfers.py alternates with PyTorch's. It
 * answers each line of its input with one of JSON, in which times are seconds.
 *
 *     bench_transfers DEVICE THREADS LARGEST_BYTES
 *
 * A line is "CASE BYTES", for one of the cases at the end. */
#include <dunnage/dunnage.h>
#include <dunnage/tools.h>

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_SAMPLES = 301, FRAMES = 48, COMPUTE_FRAMES = 12, STREAM_ROUNDS = 3 };

/* An idle GPU, and its link, run at a fraction of their speed. */
static const double warm_up_seconds = 0.5, case_seconds = 0.05;

static dunnage_device *device;
static dunnage_queue *queue;

static void require(bool condition, const char *message)
{
    if (!condition) {
        fprintf(stderr, "bench_transfers: %s\n", message);
        exit(EXIT_FAILURE);
    }
}

static void check(dunnage_status status)
{
    require(!status, dunnage_error_message());
}

static double now(void)
{
    return (double)dn_clock_now() * 1e-9;
}

typedef struct buffers {
    int64_t size;
    uint8_t *source, *back; /* From malloc. */
    dunnage_tensor *local, *other;
    int copies; /* The compute of one frame. */
} buffers;

static double median_seconds(void (*run)(buffers *), buffers *with)
{
    double samples[MOST_SAMPLES];
    size_t count = 0;
    run(with);
    for (const double end = now() + case_seconds;
         count < MOST_SAMPLES && (count < 3 || now() < end);) {
        const double start = now();
        run(with);
        samples[count++] = now() - start;
    }
    return dn_sort_for_median(count, samples);
}

static dunnage_tensor *create(int64_t size, dunnage_memory_kind kind)
{
    dunnage_tensor *tensor;
    check(dunnage_tensor_create(device, DUNNAGE_UINT8, 1, &size,
                                DUNNAGE_OPTIONS(dunnage_tensor_options, .memory = kind), &tensor));
    return tensor;
}

static void write_ordinary(buffers *with)
{
    check(dunnage_tensor_write(queue, with->local, with->source, (size_t)with->size));
    check(dunnage_queue_finish(queue));
}

static void read_ordinary(buffers *with)
{
    check(dunnage_tensor_read(queue, with->local, with->back, (size_t)with->size));
}

static void round_trip(buffers *with)
{
    check(dunnage_tensor_write(queue, with->local, with->source, (size_t)with->size));
    read_ordinary(with);
}

static void upload_other(buffers *with)
{
    check(dunnage_queue_transfer(queue, with->other, with->local));
    check(dunnage_queue_finish(queue));
}

static void download_other(buffers *with)
{
    check(dunnage_queue_transfer(queue, with->local, with->other));
    check(dunnage_queue_finish(queue));
}

static void allocate_100(buffers *with)
{
    for (int i = 0; i < 100; i++)
        dunnage_tensor_release(create(with->size, DUNNAGE_MEMORY_DEVICE));
}

static void check_arrived(const buffers *with)
{
    require(memcmp(with->source, with->back, (size_t)with->size) == 0, "the bytes changed");
    memset(with->back, 0, (size_t)with->size);
}

static void time_ordinary(buffers with)
{
    with.local = create(with.size, DUNNAGE_MEMORY_DEVICE);
    const double up = median_seconds(write_ordinary, &with);
    const double down = median_seconds(read_ordinary, &with);
    const double both = median_seconds(round_trip, &with);
    check_arrived(&with);
    dunnage_tensor_release(with.local);
    printf("{\"up\": %g, \"down\": %g, \"round_trip\": %g, \"allocation\": %g}\n", up, down, both,
           median_seconds(allocate_100, &with) / 100);
}

/* `other` holds the source's bytes. */
static void time_pinned(buffers *with, double set_up)
{
    with->local = create(with->size, DUNNAGE_MEMORY_DEVICE);
    const double up = median_seconds(upload_other, with);
    check(dunnage_op_fill(queue, with->other, dunnage_integer(0)));
    const double down = median_seconds(download_other, with);
    check(dunnage_tensor_read(queue, with->other, with->back, (size_t)with->size));
    check_arrived(with);
    dunnage_tensor_release(with->local);
    dunnage_tensor_release(with->other);
    printf("{\"up\": %g, \"down\": %g, \"set_up\": %g}\n", up, down, set_up);
}

static void time_host_kind(buffers with)
{
    const double start = now();
    with.other = create(with.size, DUNNAGE_MEMORY_HOST);
    const double set_up = now() - start;
    check(dunnage_tensor_write(queue, with.other, with.source, (size_t)with.size));
    time_pinned(&with, set_up);
}

static void time_wrapped(buffers with)
{
    uint8_t *lent = malloc((size_t)with.size);
    require(lent, "out of memory");
    memcpy(lent, with.source, (size_t)with.size);
    const double start = now();
    const dunnage_status status = dunnage_tensor_wrap_host(device, DUNNAGE_UINT8, 1, &with.size,
                                                           NULL, lent, NULL, &with.other);
    if (status == DUNNAGE_UNSUPPORTED) {
        puts("{}");
    } else {
        check(status);
        time_pinned(&with, now() - start);
    }
    free(lent);
}

/* Copies of the input, and then its start as the output. */
static dunnage_status work(void *context, dunnage_queue *on, dunnage_tensor *const *inputs,
                           dunnage_tensor **outputs)
{
    buffers *with = context;
    if (with->copies == 0)
        return DUNNAGE_OK;
    for (int i = 0; i < with->copies; i++)
        check(dunnage_op_copy(on, inputs[0], &with->other));
    dunnage_tensor *start;
    check(dunnage_tensor_slice(with->other, 0, 0, dunnage_tensor_element_count(outputs[0]), 1,
                               &start));
    const dunnage_status status = dunnage_op_copy(on, start, &outputs[0]);
    dunnage_tensor_release(start);
    return status;
}

static double time_frames(dunnage_stream *stream, buffers *with, int frames)
{
    const double start = now();
    for (int frame = 0; frame < frames; frame++) {
        check(dunnage_stream_submit(stream, work, with));
        if (dunnage_stream_is_full(stream))
            check(dunnage_stream_receive(stream));
    }
    while (dunnage_stream_pending(stream))
        check(dunnage_stream_receive(stream));
    /* With no compute, no output waits for the uploads. */
    check(dunnage_queue_finish(dunnage_stream_queue(stream)));
    return (now() - start) / frames;
}

static double time_compute(buffers *with, dunnage_tensor *output)
{
    const double start = now();
    for (int frame = 0; frame < COMPUTE_FRAMES; frame++)
        check(work(with, queue, &with->local, &output));
    check(dunnage_queue_finish(queue));
    return (now() - start) / COMPUTE_FRAMES;
}

/* Frames lie in the slots already, as a decoder that writes through a mapping leaves them. */
static void time_stream(buffers with, int64_t output_size, double compute_over_transfer)
{
    const dunnage_port input = {sizeof input, NULL, DUNNAGE_UINT8, 1, &with.size};
    const dunnage_port output = {sizeof output, NULL, DUNNAGE_UINT8, 1, &output_size};
    dunnage_stream *stream;
    check(dunnage_stream_create(device, 1, &input, 1, &output, NULL, &stream));
    with.local = create(with.size, DUNNAGE_MEMORY_DEVICE);
    with.other = create(with.size, DUNNAGE_MEMORY_DEVICE);
    dunnage_tensor *result = create(output_size, DUNNAGE_MEMORY_DEVICE);
    write_ordinary(&with);
    for (int slot = 0; slot < 3; slot++) {
        check(dunnage_tensor_write(queue, dunnage_stream_input(stream, 0), with.source,
                                   (size_t)with.size));
        time_frames(stream, &with, 1);
    }

    const double probe = time_frames(stream, &with, COMPUTE_FRAMES);
    with.copies = 8;
    time_compute(&with, result);
    const int copies = 1 + (int)(8 * compute_over_transfer * probe / time_compute(&with, result));
    double transfer[STREAM_ROUNDS], compute[STREAM_ROUNDS], frame[STREAM_ROUNDS];
    for (int round = 0; round < STREAM_ROUNDS; round++) {
        with.copies = 0;
        transfer[round] = time_frames(stream, &with, FRAMES);
        with.copies = copies;
        compute[round] = time_compute(&with, result);
        frame[round] = time_frames(stream, &with, FRAMES);
    }
    printf("{\"output_bytes\": %" PRId64 ", \"transfer\": %g, \"compute\": %g, \"frame\": %g}",
           output_size, dn_sort_for_median(STREAM_ROUNDS, transfer),
           dn_sort_for_median(STREAM_ROUNDS, compute), dn_sort_for_median(STREAM_ROUNDS, frame));
    check(dunnage_tensor_read(queue, dunnage_stream_output(stream, 0), with.back,
                              (size_t)output_size));
    check_arrived(&(buffers){output_size, with.source, .back = with.back});
    dunnage_tensor_release(with.local);
    dunnage_tensor_release(with.other);
    dunnage_tensor_release(result);
    dunnage_stream_release(stream);
}

static void time_streams(buffers with)
{
    static const struct {
        int64_t shrinkage;
        double compute_over_transfer;
    } shapes[] = {{64, 0.5}, {64, 1}, {64, 2}, {1, 1}};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        fputs(i ? ", " : "{\"shapes\": [", stdout);
        time_stream(with, with.size / shapes[i].shrinkage, shapes[i].compute_over_transfer);
    }
    puts("]}");
}

static uint64_t bytes_across_bus(void)
{
    dunnage_counters counters = {.struct_size = sizeof counters};
    check(dunnage_device_get_counters(device, &counters));
    return counters.uploaded_bytes + counters.downloaded_bytes;
}

/* Answers once it is under way, and again when an empty line has stopped it. */
static void loop(void (*run)(buffers *), buffers with)
{
    with.local = create(with.size, DUNNAGE_MEMORY_DEVICE);
    with.other = create(with.size, DUNNAGE_MEMORY_DEVICE);
    write_ordinary(&with);
    run(&with);
    puts("{}");
    const uint64_t before = bytes_across_bus();
    const double start = now();
    int64_t turns = 0;
    do {
        run(&with);
        turns++;
    } while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) == 0);
    require(getchar() == '\n', "expected an empty line");
    printf("{\"seconds\": %g, \"turns\": %" PRId64 ", \"crossed\": %" PRIu64 "}\n", now() - start,
           turns, bytes_across_bus() - before);
    dunnage_tensor_release(with.local);
    dunnage_tensor_release(with.other);
}

static void copy_on_device(buffers *with)
{
    for (int i = 0; i < 16; i++)
        check(dunnage_op_copy(queue, with->local, &with->other));
    check(dunnage_queue_finish(queue));
}

static void loop_resident(buffers with)
{
    loop(copy_on_device, with);
}

static void loop_round_trips(buffers with)
{
    loop(round_trip, with);
}

static void warm_up(buffers with)
{
    with.local = create(with.size, DUNNAGE_MEMORY_DEVICE);
    for (const double end = now() + warm_up_seconds; now() < end;)
        round_trip(&with);
    dunnage_tensor_release(with.local);
    puts("{}");
}

static const struct {
    const char *name;
    void (*answer)(buffers with);
} cases[] = {
    {"warm_up", warm_up},
    {"host", time_host_kind},
    {"wrapped", time_wrapped},
    {"ordinary", time_ordinary},
    {"streams", time_streams},
    {"resident", loop_resident},
    {"round_trips", loop_round_trips},
};

static void serve(const buffers *all, char *request)
{
    const size_t length = strcspn(request, " ");
    buffers with = *all;
    with.size = strtoll(request + length, NULL, 10);
    require(with.size > 0 && with.size <= all->size, "a size is out of range");
    request[length] = '\0';
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(request, cases[i].name) == 0) {
            cases[i].answer(with);
            return;
        }
    }
    require(false, "there is no such case");
}

int main(int argc, char **argv)
{
    require(argc == 4, "expected DEVICE THREADS LARGEST_BYTES");
    const long long threads = strtoll(argv[2], NULL, 10), largest = strtoll(argv[3], NULL, 10);
    require(threads >= 0 && threads <= 1024 && largest > 0 && largest % 8 == 0,
            "a number is out of range");
    check(dunnage_device_open(
        argv[1], DUNNAGE_OPTIONS(dunnage_device_options, .threads = (int)threads), &device));
    check(dunnage_queue_create(device, NULL, &queue));

    const size_t size = (size_t)largest;
    uint64_t *words = malloc(size);
    const buffers all = {largest, (uint8_t *)words, .back = malloc(size)};
    require(all.source && all.back, "out of memory");
    for (size_t i = 0; i < size / sizeof *words; i++)
        words[i] = (i + 1) * 0x9e3779b97f4a7c15;
    memset(all.back, 0xff, size);

    setvbuf(stdout, NULL, _IOLBF, 0);
    for (char request[64]; fgets(request, sizeof request, stdin);)
        serve(&all, request);

    free(all.source);
    free(all.back);
    dunnage_queue_release(queue);
    dunnage_device_release(device);
    return EXIT_SUCCESS;
}
