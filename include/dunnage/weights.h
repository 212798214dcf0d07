/* Weights files: safetensors, GGUF and .npz. Opening one reads its names, shapes and metadata, and
 * none of its elements. It never changes afterwards, so threads may share it. */
#ifndef DUNNAGE_WEIGHTS_H
#define DUNNAGE_WEIGHTS_H

#include <dunnage/graph.h>

typedef struct dunnage_weights dunnage_weights;

/* `path` is a file, whose content says what it is; a safetensors index; any part of a split GGUF
 * file; or a folder that holds one of these. Shards must lie below the folder. The files must not
 * change while they are open: a load that finds them changed fails with DUNNAGE_IO_ERROR. */
DUNNAGE_API dunnage_status dunnage_weights_open(const char *path, dunnage_weights **weights);

DUNNAGE_API dunnage_weights *dunnage_weights_retain(dunnage_weights *weights);
DUNNAGE_API void dunnage_weights_release(dunnage_weights *weights);

/* "safetensors", "gguf" or "npz". */
DUNNAGE_API const char *dunnage_weights_format(const dunnage_weights *weights);

/* ---- What the files hold. The pointers live as long as the weights. ---- */

typedef struct dunnage_weights_tensor {
    size_t struct_size;
    const char *name;
    const char *type;    /* An element type's name, or else the file's own word, such as "Q4_K". */
    dunnage_dtype dtype; /* DUNNAGE_DTYPE_DEFAULT in the latter case. */
    int rank;
    const int64_t *shape; /* In elements, outermost first, whatever the file's order. */
    uint64_t byte_count;  /* Not compressed. 0 for a GGUF type of unknown size. */
    bool supported;       /* Otherwise loading it fails with DUNNAGE_UNSUPPORTED. */
} dunnage_weights_tensor;

#define DUNNAGE_NOT_FOUND SIZE_MAX

/* Tensors are numbered in the order in which the files list them. */
DUNNAGE_API size_t dunnage_weights_tensor_count(const dunnage_weights *weights);

/* Or DUNNAGE_NOT_FOUND. Every other call fails with DUNNAGE_OUT_OF_RANGE for an absent name. */
DUNNAGE_API size_t dunnage_weights_tensor_index(const dunnage_weights *weights, const char *name);

DUNNAGE_API dunnage_status dunnage_weights_describe_tensor(const dunnage_weights *weights,
                                                           size_t index,
                                                           dunnage_weights_tensor *tensor);
DUNNAGE_API dunnage_status dunnage_weights_describe_named(const dunnage_weights *weights,
                                                          const char *name,
                                                          dunnage_weights_tensor *tensor);

typedef enum dunnage_metadata_kind {
    DUNNAGE_METADATA_NONE = 0,     /* In a list from JSON: a null or an object. */
    DUNNAGE_METADATA_BOOL = 1,     /* `integer` is 0 or 1. */
    DUNNAGE_METADATA_INTEGER = 2,  /* Of any width. */
    DUNNAGE_METADATA_UNSIGNED = 3, /* Only one above INT64_MAX. */
    DUNNAGE_METADATA_REAL = 4,
    DUNNAGE_METADATA_TEXT = 5, /* Terminated, but it may hold NUL, and need not be UTF-8. */
    DUNNAGE_METADATA_LIST = 6,
} dunnage_metadata_kind;

typedef struct dunnage_metadata {
    dunnage_metadata_kind kind;
    size_t count; /* Of a text's bytes, or a list's items. */
    union {
        int64_t integer;
        uint64_t unsigned_integer;
        double real;
        const char *text;
        const struct dunnage_metadata *items;
    };
} dunnage_metadata;

/* Metadata is GGUF's, or safetensors' `__metadata__` and its index's. A folder's config.json is
 * there too, under keys such as "config.hidden_size" and "config.rope_scaling.factor". */
DUNNAGE_API size_t dunnage_weights_metadata_count(const dunnage_weights *weights);

/* NULL past the last. */
DUNNAGE_API const char *dunnage_weights_metadata_key(const dunnage_weights *weights, size_t index);

/* NULL if there is no such key. */
DUNNAGE_API const dunnage_metadata *dunnage_weights_metadata(const dunnage_weights *weights,
                                                             const char *key);

/* These fail with DUNNAGE_BAD_FILE for a value of another kind; a bool is an integer, and an
 * integer a real. As a failure leaves `*value` alone, it can hold the default for an absent key. */
DUNNAGE_API dunnage_status dunnage_weights_get_integer(const dunnage_weights *weights,
                                                       const char *key, int64_t *value);
DUNNAGE_API dunnage_status dunnage_weights_get_real(const dunnage_weights *weights, const char *key,
                                                    double *value);
DUNNAGE_API dunnage_status dunnage_weights_get_text(const dunnage_weights *weights, const char *key,
                                                    const char **value);

/* ---- Loading ---- */

/* Tensors are contiguous, except that Fortran order in an .npz is kept. Those in a block format
 * stay packed, as by dunnage_tensor_with_packing. */

/* Called on the caller's thread with the bytes so far: first with 0, then every few MiB, and last
 * with `total`. Any status but DUNNAGE_OK cancels the call, which then fails with that status. */
typedef dunnage_status dunnage_progress_function(void *context, uint64_t done, uint64_t total);

typedef struct dunnage_weights_load_options {
    size_t struct_size;
    dunnage_progress_function *progress;
    void *context;
} dunnage_weights_load_options;

/* A tensor, or a slice of it. Only the slice is read. */
typedef struct dunnage_weights_part {
    size_t struct_size;
    const char *name;
    /* Bounds for the first `sliced_axes` axes; the rest are whole. Negative bounds count from the
     * end, and bounds are clamped. A row of blocks can be cut only between them. */
    int sliced_axes;
    const int64_t *starts, *ends;
    /* What has no `dtype`, supported or not, comes as uint8 [..., bytes of a row]. */
    bool as_bytes;
} dunnage_weights_part;

/* Blocks until the tensor is on the device, where it does not need the weights. */
DUNNAGE_API dunnage_status dunnage_weights_load(const dunnage_weights *weights,
                                                dunnage_device *device, const char *name,
                                                dunnage_tensor **tensor);

/* The same for every tensor, by its index; one that is not supported is set to NULL. This is faster
 * than a call for each, since allocating, reading and the device's copies all overlap. */
DUNNAGE_API dunnage_status dunnage_weights_load_all(const dunnage_weights *weights,
                                                    dunnage_device *device,
                                                    const dunnage_weights_load_options *options,
                                                    dunnage_tensor **tensors);

/* As fast, for a tensor from each of the parts. */
DUNNAGE_API dunnage_status dunnage_weights_load_parts(const dunnage_weights *weights,
                                                      dunnage_device *device, size_t count,
                                                      const dunnage_weights_part *parts,
                                                      const dunnage_weights_load_options *options,
                                                      dunnage_tensor **tensors);

/* A constant of the graph, which keeps the weights alive. Its elements stay in the file until the
 * graph is compiled; only those of a compressed or big-endian .npz are decoded into memory now. */
DUNNAGE_API dunnage_status dunnage_weights_add_constant(dunnage_weights *weights,
                                                        dunnage_graph *graph, const char *name,
                                                        dunnage_tensor **tensor);
DUNNAGE_API dunnage_status dunnage_weights_add_constant_part(dunnage_weights *weights,
                                                             dunnage_graph *graph,
                                                             const dunnage_weights_part *part,
                                                             dunnage_tensor **tensor);

/* ---- Saving ---- */

typedef struct dunnage_weights_save_options {
    size_t struct_size;
    size_t metadata_count;
    const char *const *metadata_keys, *const *metadata_values;
    dunnage_progress_function *progress;
    void *context;
} dunnage_weights_save_options;

/* Writes safetensors from any views, on any devices, once the work that they depend on is done. The
 * file appears whole or not at all. Names and metadata are UTF-8. The format has no 4-bit integers
 * and no place for quantization or packing, so such tensors are refused. */
DUNNAGE_API dunnage_status dunnage_weights_save(const char *path, size_t count,
                                                const char *const *names,
                                                dunnage_tensor *const *tensors,
                                                const dunnage_weights_save_options *options);

#endif
