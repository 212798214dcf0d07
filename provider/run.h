/* The end of a session's run. A part only enqueues its work, so that the download of its outputs
 * follows without a pause. Outputs that stay on the device are waited for here, which also finds
 * their data errors, such as a bad index. */
#ifndef EP_RUN_H
#define EP_RUN_H

#include "provider.h"

void ep_run_begin(void);

/* Adds the queue's last command to this thread's run. On a thread of ONNX Runtime's pool, which
 * never hears of the run's end, it waits at once. */
OrtStatus *ep_run_add(dunnage_queue *queue);

OrtStatus *ep_run_end(bool wait);

#endif
