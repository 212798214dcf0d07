/* The discrete Fourier transform, as matrix products. */
#ifndef DN_FORMATS_ONNX_FOURIER_H
#define DN_FORMATS_ONNX_FOURIER_H

#include "formats/onnx/formulas.h"

typedef enum dn_fourier_direction {
    DN_FOURIER_FORWARD = -1, /* The sign of the exponent. */
    DN_FOURIER_BACKWARD = 1,
} dn_fourier_direction;

/* From float32 or float64 [signals, length, 1 or 2], real or complex, to the first bins of their
 * spectra: [signals, bins, 2]. Neither direction is scaled. Time grows as length × log(length). */
dunnage_tensor *dn_fourier_transform(dn_import *node, dunnage_tensor *x, int64_t bins,
                                     dn_fourier_direction direction);

#endif
