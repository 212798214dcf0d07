/* A recurrence: its checks, the moves that bring its operands into the job's form, and those that
 * take its results from the job's destination. */
#include "base/sized.h"
#include "ops/compute.h"

#include <dunnage/recurrence.h>
#include <dunnage/view.h>

#include <inttypes.h>
#include <math.h>

enum { OUTPUTS, HIDDEN, CELL_STATE, RESULTS };

typedef struct layer {
    dunnage_queue *queue;
    dunnage_cell cell;
    dunnage_recurrence_options options;
    int64_t steps, directions, batch, size;
    dn_task task;
    dunnage_tensor *held[DN_MAX_OPERANDS]; /* What the task's operands view. */
} layer;

/* ---- Checks ---- */

static dunnage_status check_shape(const char *name, const dunnage_tensor *tensor, int rank,
                                  const int64_t *shape)
{
    bool same = tensor->view.rank == rank;
    for (int axis = 0; same && axis < rank; axis++)
        same = tensor->view.shape[axis] == shape[axis];
    DN_REQUIRE(same, "%s has shape %s; expected %s", name,
               dn_shape_text(tensor->view.rank, tensor->view.shape).text,
               dn_shape_text(rank, shape).text);
    return DUNNAGE_OK;
}

static dunnage_status check_optional(const layer *l, const char *name, const dunnage_tensor *tensor,
                                     int rank, const int64_t *shape)
{
    if (!tensor)
        return DUNNAGE_OK;
    DN_TRY(dn_compute_check_float(l->queue, name, tensor));
    return check_shape(name, tensor, rank, shape);
}

static dunnage_status check_options(const layer *l)
{
    const dunnage_recurrence_options *o = &l->options;
    DN_REQUIRE((unsigned)l->cell <= DUNNAGE_CELL_PLAIN, "cell is %d, which is unknown", l->cell);
    DN_REQUIRE((unsigned)o->direction <= DUNNAGE_DIRECTION_BOTH,
               "direction is %d, which is unknown", o->direction);
    DN_REQUIRE(o->clip >= 0, "clip is %g; expected a positive number, or 0 for none", o->clip);
    for (int i = 0; i < 6; i++) {
        const dunnage_activation_kind kind = o->activations[i / 3][i % 3].kind;
        DN_REQUIRE((unsigned)kind <= DUNNAGE_ACTIVATION_SOFTPLUS,
                   "an activation is of the kind %d, which is unknown", kind);
    }
    DN_REQUIRE(l->cell == DUNNAGE_CELL_LSTM || !(o->initial_cell || o->peepholes || o->coupled),
               "only an LSTM takes initial_cell, peepholes and coupled");
    DN_REQUIRE(l->cell == DUNNAGE_CELL_GRU_RESET_AFTER || !o->reset_bias,
               "only a GRU that resets after its product takes reset_bias");
    return DUNNAGE_OK;
}

static dunnage_status measure(layer *l, const dunnage_tensor *x, const dunnage_tensor *weights)
{
    DN_TRY(dn_compute_check_float(l->queue, "x", x));
    DN_TRY(dn_compute_check_float(l->queue, "weights", weights));
    DN_REQUIRE(x->view.rank == 4 && weights->view.rank == 3,
               "x has rank %d and weights %d; expected 4 and 3", x->view.rank, weights->view.rank);
    l->steps = x->view.shape[0];
    l->directions = l->options.direction == DUNNAGE_DIRECTION_BOTH ? 2 : 1;
    l->batch = x->view.shape[2];
    l->size = weights->view.shape[2];
    if (l->size < 1 || l->size > DUNNAGE_MAX_HIDDEN_SIZE)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the hidden size is %" PRId64 "; expected 1 to %d",
                       l->size, DUNNAGE_MAX_HIDDEN_SIZE);
    const int64_t sums = dn_cell_gates(l->cell) * l->size;
    DN_TRY(check_shape("weights", weights, DUNNAGE_LIST(l->directions, sums, l->size)));
    return check_shape("x", x, DUNNAGE_LIST(l->steps, l->directions, l->batch, sums));
}

static dunnage_status check_operands(const layer *l)
{
    const dunnage_recurrence_options *o = &l->options;
    const int64_t state[] = {l->directions, l->batch, l->size};
    DN_TRY(check_optional(l, "initial_hidden", o->initial_hidden, 3, state));
    DN_TRY(check_optional(l, "initial_cell", o->initial_cell, 3, state));
    DN_TRY(check_optional(l, "peepholes", o->peepholes, DUNNAGE_LIST(l->directions, 3 * l->size)));
    DN_TRY(check_optional(l, "reset_bias", o->reset_bias, DUNNAGE_LIST(l->directions, l->size)));
    if (!o->lengths)
        return DUNNAGE_OK;
    DN_TRY(dn_op_check_input(l->queue, "lengths", o->lengths));
    DN_REQUIRE(o->lengths->view.dtype == DUNNAGE_INT32, "lengths is %s; expected int32",
               dunnage_dtype_name(o->lengths->view.dtype));
    return check_shape("lengths", o->lengths, 1, &l->batch);
}

/* ---- The job ---- */

/* The job's axes among those of the caller's tensors. */
static const int of_steps[] = {2, 1, 0, 3}, of_states[] = {1, 0, DN_NEW_AXIS, 2},
                 of_extras[] = {DN_NEW_AXIS, 0, DN_NEW_AXIS, 1},
                 of_lengths[] = {0, DN_NEW_AXIS, DN_NEW_AXIS, DN_NEW_AXIS};

static dunnage_status add_operand(layer *l, const dunnage_tensor *tensor, const int *axes,
                                  int *operand)
{
    if (!tensor)
        return DUNNAGE_OK;
    dunnage_tensor **held = &l->held[l->task.job.operand_count];
    if (axes != of_lengths) {
        DN_TRY(dn_compute_float_rows(l->queue, tensor, held));
        tensor = *held;
    }
    dn_view view = dn_view_rearrange(&tensor->view, DN_RECURRENCE_RANK, axes);
    const int64_t shape[] = {l->batch, l->directions, view.shape[DN_SLOT_AXIS],
                             view.shape[DN_UNIT_AXIS]};
    dn_view_broadcast(&view, DN_RECURRENCE_RANK, shape, &view);
    *operand = dn_task_add(&l->task, tensor->storage, &view);
    return DUNNAGE_OK;
}

/* In a graph, the moves of constant weights run once. */
static dunnage_status add_weights(layer *l, const dunnage_tensor *weights)
{
    const int64_t gates = dn_cell_gates(l->cell), strips = dn_divide_up(l->size, DN_STRIP_UNITS);
    dunnage_tensor *by_gates = NULL, *padded = NULL, *by_strips = NULL, *turned = NULL;
    dunnage_status status = dunnage_op_reshape(
        l->queue, weights, DUNNAGE_LIST(l->directions, gates, l->size, l->size), &by_gates);
    const int64_t before[4] = {0}, after[4] = {[2] = strips * DN_STRIP_UNITS - l->size};
    if (!status && after[2])
        status = dunnage_op_pad(l->queue, by_gates, before, after, NULL, &padded);
    if (!status)
        status = dunnage_op_reshape(
            l->queue, padded ? padded : by_gates,
            DUNNAGE_LIST(l->directions, gates, strips, DN_STRIP_UNITS, l->size), &by_strips);
    if (!status)
        status = dunnage_tensor_permute(by_strips, DUNNAGE_LIST(0, 1, 2, 4, 3), &turned);
    if (!status)
        status = dn_compute_copy_floats(l->queue, turned, &l->held[DN_WEIGHTS]);
    if (!status)
        dn_task_add(&l->task, l->held[DN_WEIGHTS]->storage, &l->held[DN_WEIGHTS]->view);
    dunnage_tensor_release(by_gates);
    dunnage_tensor_release(padded);
    dunnage_tensor_release(by_strips);
    dunnage_tensor_release(turned);
    return status;
}

/* Field by field, which leaves the job's padding zero. */
static void read_options(const layer *l, dn_recurrence *r)
{
    r->cell = l->cell;
    r->reverse = l->options.direction == DUNNAGE_DIRECTION_REVERSE;
    r->coupled = l->options.coupled;
    r->clip = l->options.clip > 0 ? l->options.clip : INFINITY;
    for (int i = 0; i < 3 * l->directions; i++) {
        dunnage_activation *activation = &r->activations[i / 3][i % 3];
        *activation = l->options.activations[i / 3][i % 3];
        const bool gates = i % 3 == 0 && l->cell != DUNNAGE_CELL_PLAIN;
        if (activation->kind == DUNNAGE_ACTIVATION_DEFAULT)
            activation->kind = gates ? DUNNAGE_ACTIVATION_SIGMOID : DUNNAGE_ACTIVATION_TANH;
    }
}

static dunnage_status run(layer *l, const dunnage_tensor *x, const dunnage_tensor *weights)
{
    const dunnage_recurrence_options *o = &l->options;
    dn_view slots = {
        DUNNAGE_FLOAT32, DN_RECURRENCE_RANK,
        .shape = {l->batch, l->directions, l->steps + dn_cell_slots(l->cell), l->size}};
    DN_TRY(dn_shape_check(slots.rank, slots.shape));
    dn_view_pack(&slots,
                 (const int[]){DN_SLOT_AXIS, DN_BATCH_AXIS, DN_DIRECTION_AXIS, DN_UNIT_AXIS});
    DN_TRY(dn_tensor_create_on(l->queue, &slots, &l->held[DN_DESTINATION]));
    l->task.job.kind = DN_JOB_RECURRENCE;
    dn_task_add(&l->task, l->held[DN_DESTINATION]->storage, &slots);

    dn_recurrence *r = &l->task.job.recurrence;
    read_options(l, r);
    DN_TRY(add_operand(l, x, of_steps, &(int){0}));
    DN_TRY(add_weights(l, weights));
    DN_TRY(add_operand(l, o->initial_hidden, of_states, &r->initial_hidden));
    DN_TRY(add_operand(l, o->initial_cell, of_states, &r->initial_cell));
    DN_TRY(add_operand(l, o->lengths, of_lengths, &r->lengths));
    DN_TRY(add_operand(l, o->peepholes ? o->peepholes : o->reset_bias, of_extras, &r->extras));
    return dn_queue_run(l->queue, 1, &l->task);
}

/* ---- Results ---- */

static dunnage_status begin_result(const layer *l, int which, dunnage_dtype dtype,
                                   dunnage_tensor *const *result, dunnage_tensor **destination)
{
    static const char *const names[RESULTS] = {"outputs", "hidden", "cell_state"};
    dn_view wanted = {dn_compute_given_dtype(dtype, result), 4,
                      .shape = {l->steps, l->directions, l->batch, l->size}};
    if (which == OUTPUTS) {
        dn_view_pack(&wanted, (const int[]){0, 2, 1, 3});
    } else {
        wanted = dn_view_rearrange(&wanted, 3, (const int[]){1, 2, 3});
        dn_view_pack_rows(&wanted);
    }
    return dn_within(names[which], dn_op_begin(l->queue, &wanted, result, destination));
}

static dunnage_status take_result(const layer *l, int which, const dunnage_tensor *destination)
{
    dn_view view = l->held[DN_DESTINATION]->view;
    if (which == OUTPUTS) {
        dn_view_narrow(&view, DN_SLOT_AXIS, 0, l->steps);
        view = dn_view_rearrange(&view, 4, of_steps);
    } else {
        dn_view_narrow(&view, DN_SLOT_AXIS,
                       l->steps + (which == HIDDEN ? DN_HIDDEN_SLOT : DN_CELL_SLOT), 1);
        view = dn_view_rearrange(&view, 3,
                                 (const int[]){DN_DIRECTION_AXIS, DN_BATCH_AXIS, DN_UNIT_AXIS});
    }
    return dn_compute_take(l->queue, l->held[DN_DESTINATION], &view, destination);
}

/* With no steps, the last states are the first. Copies of them are safe from the other result. */
static dunnage_status pass_states(layer *l, dunnage_tensor **destinations)
{
    const dunnage_tensor *initial[RESULTS] = {NULL, l->options.initial_hidden,
                                              l->options.initial_cell};
    for (int i = HIDDEN; i < RESULTS; i++) {
        if (destinations[i] && initial[i])
            DN_TRY(dn_compute_copy_floats(l->queue, initial[i], &l->held[i]));
    }
    for (int i = HIDDEN; i < RESULTS; i++) {
        if (l->held[i])
            DN_TRY(dn_compute_take(l->queue, l->held[i], &l->held[i]->view, destinations[i]));
        else if (destinations[i])
            DN_TRY(dunnage_op_fill(l->queue, destinations[i], dunnage_real(0)));
    }
    return DUNNAGE_OK;
}

static dunnage_status compute(layer *l, const dunnage_tensor *x, const dunnage_tensor *weights,
                              dunnage_tensor **const *results, dunnage_tensor **destinations)
{
    for (int i = 0; i < RESULTS; i++) {
        if (!results[i])
            continue;
        DN_TRY(begin_result(l, i, x->view.dtype, results[i], &destinations[i]));
        for (int k = 0; k < i; k++)
            DN_REQUIRE(!results[k] ||
                           (results[k] != results[i] &&
                            !dunnage_tensor_can_overlap(destinations[k], destinations[i])),
                       "two of the results overlap");
    }
    if (l->steps == 0 || l->batch == 0)
        return pass_states(l, destinations);
    DN_TRY(run(l, x, weights));
    for (int i = 0; i < RESULTS; i++) {
        if (destinations[i])
            DN_TRY(take_result(l, i, destinations[i]));
    }
    return DUNNAGE_OK;
}

static dunnage_status recurrence(layer *l, const dunnage_tensor *x, const dunnage_tensor *weights,
                                 const dunnage_recurrence_options *given,
                                 dunnage_tensor **const *results)
{
    DN_TRY(DN_SIZED_READ(given, &l->options));
    DN_TRY(check_options(l));
    DN_TRY(measure(l, x, weights));
    DN_TRY(check_operands(l));
    DN_REQUIRE(l->cell == DUNNAGE_CELL_LSTM || !results[CELL_STATE],
               "only an LSTM has a cell_state");

    dunnage_tensor *destinations[RESULTS] = {0};
    const dunnage_status status = compute(l, x, weights, results, destinations);
    for (int i = 0; i < RESULTS; i++) {
        if (destinations[i])
            dn_op_end(status, destinations[i], results[i]);
    }
    for (int i = 0; i < DN_MAX_OPERANDS; i++)
        dunnage_tensor_release(l->held[i]);
    return status;
}

dunnage_status dunnage_op_recurrence(dunnage_queue *queue, dunnage_cell cell,
                                     const dunnage_tensor *x, const dunnage_tensor *weights,
                                     const dunnage_recurrence_options *options,
                                     dunnage_tensor **outputs, dunnage_tensor **hidden,
                                     dunnage_tensor **cell_state)
{
    layer l = {queue, .cell = cell};
    dunnage_tensor **const results[RESULTS] = {outputs, hidden, cell_state};
    return dn_within("recurrence", recurrence(&l, x, weights, options, results));
}
