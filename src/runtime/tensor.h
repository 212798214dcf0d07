/* A tensor: a view of a storage. It never changes once it is handed out. */
#ifndef DN_RUNTIME_TENSOR_H
#define DN_RUNTIME_TENSOR_H

#include "runtime/storage.h"

#include <dunnage/tensor.h>

struct dunnage_tensor {
    dn_refcount references;
    dn_storage *storage; /* Retained. */
    dn_view view;
};

/* A new tensor over `storage`, which it retains. */
dunnage_status dn_tensor_wrap(dn_storage *storage, const dn_view *view, dunnage_tensor **tensor);

/* A new tensor for an op's result, with a dense `view`: real, or traced if the queue traces. */
dunnage_status dn_tensor_create_on(dunnage_queue *queue, const dn_view *view,
                                   dunnage_tensor **tensor);

#endif
