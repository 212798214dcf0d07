/* Non-maximum suppression: its checks and its job. */
#include "base/sized.h"
#include "ops/compute.h"

#include <inttypes.h>
#include <math.h>

static dunnage_status check_boxes(const dunnage_queue *queue, const dunnage_tensor *boxes,
                                  const dunnage_tensor *scores)
{
    DN_TRY(dn_compute_check_float(queue, "boxes", boxes));
    DN_TRY(dn_compute_check_float(queue, "scores", scores));
    const dn_view *b = &boxes->view, *s = &scores->view;
    DN_REQUIRE(b->rank == 3 && b->shape[2] == 4, "boxes has shape %s; expected [batch, boxes, 4]",
               dn_shape_text(b->rank, b->shape).text);
    DN_REQUIRE(s->rank == 3 && s->shape[0] == b->shape[0] && s->shape[2] == b->shape[1],
               "scores has shape %s; expected [%" PRId64 ", classes, %" PRId64 "]",
               dn_shape_text(s->rank, s->shape).text, b->shape[0], b->shape[1]);
    if (b->shape[1] > DUNNAGE_MAX_BOXES)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "there are %" PRId64 " boxes; the limit is %d",
                       b->shape[1], DUNNAGE_MAX_BOXES);
    return DUNNAGE_OK;
}

static float least_score(const dunnage_nms_options *options)
{
    if (!options->has_score_threshold)
        return -INFINITY;
    return options->score_threshold < INFINITY ? nextafterf(options->score_threshold, INFINITY)
                                               : NAN;
}

/* `held` gets what the job's operands view, for the caller to release. */
static dunnage_status run(dunnage_queue *queue, const dunnage_tensor *boxes,
                          const dunnage_tensor *scores, dn_suppression suppression,
                          const dunnage_tensor *destination, dunnage_tensor **held)
{
    if (dn_view_count(&destination->view) == 0)
        return DUNNAGE_OK;
    const int64_t *shape = scores->view.shape;
    dn_view view;
    DN_TRY(dn_view_contiguous(
        DUNNAGE_INT32, DUNNAGE_LIST(shape[0], shape[1], suppression.most + shape[2]), &view));
    DN_TRY(dn_tensor_create_on(queue, &view, &held[DN_DESTINATION]));
    DN_TRY(dn_compute_float_rows(queue, scores, &held[DN_INPUT]));
    DN_TRY(dn_compute_float_rows(queue, boxes, &held[DN_BOXES]));

    dn_task task = {.job.kind = DN_JOB_SUPPRESSION};
    task.job.suppression = suppression;
    for (int i = 0; i <= DN_BOXES; i++)
        dn_task_add(&task, held[i]->storage, &held[i]->view);
    DN_TRY(dn_queue_run(queue, 1, &task));
    dn_view_narrow(&view, 2, 0, suppression.most);
    return dn_compute_take(queue, held[DN_DESTINATION], &view, destination);
}

static dunnage_status suppress(dunnage_queue *queue, const dunnage_tensor *boxes,
                               const dunnage_tensor *scores, float overlap, int64_t most,
                               const dunnage_nms_options *given, dunnage_tensor **result)
{
    DN_TRY(check_boxes(queue, boxes, scores));
    dunnage_nms_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    const int64_t *shape = scores->view.shape;
    DN_REQUIRE(most >= 0 && most <= shape[2],
               "most is %" PRId64 "; expected 0 to %" PRId64 ", the number of boxes", most,
               shape[2]);
    DN_REQUIRE(overlap >= 0 && overlap <= 1, "the threshold of overlap is %g; expected 0 to 1",
               overlap);

    dn_view wanted;
    DN_TRY(dn_view_contiguous(DUNNAGE_INT32, DUNNAGE_LIST(shape[0], shape[1], most), &wanted));
    dunnage_tensor *destination, *held[DN_BOXES + 1] = {0};
    DN_TRY(dn_op_begin(queue, &wanted, result, &destination));
    const dn_suppression suppression = {most, least_score(&options), overlap};
    const dunnage_status status = run(queue, boxes, scores, suppression, destination, held);
    for (int i = 0; i <= DN_BOXES; i++)
        dunnage_tensor_release(held[i]);
    return dn_op_end(status, destination, result);
}

dunnage_status dunnage_op_nms(dunnage_queue *queue, const dunnage_tensor *boxes,
                              const dunnage_tensor *scores, float overlap, int64_t most,
                              const dunnage_nms_options *options, dunnage_tensor **result)
{
    return dn_within("nms", suppress(queue, boxes, scores, overlap, most, options, result));
}
