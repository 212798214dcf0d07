/* Whether the measurements agree with the library's choices. */
#ifndef CLI_DOCTOR_VERDICT_H
#define CLI_DOCTOR_VERDICT_H

#include "doctor/measure.h"

typedef struct doctor_verdict {
    const char *subject; /* "device", "upload", "readback", "writes" or "reads". */
    char choice[16];     /* "type 1", "staged" or "direct". */
    const char *reason;
    double rate;    /* 0 if the choice itself could not be measured. */
    char rival[32]; /* The fastest alternative; empty if there is none. */
    double rival_rate;
    bool agrees;
} doctor_verdict;

enum { DOCTOR_VERDICTS = 5 };

void doctor_judge(const doctor_results *results, doctor_verdict verdicts[DOCTOR_VERDICTS]);

/* Whether a driver's block of this size costs far more than the size before it explains. */
bool doctor_is_cliff(const doctor_results *results, size_t index);

#endif
