/* Views that carry a tensor's quantization, for the ops that build on them. */
#ifndef DN_OPS_VIEW_H
#define DN_OPS_VIEW_H

#include "layout/strides.h"
#include "runtime/memory/tensor.h"

/* Fails if either argument of a public view function is NULL. The second also fails for a packed
 * tensor. */
dunnage_status dn_view_check_handles(const dunnage_tensor *tensor, dunnage_tensor *const *view);
dunnage_status dn_view_check_call(const dunnage_tensor *tensor, dunnage_tensor *const *view);

/* A tensor over the same storage, which takes `quantization` over. `status` is that of making the
 * quantization: after a failure, that or this one, it is released. */
dunnage_status dn_tensor_derive(dunnage_status status, const dunnage_tensor *tensor,
                                const dn_view *layout, dn_quantization *quantization,
                                dunnage_tensor **view);

/* As dn_view_slice and dunnage_tensor_broadcast. */
dunnage_status dn_tensor_slice(const dunnage_tensor *tensor, int axis, dn_slice slice,
                               dunnage_tensor **view);
dunnage_status dn_tensor_broadcast(const dunnage_tensor *tensor, int rank, const int64_t *shape,
                                   dunnage_tensor **view);

#endif
