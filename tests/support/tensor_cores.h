/* For tests of the kernels on cooperative matrices. */
#ifndef TESTS_SUPPORT_TENSOR_CORES_H
#define TESTS_SUPPORT_TENSOR_CORES_H

#include "support/devices.h"

bool has_tensor_cores(const test_device *on);

/* How many pipelines on cooperative matrices the device has made. */
size_t tensor_core_pipelines(const test_device *on);

/* Runs a check that must make such a pipeline, and so must differ from the earlier ones in more
 * than its extents. */
#define ON_TENSOR_CORES(on, check)                                                                 \
    do {                                                                                           \
        const size_t pipelines_before = tensor_core_pipelines(on);                                 \
        check;                                                                                     \
        assert_true(tensor_core_pipelines(on) > pipelines_before);                                 \
    } while (0)

#endif
