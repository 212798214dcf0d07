#include "model/program.h"

#include "base/hash.h"
#include "base/thread.h"

#include <stdatomic.h>
#include <stdio.h>

enum {
    ELEMENTS = 32,          /* That views reach. */
    LARGE_ELEMENTS = 70000, /* Enough for a transfer lane. */
    SLOTS = 3,
    QUEUES = 3,
    MOST_THREADS = 3,
    STEPS = 48, /* Of all threads together. */
};

typedef struct slot {
    dunnage_tensor *tensor;
    uint32_t model[ELEMENTS];
} slot;

typedef struct program {
    dunnage_device *device;
    dunnage_queue *queues[QUEUES];
    bool ops_only;
    int threads;
    dn_mutex mutex; /* Gives the steps on the shared slots an order that the model can follow. */
    slot shared[SLOTS];
    atomic_bool wrong;
} program;

/* A thread, whose steps on its own slots run at the same time as any other's. */
typedef struct actor {
    program *program;
    uint64_t random;
    slot own[SLOTS];
    slot *slots; /* These two are the current step's. */
    dunnage_queue *queue;
} actor;

typedef struct view {
    dunnage_tensor *tensor;
    uint32_t *model; /* At coordinate zero. */
    int count, step;
} view;

static int below(actor *self, int limit)
{
    return (int)(dn_random_next(&self->random) % (uint64_t)limit);
}

static void expect(actor *self, dunnage_status status)
{
    if (status) {
        fprintf(stderr, "%s\n", dunnage_error_message());
        self->program->wrong = true;
    }
}

static view any_view(actor *self, int count)
{
    slot *in = &self->slots[below(self, SLOTS)];
    const int step = (const int[]){1, 1, 2, -1}[below(self, 4)];
    const int reach = (count - 1) * (step < 0 ? -step : step);
    const int start = below(self, ELEMENTS - reach) + (step < 0 ? reach : 0);
    view made = {NULL, &in->model[start], count, step};
    expect(self, dunnage_tensor_restride(in->tensor, DUNNAGE_LIST(count), (const int64_t[]){step},
                                         start, &made.tensor));
    return made;
}

static view any_length(actor *self)
{
    return any_view(self, 1 + below(self, ELEMENTS / 2));
}

static void fill(actor *self)
{
    const view to = any_length(self);
    const uint32_t value = (uint32_t)below(self, 1 << 30);
    expect(self, dunnage_op_fill(self->queue, to.tensor, dunnage_integer(value)));
    for (int i = 0; i < to.count; i++)
        to.model[i * to.step] = value;
    dunnage_tensor_release(to.tensor);
}

typedef struct sum {
    view to, a, b;
} sum;

static sum enqueue_sum(actor *self, dunnage_queue *queue)
{
    sum op = {.to = any_length(self)};
    op.a = any_view(self, op.to.count);
    op.b = any_view(self, op.to.count);
    expect(self, dunnage_op_binary(queue, DUNNAGE_ADD, op.a.tensor, op.b.tensor, &op.to.tensor));
    dunnage_tensor_release(op.to.tensor);
    dunnage_tensor_release(op.a.tensor);
    dunnage_tensor_release(op.b.tensor);
    return op;
}

static void model_sum(const sum *op)
{
    uint32_t sums[ELEMENTS];
    for (int i = 0; i < op->to.count; i++)
        sums[i] = op->a.model[i * op->a.step] + op->b.model[i * op->b.step];
    for (int i = 0; i < op->to.count; i++)
        op->to.model[i * op->to.step] = sums[i];
}

static void add(actor *self)
{
    const sum op = enqueue_sum(self, self->queue);
    model_sum(&op);
}

static void record_and_replay(actor *self)
{
    enum { OPS = 3 };
    dunnage_recording *recording = NULL;
    expect(self, dunnage_recording_create(self->program->device, &recording));
    sum ops[OPS];
    for (int i = 0; i < OPS; i++)
        ops[i] = enqueue_sum(self, dunnage_recording_queue(recording));
    expect(self, dunnage_recording_finish(recording));
    for (int replays = 1 + below(self, 2); replays > 0; replays--) {
        expect(self, dunnage_recording_replay(self->queue, recording));
        for (int i = 0; i < OPS; i++)
            model_sum(&ops[i]);
    }
    dunnage_recording_release(recording);
}

static void write_from_host(actor *self)
{
    const view to = any_length(self);
    uint32_t values[ELEMENTS];
    for (int i = 0; i < to.count; i++)
        to.model[i * to.step] = values[i] = (uint32_t)below(self, 1 << 30);
    expect(self, dunnage_tensor_write(self->queue, to.tensor, values, (size_t)to.count * 4));
    dunnage_tensor_release(to.tensor);
}

static void scramble(uint32_t *values, int64_t count, int64_t step)
{
    for (int64_t i = 0; i < count; i++)
        values[i * step] = values[i * step] * 3 + 1;
}

static dunnage_status scramble_task(void *context, const dunnage_host_view *views)
{
    (void)context;
    scramble(views->data, views->shape[0], views->strides[0]);
    return DUNNAGE_OK;
}

static void run_task(actor *self)
{
    const view to = any_length(self);
    expect(self, dunnage_queue_run_task(
                     self->queue, scramble_task, NULL,
                     DUNNAGE_OPTIONS(dunnage_task_options, .tensor_count = 1, .tensors = &to.tensor,
                                     .modes = &(dunnage_access_mode){DUNNAGE_ACCESS_READ_WRITE})));
    scramble(to.model, to.count, to.step);
    dunnage_tensor_release(to.tensor);
}

/* Frees the slot, and fills new memory, which is often the very same. */
static void renew(actor *self, slot *in)
{
    static const uint32_t zeros[LARGE_ELEMENTS];
    const bool large = !self->program->ops_only && below(self, 6) == 0;
    dunnage_tensor_release(in->tensor);
    *in = (slot){0};
    expect(self, dunnage_tensor_create(self->program->device, DUNNAGE_UINT32,
                                       DUNNAGE_LIST(large ? LARGE_ELEMENTS : ELEMENTS), NULL,
                                       &in->tensor));
    expect(self, large ? dunnage_tensor_write(self->queue, in->tensor, zeros, sizeof zeros)
                       : dunnage_op_fill(self->queue, in->tensor, dunnage_integer(0)));
}

static void renew_any(actor *self)
{
    renew(self, &self->slots[below(self, SLOTS)]);
}

static void depend_on_a_queue(actor *self)
{
    dunnage_event *event = NULL;
    expect(self, dunnage_queue_get_last_event(self->program->queues[below(self, QUEUES)], &event));
    expect(self, dunnage_queue_depend_on(self->queue, (size_t)below(self, 2), &event));
    dunnage_event_release(event);
}

static void flush(actor *self)
{
    expect(self, dunnage_queue_flush(self->queue));
}

/* A copy of the slot as it is now, which can be read while others go on. */
static slot take_snapshot(actor *self, const slot *of)
{
    slot snapshot = *of;
    snapshot.tensor = NULL;
    const dunnage_tensor_options *options =
        DUNNAGE_OPTIONS(dunnage_tensor_options, .memory = DUNNAGE_MEMORY_HOST);
    expect(self,
           dunnage_tensor_create(self->program->device, DUNNAGE_UINT32, 1,
                                 dunnage_tensor_shape(of->tensor), options, &snapshot.tensor));
    expect(self, dunnage_queue_transfer(self->queue, of->tensor, snapshot.tensor));
    return snapshot;
}

static void check_snapshot(actor *self, slot *snapshot)
{
    dunnage_tensor *head = NULL;
    uint32_t values[ELEMENTS] = {0};
    expect(self, dunnage_tensor_slice(snapshot->tensor, 0, 0, ELEMENTS, 1, &head));
    expect(self, dunnage_tensor_read(self->queue, head, values, sizeof values));
    if (memcmp(values, snapshot->model, sizeof values) != 0)
        self->program->wrong = true;
    dunnage_tensor_release(head);
    dunnage_tensor_release(snapshot->tensor);
}

static void take_step(actor *self)
{
    static void (*const steps[])(actor *) = {fill,
                                             fill,
                                             add,
                                             add,
                                             add,
                                             add,
                                             renew_any,
                                             record_and_replay,
                                             depend_on_a_queue,
                                             write_from_host,
                                             run_task,
                                             flush};
    enum { OP_STEPS = 8, SNAPSHOT = DN_COUNT_OF(steps) };
    program *all = self->program;
    const bool shared = below(self, 3) > 0;
    const int step = below(self, all->ops_only ? OP_STEPS : SNAPSHOT + 1);
    self->slots = shared ? all->shared : self->own;
    self->queue = all->queues[below(self, QUEUES)];

    slot snapshot = {0};
    if (shared)
        dn_mutex_lock(&all->mutex);
    if (step == SNAPSHOT)
        snapshot = take_snapshot(self, &self->slots[below(self, SLOTS)]);
    else
        steps[step](self);
    if (shared)
        dn_mutex_unlock(&all->mutex);
    if (snapshot.tensor)
        check_snapshot(self, &snapshot);
}

static void check_and_release(actor *self, slot *slots)
{
    slot snapshots[SLOTS];
    for (int i = 0; i < SLOTS; i++) {
        snapshots[i] = take_snapshot(self, &slots[i]);
        dunnage_tensor_release(slots[i].tensor);
    }
    for (int i = 0; i < SLOTS; i++)
        check_snapshot(self, &snapshots[i]);
}

static void *act(void *context)
{
    actor *self = context;
    for (int i = 0; i < SLOTS; i++)
        renew(self, &self->own[i]);
    for (int i = 0; i < STEPS / self->program->threads; i++)
        take_step(self);
    check_and_release(self, self->own);
    return NULL;
}

bool run_random_program(dunnage_device *device, uint64_t seed, bool ops_only)
{
    program all = {.device = device,
                   .ops_only = ops_only,
                   .threads = ops_only ? 1 : 1 + (int)(seed % MOST_THREADS),
                   .mutex = DN_MUTEX_INITIALISER};
    actor actors[MOST_THREADS], *first = actors;
    for (int i = 0; i < MOST_THREADS; i++)
        actors[i] =
            (actor){.program = &all, .random = dn_hash_mix(seed * MOST_THREADS + (uint64_t)i)};
    for (int i = 0; i < QUEUES; i++)
        expect(first, dunnage_queue_create(
                          device, DUNNAGE_OPTIONS(dunnage_queue_options, .out_of_order = i > 0),
                          &all.queues[i]));
    for (int i = 0; i < MOST_THREADS; i++)
        actors[i].queue = all.queues[i % QUEUES];
    for (int i = 0; i < SLOTS; i++)
        renew(first, &all.shared[i]);

    dn_thread threads[MOST_THREADS];
    int started = 1;
    while (started < all.threads && !dn_thread_start(act, &actors[started], &threads[started]))
        started++;
    act(first);
    for (int i = 1; i < started; i++)
        dn_thread_join(threads[i]);

    check_and_release(first, all.shared);
    for (int i = 0; i < QUEUES; i++) {
        expect(first, dunnage_queue_finish(all.queues[i]));
        dunnage_queue_release(all.queues[i]);
    }
    return started == all.threads && !all.wrong;
}
