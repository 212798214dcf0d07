/* ConvTranspose. It never multiplies an infinity by a zero that the model does not have, which
 * would put NaN into results that the infinity does not reach.
 *
 * The results that lie p past a multiple of the stride take only the weights that do, so each such
 * phase is an ordinary convolution of the padded input. Phases with as many taps are the channels
 * of one kernel, and a move interleaves them. Where padding could meet an infinite weight, each
 * tap's products are instead added to the results that they reach. */
#include "base/integer.h"
#include "formats/onnx/window.h"

#include <inttypes.h>

enum { SPATIAL = 2, MOST_AXES = 3 + 2 * DN_ONNX_MAX_SPATIAL, MOST_BLOCKS = 1 << 16 };

enum {
    MOST_GROUPS = 3, /* Of an axis: those with more taps and with fewer, and one of them parted. */
    FEW_PLACES = 16, /* Beside this many, one more is worth another kernel. */
    MANY_OUTPUTS = 32, /* Fewer need the other phases' channels to fill a kernel. */
};

/* Neighbouring phases of an axis. The first has the weights at `first`, and then a stride apart. */
typedef struct phase_group {
    int64_t first, count, taps;
    int64_t skipped; /* The places before the first that is computed. */
} phase_group;

typedef struct transposed_conv {
    dunnage_tensor *x, *weights;
    dunnage_tensor *bias; /* May be NULL. */
    dn_import_type input;
    int64_t outputs;
    dn_import_window window;
    int64_t start[DN_ONNX_MAX_SPATIAL], end[DN_ONNX_MAX_SPATIAL]; /* Of the results that stay. */
    int64_t origin[DN_ONNX_MAX_SPATIAL];                          /* The first that is computed. */
    int64_t places[DN_ONNX_MAX_SPATIAL];                          /* In each phase. */
    phase_group groups[DN_ONNX_MAX_SPATIAL];                      /* Those being computed. */
} transposed_conv;

/* The rank is within the limit, but GCC unrolls a recursion further unless it sees that here. */
static bool is_past_axes(const transposed_conv *c, int axis)
{
    return axis >= DN_MIN(c->window.rank, DN_ONNX_MAX_SPATIAL);
}

/* The groups' weights, as [outputs × phases, inputs of a group, taps...]. */
static dunnage_tensor *phase_weights(dn_import *node, const transposed_conv *c)
{
    const int rank = c->window.rank;
    const int64_t groups = c->window.options.groups, inputs = c->input.shape[1] / groups;
    const int64_t *given = dunnage_tensor_strides(c->weights);
    int64_t shape[MOST_AXES] = {groups, c->outputs / groups};
    int64_t strides[MOST_AXES] = {inputs * given[0], given[1]};
    int64_t merged[MOST_AXES] = {c->outputs, inputs}, offset = dunnage_tensor_offset(c->weights);
    shape[2 + rank] = inputs;
    strides[2 + rank] = given[0];
    for (int i = 0; i < rank; i++) {
        const phase_group *group = &c->groups[i];
        const int64_t step = group->taps > 1 ? c->window.strides[i] : 0;
        merged[0] *= shape[2 + i] = group->count;
        strides[2 + i] = given[SPATIAL + i];
        merged[SPATIAL + i] = shape[3 + rank + i] = group->taps;
        strides[3 + rank + i] = -step * given[SPATIAL + i];
        offset += (group->first + (group->taps - 1) * step) * given[SPATIAL + i];
    }
    dunnage_tensor *weights =
        DN_VIEW(node, dunnage_tensor_restride, c->weights, 3 + 2 * rank, shape, strides, offset);
    return DN_OP(node, dunnage_op_reshape, weights, SPATIAL + rank, merged);
}

/* [batch, outputs, the groups' phases..., places...] */
static dn_import_type phases_type(const transposed_conv *c, const int64_t *places)
{
    const int rank = c->window.rank;
    dn_import_type type = {c->input.dtype, SPATIAL + 2 * rank, {c->input.shape[0], c->outputs}};
    for (int i = 0; i < rank; i++) {
        type.shape[SPATIAL + i] = c->groups[i].count;
        type.shape[SPATIAL + rank + i] = places[i];
    }
    return type;
}

/* What a result is before any product is added: [batch, outputs, ...]. */
static dunnage_tensor *spread_bias(dn_import *node, const transposed_conv *c,
                                   const dn_import_type *type)
{
    dunnage_tensor *bias = c->bias ? dn_import_along(node, c->bias, 1, type->rank)
                                   : dn_import_number_like(node, c->x, 0);
    return DN_VIEW(node, dunnage_tensor_broadcast, bias, type->rank, type->shape);
}

static dunnage_tensor *crop(dn_import *node, const transposed_conv *c, dunnage_tensor *y)
{
    int64_t before[DN_MAX_RANK] = {0}, after[DN_MAX_RANK] = {0};
    for (int i = 0; i < c->window.rank; i++) {
        before[SPATIAL + i] = c->origin[i] - c->start[i];
        after[SPATIAL + i] = c->end[i] - c->origin[i] - dn_import_type_of(y).shape[SPATIAL + i];
    }
    return DN_OP(node, dunnage_op_pad, y, before, after, NULL);
}

/* ---- By phases ---- */

static dunnage_tensor *convolve_groups(dn_import *node, const transposed_conv *c)
{
    const dn_import_type type = phases_type(c, c->places);
    int64_t before[DN_ONNX_MAX_SPATIAL] = {0}, after[DN_ONNX_MAX_SPATIAL] = {0}, phases = 1;
    for (int i = 0; i < c->window.rank; i++) {
        if (c->groups[i].taps == 0 || c->input.shape[SPATIAL + i] == 0)
            return spread_bias(node, c, &type);
        before[i] = (c->groups[i].taps - 1) * c->window.dilations[i] - c->groups[i].skipped;
        after[i] = c->groups[i].skipped + c->places[i] - c->input.shape[SPATIAL + i];
        phases *= c->groups[i].count;
    }
    dunnage_tensor *bias = NULL;
    if (c->bias) {
        bias = spread_bias(node, c, &(dn_import_type){.rank = 3, .shape = {1, c->outputs, phases}});
        bias = DN_OP(node, dunnage_op_reshape, bias, DUNNAGE_LIST(c->outputs * phases));
    }
    dunnage_tensor *weights = phase_weights(node, c);
    dunnage_tensor *y =
        DN_OP(node, dunnage_op_conv, c->x, weights, bias,
              DUNNAGE_OPTIONS(dunnage_window_options, .dilations = c->window.dilations,
                              .pad_before = before, .pad_after = after,
                              .groups = c->window.options.groups));
    return DN_OP(node, dunnage_op_reshape, y, type.rank, type.shape);
}

/* The phases from that of result `position` up to the next change. Where the stride does not divide
 * the window, the later ones have one tap fewer. */
static phase_group group_at(const dn_import_window *window, int axis, int64_t position)
{
    const int64_t extent = window->extents[axis], stride = window->strides[axis];
    const int64_t taps = dn_divide_up(extent, stride), longer = extent - (taps - 1) * stride;
    const int64_t first = position % stride;
    return (phase_group){first, (first < longer ? longer : stride) - first,
                         taps - (first >= longer), position / stride};
}

/* All the phases of the axes from this one on, in the order of their results. */
static dunnage_tensor *convolve_phases(dn_import *node, transposed_conv *c, int axis)
{
    if (is_past_axes(c, axis))
        return convolve_groups(node, c);
    dunnage_tensor *parts[MOST_GROUPS] = {0};
    size_t count = 0;
    phase_group *group = &c->groups[axis];
    const int64_t end = c->origin[axis] + c->window.strides[axis];
    for (int64_t position = c->origin[axis]; position < end; position += group->count) {
        *group = group_at(&c->window, axis, position);
        group->count = DN_MIN(group->count, end - position);
        parts[count++] = convolve_phases(node, c, axis + 1);
    }
    return count == 1 ? parts[0]
                      : DN_OP(node, dunnage_op_concat, count, parts, SPATIAL + axis, NULL);
}

static bool is_on_cpu(dn_import *node)
{
    dunnage_device_info info = {.struct_size = sizeof info};
    return dn_import_try(node, dunnage_device_describe(dunnage_queue_device(node->queue), &info)) &&
           info.kind == DUNNAGE_DEVICE_CPU;
}

/* Leaves out the places that the pads would take off again. Phases then start at different places,
 * and if that parts a group into two kernels, it must save much. A GPU loses by that, since small
 * pictures leave it idle anyway. */
static void trim(dn_import *node, transposed_conv *c, int axis)
{
    const dn_import_window *window = &c->window;
    const int64_t start = c->start[axis], stride = window->strides[axis];
    const int64_t places = dn_divide_up(DN_MAX(c->end[axis] - start, 0), stride);
    if (window->dilations[axis] > 1 || start < 0 || start > window->extents[axis] - stride ||
        places < c->input.shape[SPATIAL + axis])
        return;
    const bool parts_group = start % stride != 0 && (window->extents[axis] - start) % stride != 0;
    if (parts_group && (c->places[axis] - places < dn_divide_up(places, FEW_PLACES) ||
                        c->outputs / window->options.groups < MANY_OUTPUTS || !is_on_cpu(node)))
        return;
    c->origin[axis] = start;
    c->places[axis] = places;
}

static dunnage_tensor *compute_by_phases(dn_import *node, transposed_conv *c)
{
    const int rank = c->window.rank;
    int64_t order[MOST_AXES] = {0, 1}, merged[MOST_AXES] = {c->input.shape[0], c->outputs};
    for (int i = 0; i < rank; i++) {
        trim(node, c, i);
        order[SPATIAL + 2 * i] = SPATIAL + rank + i;
        order[SPATIAL + 2 * i + 1] = SPATIAL + i;
        merged[SPATIAL + i] = c->places[i] * c->window.strides[i];
    }
    dunnage_tensor *y = convolve_phases(node, c, 0);
    y = DN_VIEW(node, dunnage_tensor_permute, y, SPATIAL + 2 * rank, order);
    return crop(node, c, DN_OP(node, dunnage_op_reshape, y, SPATIAL + rank, merged));
}

/* ---- By taps ---- */

/* As a convolution's own result, it has its channels innermost. */
static dunnage_tensor *empty_floats(dn_import *node, const dn_import_type *type)
{
    const int last = type->rank - 1;
    int64_t shape[DN_MAX_RANK] = {type->shape[0]}, order[DN_MAX_RANK] = {0, last};
    for (int axis = SPATIAL; axis <= last; axis++) {
        shape[axis - 1] = type->shape[axis];
        order[axis] = axis - 1;
    }
    shape[last] = type->shape[1];
    dunnage_tensor *floats = dn_import_empty(node, DUNNAGE_FLOAT32, type->rank, shape);
    return DN_VIEW(node, dunnage_tensor_permute, floats, type->rank, order);
}

/* Adds to `sums` the products of the groups, which have one tap each. */
static void add_block(dn_import *node, const transposed_conv *c, dunnage_tensor *sums)
{
    dunnage_tensor *weights = phase_weights(node, c);
    dn_import_type type = c->input;
    type.shape[1] = dn_import_type_of(weights).shape[0];
    dunnage_tensor *products = empty_floats(node, &type);
    DN_OP_INTO(node, products, dunnage_op_conv, c->x, weights, NULL,
               DUNNAGE_OPTIONS(dunnage_window_options, .groups = c->window.options.groups));
    type = phases_type(c, c->input.shape + SPATIAL);
    products = DN_VIEW(node, dunnage_tensor_reshape, products, type.rank, type.shape);

    const int rank = c->window.rank;
    const int64_t *whole = dunnage_tensor_strides(sums);
    int64_t strides[MOST_AXES] = {whole[0], whole[1]}, offset = 0;
    for (int i = 0; i < rank; i++) {
        strides[SPATIAL + i] = whole[SPATIAL + i];
        strides[SPATIAL + rank + i] = c->window.strides[i] * whole[SPATIAL + i];
        offset += c->groups[i].first * c->window.dilations[i] * whole[SPATIAL + i];
    }
    dunnage_tensor *reached =
        DN_VIEW(node, dunnage_tensor_restride, sums, type.rank, type.shape, strides, offset);
    DN_OP_INTO(node, reached, dunnage_op_binary, DUNNAGE_ADD, products, reached);
}

/* The taps of an axis that go through one kernel. They reach no result twice. */
static int64_t block_length(const dn_import_window *window, int axis)
{
    return window->dilations[axis] == 1 ? window->strides[axis] : 1;
}

static void add_blocks(dn_import *node, transposed_conv *c, int axis, dunnage_tensor *sums)
{
    if (is_past_axes(c, axis)) {
        add_block(node, c, sums);
        return;
    }
    const int64_t extent = c->window.extents[axis], length = block_length(&c->window, axis);
    for (int64_t first = 0; first < extent && !node->status; first += length) {
        c->groups[axis] = (phase_group){first, DN_MIN(length, extent - first), .taps = 1};
        add_blocks(node, c, axis + 1, sums);
    }
}

static dunnage_tensor *compute_by_taps(dn_import *node, transposed_conv *c)
{
    dn_import_type type = c->input;
    type.shape[1] = c->outputs;
    double blocks = 1;
    for (int i = 0; i < c->window.rank; i++) {
        type.shape[SPATIAL + i] = c->places[i] * c->window.strides[i];
        blocks *= (double)dn_divide_up(c->window.extents[i], block_length(&c->window, i));
    }
    if (blocks > MOST_BLOCKS)
        return dn_import_refuse(node, "a window of this many taps, which are added one by one,");
    dunnage_tensor *sums = empty_floats(node, &type);
    DN_OP_INTO(node, sums, dunnage_op_cast, spread_bias(node, c, &type), DUNNAGE_FLOAT32, NULL);
    add_blocks(node, c, 0, sums);
    return dn_import_cast(node, crop(node, c, sums), c->input.dtype);
}

/* ---- The node ---- */

/* Here the pads come off the result. A wanted shape decides them, if there is one. */
static bool read_extents(dn_import *node, transposed_conv *c)
{
    dn_import_window *window = &c->window;
    const int rank = window->rank;
    const bool upper = window->auto_pad == DN_PAD_SAME_UPPER;
    const bool same = upper || window->auto_pad == DN_PAD_SAME_LOWER;
    int64_t extra[DN_ONNX_MAX_SPATIAL] = {0}, wanted[DN_ONNX_MAX_SPATIAL] = {0};
    dn_import_read_list(node, "output_padding", rank, 0, extra);
    dn_import_read_list(node, "output_shape", rank, 0, wanted);

    for (int i = 0; i < rank; i++) {
        const int64_t input = c->input.shape[SPATIAL + i], stride = window->strides[i];
        const int64_t reach = dn_import_window_reach(window, i);
        const int64_t places = input - 1 + dn_divide_up(reach, stride);
        if (!DN_EXPECT(node, places < DN_MAX_ELEMENTS / stride, "the result's extent overflows"))
            return false;
        const int64_t whole = (input - 1) * stride + reach + extra[i];
        int64_t start = window->pads[i], length = whole - start - window->pads[rank + i];
        if (wanted[i] || same) {
            length = wanted[i] ? wanted[i] : input * stride;
            const int64_t excess = DN_MAX(whole - length, 0);
            start = upper ? excess / 2 : excess - excess / 2;
        }
        c->start[i] = start;
        c->end[i] = start + length;
        c->places[i] = DN_MAX(places, dn_divide_up(DN_MAX(c->end[i], 0), stride));
        /* Any stride gives the same from one input. With this one, no tap meets padding. */
        if (input == 1 && window->dilations[i] == 1 && stride < reach && c->end[i] <= reach) {
            window->strides[i] = reach;
            c->places[i] = 1;
        }
    }
    return true;
}

/* With both a stride and a dilation, neighbouring phases do not have neighbouring weights. */
static bool suits_phases(const dn_import *node, const transposed_conv *c)
{
    bool padded = false;
    for (int i = 0; i < c->window.rank; i++) {
        if (c->window.strides[i] > 1 && c->window.dilations[i] > 1)
            return false;
        padded |= c->places[i] > c->input.shape[SPATIAL + i];
    }
    return !padded || dn_import_is_finite(node, 1);
}

static dunnage_tensor *import_conv_transpose(dn_import *node)
{
    transposed_conv c = {.x = dn_import_input(node, 0), .weights = dn_import_input(node, 1)};
    c.input = dn_import_type_of(c.x);
    const dn_import_type kernel = dn_import_type_of(c.weights);
    if (!dn_import_read_window(node, c.x, c.weights, &c.window) ||
        !dn_import_expect_alike(node, 1) ||
        !DN_EXPECT(node,
                   c.input.shape[1] > 0 && kernel.shape[0] == c.input.shape[1] &&
                       kernel.shape[0] % c.window.options.groups == 0,
                   "the weights' shape %s does not suit %" PRId64 " channels in %" PRId64 " groups",
                   dn_shape_text(kernel.rank, kernel.shape).text, c.input.shape[1],
                   c.window.options.groups))
        return NULL;
    c.outputs = kernel.shape[1] * c.window.options.groups;
    if (dn_import_has_input(node, 2) && dn_import_expect_alike(node, 2))
        c.bias = DN_VIEW(node, dunnage_tensor_reshape, dn_import_input(node, 2),
                         DUNNAGE_LIST(c.outputs));
    if (!read_extents(node, &c))
        return NULL;
    const bool empty = dunnage_tensor_element_count(c.x) == 0;
    return empty || suits_phases(node, &c) ? compute_by_phases(node, &c)
                                           : compute_by_taps(node, &c);
}

const dn_onnx_op dn_onnx_transposed_ops[] = {
    {"ConvTranspose", .import = import_conv_transpose},
    {0},
};
