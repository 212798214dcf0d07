#include "picture.h"

#include <inttypes.h>
#include <stdlib.h>

int picture_check_size(const char *path, uint64_t width, uint64_t height, uint64_t most_pixels)
{
    if (width > PICTURE_MAX_SIDE || height > PICTURE_MAX_SIDE ||
        width * height > PICTURE_MAX_PIXELS)
        return cli_fail("%s: the picture is %" PRIu64 " x %" PRIu64
                        "; the limit is %d pixels, and %d on a side",
                        path, width, height, PICTURE_MAX_PIXELS, PICTURE_MAX_SIDE);
    if (width * height > most_pixels)
        return cli_fail("%s: the file is truncated: it is too short for %" PRIu64 " x %" PRIu64
                        " pixels",
                        path, width, height);
    return CLI_SUCCESS;
}

int picture_allocate(picture *result, int64_t width, int64_t height, int channels, int pixel_size)
{
    uint8_t *pixels = malloc((size_t)(width * height * pixel_size));
    *result = (picture){
        .width = width,
        .height = height,
        .channels = channels,
        .corner = pixels,
        .x_stride = pixel_size,
        .y_stride = width * pixel_size,
        .pixels = pixels,
    };
    return pixels ? CLI_SUCCESS : cli_fail("out of memory");
}

/* 0 where the number lies outside the data. */
static uint32_t tiff_number(dn_bytes tiff, uint64_t offset, unsigned size)
{
    const uint8_t *bytes = tiff.data;
    uint32_t number = 0;
    for (unsigned i = 0; offset + size <= tiff.size && i < size; i++)
        number = number << 8 | bytes[offset + (bytes[0] == 'M' ? i : size - 1 - i)];
    return number;
}

static uint32_t find_orientation(dn_bytes tiff)
{
    enum { DIRECTORY_POINTER = 4, ENTRY_SIZE = 12, VALUE_OFFSET = 8, ORIENTATION_TAG = 0x112 };
    enum { TYPE_OFFSET = 2, TYPE_LONG = 4 };

    const uint64_t directory = tiff_number(tiff, DIRECTORY_POINTER, 4);
    const uint32_t count = tiff_number(tiff, directory, 2);
    for (uint64_t i = 0, entry = directory + 2; i < count; i++, entry += ENTRY_SIZE) {
        const unsigned size = tiff_number(tiff, entry + TYPE_OFFSET, 2) == TYPE_LONG ? 4 : 2;
        if (tiff_number(tiff, entry, 2) == ORIENTATION_TAG)
            return tiff_number(tiff, entry + VALUE_OFFSET, size);
    }
    return 0;
}

void picture_orient(picture *image, dn_bytes exif)
{
    /* The stored picture is mirrored first, and then transposed. */
    static const struct {
        bool mirror_x, mirror_y, transpose;
    } turns[] = {
        [2] = {1, 0, 0}, [3] = {1, 1, 0}, [4] = {0, 1, 0}, [5] = {0, 0, 1},
        [6] = {0, 1, 1}, [7] = {1, 1, 1}, [8] = {1, 0, 1},
    };

    const uint32_t orientation = find_orientation(exif);
    if (orientation >= sizeof turns / sizeof *turns)
        return;
    if (turns[orientation].mirror_x) {
        image->corner += (image->width - 1) * image->x_stride;
        image->x_stride = -image->x_stride;
    }
    if (turns[orientation].mirror_y) {
        image->corner += (image->height - 1) * image->y_stride;
        image->y_stride = -image->y_stride;
    }
    if (turns[orientation].transpose) {
        const picture stored = *image;
        image->width = stored.height;
        image->height = stored.width;
        image->x_stride = stored.y_stride;
        image->y_stride = stored.x_stride;
    }
}
