/* NumPy's .npz: a zip archive with NAME.npy for each array. Other members are passed over. */
#include "formats/npy.h"
#include "formats/weights/catalog.h"

#include <inttypes.h>
#include <stdlib.h>

#define EXTENSION ".npy"

enum { LARGEST_HEADER = 1 << 20 };

static dunnage_status take_header(dunnage_weights *weights, dn_bytes text, dn_stored_tensor *tensor)
{
    dn_npy_header header;
    DN_TRY(dn_npy_header_parse(text, &header));
    DN_TRY(dn_catalog_keep_text(weights, header.description, &tensor->type.name));
    tensor->type.dtype = header.dtype;
    tensor->big_endian = header.big_endian;
    tensor->fortran_order = header.fortran_order;
    tensor->rank = header.rank;
    memcpy(tensor->shape, header.shape, sizeof header.shape);

    const uint64_t body_size = tensor->member.size - text.size;
    tensor->offset = text.size;
    tensor->size = body_size;
    DN_TRY(dn_stored_tensor_measure(tensor));
    if (tensor->size > body_size)
        return DN_FAIL(DUNNAGE_BAD_FILE, "it is truncated: it has %" PRIu64 " bytes of %" PRIu64,
                       body_size, tensor->size);
    return DUNNAGE_OK;
}

/* `text` has room for the largest header. */
static dunnage_status read_header(dunnage_weights *weights, dn_zip_stream *stream, char *text,
                                  dn_stored_tensor *tensor)
{
    const size_t preamble = DN_MIN(tensor->member.size, DN_NPY_PREAMBLE_SIZE);
    size_t size;
    DN_TRY(dn_zip_stream_read(stream, 0, preamble, text));
    DN_TRY(dn_npy_header_size((dn_bytes){text, preamble}, &size));
    if (size > LARGEST_HEADER)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "its .npy header is above the limit of 1 MiB");
    size = DN_MAX(DN_MIN(size, tensor->member.size), preamble);
    DN_TRY(dn_zip_stream_read(stream, preamble, size - preamble, text + preamble));
    return take_header(weights, (dn_bytes){text, size}, tensor);
}

static dunnage_status read_headers(dunnage_weights *weights)
{
    char *text = malloc(LARGEST_HEADER);
    dunnage_status status = text ? DUNNAGE_OK : DN_FAIL_MEMORY();
    for (size_t i = 0; !status && i < weights->tensors.count; i++) {
        dn_stored_tensor *tensor = &weights->tensors.items[i];
        dn_zip_stream *stream = NULL;
        status = dn_zip_stream_open(&tensor->member, &stream);
        if (!status)
            status = read_header(weights, stream, text, tensor);
        dn_zip_stream_close(stream);
        dn_within_tensor(weights->names.texts.items[i], status);
    }
    free(text);
    return status;
}

dunnage_status dn_npz_read(dunnage_weights *weights, size_t file)
{
    dn_zip_directory directory;
    DN_TRY(dn_zip_open(dn_catalog_content(weights, file), &directory));
    DN_TRY(dn_catalog_check_count(weights, directory.count));
    const bool is_empty = directory.count == 0;
    while (directory.count > 0) {
        dn_stored_tensor tensor = {.file = file};
        DN_TRY(dn_zip_next(&directory, &tensor.member));
        const dn_bytes name = tensor.member.name;
        if (dn_text_ends_with(name, "data.pkl"))
            return DN_FAIL(DUNNAGE_BAD_FILE, "the file is a PyTorch checkpoint, which is a pickle "
                                             "in a zip archive; save it as safetensors");
        /* macOS adds a file of attributes for each that it packs. */
        if (dn_text_ends_with(name, EXTENSION) && !dn_text_starts_with(name, "__MACOSX/"))
            DN_TRY(dn_catalog_add_tensor(
                weights, (dn_bytes){name.data, name.size - strlen(EXTENSION)}, &tensor));
    }
    if (weights->tensors.count == 0 && !is_empty)
        return DN_FAIL(DUNNAGE_BAD_FILE,
                       "the file is a zip archive, but no .npz: it holds no .npy");

    /* Members that share their bytes could make even the headers take quadratic time. */
    DN_TRY(dn_catalog_check_places(weights, 0));
    return read_headers(weights);
}
