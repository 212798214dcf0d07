/* Open weights: where each tensor lies, and the metadata.
 *
 * open.c finds the files, a reader for each format fills the catalog, and catalog.c checks what
 * they add. Each takes time linear in the headers. Afterwards no format matters but .npz, whose
 * members can only be read from front to back. */
#ifndef DN_FORMATS_WEIGHTS_CATALOG_H
#define DN_FORMATS_WEIGHTS_CATALOG_H

#include "base/refcount.h"
#include "formats/names.h"
#include "formats/zip.h"
#include "layout/view.h"

#include <dunnage/weights.h>

enum {
    DN_WEIGHTS_MAX_TENSORS = 1000000,
    DN_WEIGHTS_MAX_FILES = 10000,
    DN_WEIGHTS_MAX_KEYS = 100000,
    DN_WEIGHTS_MAX_KEY_SIZE = 4096,
    DN_WEIGHTS_MAX_LIST_ITEMS = 4000000, /* In all lists together. */
    DN_WEIGHTS_MAX_NESTING = 32,
    DN_WEIGHTS_MAX_JSON_SIZE = 100000000, /* safetensors' own limit. */
    DN_WEIGHTS_MAX_JSON_VALUES = 10000000,
};

/* A type in a file: an element type, or blocks along the last axis. */
typedef struct dn_stored_type {
    const char *name;    /* The file's word for it. */
    dunnage_dtype dtype; /* DUNNAGE_DTYPE_DEFAULT for the rest. */
    int block_elements;  /* 0 for an element type, and where the size is unknown. */
    int block_bytes;
} dn_stored_type;

typedef struct dn_stored_tensor {
    dn_stored_type type;
    int rank;
    int64_t shape[DN_MAX_RANK];
    size_t file;
    uint64_t offset; /* In the file; for an .npz, in the member's content. */
    uint64_t size;

    /* Only in an .npz. */
    dn_zip_member member;
    bool big_endian, fortran_order;
    _Atomic(void *) decoded; /* Its elements, once a graph needed what the file has not as such. */
} dn_stored_tensor;

typedef struct dn_weights_file {
    dn_file file;
    const char *name; /* For messages. NULL for the caller's bytes, which are not ours to close. */
} dn_weights_file;

struct dunnage_weights {
    dn_refcount references;
    dn_file_kind kind;
    DN_ARRAY(dn_weights_file) files;
    dn_names names; /* Number the tensors, and are terminated. */
    DN_ARRAY(dn_stored_tensor) tensors;
    dn_names keys; /* Likewise for the values. */
    DN_ARRAY(dunnage_metadata) values;
    size_t list_items;
    struct dn_chunk *chunks; /* Texts and lists. */
};

static inline dn_bytes dn_catalog_content(const dunnage_weights *weights, size_t file)
{
    return (dn_bytes){weights->files.items[file].file.data, weights->files.items[file].file.size};
}

static inline const char *dn_catalog_name(const dunnage_weights *weights, size_t tensor)
{
    return weights->names.texts.items[tensor].data;
}

/* ---- catalog.c ---- */

dunnage_status dn_catalog_create(dunnage_weights **weights);

/* A terminated copy, and room for a list's items. Both live as long as the weights. */
dunnage_status dn_catalog_keep_text(dunnage_weights *weights, dn_bytes text, const char **kept);
dunnage_status dn_catalog_keep_list(dunnage_weights *weights, uint64_t count, int depth,
                                    dunnage_metadata **items);

/* A key that is there already keeps its value, so that the first of several shards decides. */
dunnage_status dn_catalog_add_metadata(dunnage_weights *weights, dn_bytes key,
                                       dunnage_metadata value);

/* Sets the size from the type and the shape, which it checks. One of unknown type keeps its size.
 */
dunnage_status dn_stored_tensor_measure(dn_stored_tensor *tensor);

dunnage_status dn_catalog_add_tensor(dunnage_weights *weights, dn_bytes name,
                                     const dn_stored_tensor *tensor);
dunnage_status dn_catalog_check_count(const dunnage_weights *weights, uint64_t more);

/* Fails unless the tensors from `first` on lie within their file, and apart. */
dunnage_status dn_catalog_check_places(const dunnage_weights *weights, size_t first);

dunnage_status dn_catalog_find(const dunnage_weights *weights, const char *name, size_t *index);

/* Passes `status` on, with the tensor named before the message of a failure. */
dunnage_status dn_within_tensor(dn_bytes name, dunnage_status status);

/* ---- The readers. Each adds what one of the files holds. ---- */

dunnage_status dn_safetensors_read(dunnage_weights *weights, size_t file);
dunnage_status dn_npz_read(dunnage_weights *weights, size_t file);

/* What a GGUF file says of the set that it belongs to. */
typedef struct dn_gguf_split {
    int64_t number, count; /* From 0. Both are 0 in a file that is not split. */
    int64_t tensor_count;  /* Of the whole set; 0 if it is not stated. */
} dn_gguf_split;

dunnage_status dn_gguf_read(dunnage_weights *weights, size_t file, dn_gguf_split *split);

#define DN_SAFETENSORS_METADATA "__metadata__"

/* safetensors' word for an element type; NULL if it has none. */
const char *dn_safetensors_type_name(dunnage_dtype dtype);

#endif
