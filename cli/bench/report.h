/* The benchmark's results, as a table or as JSON. */
#ifndef CLI_BENCH_REPORT_H
#define CLI_BENCH_REPORT_H

#include "bench/rig.h"

/* For at least one problem. Returns the exit status. */
int bench_report(const dunnage_device_info *device, size_t count, const bench_problem *problems,
                 const bench_result *results, bool json);

#endif
