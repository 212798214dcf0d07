/* A PNG is encoded in memory, so that its file appears whole or not at all. */
#include "picture.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>

/* On photos zlib's default, 6, takes several times as long for a slightly smaller file. */
enum { COMPRESSION_LEVEL = 3 };

typedef struct encoding {
    const char *path;
    uint8_t *bytes;
    size_t size, capacity;
} encoding;

static void append(png_structp png, png_bytep bytes, size_t count)
{
    encoding *to = png_get_io_ptr(png);
    if (count > to->capacity - to->size) {
        to->capacity = 2 * (to->size + count);
        uint8_t *larger = realloc(to->bytes, to->capacity);
        if (!larger)
            png_error(png, "out of memory");
        to->bytes = larger;
    }
    memcpy(to->bytes + to->size, bytes, count);
    to->size += count;
}

static void flush_nothing(png_structp png)
{
    (void)png;
}

static void on_error(png_structp png, png_const_charp message)
{
    cli_fail("%s: cannot encode the PNG: %s", ((encoding *)png_get_error_ptr(png))->path, message);
    png_longjmp(png, 1);
}

static void encode(png_structp png, png_infop info, const picture_rows *rows, uint8_t *row)
{
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_compression_level(png, COMPRESSION_LEVEL);
    png_set_IHDR(png, info, (png_uint_32)rows->width, (png_uint_32)rows->height, 8,
                 rows->channels == 1 ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, info);
    for (int64_t y = 0; y < rows->height; y++) {
        rows->make(rows->context, y, row);
        png_write_row(png, row);
    }
    png_write_end(png, NULL);
}

static int encode_or_jump(png_structp png, png_infop info, const picture_rows *rows, uint8_t *row)
{
    if (setjmp(png_jmpbuf(png)))
        return CLI_FAILURE;
    encode(png, info, rows, row);
    return CLI_SUCCESS;
}

int picture_write_png(const char *path, const picture_rows *rows)
{
    if (rows->width > PNG_UINT_31_MAX || rows->height > PNG_UINT_31_MAX)
        return cli_fail("%s: a PNG has fewer than 2^31 pixels on a side", path);
    encoding to = {.path = path};
    uint8_t *row = cli_allocate((size_t)(rows->width * rows->channels));
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, &to, on_error, NULL);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    if (info)
        png_set_write_fn(png, &to, append, flush_nothing);
    int status = info ? encode_or_jump(png, info, rows, row) : cli_fail("out of memory");
    if (!status && dn_file_write(path, 1, &(dn_bytes){to.bytes, to.size}))
        status = cli_fail_library();
    png_destroy_write_struct(&png, &info);
    free(to.bytes);
    free(row);
    return status;
}
