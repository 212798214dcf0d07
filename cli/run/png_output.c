/* An output as a picture: the way back from what pictures.c and normalise.c do to an input. */
#include "run.h"

#include <math.h>

typedef struct output_view {
    const dn_ndarray *array;
    int64_t width, channels;
    int64_t pixel_stride, channel_stride;
    double scale[3], bias[3]; /* To 0 to 255. */
} output_view;

bool run_is_picture(const dn_ndarray *array)
{
    if (array->count == 0 || (array->rank != 3 && (array->rank != 4 || array->shape[0] != 1)))
        return false;
    const int64_t *last = array->shape + array->rank - 3;
    return picture_is_channel_count(last[0]) || picture_is_channel_count(last[2]);
}

/* A picture that is one or three pixels high or wide fits both layouts, so the inputs' decides. */
static bool has_channels_last(const run_samples *samples, const int64_t *shape)
{
    if (picture_is_channel_count(shape[0]) != picture_is_channel_count(shape[2]))
        return picture_is_channel_count(shape[2]);
    for (size_t i = 0; i < samples->binding_count; i++) {
        if (run_takes_channels_last(&samples->bindings[i].port))
            return true;
    }
    return false;
}

static void make_row(const void *context, int64_t y, uint8_t *row)
{
    const output_view *view = context;
    for (int64_t pixel = y * view->width; pixel < (y + 1) * view->width; pixel++) {
        for (int channel = 0; channel < view->channels; channel++) {
            const int64_t index = pixel * view->pixel_stride + channel * view->channel_stride;
            const double value =
                dn_ndarray_real(view->array, index) * view->scale[channel] + view->bias[channel];
            *row++ = value >= 255 ? 255 : value > 0 ? (uint8_t)lrint(value) : 0; /* NaN is 0. */
        }
    }
}

int run_write_png(const run_session *session, const char *path, const dn_ndarray *array)
{
    const int64_t *shape = array->shape + array->rank - 3;
    const bool last = has_channels_last(&session->samples, shape);
    const int64_t height = shape[!last], width = shape[1 + !last], channels = shape[last ? 2 : 0];
    output_view view = {
        .array = array,
        .width = width,
        .channels = channels,
        .pixel_stride = last ? channels : 1,
        .channel_stride = last ? 1 : height * width,
    };

    /* Integers are bytes already, as a uint8 input is. */
    const run_picture_settings *settings = &session->settings.picture;
    const char kind = dn_dtype_kind(array->dtype);
    for (int channel = 0; channel < channels; channel++) {
        view.scale[channel] = kind == 'b' ? 255 : 1;
        if (kind == 'f') {
            view.scale[channel] = 255 * run_for_channel(settings->deviation, channels, channel);
            view.bias[channel] = 255 * run_for_channel(settings->mean, channels, channel);
        }
    }
    return picture_write_png(path, &(picture_rows){width, height, (int)channels, make_row, &view});
}
