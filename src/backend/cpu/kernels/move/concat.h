/* Copies that fill neighbouring columns of the same rows, as a concat's parts do. One after the
 * other, each would pass over every line of the destination; together they pass once. */
#ifndef DN_BACKEND_CPU_MOVE_CONCAT_H
#define DN_BACKEND_CPU_MOVE_CONCAT_H

#include "backend/cpu/kernels/kernels.h"

/* How many works from the first are such a group: 0, or 2 or more. */
size_t dn_concat_count(size_t count, const dn_work *works);

/* Runs that many, and returns their number. */
size_t dn_concat_run(const dn_cpu *cpu, size_t count, const dn_work *works, bool streaming);

#endif
