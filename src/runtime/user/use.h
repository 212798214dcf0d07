/* Tensors as users' own commands take them: kernels, host tasks and image copies. */
#ifndef DN_RUNTIME_USE_H
#define DN_RUNTIME_USE_H

#include "runtime/memory/tensor.h"
#include "runtime/queue/queue.h"

dunnage_status dn_access_mode_check(dunnage_access_mode mode);

/* Fails, as "tensor `index`", unless the queue may use it so, and it starts on a whole byte. */
dunnage_status dn_use_of(const dunnage_queue *queue, size_t index, const dunnage_tensor *tensor,
                         dunnage_access_mode mode, dn_use *use);

/* Of coordinate zero. Its block is NULL if there are no elements. */
dn_place dn_use_place(const dn_use *use);

static inline uint64_t dn_use_packed_size(const dn_use *use)
{
    return dn_dtype_bytes(use->view.dtype, dn_view_count(&use->view));
}

/* A contiguous stand-in for a use, in a storage of its packed size. Unless the use discards, its
 * elements are copied there. */
dunnage_status dn_use_stand_in(dunnage_queue *queue, const dn_use *use, dn_storage *storage,
                               dn_use *stand_in);

/* Copies the stand-in's elements back, unless the use only reads. */
dunnage_status dn_use_write_back(dunnage_queue *queue, const dn_use *use, const dn_use *stand_in);

#endif
