/* Running a program, with the caller's tensors if it binds any. A recording holds addresses, so
 * each set of tensors needs its own. A set is recorded when it comes the second time: a caller
 * that brings new tensors each time then pays for no recordings, and none keeps its memory. */
#include "graph/program.h"

#include "graph/emit.h"
#include "ops/op.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Up to here, enqueuing the kernels costs no more than a replay. */
enum { FEW_JOBS = 4 };

/* The bound tensors of one run: the inputs, then the outputs. */
typedef struct bound {
    const dn_ir *ir;
    size_t input_count, count;
    dunnage_tensor **tensors;
    dn_origin *places;
} bound;

static const dn_port *port_of(const bound *b, size_t i)
{
    return i < b->input_count ? &b->ir->inputs.items[i] : &b->ir->outputs.items[i - b->input_count];
}

static dunnage_status within_port(const bound *b, size_t i, dunnage_status status)
{
    if (status)
        dn_message_prefix("%s %zu ('%s')", i < b->input_count ? "input" : "output",
                          i < b->input_count ? i : i - b->input_count,
                          dn_ir_label(b->ir, b->ir->values.items[port_of(b, i)->value].label));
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
    const uint64_t base = dn_storage_address(tensor->storage);
    const dn_range range = dn_view_range(&tensor->view);
    return (dn_range){base + range.begin, base + range.end};
}

static bool overlap(dn_range a, dn_range b)
{
    return a.begin < a.end && b.begin < b.end && a.begin < b.end && b.begin < a.end;
}

/* The passes took all of these for different memory. */
static dunnage_status check_overlaps(const bound *b, size_t i)
{
    const dn_range range = addresses_of(b->tensors[i]);
    const bool output = i >= b->input_count;
    for (size_t other = 0; output && other < i; other++)
        DN_REQUIRE(!overlap(range, addresses_of(b->tensors[other])),
                   "the tensor overlaps another of the run");
    return DUNNAGE_OK;
}

static dunnage_status check_captured(const bound *b)
{
    for (size_t v = 0; v < b->ir->values.count; v++) {
        const dn_value *value = &b->ir->values.items[v];
        if (!value->captured)
            continue;
        const uint64_t base = dn_storage_address(value->captured);
        for (size_t i = value->written ? 0 : b->input_count; i < b->count; i++) {
            if (overlap((dn_range){base, base + value->size}, addresses_of(b->tensors[i])))
                return within_port(b, i,
                                   DN_FAIL(DUNNAGE_INVALID_ARGUMENT,
                                           "the tensor shares a storage that the graph uses"));
        }
    }
    return DUNNAGE_OK;
}

/* The entry for these places, or else the one that has rested longest. */
static dn_binding *find_binding(dn_program_memory *placement, const bound *b, bool *found)
{
    dn_binding *oldest = placement->bindings;
    for (dn_binding *entry = oldest; entry < placement->bindings + DN_BINDING_COUNT; entry++) {
        *found =
            entry->places && memcmp(entry->places, b->places, b->count * sizeof *b->places) == 0;
        if (*found)
            return entry;
        if (entry->last_run < oldest->last_run)
            oldest = entry;
    }
    return oldest;
}

static bool is_worth_recording(const dn_ir *ir)
{
    size_t jobs = 0;
    for (size_t n = ir->load_count; n < ir->nodes.count && jobs <= FEW_JOBS; n++)
        jobs += ir->nodes.items[n].term_count;
    return jobs > FEW_JOBS;
}

static dunnage_status enqueue(dunnage_program *program, dunnage_queue *queue, bound *b)
{
    bool found;
    dn_binding *binding = find_binding(&program->placement, b, &found);
    binding->last_run = ++program->runs;
    if (found && binding->recording)
        return dn_queue_replay(queue, binding->recording);

    for (size_t i = 0; i < b->count; i++)
        DN_TRY(within_port(b, i, check_overlaps(b, i)));
    DN_TRY(check_captured(b));
    dn_emitter emitter = {.ir = b->ir,
                          .lifetimes = &program->blueprint->arena.lifetimes,
                          .storages = program->placement.storages,
                          .inputs = b->tensors,
                          .outputs = b->tensors + b->input_count};
    if (found && is_worth_recording(b->ir)) {
        DN_TRY(dn_emit_run(&emitter, &binding->recording));
        return dn_queue_replay(queue, binding->recording);
    }
    dn_recording_release(binding->recording);
    free(binding->places);
    *binding = (dn_binding){.places = b->places, .last_run = program->runs};
    b->places = NULL;
    emitter.queue = queue;
    return dn_emit_run(&emitter, NULL);
}

/* Takes a reference to each tensor, and makes the outputs that are missing. */
static dunnage_status gather_tensors(dunnage_queue *queue, dunnage_tensor *const *inputs,
                                     dunnage_tensor *const *outputs, bound *b)
{
    for (size_t i = 0; i < b->count; i++) {
        const dn_view *declared = &port_of(b, i)->view;
        dunnage_tensor *given = i < b->input_count ? inputs[i] : outputs[i - b->input_count];
        if (i >= b->input_count && !given) {
            DN_TRY(within_port(b, i, dn_tensor_create_on(queue, declared, &b->tensors[i])));
        } else {
            DN_TRY(within_port(b, i, check_tensor(queue, declared, given)));
            const dn_value *value = &b->ir->values.items[port_of(b, i)->value];
            DN_TRY(within_port(b, i, check_start(value, &given->view)));
            b->tensors[i] = dunnage_tensor_retain(given);
        }
        b->places[i] = (dn_origin){b->tensors[i]->storage->serial, b->tensors[i]->view.offset};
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

static dunnage_status run(dunnage_program *program, dunnage_queue *queue, size_t input_count,
                          dunnage_tensor *const *inputs, size_t output_count,
                          dunnage_tensor **outputs)
{
    DN_TRY(dn_program_check(program, queue));
    const dn_ir *ir = &program->blueprint->ir;
    DN_TRY(
        check_side("inputs", ir->options.bind_inputs ? ir->inputs.count : 0, input_count, inputs));
    DN_TRY(check_side("outputs", ir->options.bind_outputs ? ir->outputs.count : 0, output_count,
                      outputs));
    const size_t count = input_count + output_count;
    if (count == 0)
        return dn_program_replay(program, queue);

    bound b = {ir, input_count, count, DN_TABLE(dunnage_tensor *, count),
               DN_TABLE(dn_origin, count)};
    dunnage_status status =
        b.tensors && b.places ? gather_tensors(queue, inputs, outputs, &b) : DN_FAIL_MEMORY();
    if (!status)
        status = enqueue(program, queue, &b);
    for (size_t i = 0; b.tensors && i < count; i++) {
        if (!status && i >= input_count && !outputs[i - input_count])
            outputs[i - input_count] = b.tensors[i];
        else
            dunnage_tensor_release(b.tensors[i]);
    }
    free(b.tensors);
    free(b.places);
    return status;
}

dunnage_status dunnage_program_run(dunnage_queue *queue, dunnage_program *program)
{
    return dn_within("program_run", run(program, queue, 0, NULL, 0, NULL));
}

dunnage_status dunnage_program_run_bound(dunnage_queue *queue, dunnage_program *program,
                                         size_t input_count, dunnage_tensor *const *inputs,
                                         size_t output_count, dunnage_tensor **outputs)
{
    return dn_within("program_run_bound",
                     run(program, queue, input_count, inputs, output_count, outputs));
}
