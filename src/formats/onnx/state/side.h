/* The side: the nodes of a model that the host computes anew for each run.
 *
 * While a program is built, the side computes them for the present run, and notes all that the
 * graph takes from them. A value that the graph reads becomes a *feed*, an input of the program. A
 * value that decides a shape becomes a *guard*. For a later run the side computes the nodes again,
 * with the importer's own functions. If each feed has its old shape and each guard its old
 * elements, a new build would give the same graph, so the program is right. No mask or position is
 * ever guessed.
 *
 * Exporters repeat this arithmetic in each layer. The side keeps one of each set of equal nodes. */
#ifndef DN_FORMATS_ONNX_STATE_SIDE_H
#define DN_FORMATS_ONNX_STATE_SIDE_H

#include "formats/onnx/state/pairing.h"

/* The tokens in the cache before a run, and after it; and the most that the program can take. */
typedef struct dn_side_lengths {
    int64_t past, total, capacity;
} dn_side_lengths;

typedef struct dn_side_feed {
    uint32_t value;
    dn_import_type type;
    bool mask;              /* Its last axis has the total, and the input's has the capacity. */
    dunnage_tensor *traced; /* While the program is built. */
} dn_side_feed;

typedef struct dn_side_guard {
    uint32_t value;
    dn_ndarray array;
    int64_t total_at; /* The element that is the total instead, or -1. */
} dn_side_guard;

/* How the node that is being imported uses varying values. */
typedef struct dn_side_reader {
    bool fed;     /* If not, only its result's shape matters, and it gets placeholders. */
    bool guarded; /* The elements that it reads on the host go into the graph. */
    const dn_paged_attention *attention; /* Whose masks it gets at the capacity. */
} dn_side_reader;

struct dn_side {
    const dn_pairing *pairing;
    const uint8_t *roles;
    dn_onnx_values values;
    dn_side_lengths lengths;

    uint32_t *first_equal;    /* For each varying value, the earliest that always equals it. */
    DN_ARRAY(uint32_t) nodes; /* Those to compute, in order. */
    DN_ARRAY(dn_side_feed) feeds;
    DN_ARRAY(dn_side_guard) guards;
    DN_ARRAY(uint32_t) changing; /* The values whose forms last for one run. */

    /* While the program is built. */
    dn_side_reader reader;
    dn_names signatures; /* Of `nodes`; they are owned. */
    DN_ARRAY(dunnage_tensor *) placeholders;
};

/* ---- Building ---- */

dunnage_status dn_side_init(dn_side *side, const dn_pairing *pairing, const uint8_t *roles,
                            dunnage_graph *graph);
void dn_side_free(dn_side *side);

/* Takes an input whose role is to vary. */
dunnage_status dn_side_set_input(dn_side *side, const dn_onnx_argument *argument);

/* Computes a node whose role is to be on the host. */
dunnage_status dn_side_add_node(dn_side *side, const dn_onnx_node *node);

/* The graph's tensor for a varying value, which is lent. Feeds are the graph's last inputs. */
dunnage_status dn_side_lend(dn_side *side, uint32_t value, dunnage_tensor **tensor);

/* Notes that the graph depends on these elements of a varying value. */
dunnage_status dn_side_add_guard(dn_side *side, uint32_t value, const dn_ndarray *array,
                                 int64_t total_at);

/* Ends the build: drops the nodes and the tensors that no later run needs. */
dunnage_status dn_side_seal(dn_side *side);

/* ---- Running ---- */

/* Computes the side for `arguments`, one for each of the model's inputs. False if the program does
 * not hold for them, or if that fails: building another then tells why. */
bool dn_side_holds(dn_side *side, const dn_onnx_argument *arguments, int64_t past, int64_t total);

/* After that, or after the build. `first` is the number of the program's first feed. */
dunnage_status dn_side_write_feeds(dunnage_queue *queue, dn_side *side,
                                   const dunnage_program *program, size_t first);

/* Frees what was computed for one run. */
void dn_side_clear(dn_side *side);

/* Gives `value` the form of the earliest equal one. */
void dn_side_share(dn_side *side, uint32_t value);

static inline bool dn_side_varies(const dn_side *side, uint32_t value)
{
    return side->values.forms[value].varies;
}

/* Whether the value's shape depends on the length, in this program. */
static inline bool dn_side_is_cached(const dn_side *side, uint32_t value)
{
    return side->roles == side->pairing->general_roles && side->pairing->uses[value].cached;
}

/* A cached value's axis of tokens. */
static inline int dn_side_token_axis(const dn_side *side, uint32_t value, int rank)
{
    return rank - (side->pairing->uses[value].tokens_last ? 1 : 2);
}

#endif
