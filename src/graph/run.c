/* Running a program, with the caller's tensors if it binds any. A recording holds addresses, so
 * each set of tensors needs its own. A set is known by where its memory is, so it also serves new
 * tensors that the pool puts in the same places.
 *
 * A set is recorded when it comes the second time, so that a caller who brings other memory each
 * time pays for no recordings. States are there to come again, and are recorded at once. That also
 * makes their run one command, which cannot fail half way, unless a budget has put transfers in it.
 */
#include "graph/program.h"

#include "base/sized.h"
#include "graph/finite.h"
#include "ops/op.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Up to here, enqueuing the kernels costs no more than a replay. */
enum { FEW_JOBS = 4 };

/* How many sets a program remembers. With states there is one for each sequence that it serves. A
 * set that rests while MOST_SETS new ones come has probably been released, and loses its recording.
 */
enum { MOST_SETS = 8, MOST_SETS_WITH_STATES = 64 };

/* The bound tensors of one run: the inputs, the states, then the outputs. */
typedef struct bound {
    const dn_ir *ir;
    size_t first_state, first_output, count;
    dunnage_tensor **tensors; /* The caller's, except the outputs that the run made. */
    dn_origin *places;
    bool snug; /* Outputs that the run makes take no larger blocks. */
} bound;

static const dn_port *port_of(const bound *b, size_t i)
{
    if (i < b->first_state)
        return &b->ir->inputs.items[i];
    return i < b->first_output ? &b->ir->states.items[i - b->first_state]
                               : &b->ir->outputs.items[i - b->first_output];
}

static const dn_value *value_of(const bound *b, size_t i)
{
    return &b->ir->values.items[port_of(b, i)->value];
}

static dunnage_status within_port(const bound *b, size_t i, dunnage_status status)
{
    if (!status)
        return status;
    const char *kind = i < b->first_state ? "input" : i < b->first_output ? "state" : "output";
    dn_message_prefix("%s %" PRIu32 " ('%s')", kind, value_of(b, i)->port,
                      dn_ir_label(b->ir, value_of(b, i)->label));
    return status;
}

static dunnage_status check_tensor(const dunnage_queue *queue, const dn_view *declared,
                                   const dunnage_tensor *tensor)
{
    DN_TRY(dn_op_check_input(queue, "the tensor", tensor));
    const dn_view *view = &tensor->view;
    DN_REQUIRE(view->dtype == declared->dtype && dn_view_same_shape(view, declared),
               "the tensor is %s %s; expected %s %s", dunnage_dtype_name(view->dtype),
               dn_shape_text(view->rank, view->shape).text, dunnage_dtype_name(declared->dtype),
               dn_shape_text(declared->rank, declared->shape).text);
    DN_REQUIRE(dn_view_is_contiguous(view), "the tensor is not contiguous");
    return DUNNAGE_OK;
}

static dunnage_status check_start(const dn_value *value, const dn_view *view)
{
    const int ratio = value->widest / dunnage_dtype_bits(view->dtype);
    DN_REQUIRE(value->size == 0 || view->offset % ratio == 0,
               "the tensor's offset is %" PRId64
               "; expected a multiple of %d, since the graph views it as a type of %d bits",
               view->offset, ratio, value->widest);
    return DUNNAGE_OK;
}

static dn_range addresses_of(const dunnage_tensor *tensor)
{
    return dn_range_shift(dn_view_range(&tensor->view), dn_storage_address(tensor->storage));
}

static dunnage_status refuse(const bound *b, size_t i, const char *reason)
{
    return within_port(b, i, DN_FAIL(DUNNAGE_INVALID_ARGUMENT, "the tensor %s", reason));
}

/* The passes took all of these for different memory. */
static dunnage_status check_ranges(const bound *b, const dn_range *ranges)
{
    for (size_t i = b->first_state; i < b->count; i++) {
        for (size_t other = 0; other < i; other++) {
            if (dn_ranges_overlap(ranges[i], ranges[other]))
                return refuse(b, i, "overlaps another of the run");
        }
    }
    for (size_t v = 0; v < b->ir->values.count; v++) {
        const dn_value *value = &b->ir->values.items[v];
        if (!value->captured)
            continue;
        const uint64_t base = dn_storage_address(value->captured);
        for (size_t i = value->written ? 0 : b->first_state; i < b->count; i++) {
            if (dn_ranges_overlap((dn_range){base, base + value->size}, ranges[i]))
                return refuse(b, i, "shares a storage that the graph uses");
        }
    }
    return DUNNAGE_OK;
}

static dunnage_status check_overlaps(const bound *b)
{
    dn_range *ranges = DN_TABLE(dn_range, b->count);
    if (!ranges)
        return DN_FAIL_MEMORY();
    for (size_t i = 0; i < b->count; i++)
        ranges[i] = addresses_of(b->tensors[i]);
    const dunnage_status status = check_ranges(b, ranges);
    free(ranges);
    return status;
}

static dn_binding *find_binding(const dn_program_memory *placement, const bound *b)
{
    for (size_t i = 0; i < placement->bindings.count; i++) {
        if (!memcmp(placement->bindings.items[i].places, b->places, b->count * sizeof *b->places))
            return &placement->bindings.items[i];
    }
    return NULL;
}

/* Takes the places over. Once there is no more room, the set that has rested longest goes. */
static dunnage_status add_binding(dunnage_program *program, bound *b, dn_binding **binding)
{
    dn_program_memory *placement = &program->placement;
    if (placement->bindings.count < (b->ir->states.count ? MOST_SETS_WITH_STATES : MOST_SETS))
        DN_TRY(DN_ARRAY_PUSH(&placement->bindings, (dn_binding){0}));
    dn_binding *oldest = placement->bindings.items;
    program->new_sets++;
    for (size_t i = 0; i < placement->bindings.count; i++) {
        dn_binding *other = &placement->bindings.items[i];
        if (other->last_run < oldest->last_run)
            oldest = other;
        if (other->last_run + MOST_SETS <= program->new_sets) {
            dn_recordings_release(other->recordings);
            other->recordings = NULL;
        }
    }
    dn_recordings_release(oldest->recordings);
    free(oldest->places);
    *oldest = (dn_binding){.places = b->places};
    b->places = NULL;
    *binding = oldest;
    return DUNNAGE_OK;
}

static bool is_worth_recording(const dn_ir *ir)
{
    size_t jobs = 0;
    for (size_t n = ir->load_count; n < ir->nodes.count && jobs <= FEW_JOBS; n++)
        jobs += ir->nodes.items[n].term_count;
    return jobs > FEW_JOBS;
}

/* Tiles write with gaps, which clears no data error. A run that is one recording clears what it
 * overwrites, but any other would inherit the errors of the run before. */
static void forget_errors(const dunnage_program *program, size_t count,
                          dunnage_tensor *const *outputs)
{
    if (!program->blueprint->report.fitted)
        return;
    dn_program_forget_errors(program);
    for (size_t i = 0; i < count; i++) {
        const dn_storage *storage = outputs[i]->storage;
        if (dn_view_count(&outputs[i]->view) > 0)
            dn_device_forget(storage->device, storage->block,
                             dn_storage_range(storage, dn_view_range(&outputs[i]->view)));
    }
}

static dunnage_status emit_bound(dunnage_program *program, dunnage_queue *queue, bound *b,
                                 dn_emitter *emitter)
{
    dn_binding *binding = find_binding(&program->placement, b);
    const bool known = binding, has_states = b->ir->states.count > 0;
    if (!known) {
        DN_TRY(check_overlaps(b));
        DN_TRY(add_binding(program, b, &binding));
    }
    binding->last_run = program->new_sets;

    const bool replays = !b->ir->options.check_finite && !dn_queue_is_traced(queue) &&
                         (has_states || (known && is_worth_recording(b->ir)));
    if (replays && !binding->recordings)
        DN_TRY(dn_recordings_create(&program->phases, emitter, program->blueprint->snug, true,
                                    &binding->recordings));
    emitter->queue = queue;
    forget_errors(program, b->count - b->first_output, emitter->outputs);
    if (b->ir->options.check_finite)
        return dn_emit_checked(emitter);
    const dunnage_status status =
        dn_phases_run(&program->phases, replays ? binding->recordings : NULL, emitter);
    const bool whole = replays && program->phases.count == 1;
    return has_states && !whole ? dn_within("the states are lost", status) : status;
}

static dunnage_status enqueue(dunnage_program *program, dunnage_queue *queue, bound *b)
{
    dn_emitter emitter = dn_program_emitter(program);
    emitter.inputs = b->tensors;
    emitter.states = b->tensors + b->first_state;
    emitter.outputs = b->tensors + b->first_output;
    const dunnage_status status = emit_bound(program, queue, b, &emitter);
    dn_emitter_free(&emitter);
    return status;
}

/* Runs a program that binds nothing. */
static dunnage_status replay(dunnage_program *program, dunnage_queue *queue)
{
    DN_TRY(dn_program_record(program));
    dn_emitter emitter = dn_program_emitter(program);
    emitter.queue = queue;
    forget_errors(program, 0, NULL);
    const dunnage_status status =
        dn_phases_run(&program->phases, program->placement.recordings, &emitter);
    dn_emitter_free(&emitter);
    return status;
}

static dunnage_status create_output(const bound *b, size_t i, dunnage_tensor **output)
{
    const dn_value *value = value_of(b, i);
    const dunnage_tensor_options on_host = {.memory = DUNNAGE_MEMORY_HOST};
    const dn_lease_request request = {.size = value->size, .snug = b->snug};
    dn_storage *storage;
    DN_TRY(value->home == DN_HOME_HOST
               ? dn_storage_create_with(b->ir->device, &on_host, value->size, &storage)
               : dn_storage_create_as(b->ir->device, request, 0, &storage));
    const dunnage_status status = dn_tensor_wrap(storage, &port_of(b, i)->view, output);
    dn_storage_release(storage);
    return status;
}

static dunnage_status gather_tensor(dunnage_queue *queue, bound *b, size_t i, dunnage_tensor *given)
{
    const dn_view *declared = &port_of(b, i)->view;
    if (i >= b->first_output && !given) {
        DN_TRY(create_output(b, i, &given));
    } else {
        DN_TRY(check_tensor(queue, declared, given));
        DN_TRY(check_start(value_of(b, i), &given->view));
    }
    b->tensors[i] = given;
    b->places[i] =
        dn_storage_origin(given->storage, given->view.offset * dunnage_dtype_bits(declared->dtype));
    return DUNNAGE_OK;
}

/* Checks each tensor, and makes the outputs that are missing. */
static dunnage_status gather_tensors(dunnage_queue *queue, const dunnage_bindings *given, bound *b)
{
    for (size_t i = 0; i < b->count; i++) {
        dunnage_tensor *tensor = i < b->first_state    ? given->inputs[i]
                                 : i < b->first_output ? given->states[i - b->first_state]
                                                       : given->outputs[i - b->first_output];
        DN_TRY(within_port(b, i, gather_tensor(queue, b, i, tensor)));
    }
    return DUNNAGE_OK;
}

static dunnage_status check_side(const char *side, size_t expected, size_t count,
                                 const void *tensors)
{
    DN_REQUIRE(count == expected, "%zu %s are given; the program binds %zu", count, side, expected);
    DN_REQUIRE(tensors || count == 0, "%s is NULL; expected %zu tensors", side, count);
    return DUNNAGE_OK;
}

static dunnage_status check_queue(const dunnage_program *program, const dunnage_queue *queue)
{
    DN_REQUIRE(program, "program is NULL");
    DN_REQUIRE(queue, "queue is NULL");
    DN_REQUIRE(dunnage_queue_device(queue) == program->workspace->device,
               "the queue belongs to another device");
    DN_REQUIRE(!dn_queue_tracer(queue), "a program cannot run on a graph's queue");
    return DUNNAGE_OK;
}

static dunnage_status run(dunnage_program *program, dunnage_queue *queue,
                          const dunnage_bindings *bindings)
{
    dunnage_bindings given;
    DN_TRY(check_queue(program, queue));
    DN_TRY(DN_SIZED_READ(bindings, &given));
    const dn_ir *ir = dn_program_ir(program);
    DN_TRY(check_side("inputs", ir->options.bind_inputs ? ir->inputs.count : 0, given.input_count,
                      given.inputs));
    DN_TRY(check_side("states", ir->states.count, given.state_count, given.states));
    DN_TRY(check_side("outputs", ir->options.bind_outputs ? ir->outputs.count : 0,
                      given.output_count, given.outputs));
    if (!program->placement.storages)
        DN_TRY(dn_programs_settle(program->workspace));
    const size_t first_output = given.input_count + given.state_count;
    const size_t count = first_output + given.output_count;
    if (count == 0 && !ir->options.check_finite)
        return replay(program, queue);

    bound b = {.ir = ir,
               .first_state = given.input_count,
               .first_output = first_output,
               .count = count,
               .snug = ir->options.memory_budget && program->blueprint->snug,
               .tensors = DN_TABLE(dunnage_tensor *, count),
               .places = DN_TABLE(dn_origin, count)};
    dunnage_status status =
        b.tensors && b.places ? gather_tensors(queue, &given, &b) : DN_FAIL_MEMORY();
    if (!status)
        status = enqueue(program, queue, &b);
    for (size_t i = 0; b.tensors && i < given.output_count; i++) {
        if (!status)
            given.outputs[i] = b.tensors[first_output + i];
        else if (!given.outputs[i])
            dunnage_tensor_release(b.tensors[first_output + i]);
    }
    free(b.tensors);
    free(b.places);
    return status;
}

dunnage_status dunnage_program_run(dunnage_queue *queue, dunnage_program *program)
{
    return dn_within("program_run", run(program, queue, NULL));
}

dunnage_status dunnage_program_run_bound(dunnage_queue *queue, dunnage_program *program,
                                         size_t input_count, dunnage_tensor *const *inputs,
                                         size_t output_count, dunnage_tensor **outputs)
{
    const dunnage_bindings *bindings =
        DUNNAGE_OPTIONS(dunnage_bindings, .input_count = input_count, .inputs = inputs,
                        .output_count = output_count, .outputs = outputs);
    return dn_within("program_run_bound", run(program, queue, bindings));
}

dunnage_status dunnage_program_run_with(dunnage_queue *queue, dunnage_program *program,
                                        const dunnage_bindings *bindings)
{
    return dn_within("program_run_with", run(program, queue, bindings));
}
