/* Attention: its checks, and its one job, or two where the keys are shared among parts. */
#include "base/sized.h"
#include "ops/compute.h"
#include "ops/parameters.h"
#include "runtime/device/device.h"

#include <dunnage/attention.h>

#include <inttypes.h>
#include <math.h>

/* The axes of the caller's tensors. */
enum { BATCH, HEAD, TOKEN, ELEMENT, RANK };

/* So that kernels can add a few positions in 32 bits. */
enum { MOST_TOKENS = 1 << 28 };

/* ---- Operands ---- */

/* Gives the heads that share a key head an axis of their own. */
static dn_view group_heads(const dn_view *view, int64_t key_heads)
{
    dn_view grouped = dn_view_rearrange(view, DN_ATTENTION_RANK,
                                        (const int[]){BATCH, HEAD, HEAD, TOKEN, ELEMENT});
    grouped.shape[DN_KEY_HEAD_AXIS] = key_heads;
    grouped.shape[DN_GROUP_AXIS] /= key_heads;
    grouped.strides[DN_KEY_HEAD_AXIS] *= grouped.shape[DN_GROUP_AXIS];
    return grouped;
}

/* Of keys, values or their scales. A pool has its tokens before its heads. */
static dn_view arrange_entries(const dn_view *view, bool paged)
{
    const int from[] = {BATCH, paged ? TOKEN : HEAD, DN_NEW_AXIS, paged ? HEAD : TOKEN, ELEMENT};
    return dn_view_rearrange(view, DN_ATTENTION_RANK, from);
}

static dunnage_status check_heads(const char *name, const dn_view *view)
{
    DN_REQUIRE(view->rank == RANK, "%s has shape %s; expected rank 4", name,
               dn_shape_text(view->rank, view->shape).text);
    if (view->shape[ELEMENT] < 1 || view->shape[ELEMENT] > DUNNAGE_MAX_HEAD_SIZE)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "%s has heads of size %" PRId64 "; expected 1 to %d",
                       name, view->shape[ELEMENT], DUNNAGE_MAX_HEAD_SIZE);
    return DUNNAGE_OK;
}

static dunnage_status check_entries(const dunnage_queue *queue, const char *name,
                                    const dunnage_tensor *entries)
{
    DN_TRY(dn_op_check_source(queue, name, entries));
    DN_TRY(check_heads(name, &entries->view));
    const dn_quantization *quantization = &entries->quantization;
    if (!dn_tensor_is_quantized(entries))
        return dn_compute_check_float(queue, name, entries);
    if (entries->view.dtype != DUNNAGE_INT8 || quantization->parameters[DN_ZERO_POINT] ||
        dn_axes_hold(dn_quantization_axes(quantization), ELEMENT) ||
        dn_quantization_has_blocks(quantization))
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "%s is quantized in another way than as int8 with no zero point and at "
                       "most one scale for each token and head",
                       name);
    return DUNNAGE_OK;
}

static dunnage_status check_shapes(const dn_view *q, const dn_view *k, const dn_view *v, bool paged)
{
    const int64_t key_heads = k->shape[paged ? TOKEN : HEAD], page_tokens = k->shape[HEAD];
    DN_REQUIRE((paged || k->shape[BATCH] == q->shape[BATCH]) &&
                   k->shape[ELEMENT] == q->shape[ELEMENT],
               "k has shape %s; expected the %shead size of q, which has shape %s",
               dn_shape_text(RANK, k->shape).text, paged ? "" : "batch and the ",
               dn_shape_text(RANK, q->shape).text);
    for (int axis = 0; axis < ELEMENT; axis++)
        DN_REQUIRE(v->shape[axis] == k->shape[axis],
                   "v has shape %s; expected that of k, %s, on all axes but the last",
                   dn_shape_text(RANK, v->shape).text, dn_shape_text(RANK, k->shape).text);
    DN_REQUIRE(key_heads > 0 && q->shape[HEAD] % key_heads == 0,
               "q has %" PRId64 " heads; expected a multiple of the %" PRId64 " of k",
               q->shape[HEAD], key_heads);
    DN_REQUIRE(!paged || (page_tokens > 0 && (page_tokens & (page_tokens - 1)) == 0),
               "the pages of k hold %" PRId64 " tokens; expected a power of two", page_tokens);
    return DUNNAGE_OK;
}

static int add_scales(dn_task *task, const dunnage_tensor *entries, bool paged)
{
    const dunnage_tensor *scales = entries->quantization.parameters[DN_SCALE];
    if (!scales)
        return DN_NO_OPERAND;
    dn_view view = entries->view;
    view.shape[ELEMENT] = 1;
    dn_view stretched;
    dn_view_broadcast(&scales->view, RANK, view.shape, &stretched);
    view = arrange_entries(&stretched, paged);
    return dn_task_add(task, scales->storage, &view);
}

static dunnage_status add_table(const dunnage_queue *queue, dn_task *task,
                                const dunnage_attention_options *options)
{
    const bool paged = options->page_table;
    const dunnage_tensor *table = paged ? options->page_table : options->lengths;
    const char *name = paged ? "page_table" : "lengths";
    if (!table)
        return DUNNAGE_OK;
    DN_REQUIRE(!paged || !options->lengths, "lengths is given, but page_table holds the lengths");
    DN_TRY(dn_op_check_input(queue, name, table));
    const dn_view *view = &table->view;
    const int64_t sequences = task->job.operands[DN_QUERIES].shape[DN_SEQUENCE_AXIS];
    DN_REQUIRE(view->dtype == DUNNAGE_INT32, "%s is %s; expected int32", name,
               dunnage_dtype_name(view->dtype));
    DN_REQUIRE(view->rank == 1 + paged && view->shape[0] == sequences &&
                   (!paged || view->shape[1] > 0),
               "%s has shape %s; expected [%" PRId64 "%s]", name,
               dn_shape_text(view->rank, view->shape).text, sequences, paged ? ", 1 + pages" : "");
    const dn_view rows = dn_view_rearrange(view, 2, (const int[]){0, paged ? 1 : DN_NEW_AXIS});
    task->job.attention.table = dn_task_add(task, table->storage, &rows);
    return DUNNAGE_OK;
}

static dunnage_status check_tokens(const dn_job *job)
{
    const dn_attention *attention = &job->attention;
    const int64_t pages = attention->paged ? job->operands[attention->table].shape[1] - 1 : 1;
    if (attention->queries > MOST_TOKENS ||
        job->operands[DN_KEYS].shape[DN_TOKEN_AXIS] > MOST_TOKENS / DN_MAX(pages, 1))
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "a sequence has room for over 2^28 queries or keys");
    return DUNNAGE_OK;
}

static dunnage_status add_mask(const dunnage_queue *queue, dn_task *task, const dunnage_tensor *q,
                               const dunnage_tensor *mask)
{
    if (!mask)
        return DUNNAGE_OK;
    DN_TRY(dn_op_check_input(queue, "mask", mask));
    DN_REQUIRE(mask->view.dtype == DUNNAGE_BOOL || dn_dtype_is_compute_float(mask->view.dtype),
               "mask is %s; expected bool, float32, float16 or bfloat16",
               dunnage_dtype_name(mask->view.dtype));
    dn_view scores = q->view, view;
    scores.shape[ELEMENT] = dn_attention_capacity(&task->job);
    DN_TRY(dn_shape_check(RANK, scores.shape));
    DN_TRY(dn_within("mask", dn_op_broadcast(&mask->view, RANK, scores.shape, &view)));
    view = group_heads(&view, task->job.operands[DN_KEYS].shape[DN_KEY_HEAD_AXIS]);
    task->job.attention.mask = dn_task_add(task, mask->storage, &view);
    return DUNNAGE_OK;
}

static dunnage_status read_options(const dunnage_attention_options *options, const dn_view *q,
                                   dn_attention *attention)
{
    DN_REQUIRE(isfinite(options->scale), "scale is %g; expected a finite number", options->scale);
    DN_REQUIRE(options->softcap == 0 || (isnormal(options->softcap) && options->softcap > 0),
               "softcap is %g; expected a positive number, or 0 for none", options->softcap);
    DN_REQUIRE(options->window >= 0, "window is %" PRId64 "; expected 1 or more, or 0 for none",
               options->window);
    DN_REQUIRE(options->has_first_position || options->first_position == 0,
               "first_position is given without has_first_position");
    DN_REQUIRE(options->first_position >= -MOST_TOKENS && options->first_position <= MOST_TOKENS,
               "first_position is %" PRId64 "; expected it within 2^28 of 0",
               options->first_position);
    /* Field by field, which leaves the job's padding zero. */
    attention->scale =
        options->scale != 0 ? options->scale : (float)(1 / sqrt((double)q->shape[ELEMENT]));
    attention->softcap = options->softcap;
    attention->causal = options->causal;
    attention->paged = options->page_table;
    attention->anchored = options->has_first_position;
    attention->anchor = options->first_position;
    attention->window = options->window < 2 * MOST_TOKENS ? options->window : 0;
    attention->queries = q->shape[TOKEN];
    return DUNNAGE_OK;
}

/* ---- Parts ---- */

/* A kernel gives the keys of one head to one group of threads, which leaves most of a GPU idle when
 * there are few heads and queries. The count follows from extents alone, so a graph's plan is the
 * same on every GPU and at every length. */
static int count_parts(const dn_job *job)
{
    enum {
        WHOLE_KEYS = 512,
        FEW_KEYS = 128,
        SHORT_PART = 48,
        TILE_ROWS = 64,
        GROUPS = 256,
        UNEVEN_PARTS = 4
    };
    const int64_t *shape = job->operands[DN_QUERIES].shape, keys = dn_attention_reach(job);
    const int64_t rows = shape[DN_GROUP_AXIS] * shape[DN_TOKEN_AXIS];
    const int64_t groups =
        shape[DN_SEQUENCE_AXIS] * shape[DN_KEY_HEAD_AXIS] * dn_divide_up(rows, TILE_ROWS);
    /* On tensor cores a group has more rows, and takes longer over its keys than a join does. */
    if (job->operands[DN_QUERIES].dtype == DUNNAGE_FLOAT16 && rows > DN_FEW_ROWS &&
        keys > FEW_KEYS && groups > 0 && 4 * groups <= GROUPS)
        return (int)DN_MIN(DN_MIN(GROUPS / groups, keys / SHORT_PART), DN_MOST_PARTS);
    if (keys <= WHOLE_KEYS || groups == 0)
        return 1;

    const bool few = rows <= DN_FEW_ROWS;
    const int64_t tiles = few ? dn_divide_up(rows, dn_attention_rows_together(rows)) : 1;
    int64_t parts = DN_MIN(GROUPS / (groups * tiles), keys / (few ? FEW_KEYS : WHOLE_KEYS));
    /* One long sequence among short ones would keep its groups busy after all others are done. */
    if (few && groups <= 2 * GROUPS)
        parts = DN_MAX(parts, UNEVEN_PARTS);
    return (int)DN_MAX(DN_MIN(parts, DN_MOST_PARTS), 1);
}

/* With several parts the destination is a temporary, which has each part's sums. */
static dunnage_status set_parts(dn_job *job, const dn_view *results, int parts)
{
    dn_view shape = *results;
    job->attention.parts = parts;
    job->operands[DN_DESTINATION] = shape;
    if (parts == 1)
        return DUNNAGE_OK;
    shape.shape[DN_ELEMENT_AXIS] = parts * dn_attention_part_size(shape.shape[DN_ELEMENT_AXIS]);
    return dn_view_contiguous(DUNNAGE_FLOAT32, shape.rank, shape.shape,
                              &job->operands[DN_DESTINATION]);
}

/* A software driver limits how many keys one part may see, and so needs more parts. Other devices
 * would only pay for those, with a larger temporary. */
static dunnage_status choose_parts(const dunnage_queue *queue, dn_job *job, const dn_view *results)
{
    const dn_backend *backend = dunnage_queue_device(queue)->backend;
    const bool may_refuse = backend && dn_view_count(results) > 0;
    for (int parts = count_parts(job);; parts = DN_MIN(2 * parts, DN_MOST_PARTS)) {
        DN_TRY(set_parts(job, results, parts));
        const dunnage_status status = may_refuse ? dn_backend_check(backend, job) : DUNNAGE_OK;
        if (status != DUNNAGE_UNSUPPORTED || parts == DN_MOST_PARTS)
            return status;
    }
}

static dunnage_status run(dunnage_queue *queue, dn_task *task, const dunnage_tensor *destination)
{
    dn_job *job = &task->job;
    const dn_view results =
        group_heads(&destination->view, job->operands[DN_KEYS].shape[DN_KEY_HEAD_AXIS]);
    DN_TRY(choose_parts(queue, job, &results));
    const int parts = job->attention.parts;
    task->storages[DN_DESTINATION] = destination->storage;
    if (parts == 1)
        return dn_op_run(queue, 1, task);

    dunnage_tensor *partial;
    DN_TRY(dn_tensor_create_on(queue, &job->operands[DN_DESTINATION], &partial));
    task->storages[DN_DESTINATION] = partial->storage;
    dunnage_status status = dn_op_run(queue, 1, task);

    dn_compute_begin(task, DN_JOB_JOIN, partial, &partial->view);
    job->attention.parts = parts;
    job->operands[DN_DESTINATION] = results;
    task->storages[DN_DESTINATION] = destination->storage;
    if (!status)
        status = dn_op_run(queue, 1, task);
    dunnage_tensor_release(partial);
    return status;
}

/* ---- The op ---- */

static dunnage_status begin_task(const dunnage_queue *queue, dn_task *task, const dunnage_tensor *q,
                                 const dunnage_tensor *k, const dunnage_tensor *v,
                                 const dunnage_attention_options *options)
{
    const bool paged = options->page_table;
    DN_TRY(dn_compute_check_float(queue, "q", q));
    DN_TRY(check_heads("q", &q->view));
    DN_TRY(check_entries(queue, "k", k));
    DN_TRY(check_entries(queue, "v", v));
    DN_TRY(dn_op_check_dtype("v", v, "k", k->view.dtype));
    DN_TRY(check_shapes(&q->view, &k->view, &v->view, paged));

    const dn_view keys = arrange_entries(&k->view, paged);
    const dn_view values = arrange_entries(&v->view, paged);
    const dn_view queries = group_heads(&q->view, keys.shape[DN_KEY_HEAD_AXIS]);
    dn_compute_begin(task, DN_JOB_ATTENTION, q, &queries);
    dn_task_add(task, k->storage, &keys);
    dn_task_add(task, v->storage, &values);
    DN_TRY(read_options(options, &q->view, &task->job.attention));
    task->job.attention.key_scales = add_scales(task, k, paged);
    task->job.attention.value_scales = add_scales(task, v, paged);
    DN_TRY(add_table(queue, task, options));
    DN_TRY(check_tokens(&task->job));
    return add_mask(queue, task, q, options->mask);
}

static dunnage_status attention(dunnage_queue *queue, const dunnage_tensor *q,
                                const dunnage_tensor *k, const dunnage_tensor *v,
                                const dunnage_attention_options *given, dunnage_tensor **result)
{
    dunnage_attention_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    dn_task task;
    DN_TRY(begin_task(queue, &task, q, k, v, &options));

    dn_view wanted = q->view;
    wanted.dtype = dn_compute_result_dtype(wanted.dtype, result);
    wanted.shape[ELEMENT] = v->view.shape[ELEMENT];
    DN_TRY(dn_shape_check(RANK, wanted.shape));
    dn_view_pack(&wanted, (const int[]){BATCH, TOKEN, HEAD, ELEMENT});
    dunnage_tensor *destination;
    DN_TRY(dn_op_begin(queue, &wanted, result, &destination));
    return dn_op_end(run(queue, &task, destination), destination, result);
}

dunnage_status dunnage_op_attention(dunnage_queue *queue, const dunnage_tensor *q,
                                    const dunnage_tensor *k, const dunnage_tensor *v,
                                    const dunnage_attention_options *options,
                                    dunnage_tensor **result)
{
    return dn_within("attention", attention(queue, q, k, v, options, result));
}
