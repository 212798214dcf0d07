/* The attributes that say how a window slides, which convolutions and pooling share. */
#ifndef DN_FORMATS_ONNX_WINDOW_H
#define DN_FORMATS_ONNX_WINDOW_H

#include "formats/onnx/import.h"

enum { DN_ONNX_MAX_SPATIAL = 3 };

typedef enum dn_auto_pad {
    DN_PAD_AS_GIVEN,
    DN_PAD_SAME_UPPER,
    DN_PAD_SAME_LOWER,
    DN_PAD_NONE,
} dn_auto_pad;

typedef struct dn_import_window {
    int rank; /* The spatial axes. */
    int64_t extents[DN_ONNX_MAX_SPATIAL];
    int64_t strides[DN_ONNX_MAX_SPATIAL];
    int64_t dilations[DN_ONNX_MAX_SPATIAL];
    int64_t pads[2 * DN_ONNX_MAX_SPATIAL];
    dn_auto_pad auto_pad;
    dunnage_window_options options; /* It points at the lists above. */
} dn_import_window;

/* `weights` is NULL for pooling. True while there has been no failure. */
bool dn_import_read_window(dn_import *node, const dunnage_tensor *x, const dunnage_tensor *weights,
                           dn_import_window *window);

/* An attribute of `count` values from `least` up. If it is absent, `values` stay as they are. */
void dn_import_read_list(dn_import *node, const char *name, int count, int64_t least,
                         int64_t *values);

static inline int64_t dn_import_window_reach(const dn_import_window *window, int axis)
{
    return (window->extents[axis] - 1) * window->dilations[axis] + 1;
}

#endif
