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

/* Fills `result`, which is [height, width, 1 or 3] bytes, with the largest centred part of the
 * picture that has its proportions, or with the fraction `crop` of that part's sides. */
int picture_resample(const picture *image, double crop, dn_ndarray *result);

#endif
