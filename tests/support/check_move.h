/* Runs move cases and holds the results to the reference's. */
#ifndef TESTS_SUPPORT_CHECK_MOVE_H
#define TESTS_SUPPORT_CHECK_MOVE_H

#include "support/devices.h"
#include "support/move_case.h"

bool is_cpu_device(const test_device *device);

/* Runs the case as one command. For the CPU it also calls the kernels of each instruction set, on
 * buffers with no bytes to spare. A difference is printed, with the case, and gives false. Frees
 * the case. */
bool check_move(const test_device *device, move_case *c);

/* Runs the tasks from `first` to before `end`, each as a command, and gives what buffer 0 then
 * holds. Free its `bytes`. After a failure there are none. */
dunnage_status run_tasks_in_turn(const test_device *device, const move_case *c, size_t first,
                                 size_t end, move_buffer *result);

#endif
