/* PNG and JPEG files, as bytes for each pixel's channels. The functions that can fail print the
 * failure, and return the exit status. */
#ifndef CLI_PICTURE_PICTURE_H
#define CLI_PICTURE_PICTURE_H

#include "cli.h"

enum { PICTURE_MAX_PIXELS = 1 << 28, PICTURE_MAX_SIDE = 65535 };

/* Grey or RGB, the way up that a viewer shows it: turning a picture only changes these fields. */
typedef struct picture {
    int64_t width, height;
    int channels;
    const uint8_t *corner; /* The top left pixel. */
    ptrdiff_t x_stride, y_stride;
    uint8_t *pixels; /* The caller frees them, also after a failure. */
} picture;

static inline bool picture_is_channel_count(int64_t extent)
{
    return extent == 1 || extent == 3;
}

bool picture_is_png(dn_bytes file);
bool picture_is_jpeg(dn_bytes file);

/* What is transparent is shown on white, and 16 bits are rounded to 8. */
int picture_decode_png(const char *path, dn_bytes file, picture *result);
int picture_decode_jpeg(const char *path, dn_bytes file, picture *result);

/* For the decoders. `most_pixels` is what a file of this size could hold. Each pixel gets room for
 * `pixel_size` bytes. */
int picture_check_size(const char *path, uint64_t width, uint64_t height, uint64_t most_pixels);
int picture_allocate(picture *result, int64_t width, int64_t height, int channels, int pixel_size);

/* Applies the orientation in EXIF data, from its TIFF header on. Damaged data is ignored. */
void picture_orient(picture *image, dn_bytes exif);

/* What to do where a picture's proportions are not those that are wanted. */
typedef enum picture_fit {
    PICTURE_CROP,      /* Cover the result, and lose the ends of the longer side. */
    PICTURE_LETTERBOX, /* Lie within the result, between two bars. */
    PICTURE_STRETCH,
    PICTURE_FITS
} picture_fit;

extern const char *const picture_fit_names[PICTURE_FITS];

/* Along one axis, the result's pixels [first, first + count) show the picture from `start` on, and
 * each covers `scale` of its pixels. Position 0 is the outer edge of the first pixel. */
typedef struct picture_axis {
    int64_t extent, result_extent;
    int64_t first, count;
    double start, scale;
} picture_axis;

typedef struct picture_mapping {
    picture_axis x, y;
} picture_mapping;

/* Centres the picture in a result of this size, after keeping the fraction `crop` of its sides. */
picture_mapping picture_map(const picture *image, picture_fit fit, double crop, int64_t width,
                            int64_t height);

/* Writes every pixel of `result`, which is [height, width, 1 or 3] bytes. The bars get the red,
 * green and blue of `fill`, from 0 to 255. */
void picture_resample(const picture *image, const picture_mapping *mapping, const float *fill,
                      dn_ndarray *result);

/* A picture that is made a row at a time, so that it is never whole in memory. */
typedef struct picture_rows {
    int64_t width, height;
    int channels;
    void (*make)(const void *context, int64_t y, uint8_t *row);
    const void *context;
} picture_rows;

int picture_write_png(const char *path, const picture_rows *rows);

#endif
