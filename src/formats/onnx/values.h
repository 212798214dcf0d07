/* A model's values while it is built into a graph.
 *
 * Most nodes run on the graph's queue. Those that a shape depends on run at once, through the same
 * functions, on the immediate queue. A value takes each form when it is first needed. Between a
 * model's programs there is no graph, and the device's own queue takes its place. */
#ifndef DN_FORMATS_ONNX_VALUES_H
#define DN_FORMATS_ONNX_VALUES_H

#include "formats/onnx/model.h"
#include "formats/onnx/sequence.h"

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

    /* If there is a count, `traced` is padded along the axis, and cannot be read until it is cut.
     */
    dunnage_tensor *count;
    int counted_axis;

    dn_sequence sequence;
    bool absent;  /* It is an optional that holds nothing. */
    bool changes; /* Too often for a program to be built for its elements. */
} dn_onnx_forms;

static inline bool dn_onnx_forms_hold_no_tensor(const dn_onnx_forms *forms)
{
    return forms->sequence.list || forms->absent;
}

static inline bool dn_onnx_forms_exist(const dn_onnx_forms *forms)
{
    return forms->traced || forms->on_host || forms->array || dn_onnx_forms_hold_no_tensor(forms);
}

static inline bool dn_onnx_forms_on_host(const dn_onnx_forms *forms)
{
    return forms->on_host || (forms->array && forms->array->data);
}

/* The tensors and the sequence, retained for another value. */
dn_onnx_forms dn_onnx_forms_share(const dn_onnx_forms *forms);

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
    dunnage_queue *queue;           /* Where there is no graph. */
    dunnage_memory_kind uploads_to; /* Likewise. */
    bool no_patterns;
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

/* Replaces them by this tensor, which it retains. */
void dn_onnx_values_set(dn_onnx_values *values, uint32_t value, dn_item item);

/* Waits for the value's count, and cuts off its padding. Not in a graph. */
dunnage_status dn_onnx_values_cut(dn_onnx_values *values, uint32_t value);

/* Waits for a value that is on the device, and gives it a form on the host. Not in a graph. */
dunnage_status dn_onnx_values_download(dn_onnx_values *values, uint32_t value);

/* The random ops that follow count as another run. */
void dn_onnx_values_draw_anew(dn_onnx_values *values);

dunnage_queue *dn_onnx_values_queue(const dn_onnx_values *values, bool on_host);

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
