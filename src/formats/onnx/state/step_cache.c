/* Puts appends and paged attention into a step's graph. */
#include "base/integer.h"
#include "formats/onnx/state/hooks.h"
#include "formats/onnx/state/step_builder.h"

#include <inttypes.h>

/* ---- Appending ---- */

static dunnage_status add_indices(dn_step_builder *build, const char *name, int64_t columns,
                                  dunnage_tensor **real, dunnage_tensor **traced)
{
    const int64_t shape[] = {build->call->batch, columns};
    DN_TRY(dunnage_tensor_create(dunnage_queue_device(build->call->queue), DUNNAGE_INT32, 2, shape,
                                 DUNNAGE_OPTIONS(dunnage_tensor_options, .often_written = true),
                                 real));
    return dunnage_graph_add_state(build->side->values.graph, name, DUNNAGE_INT32, 2, shape,
                                   traced);
}

/* The first entries tell how much the pages grow, and so how large the pools are. */
static dunnage_status add_cache(dn_step_builder *build, const dn_new_entries *entries)
{
    const dn_step_call *call = build->call;
    dn_model_step *step = build->step;
    DN_REQUIRE(entries->batch > 0 && entries->tokens > 0 && entries->tokens <= INT32_MAX,
               "a run with a state has %" PRId64 " tokens in each of %" PRId64
               " sequences; expected 1 or more of both",
               entries->tokens, entries->batch);
    DN_REQUIRE(entries->batch == call->batch,
               "the new keys have a batch of %" PRId64 "; expected %" PRId64, entries->batch,
               call->batch);
    const int64_t total = call->past + entries->tokens;
    const int64_t capacity = build->general ? dn_pages_capacity_for(total)
                                            : dn_divide_up(total, DN_PAGE_TOKENS) * DN_PAGE_TOKENS;
    step->entries = *entries;
    step->side.lengths = (dn_side_lengths){call->past, total, capacity};
    DN_TRY(add_indices(build, "page table", 1 + capacity / DN_PAGE_TOKENS, &step->table,
                       &build->table));
    DN_TRY(add_indices(build, "slots", entries->tokens, &step->slots, &build->slots));

    /* Where the tokens go is not a part of the graph. */
    const dn_side_reader reader = step->side.reader;
    step->side.reader.guarded = false;
    DN_TRY(dn_step_extend(call, step));
    step->side.reader = reader;
    step->pool_pages = dn_pages_in_cache(*call->cache);
    return dunnage_graph_add_cache(step->side.values.graph, *call->cache, &build->cache);
}

static dunnage_tensor *pool_of(const dn_step_builder *build, uint32_t pool)
{
    return pool % 2 ? dunnage_cache_values(build->cache, pool / 2)
                    : dunnage_cache_keys(build->cache, pool / 2);
}

/* [batch, heads, total, size]. The graph drops it unless something other than attention reads it.
 */
static dunnage_tensor *copy_of_pages(dn_import *node, dunnage_tensor *pool)
{
    const dn_step_builder *build = node->values->step;
    const dn_side_lengths *lengths = &build->side->lengths;
    const dn_import_type type = dn_import_type_of(pool);
    const int64_t batch = build->call->batch, heads = type.shape[2], size = type.shape[3];
    if (build->general)
        return DN_VIEW(node, dunnage_graph_add_placeholder, node->values->graph, 0, NULL,
                       type.dtype, DUNNAGE_LIST(batch, heads, lengths->total, size));

    dunnage_tensor *x = DN_VIEW(node, dunnage_tensor_slice, build->table, 1, 1, INT64_MAX, 1);
    x = DN_OP(node, dunnage_op_gather, pool, x, 0, NULL);
    x = DN_VIEW(node, dunnage_tensor_reshape, x,
                DUNNAGE_LIST(batch, lengths->capacity, heads, size));
    x = DN_VIEW(node, dunnage_tensor_slice, x, 1, 0, lengths->total, 1);
    return DN_VIEW(node, dunnage_tensor_permute, x, DUNNAGE_LIST(0, 2, 1, 3));
}

/* `x` is the new keys or values; the sizes are for the first ones, which make the cache. */
static dunnage_tensor *append(dn_import *node, uint32_t past_input, dunnage_tensor *x,
                              int64_t key_size, int64_t value_size)
{
    dn_step_builder *build = node->values->step;
    const uint32_t past = dn_onnx_inputs(build->model, node->source)[past_input];
    const uint32_t pool = build->pairing->uses[past].pool - 1;
    const dn_pair *first = &build->pairing->pairs.items[build->pairing->first_pairs[pool % 2]];
    const dn_import_type type = dn_import_type_of(x);
    bool fits = type.dtype == build->pairing->dtype && type.rank == DN_PAST_RANK;
    for (int axis = DN_PAST_HEADS; axis <= DN_PAST_SIZE; axis += 2)
        fits &= first->shape[axis] < 0 || first->shape[axis] == type.shape[axis];
    if (!DN_EXPECT(node, fits, "new entries of %s %s do not fit the past",
                   dunnage_dtype_name(type.dtype), dn_shape_text(type.rank, type.shape).text))
        return NULL;

    if (!DN_EXPECT(node, !build->cache || type.shape[DN_PAST_TOKENS] == build->step->entries.tokens,
                   "a state's layers must gain the same number of tokens; this one gains %" PRId64
                   ", and the first %" PRId64,
                   type.shape[DN_PAST_TOKENS], build->step->entries.tokens))
        return NULL;
    const dn_new_entries entries = {
        type.dtype,
        build->pairing->layers,
        type.shape[DN_PAST_BATCH],
        type.shape[DN_PAST_HEADS],
        type.shape[DN_PAST_TOKENS],
        key_size,
        value_size,
    };
    if ((!build->cache && !dn_import_try(node, add_cache(build, &entries))) ||
        !dn_import_try(node, dunnage_op_append(node->queue, pool_of(build, pool), build->slots, x)))
        return NULL;
    dunnage_tensor *present = copy_of_pages(node, pool_of(build, pool));
    build->presents[pool] = dunnage_tensor_retain(present);
    return present;
}

static dunnage_tensor *import_append(dn_import *node)
{
    const dn_pairing *pairing = node->values->step->pairing;
    const dn_pair *pairs = pairing->pairs.items;
    return append(node, 0, dn_import_input(node, 1),
                  pairs[pairing->first_pairs[0]].shape[DN_PAST_SIZE],
                  pairs[pairing->first_pairs[1]].shape[DN_PAST_SIZE]);
}

const dn_onnx_op dn_step_append_op = {"Concat", .import = import_append};

bool dn_step_append(dn_import *node, uint32_t past_input, dunnage_tensor **k, dunnage_tensor **v)
{
    const dn_step_builder *build = node->values->step;
    if (!dn_import_has_input(node, past_input) ||
        !build->pairing->uses[dn_onnx_inputs(build->model, node->source)[past_input]].pool)
        return false;
    const int64_t key_size = dn_import_type_of(*k).shape[DN_PAST_SIZE];
    const int64_t value_size = dn_import_type_of(*v).shape[DN_PAST_SIZE];
    *k = append(node, past_input, *k, key_size, value_size);
    *v = append(node, past_input + 1, *v, key_size, value_size);
    return true;
}

/* ---- Attending ---- */

dunnage_tensor *dn_step_cut_mask(dn_import *node, dunnage_tensor *mask)
{
    const dn_step_builder *build = node->values->step;
    if (build->general || dn_import_type_of(mask).rank == 0)
        return mask;
    return DN_VIEW(node, dunnage_tensor_slice, mask, -1, 0, build->side->lengths.total, 1);
}

static dunnage_tensor *pad_mask(dn_import *node, dn_import_recipe mask)
{
    const dn_import_type type = dn_import_type_of(mask.a);
    int64_t before[DN_MAX_RANK] = {0}, after[DN_MAX_RANK] = {0};
    after[type.rank - 1] = (int64_t)mask.numbers[0] - type.shape[type.rank - 1];
    return DN_OP(node, dunnage_op_pad, mask.a, before, after, NULL);
}

/* The pages count a prompt's padding, which the op's own lengths leave out. */
static dunnage_tensor *with_lengths(dn_import *node, dn_import_recipe table)
{
    dunnage_tensor *parts[] = {
        DN_VIEW(node, dunnage_tensor_unsqueeze, table.b, DUNNAGE_LIST(1)),
        DN_VIEW(node, dunnage_tensor_slice, table.a, 1, 1, INT64_MAX, 1),
    };
    return DN_OP(node, dunnage_op_concat, 2, parts, 1, NULL);
}

void dn_step_read_pages(dn_import *node, dunnage_tensor **k, dunnage_tensor **v, bool any_length,
                        dunnage_attention_options *options)
{
    dn_step_builder *build = node->values->step;
    uint32_t pool = 0;
    while (pool < 2 * build->pairing->layers && build->presents[pool] != *k)
        pool += 2;
    if (node->status || pool == 2 * build->pairing->layers || build->presents[pool + 1] != *v ||
        (build->general && !any_length))
        return;

    *k = pool_of(build, pool);
    *v = pool_of(build, pool + 1);
    const dn_import_type mask = dn_import_type_of(options->mask);
    if (!build->general && mask.rank > 0 &&
        mask.shape[mask.rank - 1] == build->side->lengths.total &&
        build->side->lengths.total < build->side->lengths.capacity)
        options->mask = dn_import_once(
            node, (dn_import_recipe){pad_mask, (dunnage_tensor *)options->mask,
                                     .numbers = {(double)build->side->lengths.capacity}});
    options->page_table = build->table;
    if (options->lengths)
        options->page_table =
            dn_import_once(node, (dn_import_recipe){with_lengths, build->table,
                                                    .b = (dunnage_tensor *)options->lengths});
    options->lengths = NULL;
    build->paged = true;
}
