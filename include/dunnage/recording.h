/* Recordings: ops and kernels that are checked, ordered and encoded once, and replayed many times.
 * A replay reads and writes the very tensors that were recorded, so writing new values to them
 * gives it new inputs. Unlike a graph, a recording changes nothing and plans no memory. */
#ifndef DUNNAGE_RECORDING_H
#define DUNNAGE_RECORDING_H

#include <dunnage/core.h>

typedef struct dunnage_recording dunnage_recording;

DUNNAGE_API dunnage_status dunnage_recording_create(dunnage_device *device,
                                                    dunnage_recording **recording);

DUNNAGE_API dunnage_recording *dunnage_recording_retain(dunnage_recording *recording);

/* Safe while replays are queued. */
DUNNAGE_API void dunnage_recording_release(dunnage_recording *recording);

/* The queue whose ops, launches and image copies are recorded, by one thread at a time. It orders
 * them only where they conflict, and cannot transfer or wait. The recording keeps what they use. */
DUNNAGE_API dunnage_queue *dunnage_recording_queue(dunnage_recording *recording);

/* Ends the recording. Blocks while the driver compiles what it has not seen. */
DUNNAGE_API dunnage_status dunnage_recording_finish(dunnage_recording *recording);

/* Enqueues it all as one command, which allocates no device memory. Threads may do so at once. */
DUNNAGE_API dunnage_status dunnage_recording_replay(dunnage_queue *queue,
                                                    dunnage_recording *recording);

#endif
