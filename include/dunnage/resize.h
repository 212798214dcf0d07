/* Resizing, as ONNX's Resize, whose names these are. For the rules of ops, see move.h. */
#ifndef DUNNAGE_RESIZE_H
#define DUNNAGE_RESIZE_H

#include <dunnage/core.h>

typedef enum dunnage_resize_mode {
    DUNNAGE_RESIZE_NEAREST = 0,
    DUNNAGE_RESIZE_LINEAR = 1,
    DUNNAGE_RESIZE_CUBIC = 2,
} dunnage_resize_mode;

/* Where position i of the result's m lies among the source's n, at a scale s. */
typedef enum dunnage_resize_coordinates {
    DUNNAGE_COORDINATES_HALF_PIXEL = 0,           /* (i + ½) / s − ½ */
    DUNNAGE_COORDINATES_HALF_PIXEL_SYMMETRIC = 1, /* That, plus (n − m / s) / 2. */
    DUNNAGE_COORDINATES_PYTORCH_HALF_PIXEL = 2,   /* As the first, but 0 if m is 1. */
    DUNNAGE_COORDINATES_ALIGN_CORNERS = 3,        /* i × (n − 1) / (m − 1) */
    DUNNAGE_COORDINATES_ASYMMETRIC = 4,           /* i / s */
    DUNNAGE_COORDINATES_TF_HALF_PIXEL_FOR_NN = 5, /* (i + ½) / s */
    DUNNAGE_COORDINATES_TF_CROP_AND_RESIZE = 6,   /* The corners are those of `region`. */
} dunnage_resize_coordinates;

/* Which element is the nearest. */
typedef enum dunnage_resize_rounding {
    DUNNAGE_ROUND_PREFER_FLOOR = 0,
    DUNNAGE_ROUND_PREFER_CEIL = 1,
    DUNNAGE_ROUND_FLOOR = 2,
    DUNNAGE_ROUND_CEIL = 3,
    DUNNAGE_ROUND_BY_SCALE = 4, /* Up on an axis that shrinks, and else down, as in opset 10. */
} dunnage_resize_rounding;

typedef struct dunnage_resize_options {
    size_t struct_size;
    dunnage_resize_mode mode;
    dunnage_resize_coordinates coordinates;
    dunnage_resize_rounding rounding;
    bool antialias;       /* On an axis that shrinks, the filter widens by as much. */
    bool exclude_outside; /* Taps outside the source have no weight. Default: they read its edge. */
    bool has_cubic_slope;
    float cubic_slope; /* Of Keys' filter. Default: −0.75, as PyTorch has; Pillow has −0.5. */
    /* One for each axis, where an extent was rounded from a scale. Default, and for 0: m / n. */
    const double *scales;
    /* For TF_CROP_AND_RESIZE: a start for each axis, and then an end for each, where 0 is the first
     * element and 1 the last. Default: those. What falls outside the source becomes `outside`. */
    const double *region;
    float outside;
} dunnage_resize_options;

/* `shape` has the source's rank, and any of its extents may differ. The nearest mode moves elements
 * of any type, with their quantization. The others compute in float32, or for float64 in that.
 * Integers of up to 16 bits are then rounded to the nearest and saturate; wider ones are cast. A
 * new result is contiguous. An axis may have 2^24 taps in all, and fewer than 2^31 elements. */
DUNNAGE_API dunnage_status dunnage_op_resize(dunnage_queue *queue, const dunnage_tensor *source,
                                             int rank, const int64_t *shape,
                                             const dunnage_resize_options *options,
                                             dunnage_tensor **result);

#endif
