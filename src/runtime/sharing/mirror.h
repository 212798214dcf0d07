/* A storage whose bytes have a second home, such as a buffer's host side. Queues tell its mirror of
 * every access, so that what is stale moves in time. */
#ifndef DN_RUNTIME_MIRROR_H
#define DN_RUNTIME_MIRROR_H

#include "layout/view.h"

typedef struct dn_mirror dn_mirror;

/* Both are called under the device's `mirror_mutex`. A view counts from the storage's start, is
 * never empty, and holds exactly the elements that the command may touch. A mirror moves bytes
 * through storages that have no mirror. */
struct dn_mirror {
    /* Before a command that needs the elements' values: a read, or a write that may skip some. */
    dunnage_status (*fetch)(dn_mirror *mirror, dunnage_queue *queue, const dn_view *view);
    /* Before a command that writes them, and after every fetch for it. */
    dunnage_status (*claim)(dn_mirror *mirror, dunnage_queue *queue, const dn_view *view);
    /* With the storage. */
    void (*destroy)(dn_mirror *mirror);
};

#endif
