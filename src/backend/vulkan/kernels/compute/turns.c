/* Launches recurrence.comp and suppression.comp: a launch for each few turns, between barriers. */
#include "backend/vulkan/kernels/compute/compute.h"

#include "shaders.h"

#include <inttypes.h>

/* The part of a launch's parameters that differs from one to the next. */
typedef struct turn_range {
    uint32_t first, end;
} turn_range;

static dunnage_status launch_turns(dn_vk_encoder *encoder, const dn_vk_launch *launch,
                                   turn_range *range, int64_t turns, int64_t each)
{
    enum { MOST_LAUNCHES = 1 << 18 };
    if (turns > each * MOST_LAUNCHES)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "it takes %" PRId64 " turns; at this size the limit on Vulkan is %" PRId64,
                       turns, each * MOST_LAUNCHES);
    for (int64_t turn = 0; turn < turns; turn += each) {
        if (turn > 0)
            DN_TRY(encoder->barrier(encoder));
        *range = (turn_range){(uint32_t)turn, (uint32_t)DN_MIN(turn + each, turns)};
        DN_TRY(encoder->launch(encoder, launch));
    }
    return DUNNAGE_OK;
}

/* Gives the address of the operand's lowest element, and from there the origin and the strides of
 * all axes but the last. */
static uint64_t bind_operand(const dn_work *work, int operand, uint32_t *origin, uint32_t *strides)
{
    const dn_view *view = &work->job->operands[operand];
    const int64_t base = dn_view_span(view).first;
    *origin = (uint32_t)(view->offset - base);
    for (int axis = 0; axis < view->rank - 1; axis++)
        strides[axis] = (uint32_t)view->strides[axis];
    return work->addresses[operand] + (uint64_t)base * sizeof(float);
}

/* ---- Recurrences ---- */

enum { OPERANDS = 6, GROUP_SEQUENCES = 4 };

typedef struct recurrence_parameters {
    _Alignas(8) uint64_t weights;
    uint32_t sequences, directions, steps, size;
    turn_range turns;
    uint32_t reverse, coupled;
    struct recurrence_operand {
        _Alignas(8) uint64_t address;
        uint32_t origin, strides[DN_RECURRENCE_RANK - 1];
    } operands[OPERANDS];
    dunnage_activation activations[2][3];
    float clip;
} recurrence_parameters;

/* Returns a bit for each operand that is present. */
static uint32_t bind_recurrence(const dn_work *work, recurrence_parameters *p)
{
    const dn_recurrence *r = &work->job->recurrence;
    const int operands[OPERANDS] = {DN_DESTINATION,  DN_INPUT,   r->initial_hidden,
                                    r->initial_cell, r->lengths, r->extras};
    uint32_t present = 0;
    for (int i = 0; i < OPERANDS; i++) {
        struct recurrence_operand *bound = &p->operands[i];
        if (i > 0 && operands[i] == DN_NO_OPERAND)
            continue;
        bound->address = bind_operand(work, operands[i], &bound->origin, bound->strides);
        present |= 1U << i;
    }
    p->weights = work->addresses[DN_WEIGHTS] +
                 (uint64_t)work->job->operands[DN_WEIGHTS].offset * sizeof(float);
    return present;
}

/* A step is short, so its latency counts. Few units to a workgroup spread the weights over the most
 * compute units, at the price of a launch for each turn. A small layer is spared that. */
dunnage_status dn_vk_encode_recurrence(dn_vk_encoder *encoder, const dn_work *work,
                                       const dn_problem *problem)
{
    enum { THREAD_BYTES = 80, LAUNCH_TURNS = 256 };
    const dn_vk_limits *limits = encoder->limits;
    const dn_recurrence *r = &work->job->recurrence;
    const int64_t *shape = work->job->operands[DN_INPUT].shape, size = problem->columns;
    const uint32_t most_threads =
        limits->group_threads >= 256 && limits->shared_bytes >= 256 * THREAD_BYTES ? 256 : 128;
    const bool together = size * GROUP_SEQUENCES <= most_threads;
    uint32_t units = DN_STRIP_UNITS;
    while (together && units < size)
        units *= 2;
    const uint32_t slices = limits->software ? GROUP_SEQUENCES : most_threads / units;

    recurrence_parameters p = {.sequences = (uint32_t)shape[DN_BATCH_AXIS],
                               .directions = (uint32_t)shape[DN_DIRECTION_AXIS],
                               .steps = (uint32_t)shape[DN_SLOT_AXIS],
                               .size = (uint32_t)size,
                               .reverse = r->reverse,
                               .coupled = r->coupled,
                               .clip = r->clip};
    uint32_t kinds = 0;
    for (int i = 0; i < 3 * shape[DN_DIRECTION_AXIS]; i++) {
        p.activations[i / 3][i % 3] = r->activations[i / 3][i % 3];
        kinds |= 1U << r->activations[i / 3][i % 3].kind;
    }
    const uint32_t present = bind_recurrence(work, &p), gates = (uint32_t)dn_cell_gates(r->cell);
    const uint32_t constants[] = {r->cell, gates, present, kinds, units, slices, units * slices};
    dn_vk_launch launch = {.shader = &dn_shader_recurrence,
                           .parameters = &p,
                           .parameter_size = sizeof p,
                           .groups = (uint32_t)(dn_divide_up(p.sequences, GROUP_SEQUENCES) *
                                                p.directions * dn_divide_up(size, units))};
    dn_vk_add_constants(&launch, DN_COUNT_OF(constants), constants);
    return launch_turns(encoder, &launch, &p.turns, problem->depth, together ? LAUNCH_TURNS : 1);
}

/* ---- Suppression ---- */

dunnage_status dn_vk_encode_suppression(dn_vk_encoder *encoder, const dn_work *work,
                                        const dn_problem *problem)
{
    const dn_suppression *s = &work->job->suppression;
    const uint32_t threads = encoder->limits->group_threads >= 256 ? 256 : 128;
    struct {
        struct suppression_operand {
            _Alignas(8) uint64_t address;
            uint32_t origin, strides[2];
        } operands[DN_BOXES + 1];
        uint32_t rows, classes, count, most;
        turn_range turns;
        float least_score, most_overlap;
    } p = {.rows = (uint32_t)problem->rows,
           .classes = (uint32_t)work->job->operands[DN_INPUT].shape[1],
           .count = (uint32_t)problem->columns,
           .most = (uint32_t)s->most,
           .least_score = s->least_score,
           .most_overlap = s->most_overlap};
    for (int i = 0; i <= DN_BOXES; i++)
        p.operands[i].address = bind_operand(work, i, &p.operands[i].origin, p.operands[i].strides);
    dn_vk_launch launch = {.shader = &dn_shader_suppression,
                           .parameters = &p,
                           .parameter_size = sizeof p,
                           .groups = p.rows};
    dn_vk_add_constants(&launch, 2, (const uint32_t[]){threads, threads});

    /* No box need ever be dropped, and the first launch also clears the choices. lavapipe's limit
     * keeps a GPU's launches short too. */
    const int64_t each = DN_VK_MAX_TURNS / (dn_divide_up(p.count, threads) + 2) - 1;
    assert(each > 0);
    return launch_turns(encoder, &launch, &p.turns, problem->depth, each);
}
