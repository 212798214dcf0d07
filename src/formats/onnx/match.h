/* Finds the formulas that exporters write op by op.
 *
 * A pattern is matched backwards from its result, by asking what made each value. Every question
 * takes DN_NO_NAME and answers with it, or with NULL or false, so a chain of them is checked once,
 * at its end. The first group needs only the model, and so serves when it is opened too. */
#ifndef DN_FORMATS_ONNX_MATCH_H
#define DN_FORMATS_ONNX_MATCH_H

#include "formats/onnx/import.h"

/* A walk passes at most this many nodes, which keeps matching linear in the model. */
enum { DN_MATCH_MOST_STEPS = 16 };

/* ---- By the nodes alone ---- */

/* The node that made the value, if it is one of `ops`: names of ONNX's own, between spaces. */
const dn_onnx_node *dn_match_node(const dunnage_model *model, uint32_t value, const char *ops);

/* The same for the ops of DN_MICROSOFT. */
const dn_onnx_node *dn_match_microsoft_node(const dunnage_model *model, uint32_t value,
                                            const char *ops);

/* An input of a node that dn_match_node finds. */
uint32_t dn_match_input(const dunnage_model *model, uint32_t value, const char *ops,
                        uint32_t index);

/* Goes back through the first inputs of `ops`, for as long as it can. */
uint32_t dn_match_skip(const dunnage_model *model, uint32_t value, const char *ops);

typedef struct dn_match_pair {
    uint32_t first, second;
} dn_match_pair;

/* The inputs of a node that has just two. For an op that commutes, try them `swapped` too. */
dn_match_pair dn_match_inputs(const dunnage_model *model, uint32_t value, const char *ops,
                              bool swapped);

/* An integer attribute. One of another kind reads as 0: importing the node reports it. */
int64_t dn_match_int(const dunnage_model *model, const dn_onnx_node *node, const char *name,
                     int64_t fallback);

/* The array of a value that no run can change; else NULL. */
const dn_ndarray *dn_match_constant(const dunnage_model *model, uint32_t value);

/* The number in such a value of one element, also behind casts that keep it; else NaN. */
double dn_match_number(const dunnage_model *model, uint32_t value);

/* The other input of an Add or a Mul with such a number. */
uint32_t dn_match_with_number(const dunnage_model *model, uint32_t value, const char *ops,
                              double *number);

/* ---- While the model is built ---- */

/* The nodes inside a pattern are imported like any others, and the graph drops what nothing reads.
 * So a value inside may be used elsewhere, and a pattern can check the tensors that its nodes gave,
 * which is simpler than checking each way to spell an axis or a bound. */

/* Whether the node may be taken as the end of a pattern. */
static inline bool dn_match_is_allowed(const dn_import *node)
{
    return !node->source->on_host && !node->values->no_patterns;
}

/* The tensor of any value that precedes the node. */
dunnage_tensor *dn_match_tensor(dn_import *node, uint32_t value);
dn_import_type dn_match_type(dn_import *node, uint32_t value);

bool dn_match_same_shape(const dn_import_type *a, const dn_import_type *b);

/* Whether two views of one tensor show the same elements in the same order. */
bool dn_match_same_view(const dunnage_tensor *a, const dunnage_tensor *b);

/* The number in a value of one element that follows from constants and shapes; else NaN. */
double dn_match_computed_number(dn_import *node, uint32_t value);

/* The node's result, if it ends one of the patterns; else NULL. */
dunnage_tensor *dn_match_patterns(dn_import *node);

/* The patterns. `result` is the node's one output. */
dunnage_tensor *dn_match_attention(dn_import *node, uint32_t result);
dunnage_tensor *dn_match_norm(dn_import *node, uint32_t result);
dunnage_tensor *dn_match_activation(dn_import *node, uint32_t result);
dunnage_tensor *dn_match_rotary(dn_import *node, uint32_t result);

/* PyTorch's exporter gives each RotaryEmbedding a Cos and a Sin of its own, of the same angles. */
dunnage_tensor *dn_match_repeated_angles(dn_import *node, uint32_t result);

#endif
