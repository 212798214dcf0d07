/* Seeded networks over pictures and tokens, with the ops of real models. Their elements are reals,
 * so that a sum in another order gives other bits. */
#ifndef TESTS_GRAPH_RANDOM_NETWORK_H
#define TESTS_GRAPH_RANDOM_NETWORK_H

#include "support/move_case.h"
#include "support/sketch.h"

typedef DN_ARRAY(move_buffer) buffer_list;

typedef struct network {
    sketch s;                   /* Only its graph and its tensors are used. */
    dunnage_dtype dtype;        /* Of all inputs, states and outputs. */
    buffer_list inputs, states; /* Their elements. */
    buffer_list constants;      /* They outlive the graph's programs. */
    uint64_t largest_given;     /* The bytes of the largest port or constant. */
    char recipe[512];           /* The layers, for a failure's message. */
} network;

/* The same seed gives the same network, whatever the device and the options. The first seeds give
 * the smallest. */
network network_create(const test_device *device, uint64_t seed,
                       const dunnage_graph_options *options);

/* After its programs. */
void network_free(network *net);

void free_buffers(buffer_list *buffers);

#endif
