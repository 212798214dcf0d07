/* Short int32 tensors, for tests that care when commands run and not what they compute. */
#ifndef TESTS_SUPPORT_VECTORS_H
#define TESTS_SUPPORT_VECTORS_H

#include "support/devices.h"

/* Holding first, first + 1, ... The queue is finished, so nothing is pending on it. */
dunnage_tensor *vector_from(dunnage_queue *queue, int64_t count, int32_t first);

/* One element, which holds `value`. */
dunnage_tensor *vector_of(dunnage_queue *queue, int32_t value);

dunnage_tensor *vector_part(const dunnage_tensor *vector, int64_t start, int64_t end);

/* These enqueue one command each. */
void vector_fill(dunnage_queue *queue, dunnage_tensor *vector, int64_t start, int64_t end,
                 int32_t value);
void vector_copy(dunnage_queue *queue, dunnage_tensor *to, const dunnage_tensor *from);

void check_vector(dunnage_queue *queue, const dunnage_tensor *vector, int count,
                  const int64_t *expected, const char *file, int line);

#define assert_vector(queue, vector, ...)                                                          \
    check_vector(queue, vector, DUNNAGE_LIST(__VA_ARGS__), __FILE__, __LINE__)

/* Releases each tensor. */
void release_tensors(size_t count, dunnage_tensor *const *tensors);

#define RELEASE(...)                                                                               \
    release_tensors(sizeof((dunnage_tensor *[]){__VA_ARGS__}) / sizeof(dunnage_tensor *),          \
                    (dunnage_tensor *[]){__VA_ARGS__})

dunnage_queue *out_of_order_queue(dunnage_device *device);
dunnage_event *last_event(dunnage_queue *queue);
dunnage_counters counters_of(const dunnage_device *device);

#endif
