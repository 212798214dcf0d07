#include "graph/phases.h"

#include "graph/crossing.h"

#include <stdlib.h>

/* Each recording holds memory of the driver's, so only a phase with this share of the run's nodes
 * gets one. The others lie between transfers, which take longer than enqueuing them does. */
enum { MOST_RECORDINGS = 32 };

struct dn_recordings {
    size_t count;
    dn_recording *items[MOST_RECORDINGS];
};

typedef struct node_marks {
    bool crosses; /* By another route than a kernel. */
    bool waits;   /* It is the first to use what such a node brought. */
    bool awaited;
} node_marks;

static void mark_nodes(const dn_ir *ir, node_marks *marks, size_t *last_writers)
{
    dn_job copy;
    for (size_t n = ir->load_count; n < ir->nodes.count; n++) {
        const dn_node *node = &ir->nodes.items[n];
        marks[n].crosses = dn_node_is_crossing(ir, node) &&
                           dn_crossing_plan(ir, node, &copy) != DN_CROSS_BY_KERNEL;
        for (dn_use_cursor use = {0}; dn_node_next(node, &use);) {
            /* Writers count from 1. */
            size_t *writer = &last_writers[use.value];
            if (*writer && marks[*writer - 1].crosses && !marks[n].crosses) {
                marks[n].waits = true;
                *writer = 0;
            } else if (*writer && marks[n].crosses && !use.writes) {
                marks[*writer - 1].awaited = true;
            }
            *writer = use.writes ? n + 1 : *writer;
        }
    }
}

static dunnage_status cut(const dn_ir *ir, const node_marks *marks, dn_phases *phases)
{
    const size_t all = ir->nodes.count - ir->load_count;
    size_t end = ir->load_count;
    do {
        dn_phase phase = {.begin = end, .crosses = marks[end].crosses};
        while (end < ir->nodes.count && !phase.awaited &&
               (end == phase.begin || (!marks[end].waits && marks[end].crosses == phase.crosses)))
            phase.awaited = marks[end++].awaited;
        phase.end = end;
        phase.recorded = !phase.crosses && (end - phase.begin) * MOST_RECORDINGS >= all;
        DN_TRY(DN_ARRAY_PUSH(phases, phase));
    } while (end < ir->nodes.count);
    return DUNNAGE_OK;
}

dunnage_status dn_phases_find(const dn_ir *ir, dn_phases *phases)
{
    node_marks *marks = DN_TABLE(node_marks, ir->nodes.count);
    size_t *last_writers = DN_TABLE(size_t, ir->values.count);
    dunnage_status status = marks && last_writers ? DUNNAGE_OK : DN_FAIL_MEMORY();
    if (!status) {
        mark_nodes(ir, marks, last_writers);
        status = cut(ir, marks, phases);
    }
    free(marks);
    free(last_writers);
    return status;
}

static dunnage_status record(const dn_phase *phase, dn_emitter *emitter, bool frugal, bool detached,
                             dn_recordings *recordings)
{
    DN_TRY(dn_recording_create(emitter->ir->device, frugal, &emitter->recording));
    recordings->items[recordings->count++] = emitter->recording;
    if (phase->begin > emitter->ir->load_count)
        dn_recording_keep_errors(emitter->recording);
    DN_TRY(dn_emit_poisoning(emitter, phase->begin, phase->end));
    DN_TRY(dn_recording_finish(emitter->recording));
    if (detached)
        dn_recording_detach(emitter->recording);
    return DUNNAGE_OK;
}

static bool is_enqueued(const dn_phase *phase)
{
    return !phase->recorded && !phase->crosses;
}

/* Records the other phases' kernels only so that their pipelines are compiled now, side by side,
 * and not one by one in the first run. */
static dunnage_status rehearse(const dn_phases *phases, dn_emitter *emitter)
{
    dunnage_device *device = emitter->ir->device;
    size_t i = 0;
    while (i < phases->count && !is_enqueued(&phases->items[i]))
        i++;
    if (i == phases->count || !device->backend->calls->compile)
        return DUNNAGE_OK;
    DN_TRY(dn_recording_create(device, true, &emitter->recording));
    dunnage_status status = DUNNAGE_OK;
    for (; !status && i < phases->count; i++) {
        if (is_enqueued(&phases->items[i]))
            status = dn_emit(emitter, phases->items[i].begin, phases->items[i].end);
    }
    if (!status)
        status = dn_recording_finish(emitter->recording);
    dn_recording_release(emitter->recording);
    return status;
}

dunnage_status dn_recordings_create(const dn_phases *phases, dn_emitter *emitter, bool frugal,
                                    bool detached, dn_recordings **recordings)
{
    dn_recordings *made = calloc(1, sizeof *made);
    dunnage_status status = made ? rehearse(phases, emitter) : DN_FAIL_MEMORY();
    for (size_t i = 0; !status && i < phases->count; i++) {
        if (phases->items[i].recorded)
            status = record(&phases->items[i], emitter, frugal, detached, made);
    }
    emitter->recording = NULL;
    if (status)
        dn_recordings_release(made);
    else
        *recordings = made;
    return status;
}

void dn_recordings_release(dn_recordings *recordings)
{
    for (size_t i = 0; recordings && i < recordings->count; i++)
        dn_recording_release(recordings->items[i]);
    free(recordings);
}

dunnage_status dn_phases_run(const dn_phases *phases, const dn_recordings *recordings,
                             dn_emitter *emitter)
{
    emitter->repeated = recordings != NULL;
    for (size_t i = 0, replayed = 0; i < phases->count; i++) {
        const dn_phase *phase = &phases->items[i];
        DN_TRY(recordings && phase->recorded
                   ? dn_queue_replay(emitter->queue, recordings->items[replayed++])
                   : dn_emit_poisoning(emitter, phase->begin, phase->end));
        if (phase->awaited)
            DN_TRY(dunnage_queue_flush(emitter->queue));
    }
    return DUNNAGE_OK;
}
