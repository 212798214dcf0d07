/* A short transform is one product with its matrix. A longer one is split into short ones by Cooley
 * and Tukey's method, and one whose length has no small factor becomes a convolution by
 * Bluestein's. */
#include "formats/onnx/fourier.h"

#include <math.h>

enum {
    MOST_DIRECT_PRODUCTS = 512, /* For each sample. Splitting costs about as much. */
    USUAL_RADIX = 32,
    LARGEST_RADIX = 256,
};

typedef struct phasor {
    double real, imaginary;
} phasor;

/* e^(2πi × part / whole). Quarter turns are exact, so that a real signal's first bin is real. */
static phasor turn(int64_t part, int64_t whole)
{
    static const phasor quarters[] = {{1, 0}, {0, 1}, {-1, 0}, {0, -1}};
    part = (part % whole + whole) % whole;
    if (4 * part % whole == 0)
        return quarters[4 * part / whole];
    const double angle = 2 * M_PI * (double)part / (double)whole;
    return (phasor){cos(angle), sin(angle)};
}

static dunnage_tensor *transform_directly(dn_import *node, dunnage_tensor *x, int64_t bins,
                                          dn_fourier_direction direction)
{
    const dn_import_type type = dn_import_type_of(x);
    const int64_t length = type.shape[1], parts = type.shape[2];
    dn_ndarray *circle = dn_import_array(node, DUNNAGE_FLOAT64, DUNNAGE_LIST(length, 2));
    dn_ndarray *matrix =
        dn_import_array(node, DUNNAGE_FLOAT64, DUNNAGE_LIST(length * parts, bins * 2));
    if (!x || !circle || !matrix)
        return NULL;
    phasor *roots = circle->owned, *rows = matrix->owned;
    for (int64_t i = 0; i < length; i++)
        roots[i] = turn(direction * i, length);
    for (int64_t i = 0; i < length; i++) {
        for (int64_t bin = 0; bin < bins; bin++) {
            const phasor root = rows[i * parts * bins + bin] = roots[i * bin % length];
            if (parts == 2)
                rows[(2 * i + 1) * bins + bin] = (phasor){-root.imaginary, root.real};
        }
    }
    x = dn_import_matmul(node, DN_RESHAPE(node, x, type.shape[0], length * parts),
                         dn_import_table(node, matrix, type.dtype));
    return DN_RESHAPE(node, x, type.shape[0], bins, 2);
}

/* The last axis of each holds the parts of a number. `x` may be real. */
static dunnage_tensor *multiply(dn_import *node, dunnage_tensor *x, dunnage_tensor *factors)
{
    const dn_import_type type = dn_import_type_of(x);
    if (!x || type.shape[type.rank - 1] == 1)
        return DN_APPLY(node, x, MULTIPLY, factors);
    /* −1 and 1 */
    dunnage_tensor *signs = dn_import_cast(node, dn_import_count(node, 2), type.dtype);
    signs = DN_APPLY(node, DN_APPLY(node, signs, MULTIPLY, 2), SUBTRACT, 1);
    dunnage_tensor *swapped = DN_VIEW(node, dunnage_tensor_flip, factors, DUNNAGE_LIST(-1));
    swapped = DN_APPLY(node, swapped, MULTIPLY, signs);
    dunnage_tensor *y = DN_APPLY(node, dn_import_slice(node, x, -1, 1, 2), MULTIPLY, swapped);
    return DN_APPLY(node, DN_APPLY(node, dn_import_slice(node, x, -1, 0, 1), MULTIPLY, factors),
                    ADD, y);
}

/* With a signal as a matrix of `radix` rows: transforms its columns, turns each element, transforms
 * its rows, and reads it by columns. */
static dunnage_tensor *transform_in_parts(dn_import *node, dunnage_tensor *x, int64_t radix,
                                          dn_fourier_direction direction)
{
    const dn_import_type type = dn_import_type_of(x);
    const int64_t signals = type.shape[0], length = type.shape[1], rest = length / radix;
    dn_ndarray *turns = dn_import_array(node, DUNNAGE_FLOAT64, DUNNAGE_LIST(rest, radix, 2));
    for (int64_t i = 0; turns && i < length; i++)
        ((phasor *)turns->owned)[i] = turn(direction * (i / radix) * (i % radix), length);

    x = DN_PERMUTE(node, DN_RESHAPE(node, x, signals, radix, rest, type.shape[2]), 0, 2, 1, 3);
    x = transform_directly(node, DN_RESHAPE(node, x, signals * rest, radix, type.shape[2]), radix,
                           direction);
    x = multiply(node, DN_RESHAPE(node, x, signals, rest, radix, 2),
                 dn_import_table(node, turns, type.dtype));
    x = DN_RESHAPE(node, DN_PERMUTE(node, x, 0, 2, 1, 3), signals * radix, rest, 2);
    x = DN_RESHAPE(node, dn_fourier_transform(node, x, rest, direction), signals, radix, rest, 2);
    return DN_RESHAPE(node, DN_PERMUTE(node, x, 0, 2, 1, 3), signals, length, 2);
}

/* Since 2jk is j² + k² − (k − j)², the transform is a convolution with a chirp, between two
 * products with its conjugate. A convolution can be padded to a length that splits well. */
static dunnage_tensor *transform_by_chirp(dn_import *node, dunnage_tensor *x,
                                          dn_fourier_direction direction)
{
    const dn_import_type type = dn_import_type_of(x);
    const int64_t length = type.shape[1];
    int64_t padded = 1;
    while (padded < 2 * length - 1)
        padded *= 2;
    dn_ndarray *outer = dn_import_array(node, DUNNAGE_FLOAT64, DUNNAGE_LIST(length, 2));
    dn_ndarray *inner = dn_import_array(node, DUNNAGE_FLOAT64, DUNNAGE_LIST(1, padded, 2));
    for (int64_t i = 0; outer && inner && i < length; i++) {
        phasor *conjugates = outer->owned, *chirp = inner->owned;
        const phasor z = conjugates[i] = turn(direction * i * i, 2 * length);
        chirp[i] = chirp[(padded - i) % padded] =
            (phasor){z.real / (double)padded, -z.imaginary / (double)padded};
    }
    dunnage_tensor *conjugates = dn_import_table(node, outer, type.dtype);
    dunnage_tensor *response = dn_fourier_transform(node, dn_import_table(node, inner, type.dtype),
                                                    padded, DN_FOURIER_FORWARD);
    x = dn_import_pad_axis(node, multiply(node, x, conjugates), 1, 0, padded - length);
    x = multiply(node, dn_fourier_transform(node, x, padded, DN_FOURIER_FORWARD), response);
    return multiply(node, dn_fourier_transform(node, x, length, DN_FOURIER_BACKWARD), conjugates);
}

/* The largest factor up to the usual radix, or else the smallest above it; 0 if that is too large.
 */
static int64_t choose_radix(int64_t length)
{
    int64_t radix = 0;
    for (int64_t factor = 2; factor <= (radix ? USUAL_RADIX : LARGEST_RADIX); factor++)
        radix = length % factor == 0 ? factor : radix;
    return radix;
}

dunnage_tensor *dn_fourier_transform(dn_import *node, dunnage_tensor *x, int64_t bins,
                                     dn_fourier_direction direction)
{
    if (node->status)
        return NULL;
    const int64_t length = dunnage_tensor_shape(x)[1], parts = dunnage_tensor_shape(x)[2];
    const int64_t radix = choose_radix(length);
    if (2 * bins * parts <= MOST_DIRECT_PRODUCTS || radix == length)
        return transform_directly(node, x, bins, direction);
    x = radix ? transform_in_parts(node, x, radix, direction)
              : transform_by_chirp(node, x, direction);
    return dn_import_slice(node, x, 1, 0, bins);
}
