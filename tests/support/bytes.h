/* Tensors of plain bytes, for tests of memory. */
#ifndef TESTS_SUPPORT_BYTES_H
#define TESTS_SUPPORT_BYTES_H

#include "support/vectors.h"

#define KIB ((int64_t)1 << 10)
#define MIB ((int64_t)1 << 20)

/* Repeatable noise, which the caller frees. */
uint8_t *noise(int64_t size, uint64_t seed);

dunnage_status create_bytes(const test_device *on, int64_t size, dunnage_tensor_options options,
                            dunnage_tensor **tensor);
dunnage_tensor *new_bytes(const test_device *on, int64_t size, dunnage_memory_kind kind);
dunnage_tensor *slice_of(const dunnage_tensor *tensor, int64_t start, int64_t end, int64_t step);

void write_bytes(const test_device *on, dunnage_tensor *tensor, const void *data);

/* Checks what the device sees of the tensor, and then what the host reads of it. */
void assert_holds(const test_device *on, const dunnage_tensor *tensor, const void *expected);
void assert_filled(const test_device *on, const dunnage_tensor *tensor, uint8_t byte);

dunnage_device_profile table_of(const test_device *on);

static inline bool is_discrete(const test_device *on)
{
    return table_of(on).kind == DUNNAGE_DEVICE_DISCRETE_GPU;
}

#endif
