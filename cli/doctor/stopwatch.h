/* Timing an action on a queue. */
#ifndef CLI_DOCTOR_STOPWATCH_H
#define CLI_DOCTOR_STOPWATCH_H

#include "cli.h"

#define DOCTOR_ROUND_SECONDS 0.005

typedef struct probe_trial {
    dunnage_queue *queue;
    uint64_t size;
    dunnage_tensor *to, *from;
    void *to_bytes, *from_bytes;
    dunnage_program *program;
    int type;
    uint64_t span, at; /* For the host's copies: how long the arrays are, and how far it has got. */
} probe_trial;

typedef dunnage_status action(probe_trial *with);

/* Keeps the first failure, after which nothing more is timed. */
typedef struct stopwatch {
    dunnage_queue *queue;
    dunnage_status status;
} stopwatch;

double doctor_time_round(stopwatch *watch, action *act, probe_trial *with, uint64_t repeats);

/* The best of a few rounds, each long enough to hide its submission. */
double doctor_seconds_for(stopwatch *watch, action *act, probe_trial with);

#endif
