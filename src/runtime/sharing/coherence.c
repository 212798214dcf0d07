#include "runtime/sharing/coherence.h"

#include "backend/placement.h"
#include "base/integer.h"
#include "runtime/sharing/host_access.h"

#include <stdlib.h>
#include <string.h>

/* Each run takes a command to move, and a node to remember. */
enum { MOST_RUNS = 1 << 16 };

typedef enum side { HOST, DEVICE } side;

/* The sets are under the device's `mirror_mutex`. */
typedef struct coherence {
    dn_mirror mirror;
    dn_storage *homes[2];  /* Retained. The host's is mapped and coherent. */
    dn_intervals stale[2]; /* Where each side is behind the other. */
    dn_intervals changed;
    dunnage_queue *queue; /* For the host's downloads, which must wait behind nothing else. */
} coherence;

static dunnage_status append_run(dn_runs *runs, dn_range run)
{
    if (runs->count == 0)
        return DN_ARRAY_PUSH(runs, run);
    dn_range *last = &runs->items[runs->count - 1];
    if (run.begin < last->begin || run.begin > last->end)
        return DN_ARRAY_PUSH(runs, run);
    last->end = DN_MAX(last->end, run.end);
    return DUNNAGE_OK;
}

/* With rising strides' axes outermost, and without those that add no element. */
static dn_view sorted_axes(const dn_view *view)
{
    int order[DN_MAX_RANK];
    dn_view_axis_order(view, order);
    dn_view sorted = {.dtype = view->dtype, .offset = dn_view_span(view).first};
    for (int i = 0; i < view->rank; i++) {
        if (view->shape[order[i]] > 1 && view->strides[order[i]]) {
            sorted.shape[sorted.rank] = view->shape[order[i]];
            sorted.strides[sorted.rank++] = dn_abs(view->strides[order[i]]);
        }
    }
    return sorted;
}

dunnage_status dn_runs_of(const dn_view *view, dn_runs *runs, bool *exact)
{
    *exact = true;
    if (!dn_view_count(view))
        return DUNNAGE_OK;
    dn_view starts = sorted_axes(view);
    int64_t length = 1;
    while (starts.rank > 0 && starts.strides[starts.rank - 1] == length)
        length *= starts.shape[--starts.rank];
    const int64_t count = dn_view_count(&starts);
    *exact = count <= MOST_RUNS;
    if (!*exact)
        return DN_ARRAY_PUSH(runs, dn_view_range(view));

    for (int64_t i = 0; i < count; i++) {
        int64_t first = starts.offset, rest = i;
        for (int axis = starts.rank - 1; axis >= 0; rest /= starts.shape[axis--])
            first += rest % starts.shape[axis] * starts.strides[axis];
        DN_TRY(append_run(runs, dn_span_bytes((dn_span){first, first + length - 1}, view->dtype)));
    }
    return DUNNAGE_OK;
}

typedef struct collector {
    dn_runs *found;
    dn_range within;
} collector;

static bool collect(void *context, dn_range range, uint64_t value)
{
    (void)value;
    const collector *c = context;
    return !append_run(c->found, (dn_range){DN_MAX(range.begin, c->within.begin),
                                            DN_MIN(range.end, c->within.end)});
}

static dunnage_status intersect(const dn_intervals *set, dn_range within, dn_runs *found)
{
    return dn_intervals_visit(set, within, collect, &(collector){found, within})
               ? DUNNAGE_OK
               : DUNNAGE_OUT_OF_MEMORY;
}

static dunnage_status move_run(coherence *self, dunnage_queue *queue, dn_range run, side to)
{
    dn_memory *memory = self->homes[to]->device->backend->memory;
    const uint64_t size = run.end - run.begin;
    DN_TRY(dn_intervals_reserve(&self->stale[to], 1));
    DN_TRY(dn_queue_transfer(queue, self->homes[to], run.begin, self->homes[!to], run.begin, size));
    dn_intervals_erase(&self->stale[to], run);
    *(to == DEVICE ? &memory->uploaded_bytes : &memory->downloaded_bytes) += size;
    return DUNNAGE_OK;
}

static dunnage_status bring(coherence *self, dunnage_queue *queue, const dn_runs *runs, side to)
{
    dn_runs stale = {0};
    dunnage_status status = DUNNAGE_OK;
    for (size_t i = 0; !status && i < runs->count; i++)
        status = intersect(&self->stale[to], runs->items[i], &stale);
    for (size_t i = 0; !status && i < stale.count; i++)
        status = move_run(self, queue, stale.items[i], to);
    free(stale.items);
    return status;
}

static dunnage_status make_room(coherence *self, const dn_runs *runs)
{
    DN_TRY(dn_intervals_reserve(&self->changed, 2 * runs->count));
    DN_TRY(dn_intervals_reserve(&self->stale[HOST], 2 * runs->count));
    return dn_intervals_reserve(&self->stale[DEVICE], 2 * runs->count);
}

/* After make_room. */
static void note_written(coherence *self, const dn_runs *runs, side by)
{
    for (size_t i = 0; i < runs->count; i++) {
        dn_intervals_assign(&self->changed, runs->items[i], 0);
        if (self->homes[HOST] == self->homes[DEVICE])
            continue;
        dn_intervals_erase(&self->stale[by], runs->items[i]);
        dn_intervals_assign(&self->stale[!by], runs->items[i], 0);
    }
}

static dunnage_status fetch(dn_mirror *mirror, dunnage_queue *queue, const dn_view *view)
{
    coherence *self = (coherence *)mirror;
    if (!self->stale[DEVICE].count)
        return DUNNAGE_OK;
    dn_runs runs = {0};
    bool exact;
    dunnage_status status = dn_runs_of(view, &runs, &exact);
    if (!status)
        status = bring(self, queue, &runs, DEVICE);
    free(runs.items);
    return status;
}

static dunnage_status claim(dn_mirror *mirror, dunnage_queue *queue, const dn_view *view)
{
    coherence *self = (coherence *)mirror;
    dn_runs runs = {0};
    bool exact;
    dunnage_status status = dn_runs_of(view, &runs, &exact);
    /* The device will be taken to be right about the gaps too, so it must be. */
    if (!status && !exact)
        status = bring(self, queue, &runs, DEVICE);
    if (!status)
        status = make_room(self, &runs);
    if (!status)
        note_written(self, &runs, DEVICE);
    free(runs.items);
    return status;
}

static void destroy(dn_mirror *mirror)
{
    coherence *self = (coherence *)mirror;
    for (side s = HOST; s <= DEVICE; s++) {
        dn_storage_release(self->homes[s]);
        dn_intervals_destroy(&self->stale[s]);
    }
    dn_intervals_destroy(&self->changed);
    dunnage_queue_release(self->queue);
    free(self);
}

static bool has_flags(const dn_storage *storage, uint32_t flags)
{
    return dn_type_has(&storage->device->backend->memory->table, storage->block->type, flags);
}

/* Leaves `*home` NULL if this use's memory lacks the flags. */
static dunnage_status try_home(dunnage_device *device, dn_memory_use use, uint64_t size,
                               uint32_t flags, dn_storage **home)
{
    DN_TRY(dn_storage_create(device, use, size, home));
    if (!has_flags(*home, flags)) {
        dn_storage_release(*home);
        *home = NULL;
    }
    return DUNNAGE_OK;
}

/* Accessors that share an atom of non-coherent memory would undo each other's writes. */
static dunnage_status find_homes(coherence *self, dunnage_device *device, uint64_t size)
{
    dn_storage **host = &self->homes[HOST];
    if (!dn_has_bus(&device->backend->memory->table))
        DN_TRY(try_home(device, DN_MEMORY_SHARED, size, DN_TYPE_COHERENT | DN_TYPE_CACHED, host));
    if (*host) {
        self->homes[DEVICE] = dn_storage_retain(*host);
        return DUNNAGE_OK;
    }
    DN_TRY(try_home(device, DN_MEMORY_READBACK, size, DN_TYPE_COHERENT, host));
    if (!*host)
        DN_TRY(try_home(device, DN_MEMORY_UPLOAD, size, DN_TYPE_COHERENT, host));
    if (!*host)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the device has no room in coherent host memory");
    return dn_storage_create(device, DN_MEMORY_COMPUTE, size, &self->homes[DEVICE]);
}

static dunnage_status set_up(coherence *self, dunnage_device *device, uint64_t size,
                             const void *content)
{
    DN_TRY(dunnage_queue_create(
        device, DUNNAGE_OPTIONS(dunnage_queue_options, .out_of_order = true), &self->queue));
    DN_TRY(find_homes(self, device, DN_MAX(size, 1)));
    if (!content || !size)
        return DUNNAGE_OK;
    const dn_storage *host = self->homes[HOST];
    const dn_range all = {0, size};
    DN_TRY(dn_host_access_begin(host, all, DN_HOST_OVERWRITE));
    memcpy(host->block->mapped + host->offset, content, size);
    DN_TRY(dn_intervals_reserve(&self->stale[DEVICE], 1));
    if (host != self->homes[DEVICE])
        dn_intervals_add(&self->stale[DEVICE], all, 0);
    return DUNNAGE_OK;
}

dunnage_status dn_coherent_storage_create(dunnage_device *device, uint64_t size,
                                          const void *content, dn_storage **storage)
{
    coherence *self = malloc(sizeof *self);
    if (!self)
        return DN_FAIL_MEMORY();
    *self = (coherence){.mirror = {fetch, claim, destroy}};
    dunnage_status status = set_up(self, device, size, content);
    if (!status)
        status = dn_storage_create_within(self->homes[DEVICE], 0, size, storage);
    if (status)
        destroy(&self->mirror);
    else
        (*storage)->mirror = &self->mirror;
    return status;
}

uint8_t *dn_coherent_data(const dn_storage *storage)
{
    const dn_storage *host = ((const coherence *)storage->mirror)->homes[HOST];
    return host->block->mapped + host->offset;
}

/* The hold takes both homes, so that it holds back the same work on every kind of device. */
static dunnage_status prepare_hold(coherence *self, const dn_runs *runs, dunnage_access_mode mode,
                                   dn_body *body)
{
    if (mode != DUNNAGE_ACCESS_DISCARD)
        DN_TRY(bring(self, self->queue, runs, HOST));
    for (size_t i = 0; i < runs->count; i++) {
        DN_TRY(dn_body_declare_bytes(body, self->homes[HOST], runs->items[i], mode));
        if (self->homes[DEVICE] != self->homes[HOST])
            DN_TRY(dn_body_declare_bytes(body, self->homes[DEVICE], runs->items[i], mode));
    }
    return make_room(self, runs);
}

dunnage_status dn_coherent_hold(const dn_storage *storage, const dn_runs *runs,
                                dunnage_access_mode mode, dn_command **hold)
{
    coherence *self = (coherence *)storage->mirror;
    dunnage_device *device = storage->device;
    DN_TRY(dn_scheduler_draft(device->scheduler, 0, hold));
    dn_mutex_lock(&device->mirror_mutex);
    dunnage_status status = prepare_hold(self, runs, mode, &(*hold)->body);
    if (status)
        dn_scheduler_drop(device->scheduler, *hold);
    else
        status = dn_scheduler_add_hold(device->scheduler, *hold);
    if (!status && mode != DUNNAGE_ACCESS_READ)
        note_written(self, runs, HOST);
    dn_mutex_unlock(&device->mirror_mutex);
    return status ? status : dn_scheduler_begin_hold(device->scheduler, *hold);
}

dunnage_status dn_coherent_changes(const dn_storage *storage, dn_runs *runs)
{
    dn_mutex_lock(&storage->device->mirror_mutex);
    const dunnage_status status = intersect(&((const coherence *)storage->mirror)->changed,
                                            (dn_range){0, storage->size}, runs);
    dn_mutex_unlock(&storage->device->mirror_mutex);
    return status;
}
