/* Bilinear resampling whose triangle widens as the picture shrinks, so that nothing aliases. */
#include "picture.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct axis_map {
    int64_t extent; /* Of the source. */
    double start, scale;
} axis_map;

/* The source pixels [first, end) that make one pixel of the result. */
typedef struct filter_span {
    int64_t first, end;
    double centre, radius;
} filter_span;

static axis_map map_centred(int64_t extent, int64_t result_extent, double scale)
{
    double start = ((double)extent - (double)result_extent * scale) / 2;
    /* A plain crop starts on a pixel, and so stays sharp. */
    return (axis_map){extent, scale == 1 ? floor(start) : start, scale};
}

static filter_span footprint_of(const axis_map *map, int64_t index)
{
    const double centre = map->start + ((double)index + 0.5) * map->scale - 0.5;
    const double radius = fmax(map->scale, 1);
    return (filter_span){
        .first = (int64_t)fmax(floor(centre - radius) + 1, 0),
        .end = (int64_t)fmin(ceil(centre + radius), (double)map->extent),
        .centre = centre,
        .radius = radius,
    };
}

static float weight_of(const filter_span *area, int64_t position)
{
    return (float)(1 - fabs((double)position - area->centre) / area->radius);
}

/* Returns the sum of the weights. */
static float blend_rows(const picture *image, const filter_span *rows, float *blend)
{
    float total = 0;
    memset(blend, 0, (size_t)(image->width * image->channels) * sizeof *blend);
    for (int64_t y = rows->first; y < rows->end; y++) {
        const float weight = weight_of(rows, y);
        const uint8_t *row = image->corner + y * image->y_stride;
        total += weight;
        for (int64_t x = 0; x < image->width; x++) {
            for (int channel = 0; channel < image->channels; channel++)
                blend[x * image->channels + channel] +=
                    weight * (float)row[x * image->x_stride + channel];
        }
    }
    return total;
}

static void blend_columns(const float *blend, int channels, const filter_span *columns,
                          float divisor, float *colour)
{
    float total = 0;
    for (int64_t x = columns->first; x < columns->end; x++) {
        const float weight = weight_of(columns, x);
        total += weight;
        for (int channel = 0; channel < 3; channel++)
            colour[channel] += weight * blend[x * channels + channel % channels];
    }
    for (int channel = 0; channel < 3; channel++)
        colour[channel] /= total * divisor;
}

int picture_resample(const picture *image, double crop, dn_ndarray *result)
{
    const int64_t height = result->shape[0], width = result->shape[1];
    const double scale =
        crop * fmin((double)image->width / (double)width, (double)image->height / (double)height);
    const axis_map across = map_centred(image->width, width, scale);
    const axis_map down = map_centred(image->height, height, scale);
    float *blend = malloc((size_t)(image->width * image->channels) * sizeof *blend);
    if (!blend)
        return cli_fail("out of memory");

    uint8_t *next = result->owned;
    for (int64_t y = 0; y < height; y++) {
        const filter_span rows = footprint_of(&down, y);
        const float total = blend_rows(image, &rows, blend);
        for (int64_t x = 0; x < width; x++) {
            const filter_span columns = footprint_of(&across, x);
            float colour[3] = {0};
            blend_columns(blend, image->channels, &columns, total, colour);
            if (result->shape[2] == 1) /* The luma of ITU-R BT.601. */
                colour[0] = 0.299F * colour[0] + 0.587F * colour[1] + 0.114F * colour[2];
            for (int channel = 0; channel < result->shape[2]; channel++)
                *next++ = (uint8_t)lrintf(colour[channel]);
        }
    }
    free(blend);
    return CLI_SUCCESS;
}
