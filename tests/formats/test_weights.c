/* The C API, and loading by each route. tests/weights has the formats, from their own writers. */
#include "support/bytes.h"
#include "support/files.h"

#include "base/thread.h"

#include <dunnage/tools.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

/* Sizes on either side of a chunk and a piece, which together go round the ring. */
static const int64_t sizes[] = {1, 0, 512 * KIB - 1, 3, 5 * MIB + 77, 256, 512 * KIB, 2 * MIB, 0};
static const char *const names[] = {"a", "b", "c", "d", "e", "f", "g", "h", "i"};
enum { COUNT = sizeof sizes / sizeof *sizes, ROWS = 6, COLUMNS = 3000 };

static void save_noise(const test_device *on, const char *path)
{
    dunnage_tensor *tensors[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        uint8_t *data = noise(sizes[i], i);
        tensors[i] = new_bytes(on, sizes[i], DUNNAGE_MEMORY_DEVICE);
        write_bytes(on, tensors[i], data);
        free(data);
    }
    assert_ok(dunnage_weights_save(path, COUNT, names, tensors, NULL));
    release_tensors(COUNT, tensors);
}

static dunnage_weights *open_noise(const test_device *on)
{
    dunnage_weights *weights;
    save_noise(on, "noise.safetensors");
    assert_ok(dunnage_weights_open("noise.safetensors", &weights));
    return weights;
}

static void assert_noise(const test_device *on, dunnage_tensor **tensors)
{
    for (size_t i = 0; i < COUNT; i++) {
        uint8_t *data = noise(sizes[i], i);
        assert_int_equal(dunnage_tensor_byte_count(tensors[i]), sizes[i]);
        if (sizes[i])
            assert_holds(on, tensors[i], data);
        free(data);
    }
    release_tensors(COUNT, tensors);
}

/* "grid" holds each element's own position. */
static dunnage_weights *open_grid(const test_device *on)
{
    dunnage_tensor *flat = vector_from(on->queue, (int64_t)ROWS * COLUMNS, 0), *grid;
    assert_ok(dunnage_tensor_reshape(flat, DUNNAGE_LIST(ROWS, COLUMNS), &grid));
    assert_ok(
        dunnage_weights_save("grid.safetensors", 1, (const char *[]){"grid"}, &grid,
                             DUNNAGE_OPTIONS(dunnage_weights_save_options, .metadata_count = 1,
                                             .metadata_keys = (const char *[]){"format"},
                                             .metadata_values = (const char *[]){"pt"})));
    RELEASE(flat, grid);
    dunnage_weights *weights;
    assert_ok(dunnage_weights_open("grid.safetensors", &weights));
    return weights;
}

static void assert_box(const test_device *on, const dunnage_tensor *tensor, int64_t top,
                       int64_t left, int64_t rows, int64_t columns)
{
    static int32_t found[ROWS * COLUMNS];
    assert_memory_equal(dunnage_tensor_shape(tensor), ((int64_t[]){rows, columns}), 16);
    assert_ok(dunnage_tensor_read(on->queue, tensor, found, (size_t)(rows * columns * 4)));
    for (int64_t i = 0; i < rows * columns; i++)
        assert_int_equal(found[i], (top + i / columns) * COLUMNS + left + i % columns);
}

typedef struct watcher {
    dn_thread thread;
    uint64_t calls, done, total, patience;
    bool orderly;
} watcher;

static dunnage_status watch(void *context, uint64_t done, uint64_t total)
{
    watcher *seen = context;
    seen->orderly &= dn_thread_equal(seen->thread, dn_thread_self()) &&
                     (seen->calls++ ? done > seen->done && total == seen->total : done == 0);
    seen->done = done;
    seen->total = total;
    return done > seen->patience ? DUNNAGE_TIMEOUT : DUNNAGE_OK;
}

static dunnage_status load_watched(const dunnage_weights *weights, dunnage_device *device,
                                   watcher *seen, dunnage_tensor **tensors)
{
    seen->thread = dn_thread_self();
    seen->orderly = true;
    return dunnage_weights_load_all(
        weights, device,
        DUNNAGE_OPTIONS(dunnage_weights_load_options, .progress = watch, .context = seen), tensors);
}

static dunnage_heap_usage usage_of(const test_device *on, uint32_t heap)
{
    dunnage_heap_usage usage = {.struct_size = sizeof usage};
    assert_ok(dunnage_device_get_heap_usage(on->device, heap, &usage));
    return usage;
}

static void every_tensor_arrives_with_any_number_of_threads(void **state)
{
    dunnage_weights *weights = open_noise(*state);
    uint64_t total = 0;
    for (size_t i = 0; i < COUNT; i++)
        total += (uint64_t)sizes[i];
    for (int threads = 1; threads <= 7; threads += 6) {
        test_device on = reopen_test_device(*state, (dunnage_device_options){.threads = threads});
        dunnage_tensor *tensors[COUNT];
        watcher seen = {.patience = UINT64_MAX};
        assert_ok(load_watched(weights, on.device, &seen, tensors));
        assert_true(seen.orderly && seen.done == total && seen.total == total);
        assert_int_equal(counters_of(on.device).uploaded_bytes, total);
        assert_int_equal(counters_of(on.device).staging_copies > 0, is_discrete(&on));
        assert_noise(&on, tensors);
        close_test_device(&on);
    }
    dunnage_weights_release(weights);
}

static void a_load_that_stops_leaves_nothing(void **state)
{
    dunnage_weights *weights = open_noise(*state);
    dunnage_tensor *tensors[COUNT] = {0}, *const untouched[COUNT] = {0};
    test_device on = reopen_test_device(
        *state, (dunnage_device_options){.threads = 3, .memory_budget = 4 * MIB});
    assert_fails(dunnage_weights_load_all(weights, on.device, NULL, tensors), DUNNAGE_OUT_OF_MEMORY,
                 "of the budget");
    close_test_device(&on);

    on = reopen_test_device(*state, (dunnage_device_options){.threads = 3});
    watcher seen = {.patience = MIB};
    assert_fails(load_watched(weights, on.device, &seen, tensors), DUNNAGE_TIMEOUT, "cancelled");
    assert_memory_equal(tensors, untouched, sizeof tensors);
    dunnage_device_trim(on.device);
    for (uint32_t heap = 0; heap < table_of(&on).heap_count; heap++)
        assert_int_equal(usage_of(&on, heap).used_bytes, 0);

    assert_ok(dunnage_weights_load_all(weights, on.device, NULL, tensors));
    assert_noise(&on, tensors);
    close_test_device(&on);
    dunnage_weights_release(weights);
}

/* One at a time, each of these would get a block of 4 MiB, in which no other fits. */
static void blocks_are_sized_to_what_is_coming(void **state)
{
    enum { COPIES = 12, SIZE = 2 * MIB + 300 * KIB };
    dunnage_weights *weights = open_noise(*state);
    test_device on = reopen_test_device(*state, (dunnage_device_options){0});
    dunnage_weights_part parts[COPIES];
    dunnage_tensor *tensors[COPIES];
    const int64_t start = 0, end = SIZE;
    for (size_t i = 0; i < COPIES; i++)
        parts[i] = (dunnage_weights_part){sizeof *parts, "e", 1, &start, .ends = &end};
    assert_ok(dunnage_weights_load_parts(weights, on.device, COPIES, parts, NULL, tensors));

    dunnage_tensor_placement placement = {.struct_size = sizeof placement};
    assert_ok(dunnage_tensor_get_placement(tensors[0], &placement));
    assert_in_range(usage_of(&on, table_of(&on).types[placement.type].heap).held_bytes,
                    COPIES * SIZE, COPIES * SIZE / 10 * 11);
    release_tensors(COPIES, tensors);
    close_test_device(&on);
    dunnage_weights_release(weights);
}

/* So large that it has a ring of its own, where the driver can import one. */
static void a_large_load_keeps_little_host_memory(void **state)
{
    enum { COPIES = 80, INDEX = 4 };
    if (!is_discrete(*state))
        skip();
    dunnage_weights *weights = open_noise(*state);
    test_device on = reopen_test_device(*state, (dunnage_device_options){.threads = 3});
    dunnage_weights_part parts[COPIES];
    dunnage_tensor *tensors[COPIES];
    int64_t starts[COPIES];
    for (int64_t i = 0; i < COPIES; i++) {
        starts[i] = i;
        parts[i] = (dunnage_weights_part){sizeof *parts, names[INDEX], 1, &starts[i],
                                          .ends = &sizes[INDEX]};
    }
    assert_ok(dunnage_weights_load_parts(weights, on.device, COPIES, parts, NULL, tensors));

    uint64_t held = 0;
    for (uint32_t heap = 0; heap < table_of(&on).heap_count; heap++)
        held += usage_of(&on, heap).held_bytes;
    assert_in_range(held, COPIES * (sizes[INDEX] - COPIES), COPIES * sizes[INDEX] + 80 * MIB);
    uint8_t *data = noise(sizes[INDEX], INDEX);
    for (size_t i = 0; i < COPIES; i++)
        assert_holds(&on, tensors[i], data + i);
    free(data);
    release_tensors(COPIES, tensors);
    close_test_device(&on);
    dunnage_weights_release(weights);
}

static dunnage_status cut_file_short(void *context, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    return truncate(context, MIB) ? DUNNAGE_INVALID_ARGUMENT : DUNNAGE_OK;
}

static void a_replaced_file_keeps_its_bytes_and_a_truncated_one_fails(void **state)
{
    const test_device *on = *state;
    dunnage_weights *old = open_noise(on);
    dunnage_tensor *tensors[COUNT];
    assert_ok(dunnage_weights_save("noise.safetensors", 0, NULL, NULL, NULL));
    assert_ok(dunnage_weights_load_all(old, on->device, NULL, tensors));
    assert_noise(on, tensors);
    dunnage_weights_release(old);

    dunnage_weights *weights = open_noise(on);
#ifdef _WIN32 /* It lets no one truncate a mapped file. */
    assert_int_not_equal(cut_file_short("noise.safetensors", 0, 0), DUNNAGE_OK);
#else
    assert_fails(dunnage_weights_load_all(weights, on->device,
                                          DUNNAGE_OPTIONS(dunnage_weights_load_options,
                                                          cut_file_short, "noise.safetensors"),
                                          tensors),
                 DUNNAGE_IO_ERROR, "has changed since it was opened");
    assert_fails(dunnage_weights_load(weights, on->device, "a", tensors), DUNNAGE_IO_ERROR,
                 "has changed");
#endif
    dunnage_weights_release(weights);
}

static const struct {
    int axes;
    int64_t starts[2], ends[2];
    int64_t top, left, rows, columns;
} boxes[] = {
    {0, .rows = ROWS, COLUMNS},
    {1, {2}, {5}, 2, 0, 3, COLUMNS},
    {2, {0, 1000}, {INT64_MAX, 2500}, 0, 1000, ROWS, 1500},
    {2, {-2, -1}, {99, INT64_MAX}, 4, COLUMNS - 1, 2, 1},
    {2, {3, INT64_MIN}, {4, 7}, 3, 0, 1, 7},
    {1, {4}, {2}, 0, 0, 0, COLUMNS},
};
enum { BOX_COUNT = sizeof boxes / sizeof *boxes };

static dunnage_weights_part part_for(size_t box)
{
    return (dunnage_weights_part){sizeof(dunnage_weights_part), "grid", boxes[box].axes,
                                  boxes[box].starts, .ends = boxes[box].ends};
}

static void slices_are_loaded_alone(void **state)
{
    const test_device *on = *state;
    dunnage_weights *weights = open_grid(on);
    dunnage_weights_part parts[BOX_COUNT];
    dunnage_tensor *tensors[BOX_COUNT];
    uint64_t expected = counters_of(on->device).uploaded_bytes;
    for (size_t i = 0; i < BOX_COUNT; i++) {
        parts[i] = part_for(i);
        expected += (uint64_t)(boxes[i].rows * boxes[i].columns * 4);
    }
    assert_ok(dunnage_weights_load_parts(weights, on->device, BOX_COUNT, parts, NULL, tensors));
    dunnage_weights_release(weights);
    assert_int_equal(counters_of(on->device).uploaded_bytes, expected);
    for (size_t i = 0; i < BOX_COUNT; i++)
        assert_box(on, tensors[i], boxes[i].top, boxes[i].left, boxes[i].rows, boxes[i].columns);
    release_tensors(BOX_COUNT, tensors);
}

/* x + constant, with x zero. The graph takes the weights over, and is all that keeps them open. */
static void assert_constant(const test_device *on, dunnage_weights *weights, size_t box)
{
    dunnage_graph *graph;
    dunnage_tensor *constant, *x, *sum = NULL;
    const dunnage_weights_part part = part_for(box);
    assert_ok(dunnage_graph_create(on->device, NULL, &graph));
    assert_ok(box ? dunnage_weights_add_constant_part(weights, graph, &part, &constant)
                  : dunnage_weights_add_constant(weights, graph, "grid", &constant));
    dunnage_weights_release(weights);
    assert_ok(dunnage_graph_add_input(graph, "x", DUNNAGE_INT32, DUNNAGE_LIST(1), &x));
    assert_ok(dunnage_op_binary(dunnage_graph_queue(graph), DUNNAGE_ADD, x, constant, &sum));
    assert_ok(dunnage_graph_add_output(graph, "sum", sum));

    dunnage_program *program;
    dunnage_graph_report report = {.struct_size = sizeof report};
    assert_ok(dunnage_graph_compile(graph, &program));
    assert_ok(dunnage_program_describe(program, &report));
    assert_true(report.weights_bytes <= dunnage_tensor_byte_count(constant) + 256);
    vector_fill(on->queue, dunnage_program_input(program, 0), 0, 1, 0);
    assert_ok(dunnage_program_run(on->queue, program));
    assert_box(on, dunnage_program_output(program, 0), boxes[box].top, boxes[box].left,
               boxes[box].rows, boxes[box].columns);
    RELEASE(constant, x, sum);
    dunnage_graph_release(graph);
    dunnage_program_release(program);
}

static void a_graph_takes_any_slice_as_a_constant(void **state)
{
    for (size_t box = 0; box < BOX_COUNT; box++)
        assert_constant(*state, open_grid(*state), box);
}

/* The grid as the one member of a zip archive: as it is, or in every way that needs decoding. */
static dunnage_weights *open_zipped_grid(bool decoded)
{
    static struct {
        char header[128];
        uint32_t elements[ROWS * COLUMNS];
    } npy;
    static uint8_t stream[2 * sizeof npy];
    memset(npy.header, ' ', sizeof npy.header);
    memcpy(npy.header, "\x93NUMPY\1\0\x76\0", 10);
    sprintf(npy.header + 10, "{'descr': '%ci4', 'fortran_order': %s, 'shape': (%d, %d)}",
            decoded ? '>' : '<', decoded ? "True" : "False", ROWS, COLUMNS);
    for (uint32_t i = 0; i < ROWS * COLUMNS; i++)
        npy.elements[i] = decoded ? __builtin_bswap32(i % ROWS * COLUMNS + i / ROWS) : i;

    /* zlib puts two bytes before the deflated ones, and four after. */
    uLongf stream_size = sizeof stream;
    assert_int_equal(compress(stream, &stream_size, (const Bytef *)&npy, sizeof npy), Z_OK);
    const dn_bytes stored =
        decoded ? (dn_bytes){stream + 2, stream_size - 6} : (dn_bytes){&npy, sizeof npy};
    const uint32_t sizes_and_name[] = {(uint32_t)crc32(0, (const Bytef *)&npy, sizeof npy),
                                       (uint32_t)stored.size,
                                       sizeof npy,
                                       8,
                                       0,
                                       0,
                                       0};
    const uint32_t directory_position = 30 + (uint32_t)stored.size;
    const dn_bytes parts[] = {
        {(char[30]){"PK\3\4"}, 30},
        stored,
        {(char[16]){'P', 'K', 1, 2, [10] = decoded ? Z_DEFLATED : 0}, 16},
        {sizes_and_name, sizeof sizes_and_name},
        {"\0\0grid.npy", 10},
        {(char[16]){'P', 'K', 5, 6, [10] = 1}, 16},
        {&directory_position, 4},
        {"\0", 2},
    };
    dunnage_weights *weights;
    assert_ok(dn_file_write("grid.npz", sizeof parts / sizeof *parts, parts));
    assert_ok(dunnage_weights_open("grid.npz", &weights));
    assert_int_equal(unlink("grid.npz"), 0);
    return weights;
}

static void an_npz_gives_constants_however_it_is_stored(void **state)
{
    for (size_t box = 0; box < BOX_COUNT; box++) {
        assert_constant(*state, open_zipped_grid(false), box);
        assert_constant(*state, open_zipped_grid(true), box);
    }
}

static void a_packed_constant_stays_packed(void **state)
{
    /* A GGUF file of "w", two rows of one block of Q8_0: a float16 scale, and 32 integers. */
    static const uint8_t file[96 + 2 * 34] = {
        'G',       'G',      'U',      'F',         3, [8] = 1, [24] = 1,     [32] = 'w', 2,
        [37] = 32, [45] = 2, [53] = 8, [97] = 0x3c, 3, 4,       [131] = 0x40, 5,          0xff};
    const test_device *on = *state;
    dunnage_weights *weights;
    dunnage_graph *graph;
    dunnage_tensor *w, *turned, *x, *y = NULL;
    assert_ok(dn_weights_parse((dn_bytes){file, sizeof file}, &weights));
    assert_ok(dunnage_graph_create(on->device, NULL, &graph));
    assert_ok(dunnage_weights_add_constant(weights, graph, "w", &w));
    assert_string_equal(dunnage_tensor_packing(w, NULL), "Q8_0");
    assert_ok(dunnage_tensor_permute(w, DUNNAGE_LIST(1, 0), &turned));
    assert_ok(dunnage_graph_add_input(graph, "x", DUNNAGE_FLOAT32, DUNNAGE_LIST(1, 32), &x));
    assert_ok(dunnage_op_matmul(dunnage_graph_queue(graph), x, turned, &y));
    assert_ok(dunnage_graph_add_output(graph, "y", y));

    dunnage_program *program;
    const float input[32] = {10, 1};
    float output[2];
    assert_ok(dunnage_graph_compile(graph, &program));
    assert_ok(
        dunnage_tensor_write(on->queue, dunnage_program_input(program, 0), input, sizeof input));
    assert_ok(dunnage_program_run(on->queue, program));
    assert_ok(
        dunnage_tensor_read(on->queue, dunnage_program_output(program, 0), output, sizeof output));
    assert_true(output[0] == 34 && output[1] == 98);
    RELEASE(w, turned, x, y);
    dunnage_program_release(program);
    dunnage_graph_release(graph);
    dunnage_weights_release(weights);
}

static void tensors_are_described_by_index_and_by_name(void **state)
{
    const test_device *on = *state;
    dunnage_weights *weights = open_grid(on);
    dunnage_weights_tensor found = {.struct_size = sizeof found};
    dunnage_tensor *tensor;
    assert_string_equal(dunnage_weights_format(weights), "safetensors");
    assert_int_equal(dunnage_weights_tensor_count(weights), 1);
    assert_int_equal(dunnage_weights_tensor_index(weights, "grid"), 0);
    assert_true(dunnage_weights_tensor_index(weights, "gri") == DUNNAGE_NOT_FOUND);
    assert_ok(dunnage_weights_describe_named(weights, "grid", &found));
    assert_string_equal(found.type, "int32");
    assert_true(found.supported && found.rank == 2 && found.shape[1] == COLUMNS);
    assert_int_equal(found.byte_count, ROWS * COLUMNS * 4);

    assert_fails(dunnage_weights_describe_tensor(weights, 1, &found), DUNNAGE_OUT_OF_RANGE,
                 "index is 1");
    assert_fails(dunnage_weights_load(weights, on->device, "gone", &tensor), DUNNAGE_OUT_OF_RANGE,
                 "no tensor 'gone'");
    assert_fails(dunnage_weights_load(weights, NULL, "grid", &tensor), DUNNAGE_INVALID_ARGUMENT,
                 "device is NULL");
    assert_fails(dunnage_weights_load_parts(weights, on->device, 1,
                                            DUNNAGE_OPTIONS(dunnage_weights_part, "grid", 3), NULL,
                                            &tensor),
                 DUNNAGE_INVALID_ARGUMENT, "sliced_axes is 3");
    dunnage_weights_release(weights);
}

static void metadata_is_read_by_key_and_kind(void **state)
{
    static const char configuration[] =
        "{\"layers\": 2, \"tied\": true, \"rope\": {\"base\": 0.5}}";
    dunnage_weights *weights = open_grid(*state);
    dunnage_weights_release(weights);
    assert_true(dn_system_rename("grid.safetensors", "model.safetensors"));
    assert_ok(dn_file_write("config.json", 1, &(dn_bytes){configuration, strlen(configuration)}));
    assert_ok(dunnage_weights_open(".", &weights));

    int64_t integer = 7;
    double real;
    const char *text;
    assert_fails(dunnage_weights_get_integer(weights, "config.heads", &integer),
                 DUNNAGE_OUT_OF_RANGE, "no 'config.heads'");
    assert_fails(dunnage_weights_get_integer(weights, "config.rope.base", &integer),
                 DUNNAGE_BAD_FILE, "is a real number; expected an integer");
    assert_int_equal(integer, 7);
    assert_ok(dunnage_weights_get_integer(weights, "config.tied", &integer));
    assert_int_equal(integer, 1);
    assert_ok(dunnage_weights_get_real(weights, "config.layers", &real));
    assert_true(real == 2);
    assert_ok(dunnage_weights_get_text(weights, "format", &text));
    assert_string_equal(text, "pt");
    assert_int_equal(dunnage_weights_metadata_count(weights), 4);
    assert_string_equal(dunnage_weights_metadata_key(weights, 3), "config.rope.base");
    assert_null(dunnage_weights_metadata_key(weights, 4));
    assert_true(dunnage_weights_metadata(weights, "config.rope.base")->real == 0.5);
    dunnage_weights_release(weights);
}

static void saving_refuses_names_that_no_reader_could_take(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *one = vector_of(on->queue, 1), *tensors[] = {one, one};
    assert_fails(dunnage_weights_save("no", 2, (const char *[]){"a", "a"}, tensors, NULL),
                 DUNNAGE_INVALID_ARGUMENT, "'a' is repeated");
    assert_fails(dunnage_weights_save("no", 2, (const char *[]){"a", "\xff"}, tensors, NULL),
                 DUNNAGE_INVALID_ARGUMENT, "is not UTF-8");
    assert_int_equal(access("no", F_OK), -1);
    RELEASE(one);
}

int main(void)
{
    const struct CMUnitTest by_route[] = {
        cmocka_unit_test(every_tensor_arrives_with_any_number_of_threads),
        cmocka_unit_test(a_load_that_stops_leaves_nothing),
        cmocka_unit_test(a_large_load_keeps_little_host_memory),
        cmocka_unit_test(a_replaced_file_keeps_its_bytes_and_a_truncated_one_fails),
        cmocka_unit_test(slices_are_loaded_alone),
    };
    const struct CMUnitTest others[] = {
        cmocka_unit_test(blocks_are_sized_to_what_is_coming),
        cmocka_unit_test(a_graph_takes_any_slice_as_a_constant),
        cmocka_unit_test(an_npz_gives_constants_however_it_is_stored),
        cmocka_unit_test(a_packed_constant_stays_packed),
        cmocka_unit_test(tensors_are_described_by_index_and_by_name),
        cmocka_unit_test(metadata_is_read_by_key_and_kind),
        cmocka_unit_test(saving_refuses_names_that_no_reader_could_take),
    };
    if (enter_fresh_folder(NULL))
        return EXIT_FAILURE;
    const int failed = RUN_ON_PROFILES(by_route) | RUN_ON_DEVICES(others);
    return failed | leave_fresh_folder(NULL);
}
