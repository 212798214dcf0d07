/* A packed tensor's shape counts elements and its view bytes, so each call must know which it
 * means. These are the calls that tests/python/test_packed.py cannot reach. */
#include "support/bytes.h"

#include <dunnage/tools.h>

#include <string.h>

/* Q8_0 takes more bytes than it has elements: a float16 scale, then 32 of int8. */
enum { ROWS = 6, DEPTH = 64, BLOCK = 32, BLOCK_BYTES = 34, PITCH = DEPTH / BLOCK * BLOCK_BYTES };

static int value_at(int64_t row, int64_t k)
{
    return (int)(row * 37 + k) % 200 - 100;
}

static void write_blocks(uint8_t bytes[ROWS][PITCH])
{
    for (int64_t row = 0; row < ROWS; row++) {
        for (int64_t k = 0; k < DEPTH; k++) {
            uint8_t *block = &bytes[row][k / BLOCK * BLOCK_BYTES];
            memcpy(block, &(uint16_t){0x3c00}, 2);
            block[2 + k % BLOCK] = (uint8_t)value_at(row, k);
        }
    }
}

static dunnage_tensor *create_packed(const test_device *on, const char *format, int64_t pitch)
{
    dunnage_tensor *bytes, *packed;
    assert_ok(dunnage_tensor_create(
        on->device, DUNNAGE_UINT8, DUNNAGE_LIST(ROWS, pitch),
        DUNNAGE_OPTIONS(dunnage_tensor_options, .memory = DUNNAGE_MEMORY_SHARED), &bytes));
    assert_ok(dunnage_tensor_with_packing(bytes, format, &packed));
    dunnage_tensor_release(bytes);
    return packed;
}

static dunnage_status check_bytes(void *expected, const dunnage_host_view *view)
{
    const bool right = view->dtype == DUNNAGE_UINT8 && view->shape[1] == PITCH &&
                       memcmp(view->data, expected, (size_t)ROWS * PITCH) == 0;
    return right ? DUNNAGE_OK : DUNNAGE_INVALID_ARGUMENT;
}

static void transfers_are_of_the_bytes(void **state)
{
    const test_device *on = *state;
    uint8_t bytes[ROWS][PITCH], found[ROWS][PITCH];
    write_blocks(bytes);
    dunnage_tensor *w = create_packed(on, "Q8_0", PITCH), *copy = create_packed(on, "Q8_0", PITCH);
    assert_ok(dunnage_tensor_write(on->queue, w, bytes, sizeof bytes));
    assert_ok(dunnage_queue_transfer(on->queue, w, copy));
    assert_ok(dunnage_tensor_read(on->queue, copy, found, sizeof found));
    assert_memory_equal(found, bytes, sizeof bytes);

    void *mapped;
    assert_ok(dunnage_tensor_map(on->queue, copy, DUNNAGE_ACCESS_READ, &mapped));
    assert_memory_equal(mapped, bytes, sizeof bytes);
    assert_ok(dunnage_tensor_unmap(copy));
    assert_ok(dunnage_queue_run_task(
        on->queue, check_bytes, bytes,
        DUNNAGE_OPTIONS(dunnage_task_options, .tensor_count = 1, .tensors = &w,
                        .modes = &(dunnage_access_mode){DUNNAGE_ACCESS_READ})));
    assert_ok(dunnage_queue_finish(on->queue));

    const int64_t strides[] = {DEPTH, 1};
    assert_fails(dunnage_tensor_read(on->queue, w, found, (size_t)ROWS * DEPTH),
                 DUNNAGE_INVALID_ARGUMENT, "expected 408 bytes");
    assert_fails(dunnage_tensor_read_strided(on->queue, w, found, strides), DUNNAGE_UNSUPPORTED,
                 "packed as Q8_0");
    assert_fails(dunnage_tensor_write_strided(on->queue, w, bytes, strides), DUNNAGE_UNSUPPORTED,
                 "packed as Q8_0");
    dunnage_tensor *other = create_packed(on, "MXFP4", PITCH);
    assert_fails(dunnage_queue_transfer(on->queue, w, other), DUNNAGE_INVALID_ARGUMENT,
                 "to is packed as MXFP4");
    RELEASE(w, copy, other);
}

static void flattening_counts_elements(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *w = create_packed(on, "Q8_0", PITCH), *flat, *half, *turned, *dense;
    assert_ok(dunnage_tensor_flatten(w, 0, -1, &flat));
    assert_string_equal(dunnage_tensor_packing(flat, NULL), "Q8_0");
    assert_int_equal(dunnage_tensor_shape(flat)[0], ROWS * DEPTH);
    assert_ok(dunnage_tensor_slice(w, 1, BLOCK, DEPTH, 1, &half));
    assert_ok(dunnage_op_contiguous(on->queue, half, &dense));
    assert_true(dunnage_tensor_is_contiguous(dense));
    assert_int_equal(dunnage_tensor_element_count(dense), ROWS * BLOCK);

    dunnage_tensor *refused = NULL;
    assert_ok(dunnage_tensor_permute(w, DUNNAGE_LIST(1, 0), &turned));
    assert_fails(dunnage_tensor_flatten(half, 0, 1, &refused), DUNNAGE_UNSUPPORTED, "evenly");
    assert_fails(dunnage_tensor_flatten(turned, 0, 1, &refused), DUNNAGE_UNSUPPORTED, "blocks");
    assert_fails(dunnage_op_contiguous(on->queue, turned, &refused), DUNNAGE_UNSUPPORTED, "blocks");
    assert_null(refused);
    RELEASE(w, flat, half, turned, dense);
}

static void images_refuse_blocks(void **state)
{
    const test_device *on = *state;
    if (strcmp(on->id, "cpu") == 0)
        skip();
    dunnage_image *image;
    dunnage_tensor *w = create_packed(on, "Q8_0", PITCH);
    assert_ok(dunnage_image_create(on->device, DUNNAGE_UINT8, ROWS, PITCH, 1, NULL, &image));
    assert_fails(dunnage_image_copy_from_tensor(on->queue, image, w), DUNNAGE_UNSUPPORTED,
                 "packed as Q8_0");
    dunnage_image_release(image);
    dunnage_tensor_release(w);
}

/* A GGUF file of version 3 with one tensor, "w", of type 8. */
static dunnage_weights *open_gguf(void)
{
    static struct {
        uint8_t header[96], blocks[ROWS][PITCH];
    } file = {.header = {'G', 'G', 'U', 'F', 3, [8] = 1, [24] = 1, [32] = 'w',
                         2, [37] = DEPTH, [45] = ROWS, [53] = 8}};
    write_blocks(file.blocks);
    dunnage_weights *weights;
    assert_ok(dn_weights_parse((dn_bytes){&file, sizeof file}, &weights));
    return weights;
}

/* Ones times the transpose of w[top:, left:], which is the sum of each of its rows. */
static void check_constant(const test_device *on, int64_t top, int64_t left)
{
    dunnage_weights *weights = open_gguf();
    dunnage_graph *graph;
    dunnage_tensor *w, *turned, *x, *y = NULL;
    assert_ok(dunnage_graph_create(on->device, NULL, &graph));
    assert_ok(dunnage_weights_add_constant_part(
        weights, graph,
        DUNNAGE_OPTIONS(dunnage_weights_part, .name = "w", .sliced_axes = 2,
                        .starts = (int64_t[]){top, left}, .ends = (int64_t[]){ROWS, DEPTH}),
        &w));
    assert_fails(dunnage_graph_add_output(graph, "w", w), DUNNAGE_UNSUPPORTED, "packed as Q8_0");
    assert_ok(dunnage_tensor_permute(w, DUNNAGE_LIST(1, 0), &turned));
    assert_ok(dunnage_graph_add_input(graph, "x", DUNNAGE_FLOAT32, DUNNAGE_LIST(DEPTH - left), &x));
    assert_ok(dunnage_op_matmul(dunnage_graph_queue(graph), x, turned, &y));
    assert_ok(dunnage_graph_add_output(graph, "y", y));

    dunnage_program *program;
    dunnage_graph_report report = {.struct_size = sizeof report};
    assert_ok(dunnage_graph_compile(graph, &program));
    assert_ok(dunnage_program_describe(program, &report));
    assert_in_range(report.weights_bytes, 1, dunnage_tensor_byte_count(w) + 255);
    assert_ok(dunnage_op_fill(on->queue, dunnage_program_input(program, 0), dunnage_real(1)));
    assert_ok(dunnage_program_run(on->queue, program));
    float sums[ROWS];
    assert_ok(dunnage_tensor_read(on->queue, dunnage_program_output(program, 0), sums,
                                  (size_t)(ROWS - top) * sizeof *sums));
    for (int64_t row = top; row < ROWS; row++) {
        int sum = 0;
        for (int64_t k = left; k < DEPTH; k++)
            sum += value_at(row, k);
        assert_true(sums[row - top] == (float)sum);
    }
    RELEASE(w, turned, x, y);
    dunnage_program_release(program);
    dunnage_graph_release(graph);
    dunnage_weights_release(weights);
}

static void a_files_blocks_stay_packed_in_a_graph(void **state)
{
    check_constant(*state, 0, 0);
    check_constant(*state, 1, 0);
    check_constant(*state, 2, BLOCK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transfers_are_of_the_bytes),
        cmocka_unit_test(flattening_counts_elements),
        cmocka_unit_test(images_refuse_blocks),
        cmocka_unit_test(a_files_blocks_stay_packed_in_a_graph),
    };
    return RUN_ON_DEVICES(tests);
}
