/* Random cases of one job that computes. Each fills an empty case, from its `random` state alone.
 * The inputs' sums are inexact, so that their order shows in the result's bits. */
#ifndef TESTS_SUPPORT_RANDOM_COMPUTE_H
#define TESTS_SUPPORT_RANDOM_COMPUTE_H

#include "support/move_case.h"

/* A `large` job has enough rows and depth that a GPU's kernels have a choice. */
void random_conv(move_case *c, dn_job_kind kind, bool large);
void random_matmul(move_case *c, dn_job_kind kind, bool large);
void random_pool(move_case *c, dn_job_kind kind, bool large);
void random_unpack(move_case *c, dn_job_kind kind, bool large);
void random_attention(move_case *c, dn_job_kind kind, bool large);
void random_join(move_case *c, dn_job_kind kind, bool large);
void random_recurrence(move_case *c, dn_job_kind kind, bool large);
void random_suppression(move_case *c, dn_job_kind kind, bool large);

/* Any kind of the form ROWS. */
void random_rows(move_case *c, dn_job_kind kind, bool large);

/* Any kind of the form PARTS. */
void random_parts(move_case *c, dn_job_kind kind, bool large);

#endif
