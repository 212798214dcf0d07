/* What every other header needs: statuses, element types, handles and the API's conventions.
 *
 * - A call that can fail returns a status and leaves a message for dunnage_error_message(). It then
 *   changes none of its outputs. The library never aborts and never prints. A call that returns no
 *   status checks nothing, and needs a valid handle.
 * - Unless its comment says otherwise, a call waits for no work on the device, and is done with the
 *   arrays, structs and text that it was given when it returns.
 * - A handle that arrives through a `**` parameter is the caller's to release; one that is a
 *   function's return value is borrowed, unless the comment says otherwise. Objects keep alive what
 *   they need, so handles can be released in any order. Releasing NULL is harmless.
 * - A call that enqueues work takes the queue first. A count comes before its array, and outputs
 *   come last. A negative axis counts from the last.
 * - Options start with their own size: write them with DUNNAGE_OPTIONS. Zero means the default, and
 *   NULL means all defaults.
 * - Every struct with a `struct_size` may gain fields. The caller sets the size, also of a struct
 *   that the library fills, and in an array the first one's is the stride. Other structs never
 *   change. Every enum may gain values.
 */
#ifndef DUNNAGE_CORE_H
#define DUNNAGE_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Of these headers. dunnage_version() gives the library's. */
#define DUNNAGE_VERSION_MAJOR 0
#define DUNNAGE_VERSION_MINOR 2
#define DUNNAGE_VERSION_PATCH 0

#ifdef __cplusplus
#define DUNNAGE_API extern "C" __attribute__((visibility("default")))
#else
#define DUNNAGE_API extern __attribute__((visibility("default")))
#endif

/* These two are for C alone: in C++ a compound literal does not last to the end of its block. */
#ifndef __cplusplus

/* A pointer to options with their size filled in:
 * DUNNAGE_OPTIONS(dunnage_device_options, .threads = 4) */
#define DUNNAGE_OPTIONS(type, ...) (&(type){.struct_size = sizeof(type), __VA_ARGS__})

/* The two arguments of a shape or another list of integers, count and pointer:
 * DUNNAGE_LIST(1, 3, 224, 224) */
#define DUNNAGE_LIST(...)                                                                          \
    (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), ((const int64_t[]){__VA_ARGS__})

#endif

typedef struct dunnage_device dunnage_device;
typedef struct dunnage_queue dunnage_queue;
typedef struct dunnage_tensor dunnage_tensor;

typedef enum dunnage_status {
    DUNNAGE_OK = 0,
    DUNNAGE_INVALID_ARGUMENT = 1,
    DUNNAGE_UNSUPPORTED = 2,  /* Valid, but past what the library or the device can do. */
    DUNNAGE_OUT_OF_RANGE = 3, /* An index or an axis. */
    DUNNAGE_OUT_OF_MEMORY = 4,
    DUNNAGE_IO_ERROR = 5, /* A file cannot be opened, read or written. */
    DUNNAGE_BAD_FILE = 6, /* Its content is not what it should be. */
    DUNNAGE_NO_DEVICE = 7,
    DUNNAGE_DEVICE_LOST = 8, /* The only permanent failure. */
    DUNNAGE_TIMEOUT = 9,
} dunnage_status;

typedef enum dunnage_dtype {
    DUNNAGE_DTYPE_DEFAULT = 0, /* In options only: the call says what it then takes. */
    DUNNAGE_BOOL = 1,          /* One byte, 0 or 1. */
    DUNNAGE_INT4 = 2,          /* Two to a byte, the first in the low nibble. */
    DUNNAGE_UINT4 = 3,
    DUNNAGE_INT8 = 4,
    DUNNAGE_UINT8 = 5,
    DUNNAGE_INT16 = 6,
    DUNNAGE_UINT16 = 7,
    DUNNAGE_INT32 = 8,
    DUNNAGE_UINT32 = 9,
    DUNNAGE_INT64 = 10,
    DUNNAGE_UINT64 = 11,
    DUNNAGE_FLOAT8_E4M3FN = 12,
    DUNNAGE_FLOAT8_E5M2 = 13,
    DUNNAGE_FLOAT16 = 14,
    DUNNAGE_BFLOAT16 = 15,
    DUNNAGE_FLOAT32 = 16,
    DUNNAGE_FLOAT64 = 17,
} dunnage_dtype;

/* A number that an op converts to its tensor's type. A double cannot hold every 64-bit integer, so
 * such values can be given exactly. Zero-initialised, it is 0. */
typedef struct dunnage_scalar {
    dunnage_dtype dtype; /* DUNNAGE_INT64 or DUNNAGE_UINT64; anything else selects `real`. */
    union {
        double real;
        int64_t integer;
        uint64_t unsigned_integer;
    };
} dunnage_scalar;

static inline dunnage_scalar dunnage_real(double value)
{
    const dunnage_scalar scalar = {DUNNAGE_FLOAT64, {value}};
    return scalar;
}

static inline dunnage_scalar dunnage_integer(int64_t value)
{
    dunnage_scalar scalar = {DUNNAGE_INT64, {0}};
    scalar.integer = value;
    return scalar;
}

/* An input or an output of a program or a stream. */
typedef struct dunnage_port {
    size_t struct_size;
    const char *name;
    dunnage_dtype dtype;
    int rank;
    const int64_t *shape;
} dunnage_port;

/* The library's version, as "major.minor.patch". */
DUNNAGE_API const char *dunnage_version(void);

/* One line on the calling thread's last failure. Valid until that thread's next call. */
DUNNAGE_API const char *dunnage_error_message(void);

/* NumPy's name for the type, such as "float32"; "unknown" for a value that is no type. */
DUNNAGE_API const char *dunnage_dtype_name(dunnage_dtype dtype);

/* The bits in one element; 0 for a value that is no type. */
DUNNAGE_API int dunnage_dtype_bits(dunnage_dtype dtype);

#endif
