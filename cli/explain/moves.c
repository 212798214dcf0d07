/* The steps that always copy. */
#include "explain.h"

#include <strings.h>

enum { MOST_PARTS = 256 };

static void copy(explain_call *call)
{
    explain_take(call, dunnage_op_copy(call->queue, call->x, &call->made));
}

static void to_nchw(explain_call *call)
{
    EXPLAIN_OP(call, dunnage_op_convert_layout, DUNNAGE_LAYOUT_NCHW, 0);
}

static void to_nhwc(explain_call *call)
{
    EXPLAIN_OP(call, dunnage_op_convert_layout, DUNNAGE_LAYOUT_NHWC, 0);
}

static void to_blocked(explain_call *call)
{
    EXPLAIN_OP(call, dunnage_op_convert_layout, DUNNAGE_LAYOUT_BLOCKED, call->step->numbers[0]);
}

static void cast(explain_call *call)
{
    const dunnage_dtype dtype = explain_find_dtype(call->step->word);
    if (!dtype)
        EXPLAIN_FAIL(call, "expected an element type such as float16, not '%s'", call->step->word);
    EXPLAIN_OP(call, dunnage_op_cast, call->real ? dunnage_tensor_dtype(call->x) : dtype, NULL);
}

/* The position of the step's word in `words`, which starts with the default and ends with NULL. */
static int choose_word(explain_call *call, const char *const *words, const char *expected)
{
    for (int i = 0; words[i]; i++) {
        if (!*call->step->word || strcasecmp(call->step->word, words[i]) == 0)
            return i;
    }
    EXPLAIN_FAIL(call, "expected %s, not '%s'", expected, call->step->word);
    return 0;
}

/* As in NumPy, one width or one pair serves every axis. */
static void pad(explain_call *call)
{
    static const char *const modes[] = {[DUNNAGE_PAD_CONSTANT] = "constant",
                                        [DUNNAGE_PAD_EDGE] = "edge",
                                        [DUNNAGE_PAD_REFLECT] = "reflect",
                                        [DUNNAGE_PAD_WRAP] = "wrap",
                                        NULL};
    const int rank = dunnage_tensor_rank(call->x), count = call->step->count;
    if (count > 2 && count != 2 * rank)
        EXPLAIN_FAIL(call, "expected one width, one pair, or a pair for each of %d axes", rank);
    int64_t before[EXPLAIN_MAX_RANK], after[EXPLAIN_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        before[axis] = call->step->numbers[2 * axis % count];
        after[axis] = call->step->numbers[(2 * axis + 1) % count];
    }
    const dunnage_pad_mode mode = choose_word(call, modes, "constant, edge, reflect or wrap");
    EXPLAIN_OP(call, dunnage_op_pad, before, after,
               DUNNAGE_OPTIONS(dunnage_pad_options, .mode = mode));
}

/* As in NumPy, the shorter of the shape and the repeats is filled from the left with ones. */
static void tile(explain_call *call)
{
    const int count = call->step->count;
    while (!call->failed && dunnage_tensor_rank(call->x) < count)
        EXPLAIN_VIEW(call, dunnage_tensor_unsqueeze, DUNNAGE_LIST(0));
    const int rank = dunnage_tensor_rank(call->x);
    int64_t repeats[EXPLAIN_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        repeats[axis] = axis < rank - count ? 1 : call->step->numbers[axis - (rank - count)];
    EXPLAIN_OP(call, dunnage_op_tile, repeats);
}

static void roll(explain_call *call)
{
    const explain_step *step = call->step;
    const int rank = dunnage_tensor_rank(call->x);
    if (step->count != (step->has_axis ? 1 : rank))
        EXPLAIN_FAIL(call, "expected a shift for each of %d axes, or one with axis=A", rank);
    int64_t shifts[EXPLAIN_MAX_RANK] = {0};
    if (step->has_axis)
        shifts[explain_axis(call, step->axis)] = step->numbers[0];
    EXPLAIN_OP(call, dunnage_op_roll, step->has_axis ? shifts : step->numbers);
}

static void gather(explain_call *call)
{
    explain_gather(call, explain_axis(call, call->step->axis));
}

typedef dunnage_status joiner(dunnage_queue *queue, size_t count, dunnage_tensor *const *sources,
                              int axis, const dunnage_concat_options *options,
                              dunnage_tensor **result);

static void join(explain_call *call, joiner *op)
{
    const int64_t count = call->step->count ? call->step->numbers[0] : 2;
    if (count < 1 || count > MOST_PARTS) {
        EXPLAIN_FAIL(call, "expected 1 to %d copies", MOST_PARTS);
        return;
    }
    dunnage_tensor *parts[MOST_PARTS];
    for (int i = 0; i < count; i++)
        parts[i] = call->x;
    explain_take(call, op(call->queue, (size_t)count, parts, call->step->axis, NULL, &call->made));
}

static void concat(explain_call *call)
{
    join(call, dunnage_op_concat);
}

static void stack(explain_call *call)
{
    join(call, dunnage_op_stack);
}

static dunnage_block_order block_order(explain_call *call)
{
    static const char *const orders[] = {
        [DUNNAGE_BLOCK_MAJOR] = "dcr", [DUNNAGE_CHANNEL_MAJOR] = "crd", NULL};
    return choose_word(call, orders, "dcr or crd");
}

static void depth_to_space(explain_call *call)
{
    const dunnage_block_order order = block_order(call);
    EXPLAIN_OP(call, dunnage_op_depth_to_space, call->step->numbers[0], order);
}

static void space_to_depth(explain_call *call)
{
    const dunnage_block_order order = block_order(call);
    EXPLAIN_OP(call, dunnage_op_space_to_depth, call->step->numbers[0], order);
}

static const char laid_out[] = "the elements are written again, in the layout's order",
                  joined[] = "the parts must lie side by side in one storage",
                  shuffled[] = "it merges axes that are not evenly spaced";

const explain_op explain_moves[] = {
    {"copy", "clone", "", "A contiguous copy", copy, .reason = "a copy was asked for"},
    {"cast", "astype to", "(TYPE)", "Convert the elements", cast, .takes_word = true,
     .reason = "each element is converted; the axes keep their order in memory"},
    {"nchw", NULL, "", "Lay [N, C, ...] out with the channels first", to_nchw, .reason = laid_out},
    {"nhwc", "channels_last", "", "With the channels last", to_nhwc, .reason = laid_out},
    {"blocked", NULL, "(BLOCK)", "With the channels in blocks, as NC/4HW4", to_blocked, 1, 1,
     .reason = laid_out},
    {"pad", NULL, "(WIDTHS[,MODE])", "As NumPy's; constant, edge, reflect or wrap", pad, 1,
     2 * EXPLAIN_MAX_RANK, .takes_word = true,
     .reason = "no stride can reach a border that is not in the storage"},
    {"tile", NULL, "(REPEATS)", "Repeat the tensor along each axis", tile, 1, EXPLAIN_MAX_RANK,
     .reason = "a stride can repeat one element, but not a run of them"},
    {"roll", NULL, "(SHIFTS[,axis=A])", "Rotate along each axis, or along one", roll, 1,
     EXPLAIN_MAX_RANK, .takes_axis = true,
     .reason = "a stride cannot jump from the end of an axis back to its start"},
    {"gather", "take", "(INDICES[,axis=A])", "Take these positions of axis A, or of axis 0", gather,
     1, EXPLAIN_MOST_NUMBERS, .takes_axis = true,
     .reason = "indices may name any positions, which no stride can step through"},
    {"concat", "cat", "[(N[,axis=A])]", "Join N copies, or 2, along an axis", concat, 0, 1,
     .takes_axis = true, .reason = joined},
    {"stack", NULL, "[(N[,axis=A])]", "The same along a new axis", stack, 0, 1, .takes_axis = true,
     .reason = joined},
    {"depth_to_space", NULL, "(BLOCK[,dcr|crd])", "As ONNX's; crd is PyTorch's pixel shuffle",
     depth_to_space, 1, 1, .takes_word = true, .reason = shuffled},
    {"space_to_depth", NULL, "(BLOCK[,dcr|crd])", "The reverse", space_to_depth, 1, 1,
     .takes_word = true, .reason = shuffled},
    {0},
};
