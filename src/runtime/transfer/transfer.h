/* Elements between the host and a storage: directly where that is right, else through staging. */
#ifndef DN_RUNTIME_TRANSFER_H
#define DN_RUNTIME_TRANSFER_H

#include "runtime/queue/queue.h"
#include "runtime/transfer/host_array.h"

/* The two sides have one type and shape, and are not empty. */
typedef struct dn_transfer {
    dunnage_queue *queue;
    dn_storage *storage;
    dn_view view;
    dn_host_array host;
    bool frugal; /* It takes no device memory, and does not wait for the device to pin any. */
} dn_transfer;

/* By the best route, or through staging. The host's elements are the caller's again on return. */
dunnage_status dn_upload(const dn_transfer *transfer);
dunnage_status dn_upload_staged(const dn_transfer *transfer);

/* Blocks until the elements have arrived. */
dunnage_status dn_download_staged(const dn_transfer *transfer);

/* Fails unless the tensor has memory on the queue's device, and the queue is not a graph's. */
dunnage_status dn_transfer_check(const dunnage_queue *queue, const dunnage_tensor *tensor);

#endif
