/* Attention that was written op by op:
 *
 *     scores = MatMul(q, keys)      with factors on either operand or on the result
 *     scores = cap × Tanh(scores)   optional
 *     scores = Add(scores, mask), Where(mask, scores, fill) or Max(scores, fill), up to three times
 *     MatMul(Softmax(scores), values)
 *
 * with casts anywhere, and optionally Where(IsNaN(p), 0, p) after the softmax. Factors may follow
 * masks too, and a Reshape may merge or split the scores' batch and heads. The parts that need only
 * the model are here, since a state finds its cache by them. */
#ifndef DN_FORMATS_ONNX_MATCH_ATTENTION_H
#define DN_FORMATS_ONNX_MATCH_ATTENTION_H

#include "formats/onnx/match.h"

enum { DN_MATCH_MOST_MASKS = 3, DN_MATCH_MOST_SCORES = 2 * DN_MATCH_MOST_STEPS };

typedef enum dn_mask_kind {
    DN_MASK_ADDS,
    DN_MASK_SHOWS, /* The keys where it is true. */
    DN_MASK_HIDES,
    DN_MASK_FLOOR, /* Raises to its fill the keys that earlier masks have hidden twice. */
} dn_mask_kind;

typedef struct dn_match_mask {
    dn_mask_kind kind;
    uint32_t value;
    uint32_t fill; /* The score of a hidden key; DN_NO_NAME if the mask is added. */
    int place;     /* Of its node's result, in the formula's `scores`. */
} dn_match_mask;

typedef struct dn_match_formula {
    uint32_t q, keys, values; /* The operands of the two products. */
    bool keys_swapped;        /* They end in [size, tokens]. */
    const dn_onnx_node *product, *softmax;

    /* Both lists run backwards. The values that hold scores end with the product. */
    dn_match_mask masks[DN_MATCH_MOST_MASKS];
    uint32_t scores[DN_MATCH_MOST_SCORES];
    int mask_count, score_count;
} dn_match_formula;

/* Whether `result` is the last product of such a formula. */
bool dn_match_find_formula(const dunnage_model *model, uint32_t result, dn_match_formula *formula);

/* One step back from keys or values towards the heads that they were made from, over a node that
 * may repeat heads, regroup them, cast, scale, or swap the last two axes. Else DN_NO_NAME. */
uint32_t dn_match_step_to_heads(const dunnage_model *model, uint32_t value, bool *swaps);

/* Replaces the keys and values of an attention op, which are the node's inputs `index` and the
 * next, by those from before their heads were repeated, if they were. */
void dn_match_ungroup(dn_import *node, uint32_t index, dunnage_tensor **k, dunnage_tensor **v);

#endif
