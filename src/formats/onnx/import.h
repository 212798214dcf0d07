/* What an op's function has for turning one node into public views and ops.
 *
 * The first failure sticks: every call after it does nothing and gives NULL, zero or an empty list.
 * All that the calls return is released when the node is done. So a function reads as the formula
 * that it computes, and stops only before it would use a value itself.
 *
 * Where one of an op's `quantized_operands` is dequantized weights, the function is first given the
 * quantized tensor in its place. The public ops either keep such a tensor's meaning or refuse it,
 * and after a refusal the function runs again, on the floats. */
#ifndef DN_FORMATS_ONNX_IMPORT_H
#define DN_FORMATS_ONNX_IMPORT_H

#include "formats/onnx/ops.h"
#include "formats/onnx/values.h"

#include <dunnage/dunnage.h>

enum { DN_IMPORT_MESSAGE_BYTES = 1024 };

struct dn_import {
    dn_onnx_values *values;
    const dn_onnx_node *source;
    int64_t opset;
    int variant;
    dunnage_queue *queue;
    uint32_t quantized_input;  /* The one that is given as quantized weights, or DN_NO_INPUT. */
    dn_onnx_decoding decoding; /* Of that input, and of any output that is quantized. */

    /* For an op that is applied to what the node has computed so far; else NULL. */
    dunnage_tensor *first_input;
    const char *attribute_prefix;

    dunnage_status status;
    char *message;        /* Of the failure. It lies apart, so that a node need not clear it. */
    dunnage_tensor *made; /* Where a view or an op puts its result. */
    DN_ARRAY(dunnage_tensor *) tensors;
    DN_ARRAY(dn_ndarray *) arrays;
};

/* For steps that are no op. `message` has room for DN_IMPORT_MESSAGE_BYTES. The second releases all
 * that was made, and returns the first failure. */
dn_import dn_import_begin(dn_onnx_values *values, const dn_onnx_node *source, char *message);
dunnage_status dn_import_end(dn_import *node);

/* Imports the node, and gives its outputs to `values`. */
dunnage_status dn_import_node(dn_onnx_values *values, const dn_onnx_node *source);

/* DUNNAGE_UNSUPPORTED if the node alone shows that it cannot be imported, whatever its inputs are.
 */
dunnage_status dn_onnx_check_form(const dunnage_model *model, const dn_onnx_node *source);

/* As dn_import_node, as a part of a build: it can be interrupted, and names the node in the graph
 * and in a failure's message. */
dunnage_status dn_onnx_add_node(dn_onnx_values *values, const dn_onnx_node *node);

/* Checks the model's files, and makes the graph keep the model. */
dunnage_status dn_onnx_begin_build(dunnage_model *model, dunnage_graph *graph);

/* ---- Calls and failures ---- */

/* Notes a failure. True while there has been none. */
bool dn_import_try(dn_import *node, dunnage_status status);

/* Takes over `made`, and returns it. */
dunnage_tensor *dn_import_keep(dn_import *node, dunnage_status status);

/* Calls a public view, or op, with the arguments that are not the queue or the result. */
#define DN_VIEW(node, function, ...)                                                               \
    dn_import_keep(node, (node)->status ? (node)->status : function(__VA_ARGS__, &(node)->made))
#define DN_OP(node, function, ...) DN_VIEW(node, function, (node)->queue, __VA_ARGS__)

/* The same into a given tensor, which is a variable. True while there has been no failure. */
#define DN_OP_INTO(node, result, function, ...)                                                    \
    dn_import_try(node, (node)->status ? (node)->status                                            \
                                       : function((node)->queue, __VA_ARGS__, &(result)))

/* Fails with the message unless the condition holds. It is not looked at after a failure. True
 * while there has been none. */
#define DN_EXPECT(node, condition, ...)                                                            \
    (!(node)->status &&                                                                            \
     ((condition) ||                                                                               \
      (dn_import_try(node, DN_FAIL(DUNNAGE_INVALID_ARGUMENT, __VA_ARGS__)), false)))

/* Fails for something that is valid and that the library lacks. */
dunnage_tensor *dn_import_refuse(dn_import *node, const char *what);

/* ---- Operands ---- */

bool dn_import_has_input(const dn_import *node, uint32_t index);
dunnage_tensor *dn_import_input(dn_import *node, uint32_t index);
dunnage_tensor *dn_import_optional_input(dn_import *node, uint32_t index);

/* An input's type in the model, also where it is given as quantized weights. */
dunnage_dtype dn_import_input_dtype(dn_import *node, uint32_t index);

/* An input that the specification lets have any shape with as many elements as this one. */
dunnage_tensor *dn_import_shaped_input(dn_import *node, uint32_t index, const char *name, int rank,
                                       const int64_t *shape);

/* Fails unless an input has the first one's type, which widening would hide from the ops. True
 * while there has been no failure. */
bool dn_import_expect_alike(dn_import *node, uint32_t index);

/* The elements of one of the op's `host_operands`. */
const dn_ndarray *dn_import_host_input(dn_import *node, uint32_t index);
dunnage_scalar dn_import_scalar_input(dn_import *node, uint32_t index);

/* The elements of any operand, if they happen to be known; else NULL. */
const dn_ndarray *dn_import_known_input(const dn_import *node, uint32_t index);

/* Whether an operand is known to hold neither infinity nor NaN in any run. */
bool dn_import_is_finite(const dn_import *node, uint32_t index);

bool dn_import_wants_output(const dn_import *node, uint32_t index);
void dn_import_set_output(dn_import *node, uint32_t index, dunnage_tensor *tensor);

/* For an op that is DN_OP_COUNTED: the output is the first `count` of `padded` along the axis.
 * `count` is a tensor of one integer. */
void dn_import_set_counted_output(dn_import *node, uint32_t index, dunnage_tensor *padded, int axis,
                                  dunnage_tensor *count);

/* ---- Attributes ---- */

int64_t dn_import_int(dn_import *node, const char *name, int64_t fallback);

/* A required one, from `least` to INT32_MAX, so that the product of two fits. */
int64_t dn_import_extent(dn_import *node, const char *name, int64_t least);

float dn_import_float(dn_import *node, const char *name, float fallback);

/* Empty if it is absent. */
dn_bytes dn_import_string(dn_import *node, const char *name);

/* Returns how many strings a list has, and gives the first `most`. */
int64_t dn_import_strings(dn_import *node, const char *name, size_t most, dn_bytes *strings);

/* The position of a string in `choices`, which ends with NULL and starts with the default. */
int dn_import_choice(dn_import *node, const char *name, const char *const *choices);

/* These three give NULL, or DUNNAGE_DTYPE_DEFAULT, where the attribute is absent. */
const dn_ndarray *dn_import_floats(dn_import *node, const char *name);
const dn_ndarray *dn_import_tensor_attribute(dn_import *node, const char *name);
dunnage_dtype dn_import_dtype(dn_import *node, const char *name);

typedef struct dn_integers {
    int count;
    int64_t *items; /* The function's own copy. NULL if the list is absent. */
} dn_integers;

#define DN_NO_INPUT UINT32_MAX

/* Many lists were an attribute in older opsets and are a host operand in newer ones. This takes
 * whichever the node has. */
dn_integers dn_import_integers(dn_import *node, const char *name, uint32_t index);
dn_integers dn_import_required_integers(dn_import *node, const char *name, uint32_t index);

/* An axis below `rank`, from one that may be negative. */
int dn_import_axis(dn_import *node, int64_t axis, int rank);

/* ---- Making values ---- */

/* With no type, shape or data yet. */
dn_ndarray *dn_import_blank_array(dn_import *node);

/* Zeros, for the function to fill. */
dn_ndarray *dn_import_array(dn_import *node, dunnage_dtype dtype, int rank, const int64_t *shape);

dunnage_tensor *dn_import_constant(dn_import *node, const dn_ndarray *array);
dunnage_tensor *dn_import_scalar(dn_import *node, dunnage_dtype dtype, dunnage_scalar value);

/* A contiguous tensor for ops to write. */
dunnage_tensor *dn_import_empty(dn_import *node, dunnage_dtype dtype, int rank,
                                const int64_t *shape);

/* What the recipe makes, which may be NULL; or what it made for an earlier node. */
dunnage_tensor *dn_import_once(dn_import *node, dn_import_recipe recipe);

/* A tensor's type and shape; no type and rank 0 for NULL. */
typedef struct dn_import_type {
    dunnage_dtype dtype;
    int rank;
    int64_t shape[DN_MAX_RANK];
} dn_import_type;

dn_import_type dn_import_type_of(const dunnage_tensor *tensor);

/* A tensor's quantization, whose scale is NULL if it has none. */
dunnage_quantization dn_import_quantization_of(dn_import *node, const dunnage_tensor *tensor);

/* Of the extents of the axes [first, end). */
int64_t dn_import_product(const dn_import_type *type, int first, int end);

/* `x` itself if it has the type. */
dunnage_tensor *dn_import_cast(dn_import *node, dunnage_tensor *x, dunnage_dtype dtype);

/* `x` as float32 if it is a narrower float. An op rounds once, so a formula of several steps widens
 * its operands and casts its result. A graph stores no wide operand that only moves read. */
dunnage_tensor *dn_import_widen(dn_import *node, dunnage_tensor *x);

/* ---- Pieces of formulas ---- */

dunnage_tensor *dn_import_unary(dn_import *node, dunnage_unary function, dunnage_tensor *x);
dunnage_tensor *dn_import_binary(dn_import *node, dunnage_binary function, dunnage_tensor *a,
                                 dunnage_tensor *b);
dunnage_tensor *dn_import_abs(dn_import *node, dunnage_tensor *x);

/* Of any type that holds numbers. */
dunnage_tensor *dn_import_matmul(dn_import *node, dunnage_tensor *a, dunnage_tensor *b);

/* The same, but float32 and unrounded if an operand is float16 or bfloat16. */
dunnage_tensor *dn_import_wide_matmul(dn_import *node, dunnage_tensor *a, dunnage_tensor *b);

/* alpha × a × b + c, rounded once, to the type of input 0. `c` may be NULL. */
dunnage_tensor *dn_import_scaled_matmul(dn_import *node, dunnage_tensor *a, dunnage_tensor *b,
                                        float alpha, dunnage_tensor *c);

/* A gather. Of a quantized tensor it takes only the parameters that it needs, along any axis. */
dunnage_tensor *dn_import_gather(dn_import *node, dunnage_tensor *x, dunnage_tensor *indices,
                                 int axis, dunnage_index_mode mode);

/* A reduction that is unrounded likewise. `axes` are not negative, and stay with extent 1. */
dunnage_tensor *dn_import_wide_reduce(dn_import *node, dunnage_reduction reduction,
                                      dunnage_tensor *x, dn_integers axes);

/* Over one axis; over those from `first` on. They stay, with extent 1. */
dunnage_tensor *dn_import_reduce_axis(dn_import *node, dunnage_reduction reduction,
                                      dunnage_tensor *x, int64_t axis);
dunnage_tensor *dn_import_reduce_from(dn_import *node, dunnage_reduction reduction,
                                      dunnage_tensor *x, int first);

/* Each element's position on an axis, as int32, to broadcast over a tensor of this shape. */
dunnage_tensor *dn_import_positions(dn_import *node, const dn_import_type *type, int axis);

/* A list, to broadcast along this axis of a tensor of this rank. */
dunnage_tensor *dn_import_along(dn_import *node, dunnage_tensor *list, int axis, int rank);

/* A scalar of the type of `x`. */
dunnage_tensor *dn_import_number_like(dn_import *node, const dunnage_tensor *x, double number);

/* `x` and such a scalar. */
dunnage_tensor *dn_import_with_number(dn_import *node, dunnage_binary function, dunnage_tensor *x,
                                      double number);

#endif
