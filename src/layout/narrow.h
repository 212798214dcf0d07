/* Narrowing a job to a box of its destination. The piece is an ordinary job that reads only what
 * the box needs, and gives the bits that the whole job gives there. */
#ifndef DN_LAYOUT_NARROW_H
#define DN_LAYOUT_NARROW_H

#include "layout/job.h"

/* On each axis, `extent` positions from `start`. */
typedef struct dn_box {
    int64_t start[DN_MAX_RANK], extent[DN_MAX_RANK];
} dn_box;

/* All of the destination. */
dn_box dn_job_box(const dn_job *job);

/* A box starts at a multiple of this on the axis, and ends at one or at the axis' end. So an axis
 * that is no longer than its grain cannot be split. */
int64_t dn_job_grain(const dn_job *job, int axis);

/* For a box that is not empty. A window's input keeps its halo: the true neighbours within the
 * input, and the job's own padding beyond it. The source of a move keeps the axes that are mapped
 * or indexed whole. */
void dn_job_narrow(dn_job *job, const dn_box *box);

/* The same, for a box that is whole on every other axis. */
void dn_job_narrow_axis(dn_job *job, int axis, int64_t start, int64_t extent);

#endif
