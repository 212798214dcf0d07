#include "doctor/verdict.h"

#include <math.h>

/* A misplacement costs many times this, and a busy machine's noise less. */
static const double margin = 2;

enum { DEVICE_LOCAL = 0x1 };

static double as_device(const doctor_type *type)
{
    return type->kernel_copy;
}

/* The host's copy and the device's overlap, so the slower of the two sets the rate. */
static double as_upload(const doctor_type *type)
{
    return fmin(type->host_write, type->to_device);
}

static double as_readback(const doctor_type *type)
{
    return fmin(type->host_read, type->from_device);
}

static doctor_verdict judge_type(const doctor_results *results, const char *subject,
                                 dn_memory_choice choice, double (*rate)(const doctor_type *))
{
    doctor_verdict verdict = {
        .subject = subject, .reason = choice.reason, .rate = rate(&results->types[choice.type])};
    snprintf(verdict.choice, sizeof verdict.choice, "type %d", choice.type);
    for (int type = 0; type < (int)results->table.type_count; type++) {
        if (type != choice.type && rate(&results->types[type]) > verdict.rival_rate) {
            verdict.rival_rate = rate(&results->types[type]);
            snprintf(verdict.rival, sizeof verdict.rival, "type %d", type);
        }
    }
    return verdict;
}

static doctor_verdict judge_route(const doctor_results *results, bool write)
{
    const dn_memory_choices *choices = &results->choices;
    const dn_memory_route route = write ? choices->write : choices->read;
    const doctor_size *largest = &results->sizes[results->size_count - 1];
    doctor_verdict verdict = {.subject = write ? "writes" : "reads",
                              .reason = route.reason,
                              .rate = write ? largest->write : largest->read};
    snprintf(verdict.choice, sizeof verdict.choice, "%s", route.direct ? "direct" : "staged");
    if (route.direct) {
        verdict.rival_rate = write ? as_upload(&results->types[choices->upload.type])
                                   : as_readback(&results->types[choices->readback.type]);
        snprintf(verdict.rival, sizeof verdict.rival, "staged");
        return verdict;
    }
    for (int type = 0; type < (int)results->table.type_count; type++) {
        const double rate =
            write ? results->types[type].host_write : results->types[type].host_read;
        if (results->table.types[type].flags & DEVICE_LOCAL && rate > verdict.rival_rate) {
            verdict.rival_rate = rate;
            snprintf(verdict.rival, sizeof verdict.rival, "direct in type %d", type);
        }
    }
    return verdict;
}

void doctor_judge(const doctor_results *results, doctor_verdict verdicts[DOCTOR_VERDICTS])
{
    verdicts[0] = judge_type(results, "device", results->choices.device, as_device);
    verdicts[1] = judge_type(results, "upload", results->choices.upload, as_upload);
    verdicts[2] = judge_type(results, "readback", results->choices.readback, as_readback);
    verdicts[3] = judge_route(results, true);
    verdicts[4] = judge_route(results, false);
    for (doctor_verdict *verdict = verdicts; verdict < verdicts + DOCTOR_VERDICTS; verdict++)
        verdict->agrees = verdict->rate > 0 && verdict->rate * margin >= verdict->rival_rate;
}

bool doctor_is_cliff(const doctor_results *results, size_t index)
{
    if (index == 0)
        return false;
    const doctor_size *size = &results->sizes[index], *before = size - 1;
    const double explained = margin * (double)size->bytes / (double)before->bytes;
    return size->device_block > explained * before->device_block ||
           size->host_block > explained * before->host_block;
}
