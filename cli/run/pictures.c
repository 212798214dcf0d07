/* A picture as a model's input: turned upright and sized on the host, and still in bytes. */
#include "run.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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
    *channels_last = !picture_is_channel_count(last[0]) && picture_is_channel_count(last[2]);
    for (int axis = 0; axis < 3; axis++)
        shape[axis] = last[*channels_last ? axis : (axis + 1) % 3];
    if (shape[2] < 0)
        shape[2] = 3;
    return picture_is_channel_count(shape[2]) && shape[0] != 0 && shape[1] != 0;
}

bool run_takes_channels_last(const dunnage_model_port *port)
{
    bool channels_last;
    int64_t shape[3];
    return find_layout(port, &channels_last, shape) && channels_last;
}

/* An open side keeps the picture's proportions to the other, which is `given` unless it is open. */
static int64_t open_side(int64_t own, int64_t own_other, int64_t given)
{
    const double scale = given < 0 ? 1 : (double)given / (double)own_other;
    return llround(fmin(fmax((double)own * scale, 1), INT32_MAX));
}

static int fit(const char *path, const picture *image, const run_picture_settings *settings,
               int64_t *shape, run_input *input)
{
    const int64_t height = shape[0], width = shape[1];
    if (height < 0)
        shape[0] =
            settings->height ? settings->height : open_side(image->height, image->width, width);
    if (width < 0)
        shape[1] =
            settings->width ? settings->width : open_side(image->width, image->height, height);
    if (picture_check_size(path, (uint64_t)shape[1], (uint64_t)shape[0], UINT64_MAX))
        return CLI_FAILURE;
    if (dn_ndarray_create(DUNNAGE_UINT8, 3, shape, &input->array))
        return cli_fail_library();
    input->mapping = picture_map(image, settings->fit, settings->crop, shape[1], shape[0]);
    picture_resample(image, &input->mapping, settings->fill, &input->array);
    input->as_pixels = true;
    return CLI_SUCCESS;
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
        status = fit(path, &image, settings, shape, input);
    free(image.pixels);

    input->picture_shape[0] = 1;
    for (int axis = 0; axis < 3; axis++)
        input->picture_shape[1 + (input->channels_last ? axis : (axis + 1) % 3)] = shape[axis];
    argument->dtype = port->dtype;
    argument->rank = port->rank == 3 ? 3 : 4;
    argument->shape = input->picture_shape + 4 - argument->rank;
    return status;
}

/* Of the position in the picture, as offset + scale × the position in the input. */
static double offset_of(const picture_axis *axis)
{
    return axis->start - (double)axis->first * axis->scale;
}

json_t *run_describe_pictures(const run_sample *sample, const run_picture_settings *settings)
{
    json_t *list = NULL;
    for (size_t i = 0; i < sample->count; i++) {
        if (!sample->inputs[i].is_picture)
            continue;
        const picture_axis *x = &sample->inputs[i].mapping.x, *y = &sample->inputs[i].mapping.y;
        const char *name = sample->arguments[i].name;
        list = cli_json_append(
            list ? list : json_array(),
            json_pack("{so ss s[II] s[II] s[ff] s[ff]}", "input", cli_json_text(name, strlen(name)),
                      "fit", picture_fit_names[settings->fit], "size", (json_int_t)x->extent,
                      (json_int_t)y->extent, "input_size", (json_int_t)x->result_extent,
                      (json_int_t)y->result_extent, "scale", x->scale, y->scale, "offset",
                      offset_of(x), offset_of(y)));
    }
    return list;
}
