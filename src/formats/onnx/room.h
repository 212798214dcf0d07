/* Making room under a budget. A program that was fitted takes all that was left, so a runner whose
 * next program, pool or tensor finds no memory drops its programs and makes them again. */
#ifndef DN_FORMATS_ONNX_ROOM_H
#define DN_FORMATS_ONNX_ROOM_H

#include "formats/onnx/runner.h"

/* After a failure: if its programs are what may have caused it, drops them and returns true. */
bool dn_runner_make_room(dunnage_runner *runner, dunnage_status status);

/* The same for a run of several programs, which must all fit at once: each further attempt gives
 * each of them a smaller share. `*attempts` starts at 0. */
bool dn_runner_retreat(dunnage_runner *runner, dunnage_status status, int *attempts);

/* The options of one such program, while the run holds `held_bytes` in tensors on the device. */
dunnage_graph_options dn_runner_share_options(const dunnage_runner *runner, uint64_t held_bytes);

/* The device does not know of a runner's own budget, so these keep page pools to it. The first is
 * the most that they may take, or 0. The second fails, as a refused program does, if pools of so
 * many bytes need the room of the kept programs. */
uint64_t dn_runner_pool_limit(const dunnage_runner *runner);
dunnage_status dn_runner_admit(dunnage_runner *runner, uint64_t pool_bytes);

dunnage_memory_kind dn_tensor_memory(const dunnage_tensor *tensor);

/* A copy of a program's output, in host memory if that is parked or the device has no room. */
dunnage_status dn_output_copy(dunnage_queue *queue, const dunnage_tensor *output,
                              dunnage_tensor **copy);

#endif
