/* Attention, softmax(q × kᵀ × scale + mask) × v, in one op that never stores its scores. It
 * computes in float32 and rounds once. For the rules of ops, see move.h. */
#ifndef DUNNAGE_ATTENTION_H
#define DUNNAGE_ATTENTION_H

#include <dunnage/core.h>

/* Of a query, a key or a value. */
#define DUNNAGE_MAX_HEAD_SIZE 512

/* Keys have the positions from 0, and the Q queries are a sequence's last: query i has the position
 * max(length - Q, 0) + i. */
typedef struct dunnage_attention_options {
    size_t struct_size;
    float scale;    /* Default: 1 / √D. */
    float softcap;  /* Scores become softcap × tanh(score / softcap), before the mask. */
    bool causal;    /* A query sees no key after its own position, */
    int64_t window; /* and none that is this many positions before it, or more. */

    /* Bool, where true lets a query see a key, or a float that is added to the score. It is
     * broadcast to [B, H, Q, K]. */
    const dunnage_tensor *mask;

    /* int32 [B]: how many keys each sequence has, which is held between 0 and K. Default: K. */
    const dunnage_tensor *lengths;

    /* int32 [B, 1 + P], in place of `lengths`: a sequence's length, and then its pages. `k` and `v`
     * are then pools, [pages, page tokens, key heads, size], and K is P × page tokens, the latter a
     * power of two. The keys of a page that is not in the pool are not seen. */
    const dunnage_tensor *page_table;

    /* Query i has the position `first_position` + i, whatever the length. With 0, a causal mask
     * starts at the top left, as in PyTorch and in ONNX without a past. */
    bool has_first_position;
    int64_t first_position;
} dunnage_attention_options;

/* `q` is [B, H, Q, D], `k` is [B, key heads, K, D] and `v` is [B, key heads, K, Dv], with any
 * strides. Each key head serves H / key heads neighbouring heads of `q`. The result is
 * [B, H, Q, Dv] in the type of `q`, or a given float32 one. A new one lies in memory as
 * [B, Q, H, Dv], so that merging its heads is a view.
 *
 * `q` is float32, float16 or bfloat16. `k` and `v` share one of those types, or are both int8,
 * quantized with no zero point and with scales that do not vary along the last axis.
 *
 * The work follows each length, not K. Nothing past a length or before every query's window reaches
 * a result, not even NaN; a NaN in any other value may, even if it is masked. A query that sees no
 * key gives zeros. Q and K are at most 2²⁸. */
DUNNAGE_API dunnage_status dunnage_op_attention(dunnage_queue *queue, const dunnage_tensor *q,
                                                const dunnage_tensor *k, const dunnage_tensor *v,
                                                const dunnage_attention_options *options,
                                                dunnage_tensor **result);

#endif
