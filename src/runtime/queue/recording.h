/* Commands that are recorded once, with their barriers, and replayed many times. */
#ifndef DN_RUNTIME_RECORDING_H
#define DN_RUNTIME_RECORDING_H

#include "runtime/queue/queue.h"

typedef struct dn_recording dn_recording;

/* A `frugal` one takes no device memory. */
dunnage_status dn_recording_create(dunnage_device *device, bool frugal, dn_recording **recording);

/* Safe while a replay is queued. */
void dn_recording_release(dn_recording *recording);

/* As dn_queue_run. The recording keeps the storages alive; `label`, which is copied and may be
 * NULL, names the command in traces and messages. */
dunnage_status dn_recording_add(dn_recording *recording, const char *label, size_t count,
                                const dn_task *tasks);

/* As dn_queue_call. */
dunnage_status dn_recording_add_call(dn_recording *recording, const char *label, dn_call *call,
                                     size_t count, const dn_use *uses);

/* A replay starts by clearing the data errors in all that it overwrites, even with gaps. This keeps
 * it from that, where the gaps hold what earlier commands of the same work wrote. */
void dn_recording_keep_errors(dn_recording *recording);

/* Puts each command at its earliest level, by dn_hazards_level, with a barrier between levels. */
dunnage_status dn_recording_finish(dn_recording *recording);

/* Has a finished recording let go of its storages. It may then be replayed only while there are
 * storages of the same origins, and a trace shows it as one command. */
void dn_recording_detach(dn_recording *recording);

/* Whether a trace is under way, in which a replay takes its steps one by one. */
bool dn_queue_is_traced(const dunnage_queue *queue);

/* Enqueues a finished recording as one command, which allocates nothing. */
dunnage_status dn_queue_replay(dunnage_queue *queue, dn_recording *recording);

#endif
