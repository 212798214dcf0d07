/* What fitting needs to know of a graph, whatever the budget. Places count the graph's nodes. */
#ifndef DN_GRAPH_FIT_SURVEY_H
#define DN_GRAPH_FIT_SURVEY_H

#include "graph/fit/fit.h"
#include "graph/fit/launch.h"
#include "graph/fit/nest.h"

/* The most nodes that one tile runs through, not counting those that it recomputes. */
enum { DN_LONGEST_CHAIN = 64 };

typedef struct dn_value_facts {
    dn_nest nest;
    int64_t birth;    /* Its first use; -1 if it has a content before the run. */
    int64_t last_use; /* Past the last node if it outlasts the run; -1 if unused there. */
    int64_t first_write, last_write; /* At load too. -1 if there is none. */
    int widest;                      /* The bits of the widest type that it is used as. */
    bool ingredient;                 /* The load reads it. */
    bool repeatable;                 /* Its writers would give it again at any later time. */
    bool gathered;                   /* The run only picks from it, at indices that are data. */
} dn_value_facts;

/* The axes that are one and the same along a chain, such as the rows of a picture. They only guide
 * where tiles are cut; results do not depend on them. */
typedef struct dn_dimension {
    bool slides;  /* A window moves along it, so a cut costs a halo. */
    bool columns; /* It counts the columns of some weights. */
    int axes;     /* How many there are. */
} dn_dimension;

typedef struct dn_term_facts {
    dn_term term;
    const dn_splits *splits;          /* NULL unless it stands for a launch; see launch.h. */
    const void *table;                /* See dn_piece_table. */
    uint32_t dimensions[DN_MAX_RANK]; /* Of the destination's axes; DN_NONE if one cannot be cut. */
} dn_term_facts;

typedef struct dn_node_facts {
    dn_term_facts *terms; /* NULL if it is rigid: it runs once, on whole values. */
    /* The last node, if there is one, that touches elements which this one writes, perhaps itself.
     * A tile would disturb its neighbours' halos there, unless it has a copy of its own. */
    int64_t overwrites;
    int64_t aliases; /* The last node that writes a captured tensor, if this one reads any. */
    double seconds;
} dn_node_facts;

/* What a piece takes, under a hash of its term and its box. Searches try the same pieces again and
 * again, and a backend's estimate is the slowest part of a try. */
typedef struct dn_price {
    uint64_t hash;
    double seconds;
} dn_price;

enum { DN_KEPT_PRICES = 1 << 16 };

typedef struct dn_survey {
    const dn_ir *ir;
    int64_t begin, end; /* The run. */
    dn_value_facts *values;
    dn_node_facts *nodes;
    dn_term_facts *terms;
    size_t term_count;
    dn_dimension *dimensions;
    dn_price *prices; /* A cache, which tiles fill. */
    dn_lifetimes lifetimes;
    uint64_t least_bytes; /* Of the arena: what the smallest piece of some node reads. */
    double seconds;
} dn_survey;

/* Borrows `ir`. The caller frees `survey`, also on failure. */
dunnage_status dn_survey_create(const dn_ir *ir, const dn_budget *budget, dn_survey *survey);
void dn_survey_free(dn_survey *survey);

/* The last step of making a survey. */
dunnage_status dn_survey_find_dimensions(dn_survey *survey);

/* As dn_piece_make, or for a launch dn_launch_make_piece. With `trims`, the table is used. */
int64_t dn_term_make_piece(const dn_term_facts *facts, bool trims, const dn_box *box,
                           dn_job *piece);

/* Whether the operand is a source that is read at indices which are not known beforehand. */
static inline bool dn_term_picks_from(const dn_term_facts *facts, int operand)
{
    return dn_job_is_indexed(&facts->term.job) && !facts->table &&
           operand == facts->term.job.move.source;
}

#endif
