/* A tensor as JSON. Of a large one, only the first and last few positions of each axis are listed.
 */
#include "explain.h"

enum { ABRIDGED_POSITIONS = 6 };

typedef struct listing {
    int rank;
    const int64_t *shape;
    int64_t shown[EXPLAIN_MAX_RANK]; /* How many positions of each axis. */
} listing;

static int64_t count_shown(const listing *list)
{
    int64_t count = 1;
    for (int axis = 0; axis < list->rank; axis++)
        count *= list->shown[axis];
    return count;
}

/* The outer axes give way first, so that what is left are still planes. */
static listing abridge(const dunnage_tensor *tensor, int64_t limit)
{
    listing list = {.rank = dunnage_tensor_rank(tensor), .shape = dunnage_tensor_shape(tensor)};
    const int64_t count = dunnage_tensor_element_count(tensor);
    for (int axis = 0; count && axis < list.rank; axis++)
        list.shown[axis] = count <= limit || list.shape[axis] < ABRIDGED_POSITIONS
                               ? list.shape[axis]
                               : ABRIDGED_POSITIONS;
    for (int64_t least = 2; least > 0; least--) {
        for (int axis = 0; axis < list.rank; axis++) {
            while (list.shown[axis] > least && count_shown(&list) > limit)
                list.shown[axis]--;
        }
    }
    return list;
}

/* Two thirds of those shown are from the start, and the rest from the end. */
static int64_t position_of(const listing *list, int axis, int64_t index)
{
    const int64_t shown = list->shown[axis], from_end = (shown + 1) / 3;
    return index < shown - from_end ? index : list->shape[axis] - shown + index;
}

static json_t *positions_json(const listing *list)
{
    json_t *axes = json_array();
    for (int axis = 0; axis < list->rank; axis++) {
        json_t *positions = json_array();
        for (int64_t i = 0; i < list->shown[axis]; i++)
            positions = cli_json_append(positions, json_integer(position_of(list, axis, i)));
        axes = cli_json_append(axes, positions);
    }
    return axes;
}

/* The coordinate of a listed element. Returns its row-major number in the whole tensor. */
static int64_t locate(const listing *list, int64_t index, int64_t *coordinate)
{
    int64_t number = 0, weight = 1;
    for (int axis = list->rank - 1; axis >= 0; axis--) {
        coordinate[axis] = position_of(list, axis, index % list->shown[axis]);
        index /= list->shown[axis];
        number += coordinate[axis] * weight;
        weight *= list->shape[axis];
    }
    return number;
}

json_t *explain_tensor_json(const dunnage_tensor *tensor, const int32_t *labels, int64_t limit)
{
    const listing list = abridge(tensor, limit);
    json_t *elements = json_array(), *bytes = json_array();
    json_t *origins = labels ? json_array() : json_null();
    for (int64_t i = 0; i < count_shown(&list); i++) {
        int64_t coordinate[EXPLAIN_MAX_RANK], element;
        uint64_t byte;
        const int64_t number = locate(&list, i, coordinate);
        const bool found = !dn_tensor_element_offset(tensor, coordinate, &element) &&
                           !dunnage_tensor_get_byte_offset(tensor, coordinate, &byte);
        elements = cli_json_append(elements, found ? json_integer(element) : NULL);
        bytes = cli_json_append(bytes, found ? json_integer((json_int_t)byte) : NULL);
        if (labels)
            origins = cli_json_append(origins, labels[number] ? json_integer(labels[number] - 1)
                                                              : json_null());
    }
    const dunnage_dtype dtype = dunnage_tensor_dtype(tensor);
    return json_pack(
        "{ss si so so sI sb sI so so so so}", "dtype", dunnage_dtype_name(dtype), "element_bits",
        dunnage_dtype_bits(dtype), "shape", cli_json_integers((size_t)list.rank, list.shape),
        "strides", cli_json_integers((size_t)list.rank, dunnage_tensor_strides(tensor)), "offset",
        (json_int_t)dunnage_tensor_offset(tensor), "contiguous",
        dunnage_tensor_is_contiguous(tensor), "elements",
        (json_int_t)dunnage_tensor_element_count(tensor), "positions", positions_json(&list),
        "element_offsets", elements, "byte_offsets", bytes, "origins", origins);
}
