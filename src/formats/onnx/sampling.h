/* Reads images at coordinates that are computed in each run.
 *
 * The pixels become the rows of a table, and each pixel around a coordinate is one gather of rows,
 * which fuses with its weight and its sum. So sampling holds a copy of the images and the result,
 * whatever the number of neighbours. */
#ifndef DN_FORMATS_ONNX_SAMPLING_H
#define DN_FORMATS_ONNX_SAMPLING_H

#include "formats/onnx/formulas.h"

typedef enum dn_sampling_mode {
    DN_SAMPLE_LINEAR,
    DN_SAMPLE_NEAREST,
    DN_SAMPLE_CUBIC,
} dn_sampling_mode;

/* What lies outside an image. */
typedef enum dn_sampling_border {
    DN_BORDER_ZEROS,
    DN_BORDER_EDGE,
    DN_BORDER_MIRROR,  /* About the outer edge of the last pixel. */
    DN_BORDER_REFLECT, /* About its centre. */
} dn_sampling_border;

typedef struct dn_sampler {
    dn_sampling_mode mode;
    dn_sampling_border border;
    dunnage_binary join; /* Of the weighted pixels: DUNNAGE_ADD, to interpolate. */

    /* Set by dn_sampler_load. */
    int rank;
    int64_t extents[DN_MAX_RANK];
    dunnage_tensor *rows;
} dn_sampler;

/* `images` is [images, spatial axes..., channels]. True while there has been no failure. */
bool dn_sampler_load(dn_import *node, dn_sampler *sampler, dunnage_tensor *images);

/* The points' images are int32, and their coordinates, in pixels, are float32 or float64 for each
 * spatial axis. They broadcast together, and the result has their shape and then the channels. It
 * has the coordinates' type, or the images' in the nearest mode.
 *
 * `weights` scales each point, and the result is joined to `so_far`. Either may be NULL. */
dunnage_tensor *dn_sample(dn_import *node, const dn_sampler *sampler, dunnage_tensor *images,
                          dunnage_tensor *const *coordinates, dunnage_tensor *weights,
                          dunnage_tensor *so_far);

/* Rounded down, as int32. Values beyond ±2³⁰ give that. */
dunnage_tensor *dn_import_floor(dn_import *node, dunnage_tensor *x);

#endif
