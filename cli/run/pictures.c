/* A picture as a model's input: sized on the host, sent as bytes, and finished on the device. */
#include "picture/picture.h"
#include "run.h"

#include <stdlib.h>

static bool is_channel_count(int64_t extent)
{
    return extent == 1 || extent == 3;
}

static bool is_float(dunnage_dtype dtype)
{
    return dn_dtype_kind(dtype) == 'f' && dunnage_dtype_bits(dtype) >= 16;
}

/* Sets `shape` to the input's height, width and channels, with -1 for those that are open. */
static bool find_layout(const dunnage_model_port *port, bool *channels_last, int64_t *shape)
{
    static const int64_t unknown[3] = {-1, -1, -1};
    if (port->rank != -1 && port->rank != 3 && (port->rank != 4 || port->shape[0] > 1))
        return false;
    const int64_t *last = port->rank < 0 ? unknown : port->shape + port->rank - 3;
    *channels_last = !is_channel_count(last[0]) && is_channel_count(last[2]);
    for (int axis = 0; axis < 3; axis++)
        shape[axis] = last[*channels_last ? axis : (axis + 1) % 3];
    if (shape[2] < 0)
        shape[2] = 3;
    return is_channel_count(shape[2]) && shape[0] != 0 && shape[1] != 0;
}

static int fit(const char *path, const picture *image, const run_picture_settings *settings,
               int64_t *shape, dn_ndarray *bytes)
{
    if (shape[0] < 0)
        shape[0] = settings->height ? settings->height : image->height;
    if (shape[1] < 0)
        shape[1] = settings->width ? settings->width : image->width;
    if (picture_check_size(path, (uint64_t)shape[1], (uint64_t)shape[0], UINT64_MAX))
        return CLI_FAILURE;
    if (dn_ndarray_create(DUNNAGE_UINT8, 3, shape, bytes))
        return cli_fail_library();
    return picture_resample(image, settings->crop, bytes);
}

int run_load_picture(const char *path, const dunnage_model_port *port,
                     const run_picture_settings *settings, run_input *input,
                     dunnage_model_input *argument)
{
    int64_t shape[3];
    if (!find_layout(port, &input->channels_last, shape) || port->shaping)
        return cli_fail("%s is a picture, but input '%s' does not have the shape of one: "
                        "[1, C, H, W] or [1, H, W, C], with 1 or 3 channels",
                        path, port->name);
    if (!is_float(port->dtype) && port->dtype != DUNNAGE_UINT8)
        return cli_fail("%s is a picture, but input '%s' takes %s, not floats or uint8", path,
                        port->name, dunnage_dtype_name(port->dtype));

    const dn_bytes content = {input->file.data, input->file.size};
    picture image = {0};
    int status = picture_is_png(content) ? picture_decode_png(path, content, &image)
                                         : picture_decode_jpeg(path, content, &image);
    if (!status)
        status = fit(path, &image, settings, shape, &input->array);
    free(image.pixels);

    input->picture_shape[0] = 1;
    for (int axis = 0; axis < 3; axis++)
        input->picture_shape[1 + (input->channels_last ? axis : (axis + 1) % 3)] = shape[axis];
    argument->dtype = port->dtype;
    argument->rank = port->rank == 3 ? 3 : 4;
    argument->shape = input->picture_shape + 4 - argument->rank;
    return status;
}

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

/* A grey input takes the average of the three. */
static double for_channel(const float *values, int64_t channels, int channel)
{
    return channels == 1 ? ((double)values[0] + values[1] + values[2]) / 3 : values[channel];
}

dunnage_status run_normaliser_init(dunnage_queue *queue, const run_picture_settings *settings,
                                   const run_input *input, dunnage_dtype dtype,
                                   run_normaliser *normaliser)
{
    *normaliser = (run_normaliser){.channels_last = input->channels_last};
    const int64_t channels = input->array.shape[2];
    float scale[3] = {1, 1, 1}, bias[3] = {0};
    for (int channel = 0; is_float(dtype) && channel < channels; channel++) {
        const double deviation = for_channel(settings->deviation, channels, channel);
        scale[channel] = (float)(1 / (255 * deviation));
        bias[channel] = (float)(-for_channel(settings->mean, channels, channel) / deviation);
    }
    const dunnage_status status = upload_per_channel(queue, input, scale, &normaliser->scale);
    return status ? status : upload_per_channel(queue, input, bias, &normaliser->bias);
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
