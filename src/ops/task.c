/* Building tasks. */
#include "layout/element.h"
#include "ops/op.h"

int dn_task_add(dn_task *task, dn_storage *storage, const dn_view *view)
{
    const int operand = task->job.operand_count++;
    task->job.operands[operand] = *view;
    task->storages[operand] = storage;
    return operand;
}

void dn_task_move(dn_task *task, const dunnage_tensor *destination, const dunnage_tensor *source)
{
    /* Field by field: clearing the operands and steps too would be a tenth of a small op's cost. */
    task->job.kind = DN_JOB_MOVE;
    task->job.operand_count = task->job.step_count = 0;
    task->job.move = (dn_move){0};
    dn_task_add(task, destination->storage, &destination->view);
    if (source)
        task->job.move.source = dn_task_add(task, source->storage, &source->view);
}

dn_argument dn_task_argument(dn_task *task, const dunnage_tensor *tensor)
{
    const dn_view *view = &tensor->view;
    const int operand = dn_task_add(task, tensor->storage, &task->job.operands[DN_DESTINATION]);
    dn_view *stretched = &task->job.operands[operand];
    stretched->dtype = view->dtype;
    stretched->offset = view->offset;
    for (int axis = 0; axis < stretched->rank; axis++) {
        const int own = axis - (stretched->rank - view->rank);
        const bool repeated = own < 0 || view->shape[own] == 1;
        stretched->strides[axis] = repeated ? 0 : view->strides[own];
    }
    return (dn_argument){operand, view->dtype, 0};
}

dn_argument dn_constant(dunnage_scalar value, dunnage_dtype dtype)
{
    return (dn_argument){.dtype = dtype, .bits = dn_element_from_scalar(value, dtype)};
}

size_t dn_task_split_blocks(dn_task *tasks, uint32_t blocked, int axis, int64_t block)
{
    const int64_t extent = tasks->job.operands[DN_DESTINATION].shape[axis];
    const int64_t blocks = extent / block, rest = extent % block;
    if (rest)
        tasks[1] = tasks[0];
    for (int i = 0; i < tasks->job.operand_count; i++) {
        dn_view *whole = &tasks[0].job.operands[i], *ragged = &tasks[1].job.operands[i];
        const bool shared = blocked >> i & 1;
        if (rest) {
            dn_view_narrow(ragged, axis, shared ? blocks : blocks * block, rest);
            ragged->strides[axis] *= !shared;
        }
        if (shared) {
            whole->shape[axis] = blocks;
            whole->shape[whole->rank] = block;
            whole->strides[whole->rank++] = 0;
        } else {
            dn_view_split_axis(whole, axis, block);
        }
    }
    return rest ? 2 : 1;
}
