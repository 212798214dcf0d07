/* Chooses a search's next move: the section that is most likely to fail, and there the item that is
 * most likely to succeed. It learns from failures, and changes its ways at each restart. Nothing
 * here bears on what is valid or proven. */
#ifndef DN_PLAN_GUIDE_H
#define DN_PLAN_GUIDE_H

#include "plan/skyline.h"

typedef struct dn_guide {
    dn_skyline *sky;
    uint64_t random;

    /* For each section. */
    double *heat;     /* Grows with the failures that it has a part in. */
    int32_t *counts;  /* Scratch for counting the items that can be placed. */
    double *heat_sum; /* Scratch for the heat of all sections before. */
    size_t leaves;
    float *ease; /* A tree of minima. A leaf is 0 if nothing can be placed in its section. */

    /* For each item. */
    double *merit;
    int64_t *remembered; /* Its offset in the run that got furthest, or DN_SKY. */

    uint32_t fewest_unplaced; /* In that run. */
    uint32_t stuck_at;        /* The section at which that run failed. */

    /* This run's ways. */
    double slack_weight, snug_weight;
    bool heeds_heat;
    dn_sections afresh; /* Items that meet these sections ignore what is remembered. */
} dn_guide;

/* Its arrays live in the skyline's memory. */
dunnage_status dn_guide_init(dn_guide *guide, dn_skyline *sky);

void dn_guide_restart(dn_guide *guide);

/* Takes note of the skyline's last failure. */
void dn_guide_learn(dn_guide *guide);

/* Takes note of where a run has ended. */
void dn_guide_remember(dn_guide *guide);

/* Makes the next move, and returns its result. There must be an unplaced item. */
bool dn_guide_move(dn_guide *guide);

#endif
