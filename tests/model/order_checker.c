#include "model/order_checker.h"

#include "base/integer.h"
#include "runtime/device/device.h"

#include <stdlib.h>

enum { MOST_TOUCHES = 32 };

/* The point on each lane that is known to come before something. */
typedef struct clock_vector {
    uint64_t points[DN_LANE_COUNT];
} clock_vector;

typedef struct touch {
    uint64_t begin, end;
    bool write;
} touch;

typedef struct command {
    const dn_code *code;
    size_t touch_count;
    touch touches[MOST_TOUCHES];
    const dn_batch *batch; /* From its recording until its submission. */
    size_t recording, segment;
    bool submitted;
    dn_lane lane;
    uint64_t point;
    clock_vector after;
} command;

static struct {
    dn_mutex mutex;
    dn_backend *backend;
    const dn_backend_calls *real;
    dn_backend_calls calls;
    DN_ARRAY(command) commands; /* In the order of their preparing. */
    size_t recordings;
    DN_ARRAY(clock_vector) ends[DN_LANE_COUNT]; /* What each submission's end implies. */
    clock_vector first_points, host;
} seen = {.mutex = DN_MUTEX_INITIALISER};

static void merge(clock_vector *into, const clock_vector *other)
{
    for (int lane = 0; lane < DN_LANE_COUNT; lane++)
        into->points[lane] = DN_MAX(into->points[lane], other->points[lane]);
}

static void merge_end(clock_vector *into, int lane, uint64_t point)
{
    const uint64_t first = seen.first_points.points[lane];
    if (first && point >= first)
        merge(into, &seen.ends[lane].items[point - first]);
}

static command *add_command(const dn_code *code)
{
    if (DN_ARRAY_PUSH(&seen.commands, (command){.code = code}))
        abort();
    return &seen.commands.items[seen.commands.count - 1];
}

static void add_touch(command *to, touch touched)
{
    if (to->touch_count == MOST_TOUCHES)
        abort();
    to->touches[to->touch_count++] = touched;
}

static touch touch_of(const dn_work *work, int operand)
{
    const dn_view *view = &work->job->operands[operand];
    int64_t first = view->offset, last = view->offset;
    for (int axis = 0; axis < view->rank; axis++)
        *(view->strides[axis] < 0 ? &first : &last) +=
            (view->shape[axis] - 1) * view->strides[axis];
    const int64_t size = dunnage_dtype_bits(view->dtype) / 8;
    return (touch){work->addresses[operand] + (uint64_t)(first * size),
                   work->addresses[operand] + (uint64_t)((last + 1) * size),
                   operand == DN_DESTINATION};
}

static dunnage_status prepare_works(dn_backend *backend, size_t count, const dn_work *works,
                                    bool compile_later, dn_code *code)
{
    dn_mutex_lock(&seen.mutex);
    command *added = add_command(code);
    for (size_t i = 0; i < count; i++) {
        for (int operand = 0; operand < works[i].job->operand_count; operand++)
            add_touch(added, touch_of(&works[i], operand));
    }
    dn_mutex_unlock(&seen.mutex);
    return seen.real->prepare_works(backend, count, works, compile_later, code);
}

static dunnage_status prepare_copy(dn_backend *backend, dn_place to, dn_place from, uint64_t size,
                                   dn_code *code)
{
    dn_mutex_lock(&seen.mutex);
    command *added = add_command(code);
    add_touch(added, (touch){dn_place_address(to), dn_place_address(to) + size, true});
    add_touch(added, (touch){dn_place_address(from), dn_place_address(from) + size, false});
    dn_mutex_unlock(&seen.mutex);
    return seen.real->prepare_copy(backend, to, from, size, code);
}

/* A replay touches all that its batch's commands do. They are never submitted themselves. */
static dunnage_status prepare_replay(dn_batch *batch, dn_code *code)
{
    dn_mutex_lock(&seen.mutex);
    command *added = add_command(code);
    for (const command *inner = seen.commands.items; inner < added; inner++) {
        for (size_t i = 0; inner->batch == batch && i < inner->touch_count; i++)
            add_touch(added, inner->touches[i]);
    }
    dn_mutex_unlock(&seen.mutex);
    return seen.real->prepare_replay(batch, code);
}

static dunnage_status batch_record(dn_batch *batch, size_t count, const dn_entry *entries)
{
    dn_mutex_lock(&seen.mutex);
    /* The memory of a batch that was replayed may have become this one's. */
    for (size_t i = 0; i < seen.commands.count; i++) {
        if (seen.commands.items[i].batch == batch)
            seen.commands.items[i].batch = NULL;
    }
    seen.recordings++;
    for (size_t i = 0, segment = 0; i < count; i++) {
        command *recorded = &seen.commands.items[seen.commands.count - 1];
        while (recorded->code != entries[i].code)
            recorded--;
        segment += entries[i].barrier;
        recorded->batch = batch;
        recorded->recording = seen.recordings;
        recorded->segment = segment;
    }
    dn_mutex_unlock(&seen.mutex);
    return seen.real->batch_record(batch, count, entries);
}

static dunnage_status submit(const dn_submission *submission)
{
    const dn_lane own = submission->batch->lane;
    dn_mutex_lock(&seen.mutex);
    clock_vector after = seen.host;
    for (int lane = 0; lane < DN_LANE_COUNT; lane++)
        merge_end(&after, lane, lane == (int)own ? submission->point - 1 : submission->after[lane]);
    for (size_t i = 0; i < seen.commands.count; i++) {
        command *sent = &seen.commands.items[i];
        if (sent->batch == submission->batch) {
            sent->batch = NULL;
            sent->submitted = true;
            sent->lane = own;
            sent->point = submission->point;
            sent->after = after;
        }
    }
    if (!seen.first_points.points[own])
        seen.first_points.points[own] = submission->point;
    after.points[own] = submission->point;
    if (DN_ARRAY_PUSH(&seen.ends[own], after))
        abort();
    dn_mutex_unlock(&seen.mutex);
    return seen.real->submit(submission);
}

static dunnage_status note_reached(dunnage_status status, dn_lane lane, const uint64_t *point)
{
    dn_mutex_lock(&seen.mutex);
    if (!status)
        merge_end(&seen.host, lane, *point);
    dn_mutex_unlock(&seen.mutex);
    return status;
}

static dunnage_status poll_lane(dn_backend *backend, dn_lane lane, uint64_t *point)
{
    return note_reached(seen.real->poll(backend, lane, point), lane, point);
}

static dunnage_status wait_lane(dn_backend *backend, dn_lane lane, uint64_t point,
                                uint64_t deadline)
{
    return note_reached(seen.real->wait(backend, lane, point, deadline), lane, &point);
}

void order_checker_begin(dunnage_device *device)
{
    seen.backend = device->backend;
    seen.real = device->backend->calls;
    seen.calls = *seen.real;
    seen.calls.prepare_works = prepare_works;
    seen.calls.prepare_copy = prepare_copy;
    seen.calls.prepare_replay = prepare_replay;
    seen.calls.batch_record = batch_record;
    seen.calls.submit = submit;
    seen.calls.poll = poll_lane;
    seen.calls.wait = wait_lane;
    device->backend->calls = &seen.calls;
}

void order_checker_end(void)
{
    seen.backend->calls = seen.real;
    free(seen.commands.items);
    seen.commands.items = NULL;
    seen.commands.count = seen.commands.capacity = 0;
    for (int lane = 0; lane < DN_LANE_COUNT; lane++) {
        free(seen.ends[lane].items);
        seen.ends[lane].items = NULL;
        seen.ends[lane].count = seen.ends[lane].capacity = 0;
    }
    seen.first_points = seen.host = (clock_vector){0};
}

static bool conflict(const command *a, const command *b)
{
    for (const touch *x = a->touches; x < a->touches + a->touch_count; x++) {
        for (const touch *y = b->touches; y < b->touches + b->touch_count; y++) {
            if ((x->write || y->write) && x->begin < y->end && y->begin < x->end)
                return true;
        }
    }
    return false;
}

void order_checker_judge(order_verdict *verdict)
{
    dn_mutex_lock(&seen.mutex);
    for (size_t i = 0; i < seen.commands.count; i++) {
        const command *later = &seen.commands.items[i];
        verdict->unordered += !later->recording;
        for (const command *earlier = seen.commands.items; earlier < later; earlier++) {
            const bool together = earlier->recording == later->recording;
            if (!(together || (earlier->submitted && later->submitted)) ||
                !conflict(earlier, later))
                continue;
            verdict->conflicts++;
            verdict->across_lanes += earlier->lane != later->lane;
            verdict->unordered += together ? earlier->segment >= later->segment
                                           : earlier->point > later->after.points[earlier->lane];
        }
    }
    seen.commands.count = 0;
    dn_mutex_unlock(&seen.mutex);
}
