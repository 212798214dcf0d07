/* Your own kernels: SPIR-V for Vulkan devices, and a C function for the CPU backend. Each parameter
 * says what the kernel does with it, and from that alone the queue orders a launch like any op. A
 * launch can go on a graph's queue, or a recording's. Threads may share a kernel. */
#ifndef DUNNAGE_KERNEL_H
#define DUNNAGE_KERNEL_H

#include <dunnage/image.h>
#include <dunnage/queue.h>

typedef struct dunnage_kernel dunnage_kernel;

/* How a shader is given an argument. A tensor must be contiguous unless it is passed as a view. */
typedef enum dunnage_passing {
    DUNNAGE_AS_VIEW = 0,    /* A DunnageView of view.glsl, in the push constants. */
    DUNNAGE_AS_ADDRESS = 1, /* Of the first element, in the push constants. */
    DUNNAGE_AS_STORAGE_BUFFER = 2,
    DUNNAGE_AS_UNIFORM_BUFFER = 3,
    DUNNAGE_AS_SAMPLED_IMAGE = 4, /* A sampler2D. */
    DUNNAGE_AS_STORAGE_IMAGE = 5, /* An image2D. */
} dunnage_passing;

typedef struct dunnage_parameter {
    size_t struct_size;
    dunnage_access_mode mode;
    dunnage_passing passing;
    uint32_t offset;       /* Of a view's or an address's 8 bytes in the push constants. */
    uint32_t set, binding; /* Of a buffer or an image. Sets go up to 3. */
} dunnage_parameter;

/* A specialization constant of 32 bits. */
typedef struct dunnage_specialization {
    uint32_t id, value;
} dunnage_specialization;

/* What a C kernel is called with, once for each group. It is valid during the call. */
typedef struct dunnage_invocation {
    size_t struct_size;
    uint32_t group[3], groups[3];
    const dunnage_host_view *views; /* One for each parameter. */
    const void *constants;
    const dunnage_specialization *specializations;
} dunnage_invocation;

/* Groups run on several threads at once. The function must not call the library. */
typedef void dunnage_kernel_function(const dunnage_invocation *invocation);

/* An axis along which a graph may cut a kernel's launches into tiles, to meet a budget. A tile is a
 * launch on slices of the tensors, which reach beyond it by the halo, and only the tile's own
 * results are kept. So the kernel must take its extents and strides from its views, ignore groups
 * that lie past them, and compute the same wherever along the axis a slice starts. */
typedef struct dunnage_split {
    size_t struct_size;
    int axis;              /* Of each tensor that is cut. They have the same extent on it. */
    int grid_axis;         /* The count of groups on this axis shrinks in proportion, rounded up. */
    int64_t group_extent;  /* The positions that a group takes on the axis. Default: 1. */
    int64_t before, after; /* The halo: how far from its own position a result reads. */
} dunnage_split;

/* A device takes the code that is meant for it, and ignores the other. Everything is copied. */
typedef struct dunnage_kernel_options {
    size_t struct_size;
    const char *name;  /* For messages and traces. */
    const void *spirv; /* Valid for Vulkan 1.2. Only its interface is checked. */
    size_t spirv_size; /* In bytes. */
    const char *entry; /* Default: "main". */
    dunnage_kernel_function *function;
    size_t parameter_count; /* At most 32. */
    const dunnage_parameter *parameters;
    size_t specialization_count;
    const dunnage_specialization *specializations;
    /* A kernel that splits has at most 8 parameters, of which none is an image and one is written,
     * as DISCARD. Those that are cut are passed as views. */
    size_t split_count;
    const dunnage_split *splits;
    uint64_t whole_parameters; /* Bit 1 << i for each that tiles read whole, such as weights. */
} dunnage_kernel_options;

/* Blocks while the driver compiles. Fails if the shader uses a binding or a DunnageView that no
 * parameter gives, writes a binding that is declared as read, or reads more push constants than the
 * device has. */
DUNNAGE_API dunnage_status dunnage_kernel_create(dunnage_device *device,
                                                 const dunnage_kernel_options *options,
                                                 dunnage_kernel **kernel);

DUNNAGE_API dunnage_kernel *dunnage_kernel_retain(dunnage_kernel *kernel);

/* Safe while launches are queued. */
DUNNAGE_API void dunnage_kernel_release(dunnage_kernel *kernel);

typedef struct dunnage_launch_options {
    size_t struct_size;
    size_t tensor_count; /* One for each parameter that is no image, in their order. */
    dunnage_tensor *const *tensors;
    size_t image_count; /* Likewise for those that are. */
    dunnage_image *const *images;
    /* The push constants from offset 0, which are copied; views and addresses are then written over
     * their places. Every device takes 128 bytes, and none more than 256. */
    const void *constants;
    size_t constants_size;
    /* The grid as data: int32, uint32 or int64, with an element for each axis. It is read when the
     * launch runs, and each count is held between 0 and the one that the call gives. */
    const dunnage_tensor *counts;
} dunnage_launch_options;

/* Enqueues a grid of workgroups of 1 to 3 axes, x first. An empty grid does nothing. Arguments that
 * overlap are passed as they are. Fails if the shader needs an address that neither a parameter
 * nor the constants give. */
DUNNAGE_API dunnage_status dunnage_kernel_launch(dunnage_queue *queue, dunnage_kernel *kernel,
                                                 int rank, const int64_t *groups,
                                                 const dunnage_launch_options *options);

#endif
