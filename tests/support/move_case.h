/* A move case: one command's jobs with the host bytes of their storages, for testing kernels. */
#ifndef TESTS_SUPPORT_MOVE_CASE_H
#define TESTS_SUPPORT_MOVE_CASE_H

#include "backend/work.h"
#include "base/array.h"

#include <string.h>

typedef struct move_buffer {
    uint8_t *bytes;
    size_t size;
} move_buffer;

typedef struct move_task {
    dn_job job;
    size_t buffers[DN_MAX_OPERANDS];
} move_task;

/* Buffer 0 is every task's destination, and holds guard bytes around and between its elements. */
typedef struct move_case {
    uint64_t random;
    bool ordered; /* The device applies a scatter's updates in order. */
    DN_ARRAY(move_task) tasks;
    DN_ARRAY(move_buffer) buffers;
} move_case;

void move_case_free(move_case *c);

/* From 0 to below `limit`; true once in `times`. */
int64_t move_case_below(move_case *c, int64_t limit);
bool move_case_once_in(move_case *c, int64_t times);

/* Adds a task whose destination is this view of buffer 0. It moves when the next is added. */
move_task *move_case_add_task(move_case *c, const dn_view *destination);

/* Adds a buffer of random bytes that ends with the view's last element, or for the first buffer
 * with a guard after it. Returns its number. */
size_t move_case_add_buffer(move_case *c, const dn_view *view);

/* Returns the operand's number. */
int move_task_add_operand(move_task *task, const dn_view *view, size_t buffer);

int64_t move_buffer_count(const move_buffer *buffer, dunnage_dtype dtype);
uint64_t move_buffer_get(const move_buffer *buffer, dunnage_dtype dtype, int64_t position);
void move_buffer_set(move_buffer *buffer, dunnage_dtype dtype, int64_t position, uint64_t bits);

/* A copy that starts at a multiple of 16 and has no bytes to spare. Free its `bytes`. */
move_buffer move_buffer_clone(const move_buffer *buffer);

void move_case_print(const move_case *c);

#endif
