/* What the runtime asks of a device. A backend is thin: it does not track hazards, pool memory or
 * check arguments.
 *
 * A command is first prepared, which does all that can fail for reasons of its own and leaves code
 * that only the backend reads. Later the runtime puts the code of many commands in the order that
 * it wants, and has a batch record and submit it. */
#ifndef DN_BACKEND_BACKEND_H
#define DN_BACKEND_BACKEND_H

#include "backend/code.h"
#include "backend/estimate.h"
#include "backend/kernel_tally.h"
#include "backend/memory.h"
#include "backend/resource.h"
#include "backend/user.h"
#include "backend/weight_layout.h"
#include "backend/work.h"
#include "base/pool.h"

#include <dunnage/device.h>

typedef struct dn_backend dn_backend;

/* Lanes run side by side. Each has a timeline, whose points its submissions take in turn from 1,
 * and on which a submission starts only when the one before has ended. */
typedef enum dn_lane {
    DN_LANE_COMPUTE,
    DN_LANE_UPLOAD, /* These two only copy. */
    DN_LANE_DOWNLOAD,
} dn_lane;

enum { DN_LANE_COUNT = DN_LANE_DOWNLOAD + 1 };

/* When a command began and ended, on dn_clock_now's clock. */
typedef struct dn_times {
    uint64_t start, end;
} dn_times;

/* One command of a batch. What it points to stays valid while the batch may run. */
typedef struct dn_entry {
    const dn_code *code;
    bool barrier;    /* Before it. Nothing orders what lies between two barriers. */
    dn_times *times; /* For batch_read_times to fill, or NULL. */
} dn_entry;

/* The head of each backend's own struct. */
typedef struct dn_batch {
    dn_backend *backend;
    dn_lane lane;
} dn_batch;

typedef struct dn_submission {
    dn_batch *batch;
    uint64_t point;
    uint64_t after[DN_LANE_COUNT]; /* Submitted points of the other lanes, or 0. */
    bool awaited;                  /* The caller's next step is to wait for it with no deadline. */
} dn_submission;

/* Threads may call these at once, but only one at a time records or submits on a lane. */
typedef struct dn_backend_calls {
    /* Once nothing runs. */
    void (*close)(dn_backend *backend);
    /* Blocks until nothing runs, whatever has failed. It counts as submitting on every lane. */
    void (*halt)(dn_backend *backend);

    /* Refuses what `check` would. The works need no order, and no others go into the same code. */
    dunnage_status (*prepare_works)(dn_backend *backend, size_t count, const dn_work *works,
                                    bool compile_later, dn_code *code);
    /* Code for two works, of which the second follows the first, that needs no barrier between
     * them. It stays empty unless a kernel does both. Its shaders are left for later. May be NULL.
     */
    dunnage_status (*prepare_pair)(dn_backend *backend, const dn_work works[2], dn_code *code);
    /* Compiles, side by side, the shaders that were left for later, as it must before their code is
     * recorded. NULL where there are no shaders. */
    dunnage_status (*compile)(dn_backend *backend, dn_pool *pool, size_t count,
                              const dn_entry *entries);
    dunnage_status (*prepare_copy)(dn_backend *backend, dn_place to, dn_place from, uint64_t size,
                                   dn_code *code);
    /* Goes before the code that touches an exportable block, on the compute lane. The batch gives
     * the block back to its importers. NULL where nothing is exportable. */
    dunnage_status (*prepare_acquire)(dn_block *block, dn_code *code);
    /* A replay runs after the code before it, and before the code after it. */
    dunnage_status (*prepare_replay)(dn_batch *batch, dn_code *code);

    /* `options` are checked, but for their code. The caller keeps the kernel for its launches. */
    dunnage_status (*kernel_create)(dn_backend *backend, const dunnage_kernel_options *options,
                                    dn_resource **kernel);
    dunnage_status (*prepare_launch)(dn_resource *kernel, const dn_launch *launch, dn_code *code);

    /* NULL where there are no images. An image's first command must be a clear. */
    dunnage_status (*image_create)(dn_backend *backend, const dn_image_format *format,
                                   dn_resource **image);
    dunnage_status (*prepare_image)(dn_resource *image, dn_image_action action, dn_place texels,
                                    dn_code *code);

    /* A batch is for submitting, or else for replaying on the compute lane, which several others
     * may do at once. Its entries' code must last as long as it can run. */
    dunnage_status (*batch_create)(dn_backend *backend, dn_lane lane, bool replayed,
                                   dn_batch **batch);
    void (*batch_destroy)(dn_batch *batch);
    /* In place of what it held, which has run. When it ends, the host can see what it wrote. */
    dunnage_status (*batch_record)(dn_batch *batch, size_t count, const dn_entry *entries);
    /* Once it has run. Times that the device cannot take stay as they are. */
    void (*batch_read_times)(dn_batch *batch);

    /* Unless the device is lost, a failure leaves nothing submitted. */
    dunnage_status (*submit)(const dn_submission *submission);
    /* The last point that the lane has reached. */
    dunnage_status (*poll)(dn_backend *backend, dn_lane lane, uint64_t *point);
    /* DUNNAGE_TIMEOUT, with no message, once the deadline has passed. */
    dunnage_status (*wait)(dn_backend *backend, dn_lane lane, uint64_t point, uint64_t deadline);
} dn_backend_calls;

typedef DN_ARRAY(dunnage_device_info) dn_device_list;

/* In place of a device's number. The second accepts no device that runs on the host. */
enum { DN_BEST_DEVICE = -1, DN_BEST_GPU = -2 };

/* A backend's row in the registry: what can be asked of it with no device open. */
typedef struct dn_backend_type {
    const char *name;    /* As in a device's id. */
    bool numbered;       /* It may have several devices, whose ids are NAME:N. */
    bool takes_profiles; /* A device can play the one that a dunnage_device_profile describes. */

    /* Appends its devices. Having none is no failure. */
    dunnage_status (*list)(dn_device_list *list);
    /* DUNNAGE_NO_DEVICE if there is no such one. The pool outlives the backend. */
    dunnage_status (*open)(int index, const dunnage_device_options *options, dn_pool *pool,
                           dn_backend **backend);

    /* The rest are pure functions of an open device's `limits`, or of NULL for a typical device. */

    /* Fails, with the reason, for a job that the device cannot run. */
    dunnage_status (*check)(const void *limits, const dn_job *job);
    /* How the constant weights of a convolution or a product should be stored. The job still has
     * them as the user gave them, so the answer may depend on their type, shape and strides. */
    dn_weight_layout (*weight_layout)(const void *limits, const dn_job *job);
    /* For a job that is no move and has results. NULL if time only follows the arithmetic. */
    dn_estimate (*estimate)(const void *limits, const dn_job *job);
    /* Counts the kernels that would run these moves. No memory is touched. */
    dunnage_status (*name_moves)(const void *limits, size_t count, const dn_work *works,
                                 dn_kernel_tally *tally);
} dn_backend_type;

/* The head of each backend's own struct. */
struct dn_backend {
    const dn_backend_type *type;
    const void *limits; /* What its kernels are chosen by. Only the type's functions read it. */
    const dn_backend_calls *calls;
    dn_memory *memory;
    dunnage_device_info info;
    bool transfer_lanes;              /* Without them, copies run on the compute lane. */
    atomic_uint_fast64_t submissions; /* As the driver sees them. */
};

static inline dunnage_status dn_backend_check(const dn_backend *backend, const dn_job *job)
{
    return backend->type->check(backend->limits, job);
}

static inline dn_weight_layout dn_backend_weight_layout(const dn_backend *backend,
                                                        const dn_job *job)
{
    return backend->type->weight_layout(backend->limits, job);
}

static inline dn_estimate dn_backend_estimate(const dn_backend *backend, const dn_job *job)
{
    return backend->type->estimate ? backend->type->estimate(backend->limits, job)
                                   : (dn_estimate){0};
}

#endif
