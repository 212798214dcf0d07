/* What only the command line, the Python module and the benchmarks need. It is not installed, the
 * shared library does not export it, and it may change in any release. */
#ifndef DUNNAGE_TOOLS_H
#define DUNNAGE_TOOLS_H

#include <dunnage/core.h>
#include <dunnage/model.h>
#include <dunnage/plan.h>
#include <dunnage/profile.h>
#include <dunnage/weights.h>

/* ---- The tables of types and functions ---- */

enum { DN_DTYPE_LIMIT = 32 }; /* Above every type's number. */

/* As NumPy's: 'b', 'i', 'u' or 'f'; 0 for no type. The types are numbered from 1, with no gaps. */
char dn_dtype_kind(dunnage_dtype dtype);

typedef struct dn_function_info {
    const char *name;
    int parameters;
    bool floats_only, gives_bool;
} dn_function_info;

/* Of a dunnage_unary, for arity 1, or a dunnage_binary. Each kind is numbered from 1, with no gaps;
 * this is false past the last. */
bool dn_function_describe(int arity, int function, dn_function_info *info);

/* ---- The operating system ---- */

/* Nanoseconds on a clock that never goes back. */
uint64_t dn_clock_now(void);

/* For the whole process, before any other call. Waits for queued work, the planner and the
 * compiling of graphs then call `poll` every few milliseconds, on their own thread. While it
 * returns true, they give up with DUNNAGE_TIMEOUT, and queued work goes on. */
void dn_interrupt_set_poll(bool (*poll)(void));

/* Paths are UTF-8 on Windows too. */
enum { DN_PATH_BYTES = 4096 };

/* What a path leads to. A stream is a pipe or a device. */
typedef enum dn_path_kind {
    DN_PATH_ABSENT,
    DN_PATH_FILE,
    DN_PATH_FOLDER,
    DN_PATH_STREAM
} dn_path_kind;

dn_path_kind dn_path_kind_of(const char *path);

/* The file's name, without its folder. */
const char *dn_path_name(const char *path);

typedef struct dn_path_identity {
    char text[DN_PATH_BYTES + 40];
} dn_path_identity;

/* A text that is the same for all paths to one file or folder, which need not exist yet. False for
 * a stream, and for a path that cannot be opened. */
bool dn_path_identify(const char *path, dn_path_identity *identity);

/* A whole file, read-only. One of more than 1 MiB is mapped, and reading it raises SIGBUS if it has
 * been truncated since. A smaller one, or a pipe, is copied. */
typedef struct dn_file {
    const uint8_t *data;
    size_t size;
    struct dn_file_origin *origin; /* NULL for a pipe or an empty file. */
    bool mapped;
} dn_file;

dunnage_status dn_file_open(const char *path, dn_file *file);

/* Fails if the file was written to since it was opened. One that was removed, or replaced by a
 * rename, keeps its bytes. */
dunnage_status dn_file_check_unchanged(const dn_file *file);

void dn_file_close(dn_file *file);

/* Told of every file that is opened or closed, on the thread that does so. */
typedef struct dn_file_observer {
    void (*opened)(const char *path, const dn_file *file);
    void (*closing)(const dn_file *file);
} dn_file_observer;

/* For the whole process, before any other call. */
void dn_file_observe(dn_file_observer observer);

typedef struct dn_bytes {
    const void *data;
    size_t size;
} dn_bytes;

/* Writes the parts in order. The file appears whole or not at all. */
dunnage_status dn_file_write(const char *path, size_t count, const dn_bytes *parts);

/* Makes the folder and any missing ones above it. */
dunnage_status dn_folder_create(const char *path);

typedef struct dn_listing {
    char **items;
    size_t count, capacity;
} dn_listing;

/* The names in the folder that do not start with a dot, in order. */
dunnage_status dn_folder_list(const char *path, dn_listing *names);
void dn_listing_free(dn_listing *names);

/* ---- Measurements ---- */

/* Leaves the values, of which there is at least one, in ascending order. */
double dn_sort_for_median(size_t count, double *values);

/* ---- Tables of buffers, in MiniMalloc's CSV format ---- */

typedef struct dn_plan_source dn_plan_source;

typedef struct dn_plan_table {
    size_t count;
    dunnage_plan_buffer *buffers;
    dn_plan_source *source; /* The file's cells. NULL in a table that was filled by hand. */
} dn_plan_table;

/* The table does not need `data` afterwards. */
dunnage_status dn_plan_table_parse(const void *data, size_t size, dn_plan_table *table);
void dn_plan_table_free(dn_plan_table *table);

/* The line of the file that a buffer came from. */
size_t dn_plan_table_line(const dn_plan_table *table, size_t index);

/* Writes the file's columns, or else the names, lifetimes and sizes, and the offsets. */
dunnage_status dn_plan_table_write(const dn_plan_table *table, const uint64_t *offsets,
                                   const char *path);

/* ---- Memory ---- */

typedef struct dn_memory_choice {
    int type;
    const char *reason;
} dn_memory_choice;

typedef struct dn_memory_route {
    bool direct; /* The host reaches into the memory itself. */
    const char *reason;
} dn_memory_route;

typedef struct dn_memory_choices {
    dn_memory_choice device, upload, readback;
    dn_memory_route write, read; /* Of a large tensor. */
} dn_memory_choices;

/* What a device with this table does. Fails for a table that no device could have. */
dunnage_status dn_memory_explain(const dunnage_device_profile *table, dn_memory_choices *choices);

/* A device for which graphs are planned as for this GPU, with no Vulkan. It is for nothing else. */
dunnage_status dn_device_open_stand_in(const dunnage_device_profile *profile,
                                       dunnage_device **device);

/* `size` bytes in a new block of exactly this type, for measuring it. `*mapped` is NULL if the host
 * cannot reach it. */
dunnage_status dn_tensor_create_in_type(dunnage_device *device, int type, uint64_t size,
                                        dunnage_tensor **tensor, void **mapped);

/* How another library in this process can reach a tensor's storage. */
typedef struct dn_lending {
    void *start;     /* Its first byte, if that is the CPU backend's; else NULL. */
    bool exportable; /* By dunnage_tensor_export. */
    bool read_only;  /* The tensor's memory was lent so, or its elements overlap. */
} dn_lending;

dn_lending dn_tensor_lending(const dunnage_tensor *tensor);

/* Blocks until no queued work reads or writes the tensor, and reports a data error in it. */
dunnage_status dn_tensor_await(dunnage_queue *queue, const dunnage_tensor *tensor);

/* ---- Many new tensors from a source that is no array in memory, such as a file ---- */

typedef struct dn_bulk_item {
    dunnage_dtype dtype;
    int rank;
    const int64_t *shape;
    uint64_t position;      /* Of its first byte in the source. Only speed depends on it. */
    dunnage_tensor *tensor; /* Starts as NULL. The caller's to release, also after a failure. */
} dn_bulk_item;

typedef struct dn_bulk {
    dunnage_device *device;
    size_t count;
    dn_bulk_item *items;
    const uint64_t *sizes; /* Their byte counts. */

    /* Gives `size` bytes from `offset` of an item: whole elements, never none. It must not read
     * `to`, which may be uncached. Threads call it side by side, unless `in_order`. */
    dunnage_status (*read)(void *context, size_t item, uint64_t offset, uint64_t size, uint8_t *to);
    bool in_order;

    /* On the caller's thread, with the bytes so far. A failure ends the upload. */
    dunnage_status (*report)(void *context, uint64_t done);
    void *context;
} dn_bulk;

/* Makes each item's tensor, and blocks until all are filled. */
dunnage_status dn_bulk_upload(const dn_bulk *bulk);

/* ---- Graphs that are traced from a function, which does not say what it will write ---- */

/* From now on an input that is written becomes the last state, and later inputs move up. */
void dn_graph_allow_updates(dunnage_graph *graph);

/* Of one of the graph's own tensors, before it is planned; -1 if that is no state. */
int64_t dn_graph_state_number(dunnage_graph *graph, const dunnage_tensor *tensor);

/* ---- Rehearsals: what movement ops would do, with no memory and no work ---- */

typedef struct dn_rehearsal dn_rehearsal;

enum { DN_MOST_BACKENDS = 4 };

typedef struct dn_kernel_tally {
    const char *backend;
    size_t count;
    struct {
        const char *name;
        uint64_t launches;
    } kernels[32]; /* More than a backend has. */
} dn_kernel_tally;

typedef struct dn_rehearsal_report {
    size_t allocations;
    uint64_t allocated_bytes; /* By the last of them. */
    bool too_large;           /* For any device, so no kernel was chosen. */
    size_t backend_count;
    dn_kernel_tally tallies[DN_MOST_BACKENDS];
} dn_rehearsal_report;

/* The backend of `device` chooses its kernels for that device, and each other for a typical one. */
dunnage_status dn_rehearsal_create(dunnage_device *device, dn_rehearsal **rehearsal);
void dn_rehearsal_release(dn_rehearsal *rehearsal);
dunnage_queue *dn_rehearsal_queue(const dn_rehearsal *rehearsal);

/* What was done on the queue since the last report. */
dn_rehearsal_report dn_rehearsal_take_report(dn_rehearsal *rehearsal);

/* A contiguous tensor for this queue's ops: without memory if it is a rehearsal's. */
dunnage_status dn_tensor_create_for(dunnage_queue *queue, dunnage_dtype dtype, int rank,
                                    const int64_t *shape, dunnage_tensor **tensor);

/* As dunnage_tensor_get_byte_offset, in elements. */
dunnage_status dn_tensor_element_offset(const dunnage_tensor *tensor, const int64_t *coordinate,
                                        int64_t *offset);

/* ---- Arrays in files ---- */

enum { DN_NDARRAY_MAX_RANK = 12 };

/* Packed row-major elements on the host, at any alignment. */
typedef struct dn_ndarray {
    dunnage_dtype dtype;
    int rank;
    int64_t shape[DN_NDARRAY_MAX_RANK];
    int64_t count;
    const void *data;
    size_t size;
    void *owned; /* `data`, unless that is borrowed. */
} dn_ndarray;

/* An array of zeros, to be filled through `owned`. */
dunnage_status dn_ndarray_create(dunnage_dtype dtype, int rank, const int64_t *shape,
                                 dn_ndarray *array);
dunnage_status dn_ndarray_create_like(const dunnage_tensor *tensor, dn_ndarray *array);
void dn_ndarray_free(dn_ndarray *array);

/* An element converted as by a cast. */
double dn_ndarray_real(const dn_ndarray *array, int64_t index);
int64_t dn_ndarray_integer(const dn_ndarray *array, int64_t index);

/* Changes the type in place. Floats become other floats, rounded; integers become other integers or
 * bool if every value fits. Anything else fails. */
dunnage_status dn_ndarray_convert(dn_ndarray *array, dunnage_dtype dtype);

/* NumPy's .npy and ONNX's TensorProto. A decoded array borrows from `file` where it can. */
bool dn_npy_has_signature(dn_bytes file);
dunnage_status dn_npy_decode(dn_bytes file, dn_ndarray *array);
dunnage_status dn_tensor_proto_decode(dn_bytes file, dn_ndarray *array);
dunnage_status dn_npy_write(const char *path, const dn_ndarray *array);
dunnage_status dn_tensor_proto_write(const char *path, const char *name, const dn_ndarray *array);

/* `dtype` if .npy has it, else the narrowest type of .npy that holds all its values. */
dunnage_dtype dn_npy_dtype(dunnage_dtype dtype);

/* A text file as a string, which the caller frees: UTF-16 becomes UTF-8, a byte-order mark goes,
 * and every line ends in "\n". */
dunnage_status dn_text_decode(dn_bytes file, char **text);

/* ---- The immediate queue, for arithmetic on a few elements ---- */

/* Its ops run on the caller's thread before they return, and fail at once for a bad index. It takes
 * only tensors that were made for it, of up to 1 GiB, which no other queue takes. It needs no
 * release. */
dunnage_queue *dn_immediate_queue(void);

/* A tensor for that queue with a copy of the array; and such a tensor's elements, packed. */
dunnage_status dn_immediate_tensor_create(const dn_ndarray *array, dunnage_tensor **tensor);
dunnage_status dn_immediate_tensor_read(const dunnage_tensor *tensor, void *data);

/* ---- Kinds of file ---- */

/* Bits, so that they make sets. */
typedef enum dn_file_kind {
    DN_FILE_UNKNOWN = 0, /* Text and ONNX's tensors have no signature, and its models a weak one. */
    DN_FILE_NPY = 1 << 0,
    DN_FILE_ZIP = 1 << 1,
    DN_FILE_SAFETENSORS = 1 << 2,
    DN_FILE_GGUF = 1 << 3,
    DN_FILE_ONNX = 1 << 4,
    DN_FILE_PICTURE = 1 << 5,
    DN_FILE_JSON = 1 << 6,
    DN_FILE_OTHER = 1 << 7, /* What people bring by mistake, such as a web page or an empty file. */
} dn_file_kind;

enum { DN_FILE_WEIGHTS = DN_FILE_ZIP | DN_FILE_SAFETENSORS | DN_FILE_GGUF };

dn_file_kind dn_file_identify(dn_bytes file);

/* Fail, saying what it is: for a Git LFS pointer or its like; for that, or a file of a known kind
 * that is not in the set, which `expected` puts in words. */
dunnage_status dn_file_check_pointer(dn_bytes file);
dunnage_status dn_file_check_kind(dn_bytes file, unsigned kinds, const char *expected);

/* ---- Weights files ---- */

/* One file from memory, which must outlive the weights. */
dunnage_status dn_weights_parse(dn_bytes file, dunnage_weights **weights);

/* A tensor of an element type, in memory of its own. */
dunnage_status dn_weights_read_array(const dunnage_weights *weights, const char *name,
                                     dn_ndarray *array);

/* ---- Listing an ONNX file, also one with types that the library lacks ---- */

typedef enum dn_model_role { DN_MODEL_INPUT, DN_MODEL_OUTPUT, DN_MODEL_INITIALIZER } dn_model_role;

typedef struct dn_model_entry {
    dn_model_role role; /* An input that has an initializer is only the latter. */
    dn_bytes name;
    const char *type;
    int rank;                              /* -1 if it is not given, or is above the limit. */
    int64_t shape[DN_NDARRAY_MAX_RANK];    /* Negative for an extent that is not fixed, */
    dn_bytes symbols[DN_NDARRAY_MAX_RANK]; /* which may have a name. */
    uint64_t byte_count;                   /* Of an initializer. */
    bool supported;
} dn_model_entry;

typedef void dn_model_visitor(void *context, const dn_model_entry *entry);

/* External data is not opened. Fails if the file is damaged in a part that an output needs. */
dunnage_status dn_model_list(dn_bytes file, dn_model_visitor *visit, void *context);

#endif
