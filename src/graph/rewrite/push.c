/* Composing in the producer's coordinates: it applies the consumer's steps, and writes where the
 * consumer would have. */
#include "graph/rewrite/compose.h"

bool dn_compose_push(const dn_term *producer, const dn_term *consumer, dn_term *result)
{
    const dn_job *job = &consumer->job;
    dn_frame frame;
    if (!dn_job_is_elementwise(job) || dn_job_is_scatter(&producer->job) ||
        !dn_frame_create(&job->operands[job->move.source], job->operand_count, job->operands, 0,
                         &frame))
        return false;

    *result = *producer;
    dn_view written, views[DN_MAX_OPERANDS];
    dn_location location;
    if (dn_job_kinds[result->job.kind].form == DN_FORM_TURNS ||
        !dn_job_locate(&result->job, DN_DESTINATION, &frame, &written, &location))
        return false;
    for (int i = 0; i < job->operand_count; i++)
        views[i] = dn_location_follow(&location, &written, &job->operands[i]);

    for (int s = 0; s < job->step_count; s++) {
        const bool accepted = result->job.kind == DN_JOB_MOVE ||
                              dn_compute_accepts_step(&result->job, &job->steps[s]);
        if (!accepted || !dn_term_add_step(result, job->steps[s], consumer, views))
            return false;
    }
    result->job.operands[DN_DESTINATION] =
        dn_location_follow(&location, &written, &job->operands[DN_DESTINATION]);
    result->values[DN_DESTINATION] = consumer->values[DN_DESTINATION];
    return true;
}
