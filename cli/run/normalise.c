/* From a picture's bytes to a model's layout, type and range: on the device, or else on the host.
 */
#include "run.h"

#include <string.h>

enum { BYTE_VALUES = 256 };

double run_for_channel(const float *values, int64_t channels, int channel)
{
    return channels == 1 ? ((double)values[0] + values[1] + values[2]) / 3 : values[channel];
}

typedef struct channel_factors {
    float scale[3], bias[3];
} channel_factors;

static channel_factors factors_of(const run_picture_settings *settings, int64_t channels,
                                  dunnage_dtype dtype)
{
    channel_factors factors = {.scale = {1, 1, 1}};
    for (int channel = 0; dtype != DUNNAGE_UINT8 && channel < channels; channel++) {
        const double deviation = run_for_channel(settings->deviation, channels, channel);
        factors.scale[channel] = (float)(1 / (255 * deviation));
        factors.bias[channel] =
            (float)(-run_for_channel(settings->mean, channels, channel) / deviation);
    }
    return factors;
}

/* ---- On the device ---- */

static dunnage_status upload_per_channel(dunnage_queue *queue, const run_input *input,
                                         const float *values, dunnage_tensor **tensor)
{
    const int64_t shape[] = {input->array.shape[2], 1, 1};
    const dunnage_status status =
        dunnage_tensor_create(dunnage_queue_device(queue), DUNNAGE_FLOAT32,
                              input->channels_last ? 1 : 3, shape, NULL, tensor);
    return status ? status
                  : dunnage_tensor_write(queue, *tensor, values, (size_t)shape[0] * sizeof *values);
}

dunnage_status run_normaliser_init(dunnage_queue *queue, const run_picture_settings *settings,
                                   const run_input *input, dunnage_dtype dtype,
                                   run_normaliser *normaliser)
{
    *normaliser = (run_normaliser){.channels_last = input->channels_last};
    const channel_factors factors = factors_of(settings, input->array.shape[2], dtype);
    const dunnage_status status =
        upload_per_channel(queue, input, factors.scale, &normaliser->scale);
    return status ? status : upload_per_channel(queue, input, factors.bias, &normaliser->bias);
}

void run_normaliser_free(run_normaliser *normaliser)
{
    dunnage_tensor_release(normaliser->scale);
    dunnage_tensor_release(normaliser->bias);
    *normaliser = (run_normaliser){0};
}

dunnage_status run_normalise(dunnage_queue *queue, const run_normaliser *normaliser,
                             const dunnage_tensor *bytes, dunnage_tensor *input)
{
    static const int64_t unchanged[] = {0, 1, 2}, channels_first[] = {2, 0, 1};
    dunnage_tensor *turned = NULL, *target = NULL;
    dunnage_status status = dunnage_tensor_permute(
        bytes, 3, normaliser->channels_last ? unchanged : channels_first, &turned);
    if (!status)
        status = dunnage_tensor_reshape(input, 3, dunnage_tensor_shape(turned), &target);
    if (!status)
        status = dunnage_op_rescale(queue, turned, normaliser->scale, normaliser->bias,
                                    dunnage_tensor_dtype(input), &target);
    dunnage_tensor_release(turned);
    dunnage_tensor_release(target);
    return status;
}

/* ---- On the host ---- */

static dunnage_status make_immediate(dunnage_dtype dtype, int64_t rows, int64_t columns,
                                     const void *data, dunnage_tensor **tensor)
{
    const dn_ndarray array = {
        .dtype = dtype,
        .rank = 2,
        .shape = {rows, columns},
        .count = rows * columns,
        .data = data,
        .size = (size_t)(rows * columns * dunnage_dtype_bits(dtype) / 8),
    };
    return dn_immediate_tensor_create(&array, tensor);
}

/* What each byte becomes, as [channels, 256]. The device's own op makes it, for the same bits. */
static dunnage_status tabulate(const channel_factors *factors, int64_t channels,
                               dunnage_dtype dtype, void *table)
{
    uint8_t every_byte[3 * BYTE_VALUES];
    for (size_t i = 0; i < sizeof every_byte; i++)
        every_byte[i] = (uint8_t)i;
    dunnage_tensor *bytes = NULL, *scale = NULL, *bias = NULL, *values = NULL;
    dunnage_status status =
        make_immediate(DUNNAGE_UINT8, channels, BYTE_VALUES, every_byte, &bytes);
    if (!status)
        status = make_immediate(DUNNAGE_FLOAT32, channels, 1, factors->scale, &scale);
    if (!status)
        status = make_immediate(DUNNAGE_FLOAT32, channels, 1, factors->bias, &bias);
    if (!status)
        status = dunnage_op_rescale(dn_immediate_queue(), bytes, scale, bias, dtype, &values);
    if (!status)
        status = dn_immediate_tensor_read(values, table);
    dunnage_tensor_release(bytes);
    dunnage_tensor_release(scale);
    dunnage_tensor_release(bias);
    dunnage_tensor_release(values);
    return status;
}

static void look_up(const run_input *input, const uint8_t *table, dn_ndarray *result)
{
    const uint8_t *bytes = input->array.data;
    const size_t channels = (size_t)input->array.shape[2], pixels = input->array.size / channels;
    const size_t size = result->size / input->array.size;
    for (size_t pixel = 0; pixel < pixels; pixel++) {
        for (size_t channel = 0; channel < channels; channel++) {
            const size_t from = pixel * channels + channel;
            const size_t to = input->channels_last ? from : channel * pixels + pixel;
            memcpy((uint8_t *)result->owned + to * size,
                   table + (channel * BYTE_VALUES + bytes[from]) * size, size);
        }
    }
}

static dunnage_status replace_pixels(const run_picture_settings *settings, run_input *input,
                                     dunnage_model_input *argument)
{
    const int64_t channels = input->array.shape[2];
    const channel_factors factors = factors_of(settings, channels, argument->dtype);
    uint8_t table[sizeof(double) * 3 * BYTE_VALUES];
    dn_ndarray result;
    dunnage_status status = tabulate(&factors, channels, argument->dtype, table);
    if (status ||
        (status = dn_ndarray_create(argument->dtype, argument->rank, argument->shape, &result)))
        return status;
    look_up(input, table, &result);
    dn_ndarray_free(&input->array);
    input->array = result;
    input->as_pixels = false;
    argument->data = result.data;
    return DUNNAGE_OK;
}

dunnage_status run_normalise_on_host(const run_picture_settings *settings, run_sample *sample)
{
    dunnage_status status = DUNNAGE_OK;
    for (size_t i = 0; !status && i < sample->count; i++) {
        if (sample->inputs[i].as_pixels)
            status = replace_pixels(settings, &sample->inputs[i], &sample->arguments[i]);
    }
    return status;
}
