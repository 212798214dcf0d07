/* A part's runner, which shares a budget with those of its session's other parts.
 *
 * A program that is fitted takes all that is left of the budget. So when a runner finds no room,
 * all drop their programs and come back with an even share each, which doubles for one that needs
 * more. At worst, each then compiles again in every run. */
#ifndef EP_RUNNER_H
#define EP_RUNNER_H

#include "device.h"

typedef struct ep_runner {
    ep_device *device;
    dunnage_model *model;
    dunnage_dtype precision;
    uint64_t seed; /* Each handle takes the next, so that none repeats another's random numbers. */

    dunnage_runner *handle; /* NULL until it is needed. */
    uint64_t share;         /* 0 for no limit of its own. */
    struct ep_runner *next; /* Of those under the device's budget. */
} ep_runner;

/* The device and the model are borrowed. Neither call may overlap a session's run. */
void ep_runner_begin(ep_runner *runner);
void ep_runner_end(ep_runner *runner);

/* Makes the handle if there is none. */
dunnage_status ep_runner_open(ep_runner *runner);

/* With the device's `turn` held, after a call with the handle. If that found no room and another
 * attempt may, drops the handle and returns true. `attempt` counts from 0. */
bool ep_runner_make_room(ep_runner *runner, dunnage_status status, int attempt);

#endif
