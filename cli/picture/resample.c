/* Bilinear resampling whose triangle widens as the picture shrinks, so that nothing aliases. */
#include "picture.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The source pixels [first, end) that make one pixel of the result. */
typedef struct filter_span {
    int64_t first, end;
    double centre, radius;
} filter_span;

static bool is_in_bar(const picture_axis *map, int64_t index)
{
    return index < map->first || index >= map->first + map->count;
}

static filter_span footprint_of(const picture_axis *map, int64_t index)
{
    const double centre = map->start + ((double)(index - map->first) + 0.5) * map->scale - 0.5;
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
    memset(colour, 0, 3 * sizeof *colour);
    for (int64_t x = columns->first; x < columns->end; x++) {
        const float weight = weight_of(columns, x);
        total += weight;
        for (int channel = 0; channel < 3; channel++)
            colour[channel] += weight * blend[x * channels + (channels == 1 ? 0 : channel)];
    }
    for (int channel = 0; channel < 3; channel++)
        colour[channel] /= total * divisor;
}

/* Returns where the next pixel goes. Grey is the luma of ITU-R BT.601. */
static uint8_t *put_pixel(uint8_t *pixel, int64_t channels, const float *colour)
{
    if (channels == 1) {
        *pixel = (uint8_t)lrintf(0.299F * colour[0] + 0.587F * colour[1] + 0.114F * colour[2]);
        return pixel + 1;
    }
    for (int channel = 0; channel < 3; channel++)
        pixel[channel] = (uint8_t)lrintf(colour[channel]);
    return pixel + 3;
}

void picture_resample(const picture *image, const picture_mapping *mapping, const float *fill,
                      dn_ndarray *result)
{
    const int64_t height = result->shape[0], width = result->shape[1];
    float *blend = cli_allocate((size_t)(image->width * image->channels) * sizeof *blend);
    filter_span *columns = cli_allocate((size_t)width * sizeof *columns);
    for (int64_t x = 0; x < width; x++)
        columns[x] = footprint_of(&mapping->x, x);

    uint8_t *next = result->owned;
    for (int64_t y = 0; y < height; y++) {
        const filter_span rows = footprint_of(&mapping->y, y);
        const bool is_bar = is_in_bar(&mapping->y, y);
        const float total = is_bar ? 0 : blend_rows(image, &rows, blend);
        for (int64_t x = 0; x < width; x++) {
            float colour[3] = {fill[0], fill[1], fill[2]};
            if (!is_bar && !is_in_bar(&mapping->x, x))
                blend_columns(blend, image->channels, &columns[x], total, colour);
            next = put_pixel(next, result->shape[2], colour);
        }
    }
    free(blend);
    free(columns);
}
