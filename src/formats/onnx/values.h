/* A model's values while it is built into a graph.
 *
 * Most nodes run on the graph's queue. Those that a shape depends on run at once, through the same
 * functions, on the immediate queue. A value takes each form when it is first needed. */
#ifndef DN_FORMATS_ONNX_VALUES_H
#define DN_FORMATS_ONNX_VALUES_H

#include "formats/onnx/model.h"

/* Shape arithmetic is small. This bounds the time and memory that a file can ask for it. */
#define DN_ONNX_MAX_HOST_ELEMENTS ((int64_t)1 << 24)
#define DN_ONNX_MAX_BROADCAST_ELEMENTS ((int64_t)1 << 34)

/* How a quantized tensor becomes a value: it is dequantized to one type, and cast to the other. */
typedef struct dn_onnx_decoding {
    dunnage_dtype dequantized, cast;
    double scale, zero_point; /* Each is NaN unless it is one known number. */
} dn_onnx_decoding;

typedef struct dn_onnx_forms {
    dunnage_tensor *traced;  /* In the graph. */
    dunnage_tensor *on_host; /* Of the immediate queue. */
    const dn_ndarray *array; /* A constant, a given input, or `downloaded`. */
    dn_ndarray *downloaded;
    bool varies; /* The side computes it for each run, and lends the graph a tensor for it. */

    /* Weights that `traced` is decoded from. If all readers take these, the graph drops that. */
    dunnage_tensor *quantized;
    dn_onnx_decoding decoding;
} dn_onnx_forms;

struct dn_import;

/* A tensor that follows from these alone. See dn_import_once. */
typedef struct dn_import_recipe {
    dunnage_tensor *(*make)(struct dn_import *node, struct dn_import_recipe recipe);
    dunnage_tensor *a, *b;
    double numbers[3];
} dn_import_recipe;

/* The tensors of the latest recipes. It holds their operands too, so no address is reused. */
typedef struct dn_onnx_memo {
    struct {
        dn_import_recipe recipe;
        dunnage_tensor *result;
    } entries[16];
    size_t made;
} dn_onnx_memo;

void dn_onnx_memo_free(dn_onnx_memo *memo);

typedef struct dn_side dn_side;
typedef struct dn_step_builder dn_step_builder;

/* What the random ops draw from. */
typedef struct dn_onnx_randomness {
    uint64_t seed;
    dunnage_tensor **runs; /* The option of that name. Without it, `own_runs` counts. */
    dunnage_tensor *own_runs;
    dunnage_tensor *earlier_runs; /* In the graph: the count before the run adds itself. */
} dn_onnx_randomness;

typedef struct dn_onnx_values {
    const dunnage_model *model;
    dunnage_graph *graph;
    dn_onnx_forms *forms; /* For each value. */
    dn_onnx_memo memo;
    dn_onnx_randomness random;

    /* For a run with a state: see state/step.h. */
    dn_side *side;
    dn_step_builder *step;
} dn_onnx_values;

dunnage_status dn_onnx_values_init(dn_onnx_values *values, const dunnage_model *model,
                                   dunnage_graph *graph);
void dn_onnx_values_free(dn_onnx_values *values);

/* Releases the forms that the value has taken. */
void dn_onnx_values_forget(dn_onnx_values *values, uint32_t value);

/* These lend their result. */
dunnage_status dn_onnx_values_tensor(dn_onnx_values *values, uint32_t value, bool on_host,
                                     dunnage_tensor **tensor);
dunnage_status dn_onnx_values_array(dn_onnx_values *values, uint32_t value,
                                    const dn_ndarray **array);

/* A new tensor with a copy of the array. */
dunnage_status dn_onnx_values_copy(dn_onnx_values *values, const dn_ndarray *array, bool on_host,
                                   dunnage_tensor **tensor);

dunnage_status dn_onnx_check_host_size(int64_t count);

#endif
