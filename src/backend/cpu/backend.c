/* The CPU backend: one lane, whose batches run in turn on the executor's thread. A thread that
 * would only wait for a batch runs it itself, which saves waking one thread and then the other. */
#include "backend/cpu/batch.h"
#include "backend/cpu/memory.h"
#include "backend/cpu/type.h"
#include "base/thread.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct cpu_backend {
    dn_backend base;
    dn_cpu cpu;

    dn_mutex mutex;
    dn_condition queued, progressed;
    dn_cpu_batch *first, *last;
    uint64_t submitted, reached;
    bool running, stopping, has_executor;
    dn_thread executor;
} cpu_backend;

static bool can_run(const cpu_backend *backend)
{
    return backend->first && !backend->running;
}

static void run_first(cpu_backend *backend)
{
    const dn_cpu_batch *batch = backend->first;
    backend->first = batch->next;
    backend->running = true;
    dn_mutex_unlock(&backend->mutex);
    dn_cpu_batch_run(&backend->cpu, batch);
    dn_mutex_lock(&backend->mutex);
    backend->running = false;
    backend->reached++;
    dn_condition_broadcast(&backend->progressed);
}

static void *execute(void *context)
{
    cpu_backend *backend = context;
    dn_mutex_lock(&backend->mutex);
    while (!backend->stopping) {
        if (can_run(backend))
            run_first(backend);
        else
            dn_condition_wait(&backend->queued, &backend->mutex);
    }
    dn_mutex_unlock(&backend->mutex);
    return NULL;
}

static dunnage_status submit(const dn_submission *submission)
{
    cpu_backend *backend = (cpu_backend *)submission->batch->backend;
    dn_cpu_batch *batch = (dn_cpu_batch *)submission->batch;
    batch->next = NULL;
    dn_mutex_lock(&backend->mutex);
    *(backend->first ? &backend->last->next : &backend->first) = batch;
    backend->last = batch;
    backend->submitted = submission->point;
    dn_mutex_unlock(&backend->mutex);
    if (!submission->awaited)
        dn_condition_signal(&backend->queued);
    backend->base.submissions++;
    return DUNNAGE_OK;
}

static dunnage_status poll_lane(dn_backend *base, dn_lane lane, uint64_t *point)
{
    (void)lane;
    cpu_backend *backend = (cpu_backend *)base;
    dn_mutex_lock(&backend->mutex);
    *point = backend->reached;
    dn_mutex_unlock(&backend->mutex);
    return DUNNAGE_OK;
}

static dunnage_status wait_lane(dn_backend *base, dn_lane lane, uint64_t point, uint64_t deadline)
{
    (void)lane;
    cpu_backend *backend = (cpu_backend *)base;
    dn_mutex_lock(&backend->mutex);
    for (bool in_time = true; in_time && backend->reached < point;) {
        if (deadline == DN_NEVER && can_run(backend))
            run_first(backend);
        else
            in_time = dn_condition_wait_until(&backend->progressed, &backend->mutex, deadline);
    }
    const bool reached = backend->reached >= point;
    if (can_run(backend))
        dn_condition_signal(&backend->queued);
    dn_mutex_unlock(&backend->mutex);
    return reached ? DUNNAGE_OK : DUNNAGE_TIMEOUT;
}

static void halt(dn_backend *base)
{
    (void)wait_lane(base, DN_LANE_COMPUTE, ((cpu_backend *)base)->submitted, DN_NEVER);
}

static void close_backend(dn_backend *base)
{
    cpu_backend *backend = (cpu_backend *)base;
    dn_mutex_lock(&backend->mutex);
    backend->stopping = true;
    dn_mutex_unlock(&backend->mutex);
    dn_condition_signal(&backend->queued);
    if (backend->has_executor)
        dn_thread_join(backend->executor);
    if (base->memory)
        dn_cpu_memory_destroy(base);
    dn_condition_destroy(&backend->progressed);
    dn_condition_destroy(&backend->queued);
    dn_mutex_destroy(&backend->mutex);
    free(backend);
}

/* The entries' times are taken as they run. */
static void read_times(dn_batch *batch)
{
    (void)batch;
}

static const dn_backend_calls calls = {
    .close = close_backend,
    .halt = halt,
    .prepare_works = dn_cpu_prepare_works,
    .prepare_copy = dn_cpu_prepare_copy,
    .prepare_replay = dn_cpu_prepare_replay,
    .kernel_create = dn_cpu_kernel_create,
    .prepare_launch = dn_cpu_prepare_launch,
    .batch_create = dn_cpu_batch_create,
    .batch_destroy = dn_cpu_batch_destroy,
    .batch_record = dn_cpu_batch_record,
    .batch_read_times = read_times,
    .submit = submit,
    .poll = poll_lane,
    .wait = wait_lane,
};

static void describe(int threads, dunnage_device_info *info)
{
#ifdef __aarch64__
    static const char *const levels[] = {[DN_ISA_PORTABLE] = "NEON"};
    static const char dots[] = " with dot products";
#else
    static const char *const levels[] = {
        [DN_ISA_PORTABLE] = "portable", [DN_ISA_AVX2] = "AVX2", [DN_ISA_AVX512] = "AVX-512"};
    static const char dots[] = " with VNNI";
#endif
    *info = (dunnage_device_info){.id = "cpu", .kind = DUNNAGE_DEVICE_CPU};
    dn_processor_name(info->name, sizeof info->name);
    snprintf(info->driver, sizeof info->driver, "%s kernels%s, %d thread%s",
             levels[dn_cpu_detect_isa()], dn_cpu_detect_dots() ? dots : "", threads,
             threads == 1 ? "" : "s");
}

static dunnage_status list_device(dn_device_list *list)
{
    dn_backend backend = {0};
    describe(dn_usable_cores(), &backend.info);
    DN_TRY(dn_cpu_memory_create(&backend));
    dn_cpu_memory_destroy(&backend);
    return DN_ARRAY_PUSH(list, backend.info);
}

static dunnage_status open_backend(int index, const dunnage_device_options *options, dn_pool *pool,
                                   dn_backend **backend)
{
    (void)index;
    DN_REQUIRE(!options->profile, "a profile needs a Vulkan device, not the CPU backend");
    cpu_backend *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (cpu_backend){
        .base = {.type = &dn_cpu_type, .limits = &made->cpu, .calls = &calls},
        .cpu = {.pool = pool, .isa = dn_cpu_detect_isa(), .dots = dn_cpu_detect_dots()}};
    describe(dn_pool_threads(pool), &made->base.info);
    dn_mutex_init(&made->mutex);
    dn_condition_init(&made->queued);
    dn_condition_init(&made->progressed);

    dunnage_status status = dn_cpu_memory_create(&made->base);
    if (!status)
        status = dn_thread_start(execute, made, &made->executor);
    made->has_executor = !status;
    if (status)
        close_backend(&made->base);
    else
        *backend = &made->base;
    return status;
}

static dn_cpu alone;

static void detect_alone(void)
{
    alone = (dn_cpu){.isa = dn_cpu_detect_isa(), .dots = dn_cpu_detect_dots()};
}

void dn_cpu_run_alone(const dn_work *work)
{
    static dn_once once = DN_ONCE_INITIALISER;
    dn_once_run(&once, detect_alone);
    if (work->job->kind == DN_JOB_MOVE)
        dn_cpu_move(&alone, 1, work);
    else
        dn_cpu_compute(&alone, work);
}

/* The CPU runs every job. */
static dunnage_status check(const void *limits, const dn_job *job)
{
    (void)limits, (void)job;
    return DUNNAGE_OK;
}

static dn_weight_layout weight_layout(const void *limits, const dn_job *job)
{
    dn_weight_layout layout =
        dn_weight_layout_for_panel(job, dn_cpu_weight_panel(dn_cpu_isa_of(limits)));
    dn_view filters;
    if (!dn_job_filters(job, &filters))
        return layout;
    layout.quads = layout.order == DN_WEIGHTS_IN_PANELS && dn_job_sums_integers(job) &&
                   filters.shape[2] % DN_QUAD == 0;
    /* A narrow group is a panel of its own width, so that its weights lie together. */
    if (layout.order == DN_WEIGHTS_OUTPUTS_LAST && filters.dtype == DUNNAGE_FLOAT32 &&
        filters.shape[0] > 1 && filters.shape[1] > 1)
        return (dn_weight_layout){.order = DN_WEIGHTS_IN_PANELS, .panel = (int)filters.shape[1]};
    return layout;
}

const dn_backend_type dn_cpu_type = {
    .name = "cpu",
    .list = list_device,
    .open = open_backend,
    .check = check,
    .weight_layout = weight_layout,
    .name_moves = dn_cpu_name_moves,
};
