/* Which of a model's outputs a state feeds back to which inputs, and what follows from that.
 *
 * A pair is *paged* if it is the keys or the values of an attention, and a run only appends to it.
 * Those pairs live in a cache, and one program serves many lengths. Any other pair is a tensor that
 * is copied in and out, by a program for its shape.
 *
 * pairing.c reads the pairs, layers.c finds the paged ones, and roles.c finds the nodes that the
 * length reaches. All need only the model, and take time linear in it. */
#ifndef DN_FORMATS_ONNX_STATE_PAIRING_H
#define DN_FORMATS_ONNX_STATE_PAIRING_H

#include "formats/onnx/match_attention.h"
#include "formats/onnx/runner.h"

/* The axes of a paged pair. */
enum { DN_PAST_BATCH, DN_PAST_HEADS, DN_PAST_TOKENS, DN_PAST_SIZE, DN_PAST_RANK };

typedef struct dn_pair {
    uint32_t input, output;     /* Numbers of ports. */
    int64_t shape[DN_MAX_RANK]; /* Before the first run; -1 where that run's inputs decide. */
    int growing_axis;           /* Or -1. */
    int64_t window;             /* From this length on, it may not start with its first tokens. */
    bool paged;
    uint32_t pool; /* If it is: 2 × layer, and 1 for values. */
    bool lasting; /* A merged decoder computes it in the first run, and gives none in the others. */
} dn_pair;

/* Whether a run that gives this output leaves the pair as it was. */
static inline bool dn_pair_is_kept(const dn_pair *pair, const dunnage_tensor *present)
{
    return pair->lasting && dunnage_tensor_element_count(present) == 0;
}

/* An attention whose keys and values are paged. */
typedef struct dn_paged_attention {
    bool is_op; /* And not a formula. */
    uint32_t masks[DN_MATCH_MOST_MASKS];
    int mask_count;
} dn_paged_attention;

/* What a value has to do with the cache. */
typedef struct dn_cache_use {
    uint32_t pair; /* Of a paired input, plus one. */
    uint32_t pool; /* Of the past that a node appends to: 2 × layer, and 1 for values, plus one. */
    uint32_t attention; /* Of a paged attention's result, plus one. */
    bool measured;      /* A node reads its shape. */
    bool follows_state; /* Its elements depend on those of a paired input. */

    /* It has an axis for the cache's tokens, as the past, the present, its repeated heads and the
     * scores do. That axis is the one before the last, or the last. Attention reads the pages
     * instead, so only the shape of such a value matters. */
    bool cached, tokens_last;
    bool past;   /* It lacks this run's tokens. */
    bool joined; /* It is the result of the Concat that appends. */
} dn_cache_use;

/* Where a value is computed, as bits. */
enum {
    DN_ROLE_HOST = 1,
    DN_ROLE_VARIES = 2, /* On the host, and anew for each run. */
    DN_ROLE_GROWS = 4,  /* The length may reach its shape. */
};

struct dn_pairing {
    const dunnage_model *model;
    dunnage_model *without_ifs; /* Which `model` then is; else NULL. See flow/branch.h. */
    bool with_past;             /* That is only a merged decoder's branch with a past. */
    DN_ARRAY(dn_pair) pairs;
    bool *held_inputs, *held_outputs; /* For each of the model's. */
    const dn_onnx_port *branch;       /* The input that tells a merged decoder to use its past. */
    dn_cache_use *uses;               /* For each value. */

    /* The cache. */
    DN_ARRAY(dn_paged_attention) attentions;
    int64_t layers;
    uint32_t first_pairs[2]; /* The keys and values of layer 0. All layers are declared alike. */
    dunnage_dtype dtype;
    uint32_t last_positions; /* A value that tells where each sequence ends, or DN_NO_NAME. */

    /* For each value, in a program for one length; and in one for any length. The second is NULL if
     * no pair is paged, or if something other than attention reads the cache. A model with flow has
     * neither: see flow_run.c. */
    uint8_t *exact_roles, *general_roles;
};

dunnage_status dn_pairing_create(const dunnage_model *model, const dunnage_state_options *options,
                                 dn_pairing **pairing);
void dn_pairing_free(dn_pairing *pairing);
bool dn_pairing_equal(const dn_pairing *a, const dn_pairing *b);

/* The pair's shape before the first run, which is given `arguments`: one for each of the model's
 * inputs, in order. Only a paged pair's may keep a -1. */
dunnage_status dn_pair_first_shape(const dn_pairing *pairing, const dn_pair *pair,
                                   const dn_onnx_argument *arguments, int64_t *shape);

/* The stages of dn_pairing_create. `readers` counts the nodes and outputs that read each value's
 * elements. */
dunnage_status dn_pairing_find_layers(dn_pairing *pairing, const uint32_t *readers);
dunnage_status dn_pairing_assign_roles(dn_pairing *pairing, const uint32_t *readers);

/* An attention op's input of past keys, which that of values follows; DN_NO_INPUT for other nodes.
 */
uint32_t dn_onnx_past_input(const dn_onnx_node *node);

/* A node's first output that is not omitted. A node that is used has one. */
static inline uint32_t dn_onnx_result(const dunnage_model *model, const dn_onnx_node *node)
{
    const uint32_t *output = dn_onnx_outputs(model, node);
    while (*output == DN_NO_NAME)
        output++;
    return *output;
}

#endif
