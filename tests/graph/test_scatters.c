/* A scatter takes in the move that makes its updates, with the pipelines that a GPU would get. */
#include "support/reals.h"
#include "support/sketch.h"

enum { BATCH = 2, HEADS = 3, SIZE = 64, MOST_TOKENS = 100 };

/* A decoder's keys, a slice of its projection, are turned, narrowed and put in their slots, of
 * which every third is padding. */
static void append_turned_keys(sketch *s, int64_t tokens, bool interleaved)
{
    int32_t slots[MOST_TOKENS];
    for (int i = 0; i < BATCH * tokens; i++)
        slots[i] = i % 3 == 2 ? -1 : MOST_TOKENS - 1 - i;
    tensor pool = sketch_state(s, DUNNAGE_FLOAT16, DUNNAGE_LIST(MOST_TOKENS / 4, 4, HEADS, SIZE));
    tensor all = sketch_input(s, DUNNAGE_FLOAT32, DUNNAGE_LIST(BATCH, tokens, 3 * HEADS, SIZE));
    tensor cos = sketch_input(s, DUNNAGE_FLOAT32, DUNNAGE_LIST(BATCH, 1, tokens, SIZE / 2));
    tensor sin = sketch_input(s, DUNNAGE_FLOAT16, DUNNAGE_LIST(BATCH, 1, tokens, SIZE / 2));
    tensor keys = SKETCH(s, dunnage_tensor_slice, all, 2, HEADS, 2 * HEADS, 1);
    keys = SKETCH(s, dunnage_tensor_permute, keys, DUNNAGE_LIST(0, 2, 1, 3));
    keys = SKETCH(s, dunnage_op_rotary, s->queue, keys, cos, sin,
                  DUNNAGE_OPTIONS(dunnage_rotary_options, .interleaved = interleaved));
    assert_ok(dunnage_op_append(
        s->queue, pool, sketch_given(s, DUNNAGE_INT32, DUNNAGE_LIST(BATCH, tokens), slots), keys));
}

static void one_token(sketch *s)
{
    append_turned_keys(s, 1, true);
}

static void a_prompt(sketch *s)
{
    append_turned_keys(s, MOST_TOKENS / BATCH, false);
}

static void rotary_and_its_scatter_are_one_kernel(void **state)
{
    sketch_network *const networks[] = {one_token, a_prompt};
    imitate_gpu(*state, true);
    for (size_t i = 0; i < DN_COUNT_OF(networks); i++) {
        const dunnage_graph_report report = sketch_check(*state, networks[i], NULL);
        assert_int_equal(report.kernels, 1);
    }
    imitate_gpu(*state, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(rotary_and_its_scatter_are_one_kernel)};
    return RUN_ON_DEVICES(tests);
}
