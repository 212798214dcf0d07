/* The public recording: a queue whose tracer writes to a dn_recording. */
#include "runtime/queue/recording.h"

#include <dunnage/recording.h>

#include <stdlib.h>

/* Its storages are all real, so the id need only differ from every graph's. */
#define RECORDER_ID UINT64_MAX

struct dunnage_recording {
    dn_tracer tracer;
    dn_refcount references;
    dunnage_queue *queue;
    dn_recording *recording;
};

static dunnage_device *device_of(const dn_tracer *tracer)
{
    return dunnage_queue_device(((const dunnage_recording *)tracer)->queue);
}

static dunnage_status create_storage(dn_tracer *tracer, const dn_view *view, dn_storage **storage)
{
    return dn_storage_create(device_of(tracer), DN_MEMORY_COMPUTE, dn_view_range(view).end,
                             storage);
}

static dunnage_status record_tasks(dn_tracer *tracer, size_t count, const dn_task *tasks)
{
    return dn_recording_add(((dunnage_recording *)tracer)->recording, NULL, count, tasks);
}

static dunnage_status record_call(dn_tracer *tracer, dn_call *call, size_t count,
                                  const dn_use *uses)
{
    return dn_recording_add_call(((dunnage_recording *)tracer)->recording, NULL, call, count, uses);
}

dunnage_status dunnage_recording_create(dunnage_device *device, dunnage_recording **recording)
{
    DN_REQUIRE(device && recording, "recording_create: device or recording is NULL");
    dunnage_recording *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dunnage_recording){.tracer = {.id = RECORDER_ID,
                                           .takes_images = true,
                                           .create_storage = create_storage,
                                           .run = record_tasks,
                                           .call = record_call},
                                .references = 1};
    dunnage_status status = dn_recording_create(device, false, &made->recording);
    if (!status)
        status = dn_queue_create_tracing(device, &made->tracer, &made->queue);
    if (status)
        dunnage_recording_release(made);
    else
        *recording = made;
    return status;
}

dunnage_recording *dunnage_recording_retain(dunnage_recording *recording)
{
    if (recording)
        dn_refcount_retain(&recording->references);
    return recording;
}

void dunnage_recording_release(dunnage_recording *recording)
{
    if (!recording || !dn_refcount_release(&recording->references))
        return;
    dn_queue_end_tracing(recording->queue);
    dunnage_queue_release(recording->queue);
    dn_recording_release(recording->recording);
    free(recording);
}

dunnage_queue *dunnage_recording_queue(dunnage_recording *recording)
{
    return recording ? recording->queue : NULL;
}

dunnage_status dunnage_recording_finish(dunnage_recording *recording)
{
    DN_REQUIRE(recording, "recording_finish: recording is NULL");
    return dn_within("recording_finish", dn_recording_finish(recording->recording));
}

dunnage_status dunnage_recording_replay(dunnage_queue *queue, dunnage_recording *recording)
{
    DN_REQUIRE(recording, "recording_replay: recording is NULL");
    return dn_within("recording_replay", dn_queue_replay(queue, recording->recording));
}
