#include "picture.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

/* It needs stdio.h, and jerror.h needs it. */
#include <jpeglib.h>

#include <jerror.h>

enum {
    /* Each block of 8 x 8 pixels takes a bit at least. */
    MOST_PIXELS_IN_A_BYTE = 8 * 64,
    /* Encoders write about ten. Each one costs a pass over the whole picture. */
    MOST_SCANS = 256,
    EXIF_MARKER = JPEG_APP0 + 1,
};

typedef struct decoder {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    const char *path;
    jmp_buf failure;
} decoder;

bool picture_is_jpeg(dn_bytes file)
{
    return file.size >= 3 && memcmp(file.data, "\xff\xd8\xff", 3) == 0;
}

static void give_up(j_common_ptr jpeg, const char *reason)
{
    decoder *state = (decoder *)jpeg;
    cli_fail("%s: cannot decode the JPEG: %s", state->path, reason);
    longjmp(state->failure, 1);
}

static void on_error(j_common_ptr jpeg)
{
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    give_up(jpeg, message);
}

/* Where pixels are lost, the library only warns, and makes them up. */
static void on_message(j_common_ptr jpeg, int level)
{
    const int code = level < 0 ? jpeg->err->msg_code : 0;
    if (code == JWRN_JPEG_EOF)
        give_up(jpeg, "the file is truncated");
    if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC)
        on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg)
{
    if (((j_decompress_ptr)jpeg)->input_scan_number > MOST_SCANS)
        give_up(jpeg, "it has more than the limit of 256 scans");
}

/* Adobe's programs store the inks inverted. */
static void inks_to_light(picture *image, bool inverted)
{
    const int flip = inverted ? 0 : 255;
    uint8_t *pixel = image->pixels;
    for (int64_t i = 0; i < image->width * image->height; i++, pixel += image->x_stride) {
        for (int channel = 0; channel < 3; channel++)
            pixel[channel] = (uint8_t)(((pixel[channel] ^ flip) * (pixel[3] ^ flip) + 127) / 255);
    }
}

static void apply_exif(j_decompress_ptr jpeg, picture *image)
{
    static const char signature[6] = "Exif";
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next) {
        if (marker->data_length >= sizeof signature &&
            memcmp(marker->data, signature, sizeof signature) == 0) {
            picture_orient(image, (dn_bytes){marker->data + sizeof signature,
                                             marker->data_length - sizeof signature});
            return;
        }
    }
}

static int decode(decoder *state, dn_bytes file, picture *result)
{
    j_decompress_ptr jpeg = &state->jpeg;
    jpeg_create_decompress(jpeg);
    state->progress.progress_monitor = on_progress;
    jpeg->progress = &state->progress;
    jpeg_mem_src(jpeg, file.data, file.size);
    jpeg_save_markers(jpeg, EXIF_MARKER, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    if (picture_check_size(state->path, jpeg->image_width, jpeg->image_height,
                           jpeg->arith_code ? UINT64_MAX : file.size * MOST_PIXELS_IN_A_BYTE))
        return CLI_FAILURE;

    jpeg_start_decompress(jpeg);
    if (picture_allocate(result, jpeg->output_width, jpeg->output_height,
                         jpeg->output_components < 3 ? 1 : 3, jpeg->output_components))
        return CLI_FAILURE;
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = result->pixels + jpeg->output_scanline * result->y_stride;
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    if (jpeg->out_color_space == JCS_CMYK)
        inks_to_light(result, jpeg->saw_Adobe_marker);
    apply_exif(jpeg, result);
    return CLI_SUCCESS;
}

static int decode_or_jump(decoder *state, dn_bytes file, picture *result)
{
    if (setjmp(state->failure))
        return CLI_FAILURE;
    return decode(state, file, result);
}

int picture_decode_jpeg(const char *path, dn_bytes file, picture *result)
{
    decoder state = {.path = path};
    state.jpeg.err = jpeg_std_error(&state.errors);
    state.errors.error_exit = on_error;
    state.errors.emit_message = on_message;
    const int status = decode_or_jump(&state, file, result);
    jpeg_destroy_decompress(&state.jpeg);
    return status;
}
