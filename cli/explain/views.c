/* The steps that give a view, always or where one will do. */
#include "explain.h"

#include <string.h>

#define NUMBERS(call) (call)->step->count, (call)->step->numbers

static void reshape_to(explain_call *call, int rank, const int64_t *shape)
{
    const dunnage_status status = dunnage_tensor_reshape(call->x, rank, shape, &call->made);
    if (status != DUNNAGE_UNSUPPORTED) {
        explain_take(call, status);
        return;
    }
    const char *refusal = strchr(dunnage_error_message(), ' ');
    explain_because(call, "%s", refusal + 1);
    EXPLAIN_OP(call, dunnage_op_reshape, rank, shape);
}

static void reshape(explain_call *call)
{
    reshape_to(call, NUMBERS(call));
}

static void view(explain_call *call)
{
    EXPLAIN_VIEW(call, dunnage_tensor_reshape, NUMBERS(call));
}

/* The library flattens only where a view will do, which with strides of 0 one always does. */
static void flatten(explain_call *call)
{
    const explain_step *step = call->step;
    const int first = step->count > 0 ? explain_axis(call, step->numbers[0]) : 0;
    const int last = step->count > 1 ? explain_axis(call, step->numbers[1]) : -1;
    const int64_t unmoving[EXPLAIN_MAX_RANK] = {0};
    explain_call shaping = {.x = dunnage_tensor_retain(call->x)};
    EXPLAIN_VIEW(&shaping, dunnage_tensor_restride, dunnage_tensor_rank(call->x),
                 dunnage_tensor_shape(call->x), unmoving, 0);
    EXPLAIN_VIEW(&shaping, dunnage_tensor_flatten, first, last);
    if (shaping.failed)
        EXPLAIN_FAIL(call, "%s", shaping.reason);
    if (!call->failed)
        reshape_to(call, dunnage_tensor_rank(shaping.x), dunnage_tensor_shape(shaping.x));
    dunnage_tensor_release(shaping.x);
}

/* The step's axes; without any, those of this extent, or with -1 all. */
static int choose_axes(const explain_call *call, int64_t extent, int64_t *axes)
{
    int count = call->step->count;
    memcpy(axes, call->step->numbers, (size_t)count * sizeof *axes);
    for (int axis = 0; !call->step->count && axis < dunnage_tensor_rank(call->x); axis++) {
        if (extent < 0 || dunnage_tensor_shape(call->x)[axis] == extent)
            axes[count++] = axis;
    }
    return count;
}

static void squeeze(explain_call *call)
{
    int64_t axes[EXPLAIN_MAX_RANK];
    const int count = choose_axes(call, 1, axes);
    EXPLAIN_VIEW(call, dunnage_tensor_squeeze, count, axes);
}

static void unsqueeze(explain_call *call)
{
    EXPLAIN_VIEW(call, dunnage_tensor_unsqueeze, NUMBERS(call));
}

static void flip(explain_call *call)
{
    int64_t axes[EXPLAIN_MAX_RANK];
    const int count = choose_axes(call, -1, axes);
    EXPLAIN_VIEW(call, dunnage_tensor_flip, count, axes);
}

static void permute(explain_call *call)
{
    EXPLAIN_VIEW(call, dunnage_tensor_permute, NUMBERS(call));
}

static void reverse_axes(explain_call *call)
{
    const int rank = dunnage_tensor_rank(call->x);
    int64_t order[EXPLAIN_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        order[axis] = rank - 1 - axis;
    EXPLAIN_VIEW(call, dunnage_tensor_permute, rank, order);
}

static void swap_axes(explain_call *call, int64_t one, int64_t other)
{
    const int a = explain_axis(call, one), b = explain_axis(call, other);
    int64_t order[EXPLAIN_MAX_RANK];
    for (int axis = 0; axis < EXPLAIN_MAX_RANK; axis++)
        order[axis] = axis == a ? b : axis == b ? a : axis;
    EXPLAIN_VIEW(call, dunnage_tensor_permute, dunnage_tensor_rank(call->x), order);
}

static void swap_last_axes(explain_call *call)
{
    swap_axes(call, -2, -1);
}

/* Two axes are PyTorch's transpose, and none or all are NumPy's. */
static void transpose(explain_call *call)
{
    if (call->step->count == 2)
        swap_axes(call, call->step->numbers[0], call->step->numbers[1]);
    else if (call->step->count == 0)
        reverse_axes(call);
    else
        permute(call);
}

static void broadcast(explain_call *call)
{
    const int rank = call->step->count, added = rank - dunnage_tensor_rank(call->x);
    int64_t shape[EXPLAIN_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = call->step->numbers[axis];
        if (shape[axis] == -1 && added >= 0 && axis >= added)
            shape[axis] = dunnage_tensor_shape(call->x)[axis - added];
    }
    EXPLAIN_VIEW(call, dunnage_tensor_broadcast, rank, shape);
}

static void restride(explain_call *call)
{
    const int64_t *numbers = call->step->numbers;
    const int count = call->step->count, rank = count / 2;
    EXPLAIN_VIEW(call, dunnage_tensor_restride, rank, numbers, numbers + rank,
                 count % 2 ? numbers[count - 1] : dunnage_tensor_offset(call->x));
}

static void contiguous(explain_call *call)
{
    if (!dunnage_tensor_is_contiguous(call->x))
        explain_because(call, "the elements did not lie in row-major order without gaps");
    explain_take(call, dunnage_op_contiguous(call->queue, call->x, &call->made));
}

static const char regrouped[] = "the axes that it merges are evenly spaced, so strides suffice",
                  reordered[] = "the extents and the strides only change places",
                  unit_axes[] = "an axis of extent 1 is never stepped along";

const explain_op explain_views[] = {
    {"reshape", NULL, "(SHAPE)", "A view if it can be, else a copy; one extent may be -1", reshape,
     0, EXPLAIN_MAX_RANK, .reason = regrouped},
    {"view", NULL, "(SHAPE)", "The same, but it fails where it would copy", view, 0,
     EXPLAIN_MAX_RANK, .reason = regrouped},
    {"flatten", "ravel", "[(FIRST[,LAST])]", "Merge these axes, or all", flatten, 0, 2,
     .reason = regrouped},
    {"squeeze", NULL, "[(AXES)]", "Drop these axes of extent 1, or all such", squeeze, 0,
     EXPLAIN_MAX_RANK, .reason = unit_axes},
    {"unsqueeze", "expand_dims", "(AXES)", "Add axes of extent 1", unsqueeze, 1, EXPLAIN_MAX_RANK,
     .reason = unit_axes},
    {"permute", "permute_dims", "(AXES)", "Put the axes in this order", permute, 1,
     EXPLAIN_MAX_RANK, .reason = reordered},
    {"transpose", "swapaxes", "[(AXES)]", "Swap two axes; with more as permute, with none as T",
     transpose, 0, EXPLAIN_MAX_RANK, .reason = reordered},
    {"T", NULL, "", "Reverse the order of the axes", reverse_axes, .reason = reordered},
    {"mT", NULL, "", "Swap the last two axes", swap_last_axes, .reason = reordered},
    {"flip", NULL, "[(AXES)]", "Reverse these axes, or all", flip, 0, EXPLAIN_MAX_RANK,
     .reason = "a negative stride walks the same elements from their other end"},
    {"broadcast", "broadcast_to expand", "(SHAPE)", "Stretch axes of extent 1; -1 keeps an extent",
     broadcast, 0, EXPLAIN_MAX_RANK, .reason = "a stride of 0 reads the same element again"},
    {"restride", "as_strided", "(SHAPE,STRIDES[,OFFSET])", "Any view within the storage", restride,
     0, 2 * EXPLAIN_MAX_RANK + 1, .reason = "any strides will do that stay within the storage"},
    {"contiguous", NULL, "", "Copy, unless the elements are row-major without gaps", contiguous,
     .reason = "the elements already lie in row-major order without gaps"},
    {0},
};
