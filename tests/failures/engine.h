/* What an engine does: a kernel, a buffer, an image, a recording, a host task, events and a trace.
 */
#ifndef TESTS_FAILURES_ENGINE_H
#define TESTS_FAILURES_ENGINE_H

#include "support/devices.h"

/* Makes the call unless an earlier one has failed. */
#define AND(call) (status = status ? status : (call))

dunnage_status act_as_an_engine(const test_device *on);

/* A sequence appends, forks, outgrows its pool, moves in a trim, and is saved and restored. */
dunnage_status use_a_cache(const test_device *on);

/* A graph with a narrow precision, checked for overflow, and a direct product with one. */
dunnage_status run_narrow(const test_device *on);

/* Two programs of one workspace whose budget parks their inputs and streams their weights. */
dunnage_status run_under_a_budget(const test_device *on);

#endif
