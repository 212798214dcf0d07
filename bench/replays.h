/* What the benchmarks of single ops share. */
#ifndef BENCH_REPLAYS_H
#define BENCH_REPLAYS_H

#include <dunnage/dunnage.h>
#include <dunnage/tools.h>

#include <stdio.h>
#include <stdlib.h>

static inline void must(dunnage_status status)
{
    if (status) {
        fprintf(stderr, "%s\n", dunnage_error_message());
        exit(1);
    }
}

static inline void *allocate(size_t size)
{
    void *memory = malloc(size);
    if (!memory) {
        fprintf(stderr, "out of memory\n");
        exit(1);
    }
    return memory;
}

/* The median time of a replay, in nanoseconds, once the clocks have settled. Releases the
 * recording. */
static inline double time_replays(dunnage_queue *queue, dunnage_recording *recording)
{
    enum { ROUNDS = 9, REPLAYS = 4, WARM_UP_NANOSECONDS = 100000000 };
    must(dunnage_recording_finish(recording));
    double times[ROUNDS];
    const uint64_t first = dn_clock_now();
    for (int round = 0; round<ROUNDS; round += dn_clock_now() - first> WARM_UP_NANOSECONDS) {
        dunnage_event *marks[2];
        uint64_t ends[2], unused;
        /* The first replay keeps the device busy while the others are submitted. */
        for (int i = 0; i <= REPLAYS; i++) {
            must(dunnage_recording_replay(queue, recording));
            if (i % REPLAYS == 0)
                must(dunnage_queue_timestamp(queue, &marks[i / REPLAYS]));
        }
        must(dunnage_queue_finish(queue));
        for (int i = 0; i < 2; i++) {
            must(dunnage_event_get_times(marks[i], &unused, &ends[i]));
            dunnage_event_release(marks[i]);
        }
        times[round] = (double)(ends[1] - ends[0]) / REPLAYS;
    }
    dunnage_recording_release(recording);
    return dn_sort_for_median(ROUNDS, times);
}

#endif
