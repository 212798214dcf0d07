#include "doctor/stopwatch.h"

#include <math.h>

double doctor_time_round(stopwatch *watch, action *act, probe_trial *with, uint64_t repeats)
{
    const uint64_t start = dn_clock_now();
    for (uint64_t i = 0; i < repeats && !watch->status; i++)
        watch->status = act(with);
    watch->status = watch->status ? watch->status : dunnage_queue_finish(watch->queue);
    return (double)(dn_clock_now() - start + 1) * 1e-9;
}

double doctor_seconds_for(stopwatch *watch, action *act, probe_trial with)
{
    with.queue = watch->queue;
    doctor_time_round(watch, act, &with, 1);
    uint64_t repeats = 1;
    double best;
    while ((best = doctor_time_round(watch, act, &with, repeats)) < DOCTOR_ROUND_SECONDS &&
           !watch->status)
        repeats *= 4;
    for (int round = 0; round < 2; round++)
        best = fmin(best, doctor_time_round(watch, act, &with, repeats));
    return best / (double)repeats;
}
