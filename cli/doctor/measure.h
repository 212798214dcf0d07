/* What `dunnage doctor` measures. Rates are in bytes a second, and 0 where they do not apply. */
#ifndef CLI_DOCTOR_MEASURE_H
#define CLI_DOCTOR_MEASURE_H

#include "doctor/stopwatch.h"

typedef struct doctor_type {
    char skipped[160];             /* Why it was not measured; empty if it was. */
    double kernel_copy;            /* Within the type, counting bytes read and bytes written. */
    double host_write, host_read;  /* By one thread. */
    double to_device, from_device; /* By the copy engine. */
} doctor_type;

typedef struct doctor_size {
    uint64_t bytes;
    double write, read;                    /* From and to ordinary memory. */
    double host_to_device, device_to_host; /* Between tensors. */
    /* Seconds to allocate and free: a pooled tensor, and a driver's block of either side. */
    double pooled, device_block, host_block;
} doctor_size;

enum { DOCTOR_MOST_SIZES = 16 };

typedef struct doctor_results {
    dunnage_device_profile table;
    dn_memory_choices choices;
    uint64_t bytes; /* Of the copies within each type. */
    doctor_type types[DUNNAGE_MAX_MEMORY_TYPES];
    size_t size_count;
    doctor_size sizes[DOCTOR_MOST_SIZES];
    dunnage_speeds speeds;
} doctor_results;

/* A `largest` of 0 picks a size that suits the device's speed. */
dunnage_status doctor_measure(dunnage_device *device, uint64_t largest, doctor_results *results);

/* Its last step. `noise` has `results->bytes` bytes. */
void doctor_measure_speeds(stopwatch *watch, const uint8_t *noise, doctor_results *results);

#endif
