/* A host task that stays under way until the test lets it go. */
#ifndef TESTS_SUPPORT_GATE_H
#define TESTS_SUPPORT_GATE_H

#include "support/check.h"

#include <stdatomic.h>

/* Zero-initialised, it is shut. It must outlive its task. */
typedef struct gate {
    atomic_bool reached, open;
} gate;

/* The task declares that it reads and writes `tensor`, unless that is NULL. */
void gate_enqueue(dunnage_queue *queue, gate *at, dunnage_tensor *tensor);

void spin_until(const atomic_bool *flag);

#endif
