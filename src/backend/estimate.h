/* What a backend can say of a job's time beforehand. */
#ifndef DN_BACKEND_ESTIMATE_H
#define DN_BACKEND_ESTIMATE_H

#include <stdbool.h>

typedef struct dn_estimate {
    /* Of the busiest compute unit, so tiles that are part empty and units that idle count too. Only
     * their ratio to another job's means anything. 0 if the backend has no model of this job. */
    double cycles;
    bool tensor_cores;
} dn_estimate;

#endif
