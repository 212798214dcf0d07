/* The layouts that a backend may ask for, for the constant weights of a convolution or a product.
 */
#ifndef DN_BACKEND_WEIGHT_LAYOUT_H
#define DN_BACKEND_WEIGHT_LAYOUT_H

#include "layout/job.h"

typedef enum dn_weight_order {
    DN_WEIGHTS_AS_STORED,    /* No copy is made. */
    DN_WEIGHTS_OUTPUTS_LAST, /* A convolution's, in their shape, with the output channels innermost.
                              */
    DN_WEIGHTS_IN_PANELS,    /* See dn_conv and dn_matmul. Only for weights that have filters. */
} dn_weight_order;

/* Zero-initialised, it leaves the weights as they are. */
typedef struct dn_weight_layout {
    dn_weight_order order;
    int panel;  /* The output channels in one. */
    bool quads; /* Only if DN_QUAD divides the input channels. */
} dn_weight_layout;

/* Sees the weights of a convolution or a product as [groups, output channels, input channels,
 * window...]. False if they are empty, or differ from batch to batch. */
bool dn_job_filters(const dn_job *job, dn_view *filters);

/* The best layout for kernels that compute `panel` output channels at a time. */
dn_weight_layout dn_weight_layout_for_panel(const dn_job *job, int panel);

#endif
