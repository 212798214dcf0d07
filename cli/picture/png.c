#include "picture.h"

#include <png.h>
#include <string.h>

/* Deflate packs at most this many bytes into one. */
enum { BEST_COMPRESSION = 1032 };

typedef struct source {
    const char *path;
    dn_bytes file;
    size_t position;
} source;

bool picture_is_png(dn_bytes file)
{
    return file.size >= 8 && png_sig_cmp(file.data, 0, 8) == 0;
}

static void read_bytes(png_structp png, png_bytep bytes, size_t count)
{
    source *from = png_get_io_ptr(png);
    if (count > from->file.size - from->position)
        png_error(png, "the file is truncated");
    memcpy(bytes, (const uint8_t *)from->file.data + from->position, count);
    from->position += count;
}

static void on_error(png_structp png, png_const_charp message)
{
    cli_fail("%s: cannot decode the PNG: %s", ((source *)png_get_error_ptr(png))->path, message);
    png_longjmp(png, 1);
}

/* Warnings are about chunks that do not change the pixels. */
static void on_warning(png_structp png, png_const_charp message)
{
    (void)png;
    (void)message;
}

static void show_on_white(picture *image)
{
    uint8_t *pixel = image->pixels;
    for (int64_t i = 0; i < image->width * image->height; i++, pixel += image->x_stride) {
        const int alpha = pixel[image->channels];
        for (int channel = 0; channel < image->channels; channel++)
            pixel[channel] = (uint8_t)((pixel[channel] * alpha + 255 * (255 - alpha) + 127) / 255);
    }
}

static int decode(png_structp png, png_infop info, const source *from, picture *result)
{
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png, info);
    const uint32_t width = png_get_image_width(png, info), height = png_get_image_height(png, info);
    const uint64_t pixel_bits =
        (uint64_t)png_get_bit_depth(png, info) * png_get_channels(png, info);
    if (picture_check_size(from->path, width, height,
                           from->file.size * BEST_COMPRESSION * 8 / pixel_bits))
        return CLI_FAILURE;

    png_set_expand(png);
    png_set_scale_16(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    const int pixel_size = png_get_channels(png, info);
    if (picture_allocate(result, width, height, pixel_size < 3 ? 1 : 3, pixel_size))
        return CLI_FAILURE;
    for (int pass = 0; pass < passes; pass++) {
        for (int64_t y = 0; y < height; y++)
            png_read_row(png, result->pixels + y * result->y_stride, NULL);
    }
    png_read_end(png, info);

    if (pixel_size > result->channels)
        show_on_white(result);
    png_bytep exif;
    png_uint_32 exif_size;
    if (png_get_eXIf_1(png, info, &exif_size, &exif))
        picture_orient(result, (dn_bytes){exif, exif_size});
    return CLI_SUCCESS;
}

static int decode_or_jump(png_structp png, png_infop info, source *from, picture *result)
{
    if (setjmp(png_jmpbuf(png)))
        return CLI_FAILURE;
    png_set_read_fn(png, from, read_bytes);
    return decode(png, info, from, result);
}

int picture_decode_png(const char *path, dn_bytes file, picture *result)
{
    source from = {.path = path, .file = file};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &from, on_error, on_warning);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    const int status = info ? decode_or_jump(png, info, &from, result) : cli_fail("out of memory");
    png_destroy_read_struct(&png, &info, NULL);
    return status;
}
