/* Where a picture lies in a result of another size. */
#include "picture.h"

#include <math.h>

const char *const picture_fit_names[PICTURE_FITS] = {
    [PICTURE_CROP] = "crop", [PICTURE_LETTERBOX] = "letterbox", [PICTURE_STRETCH] = "stretch"};

static picture_axis centre(int64_t extent, int64_t result_extent, int64_t count, double scale)
{
    const double start = fmax((double)extent - (double)count * scale, 0) / 2;
    return (picture_axis){
        .extent = extent,
        .result_extent = result_extent,
        .first = (result_extent - count) / 2,
        .count = count,
        /* A plain crop starts on a pixel, and so stays sharp. */
        .start = scale == 1 ? floor(start) : start,
        .scale = scale,
    };
}

/* The bars end on a pixel, so the scale gives way by a fraction of one. */
static picture_axis between_bars(int64_t extent, int64_t result_extent, double crop, double scale)
{
    const double kept = crop * (double)extent, count = fmax(round(kept / scale), 1);
    return centre(extent, result_extent, (int64_t)count, kept / count);
}

picture_mapping picture_map(const picture *image, picture_fit fit, double crop, int64_t width,
                            int64_t height)
{
    double across = crop * ((double)image->width / (double)width);
    double down = crop * ((double)image->height / (double)height);
    if (fit == PICTURE_LETTERBOX)
        return (picture_mapping){between_bars(image->width, width, crop, fmax(across, down)),
                                 between_bars(image->height, height, crop, fmax(across, down))};
    if (fit == PICTURE_CROP)
        across = down = fmin(across, down);
    return (picture_mapping){centre(image->width, width, width, across),
                             centre(image->height, height, height, down)};
}
