/* Fourier transforms, their windows, and the mel filters. */
#include "base/integer.h"
#include "formats/onnx/fourier.h"

#include <inttypes.h>
#include <math.h>

/* Fails unless the last axis holds real or complex numbers. */
static bool expect_signal(dn_import *node, const dn_import_type *type)
{
    const int64_t parts = type->rank >= 2 ? type->shape[type->rank - 1] : 0;
    return DN_EXPECT(node, parts == 1 || parts == 2,
                     "the signal has shape %s; expected an axis of time, and a last one of 1 or 2",
                     dn_shape_text(type->rank, type->shape).text);
}

static bool expect_length(dn_import *node, int64_t length)
{
    enum { LONGEST = 1 << 22 };
    if (length > LONGEST)
        dn_import_refuse(node, "a transform of more than 2^22 samples");
    return DN_EXPECT(node, length > 0, "the transform's length is %" PRId64 "; expected 1 or more",
                     length);
}

/* The real signals of half spectra. Each bin that has a mirror image counts twice in its place. */
static dunnage_tensor *invert_halves(dn_import *node, dunnage_tensor *x, int64_t length)
{
    const dn_import_type type = dn_import_type_of(x);
    dn_ndarray *shares = dn_import_array(node, DUNNAGE_FLOAT64, DUNNAGE_LIST(type.shape[1], 1));
    for (int64_t bin = 0; shares && bin < shares->count; bin++)
        ((double *)shares->owned)[bin] = bin == 0 || 2 * bin == length ? 1 : 2;
    x = DN_APPLY(node, x, MULTIPLY, dn_import_table(node, shares, type.dtype));
    x = dn_import_pad_axis(node, x, 1, 0, length - type.shape[1]);
    return dn_import_slice(node, dn_fourier_transform(node, x, length, DN_FOURIER_BACKWARD), 2, 0,
                           1);
}

static int read_signal_axis(dn_import *node, int rank)
{
    const int64_t given = node->opset < 20               ? dn_import_int(node, "axis", 1)
                          : dn_import_has_input(node, 2) ? dn_import_scalar_input(node, 2).integer
                                                         : -2;
    const int axis = dn_import_axis(node, given, rank);
    (void)DN_EXPECT(node, axis < rank - 1,
                    "the last axis holds the parts of a number, not a signal");
    return axis;
}

static dunnage_tensor *import_dft(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0);
    dn_import_type type = dn_import_type_of(x);
    if (!expect_signal(node, &type))
        return NULL;
    const int axis = read_signal_axis(node, type.rank), last = type.rank - 1;
    const bool inverse = dn_import_int(node, "inverse", 0);
    const bool onesided = dn_import_int(node, "onesided", 0), from_half = onesided && inverse;
    const int64_t given = type.shape[axis], parts = type.shape[last];
    const int64_t length = dn_import_has_input(node, 1)
                               ? dn_import_extent_input(node, 1, "dft_length", 1)
                           : from_half ? 2 * (given - 1)
                                       : given;
    if (!expect_length(node, length) ||
        !DN_EXPECT(node, !onesided || parts == 1 + inverse, "a onesided %s takes %s numbers",
                   inverse ? "inverse" : "transform", inverse ? "complex" : "real"))
        return NULL;

    x = dn_import_move_axis(node, x, axis, last - 1);
    type = dn_import_type_of(x);
    x = DN_RESHAPE(node, x, dn_import_product(&type, 0, last - 1), given, parts);
    x = dn_import_pad_axis(node, x, 1, 0, (from_half ? length / 2 + 1 : length) - given);
    x = from_half ? invert_halves(node, x, length)
                  : dn_fourier_transform(node, x, onesided ? length / 2 + 1 : length,
                                         inverse ? DN_FOURIER_BACKWARD : DN_FOURIER_FORWARD);
    x = dn_import_narrow(node, inverse ? DN_APPLY(node, x, DIVIDE, length) : x);
    type.shape[last - 1] = dn_import_type_of(x).shape[1];
    type.shape[last] = from_half ? 1 : 2;
    return dn_import_move_axis(node, DN_OP(node, dunnage_op_reshape, x, type.rank, type.shape),
                               last - 1, axis);
}

/* A view of [batch, frames, length, parts], whose frames overlap. */
static dunnage_tensor *frames_of(dn_import *node, const dunnage_tensor *signal, int64_t length,
                                 int64_t step)
{
    const int64_t *shape = dunnage_tensor_shape(signal), *own = dunnage_tensor_strides(signal);
    const int64_t frames = (shape[1] - length) / step + 1;
    const int64_t strides[] = {own[0], frames > 1 ? own[1] * step : 0, own[1], own[2]};
    return DN_VIEW(node, dunnage_tensor_restride, signal,
                   DUNNAGE_LIST(shape[0], frames, length, shape[2]), strides,
                   dunnage_tensor_offset(signal));
}

/* Exporters write a phase as atan(imaginary / real), turned by π to the side that `imaginary > 0`
 * chooses. That is NaN for a bin whose terms happen to cancel, and −π for a negative real bin,
 * where the model was trained with π. A positive trace of the first bin, far below any rounding,
 * changes only such zeros. */
static dunnage_tensor *without_zeros(dn_import *node, dunnage_tensor *spectra)
{
    dunnage_tensor *sums = dn_import_slice(node, dn_import_slice(node, spectra, 1, 0, 1), 2, 0, 1);
    dunnage_tensor *trace = DN_APPLY(node, dn_import_abs(node, sums), MULTIPLY, 0x1p-60);
    return DN_APPLY(node, spectra, ADD, trace);
}

static dunnage_tensor *import_stft(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0);
    dunnage_tensor *window = dn_import_has_input(node, 2) ? dn_import_wide_input(node, 2) : NULL;
    /* PyTorch's exporter leaves out the last axis of a real signal. */
    x = dn_import_type_of(x).rank == 2 ? dn_import_add_axis(node, x, 2) : x;
    const dn_import_type type = dn_import_type_of(x);
    const int64_t step = dn_import_extent_input(node, 1, "frame_step", 1);
    const int64_t length = dn_import_has_input(node, 3)
                               ? dn_import_extent_input(node, 3, "frame_length", 1)
                           : window ? dn_import_type_of(window).shape[0]
                                    : type.shape[1];
    const bool onesided = dn_import_int(node, "onesided", 1);
    if (!dn_import_expect_rank(node, x, "the signal", 3) || !expect_signal(node, &type) ||
        !expect_length(node, length) ||
        (window && !dn_import_expect_shape(node, window, "the window", 1, &length)) ||
        !DN_EXPECT(node, length <= type.shape[1],
                   "a frame of %" PRId64 " is longer than the signal of %" PRId64, length,
                   type.shape[1]) ||
        !DN_EXPECT(node, !onesided || type.shape[2] == 1,
                   "a onesided transform takes real numbers"))
        return NULL;

    x = frames_of(node, x, length, step);
    const int64_t frames = dn_import_type_of(x).shape[1], bins = onesided ? length / 2 + 1 : length;
    x = window ? DN_APPLY(node, x, MULTIPLY, dn_import_add_axis(node, window, 1)) : x;
    x = DN_RESHAPE(node, x, type.shape[0] * frames, length, type.shape[2]);
    x = without_zeros(node, dn_fourier_transform(node, x, bins, DN_FOURIER_FORWARD));
    return DN_RESHAPE(node, dn_import_narrow(node, x), type.shape[0], frames, bins, 2);
}

static dunnage_tensor *in_output_type(dn_import *node, dn_ndarray *array)
{
    const dunnage_dtype dtype = dn_import_dtype(node, "output_datatype");
    return dn_import_table(node, array, dtype ? dtype : DUNNAGE_FLOAT32);
}

enum { HANN, HAMMING, BLACKMAN };

/* a − b cos(θ) + c cos(2θ), over one turn. */
static dunnage_tensor *import_cosine_window(dn_import *node)
{
    static const double coefficients[][3] = {
        [HANN] = {0.5, 0.5}, [HAMMING] = {25.0 / 46, 21.0 / 46}, [BLACKMAN] = {0.42, 0.5, 0.08}};
    const double *fixed = coefficients[node->variant];
    const bool chosen = node->variant == HAMMING && node->opset >= 29;
    const double a = chosen ? dn_import_float(node, "alpha", 0.54F) : fixed[0];
    const double b = chosen ? dn_import_float(node, "beta", 0.46F) : fixed[1], c = fixed[2];
    const int64_t size = dn_import_extent_input(node, 0, "size", 0);
    const int64_t period = size - !dn_import_int(node, "periodic", 1);
    dn_ndarray *window = dn_import_array(node, DUNNAGE_FLOAT64, 1, &size);
    for (int64_t i = 0; window && i < size; i++) {
        /* A symmetric window of one element is its own middle. */
        const double cosine = period ? cos(2 * M_PI * (double)i / (double)period) : -1;
        ((double *)window->owned)[i] = a - b * cosine + c * (2 * cosine * cosine - 1);
    }
    return in_output_type(node, window);
}

/* In mels, but for their factor. */
static double read_pitch(dn_import *node, uint32_t index, const char *name)
{
    const dn_ndarray *array = dn_import_host_input(node, index);
    const double hertz = array && array->count == 1 ? dn_ndarray_real(array, 0) : NAN;
    return DN_EXPECT(node, hertz >= 0 && isfinite(hertz), "%s is not one frequency", name)
               ? log1p(hertz / 700)
               : 0;
}

/* Triangles whose corners are whole bins, spaced as ONNX's own tests have them. */
static dunnage_tensor *import_mel_weight_matrix(dn_import *node)
{
    const int64_t bands = dn_import_extent_input(node, 0, "num_mel_bins", 0);
    const int64_t length = dn_import_extent_input(node, 1, "dft_length", 1), bins = length / 2 + 1;
    const int64_t rate = dn_import_extent_input(node, 2, "sample_rate", 1);
    const double lowest = read_pitch(node, 3, "lower_edge_hertz");
    const double step = (read_pitch(node, 4, "upper_edge_hertz") - lowest) / (double)(bands + 2);
    (void)DN_EXPECT(node, step >= 0, "upper_edge_hertz is below lower_edge_hertz");
    dn_ndarray *matrix = dn_import_array(node, DUNNAGE_FLOAT64, DUNNAGE_LIST(bins, bands));
    for (int64_t band = 0; matrix && band < bands; band++) {
        double corners[3], *column = (double *)matrix->owned + band;
        for (int i = 0; i < 3; i++)
            corners[i] = floor(700 * expm1(lowest + step * (double)(band + i)) *
                               (double)(length + 1) / (double)rate);
        if (!DN_EXPECT(node, corners[1] < (double)bins && corners[2] <= (double)bins,
                       "upper_edge_hertz is above half of sample_rate"))
            return NULL;
        const int64_t left = (int64_t)corners[0], peak = (int64_t)corners[1];
        const int64_t right = (int64_t)corners[2];
        for (int64_t bin = left; bin < right; bin++)
            column[bin * bands] = bin < peak ? (double)(bin - left) / (double)(peak - left)
                                             : (double)(right - bin) / (double)(right - peak);
        column[peak * bands] = 1;
    }
    return in_output_type(node, matrix);
}

const dn_onnx_op dn_onnx_signal_ops[] = {
    {"DFT", import_dft, .host_operands = DN_OPERAND(1) | DN_OPERAND(2)},
    {"STFT", import_stft, .host_operands = DN_OPERAND(1) | DN_OPERAND(3)},
    {"HannWindow", import_cosine_window, HANN, .host_operands = DN_OPERAND(0)},
    {"HammingWindow", import_cosine_window, HAMMING, .host_operands = DN_OPERAND(0)},
    {"BlackmanWindow", import_cosine_window, BLACKMAN, .host_operands = DN_OPERAND(0)},
    {"MelWeightMatrix", import_mel_weight_matrix, .host_operands = UINT32_MAX},
    {0},
};
