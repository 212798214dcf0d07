/* Copies that fill neighbouring columns of the same rows, as a concat's parts do. One after the
 * other, each would pass over every line of the destination; together they pass once. */
#ifndef DN_BACKEND_CPU_MOVE_CONCAT_H
#define DN_BACKEND_CPU_MOVE_CONCAT_H

#include "backend/cpu/kernels/kernels.h"

/* Runs as many works from the first as are such a group, and returns that number: 0, or 2 or more.
 */
size_t dn_concat_run(const dn_cpu *cpu, size_t count, const dn_work *works, bool streaming);

#endif
