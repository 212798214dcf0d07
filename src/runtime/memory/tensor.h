/* A tensor: a view of a storage. It never changes once it is handed out. */
#ifndef DN_RUNTIME_TENSOR_H
#define DN_RUNTIME_TENSOR_H

#include "runtime/memory/storage.h"

#include <dunnage/tensor.h>

enum { DN_SCALE, DN_ZERO_POINT, DN_PARAMETER_COUNT };

/* The parameters are bare tensors of one shape and of their owner's rank, so a view or a move is
 * applied to them alike. On an axis along which they do not vary their extent is 1; on any other it
 * is the owner's, or on `axis` its count of blocks. Zeroed, this describes a bare tensor. */
typedef struct dn_quantization {
    dunnage_tensor *parameters[DN_PARAMETER_COUNT]; /* Retained. The zero point may be NULL. */
    int axis;
    int64_t block; /* 0 or 1 without blocks. */
} dn_quantization;

dn_quantization dn_quantization_retain(const dn_quantization *quantization);
void dn_quantization_release(dn_quantization *quantization);

/* In a block format, a tensor's view is of its bytes. Zeroed, this describes any other tensor. */
typedef struct dn_tensor_packing {
    const dn_block_format *format;
    int axis;                   /* That the blocks run along, with stride 1. */
    int64_t shape[DN_MAX_RANK]; /* In elements. */
} dn_tensor_packing;

enum { DN_NOT_BLOCKED = -1 };

struct dunnage_tensor {
    dn_refcount references;
    dn_storage *storage; /* Retained. */
    dn_view view;
    dn_quantization quantization;
    dn_tensor_packing packing;
    int64_t channels; /* The true count in a channel-blocked layout, or DN_NOT_BLOCKED. */
};

static inline bool dn_tensor_is_quantized(const dunnage_tensor *tensor)
{
    return tensor->quantization.parameters[DN_SCALE] != NULL;
}

static inline bool dn_tensor_is_packed(const dunnage_tensor *tensor)
{
    return tensor->packing.format != NULL;
}

/* Fails, naming the argument, for a tensor in a block format. */
dunnage_status dn_tensor_check_unpacked(const char *name, const dunnage_tensor *tensor);

/* A new bare tensor over `storage`, which it retains. */
dunnage_status dn_tensor_wrap(dn_storage *storage, const dn_view *view, dunnage_tensor **tensor);

/* A new tensor for an op's result, with a dense `view`: real, or traced if the queue traces. */
dunnage_status dn_tensor_create_on(dunnage_queue *queue, const dn_view *view,
                                   dunnage_tensor **tensor);

/* dunnage_tensor_retain for an input: the count is no part of a tensor's value. */
static inline dunnage_tensor *dn_tensor_share(const dunnage_tensor *tensor)
{
    return dunnage_tensor_retain((dunnage_tensor *)tensor);
}

/* Fails, naming the argument, if two of its coordinates give the same element. */
dunnage_status dn_tensor_check_writable(const char *name, const dunnage_tensor *tensor);

/* Whether bytes of the two can be the same bytes, and if so how far after `a` `b` starts. */
bool dn_storages_meet(const dn_storage *a, const dn_storage *b, int64_t *distance);

#endif
