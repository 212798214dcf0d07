#include "formats/weights/source.h"

#include <stdlib.h>

/* A slice whose runs are shorter is copied from the mapping: a system call would cost more. */
enum { SHORTEST_READ = 4096 };

dunnage_status dn_source_open(const dunnage_weights *weights, dn_source *source)
{
    *source = (dn_source){.weights = weights,
                          .readers = calloc(weights->files.count + 1, sizeof *source->readers)};
    return source->readers ? DUNNAGE_OK : DN_FAIL_MEMORY();
}

void dn_source_close(dn_source *source)
{
    for (size_t i = 0; source->readers && i < source->weights->files.count; i++) {
        if (source->readers[i].file)
            dn_file_reader_close(&source->readers[i]);
    }
    free(source->readers);
    dn_zip_stream_close(source->stream);
}

dunnage_status dn_source_add(dn_source *source, const dn_part *part)
{
    dn_file_reader *reader = &source->readers[part->tensor->file];
    if (reader->file)
        return DUNNAGE_OK;
    *reader = dn_file_reader_open(&source->weights->files.items[part->tensor->file].file);
    return dn_file_check_unchanged(reader->file);
}

dunnage_status dn_source_check(const dn_source *source)
{
    for (size_t i = 0; i < source->weights->files.count; i++) {
        if (source->readers[i].file)
            DN_TRY(dn_file_check_unchanged(source->readers[i].file));
    }
    return DUNNAGE_OK;
}

static void swap_bytes(uint8_t *bytes, size_t size, size_t width)
{
    for (uint8_t *element = bytes; element < bytes + size; element += width) {
        for (uint8_t *low = element, *high = element + width - 1; low < high; low++, high--) {
            const uint8_t byte = *low;
            *low = *high;
            *high = byte;
        }
    }
}

/* Through a buffer, since inflating, summing and swapping all read what they wrote. */
static dunnage_status read_member(dn_zip_stream *stream, const dn_stored_tensor *tensor,
                                  uint64_t position, uint64_t size, uint8_t *to)
{
    uint8_t buffer[16 << 10];
    for (uint64_t done = 0; done < size; done += sizeof buffer) {
        const size_t length = DN_MIN(size - done, sizeof buffer);
        DN_TRY(dn_zip_stream_read(stream, position + done, length, buffer));
        if (tensor->big_endian)
            swap_bytes(buffer, length, dn_dtype_bytes(tensor->type.dtype, 1));
        memcpy(to + done, buffer, length);
    }
    return DUNNAGE_OK;
}

/* A part is runs of `size` bytes, one for each coordinate of its first `rank` axes. */
typedef struct run_list {
    int rank;
    uint64_t size;
} run_list;

static run_list find_runs(const dn_view *view)
{
    int rank = view->rank;
    int64_t count = 1;
    for (; rank > 0 && (view->strides[rank - 1] == count || view->shape[rank - 1] == 1); rank--)
        count *= view->shape[rank - 1];
    return (run_list){rank, dn_dtype_bytes(view->dtype, count)};
}

static uint64_t position_of(const dn_part *part, run_list runs, uint64_t offset)
{
    const dn_view *view = &part->view;
    int64_t run = (int64_t)(offset / runs.size), element = view->offset;
    for (int axis = runs.rank - 1; axis >= 0; axis--) {
        element += run % view->shape[axis] * view->strides[axis];
        run /= view->shape[axis];
    }
    return part->tensor->offset + dn_dtype_bytes(view->dtype, element) + offset % runs.size;
}

static dunnage_status read_runs(const dn_source *source, const dn_part *part, uint64_t offset,
                                uint64_t size, uint8_t *to)
{
    const dn_file_reader *reader = &source->readers[part->tensor->file];
    const run_list runs = find_runs(&part->view);
    for (uint64_t done = 0, length; done < size; done += length) {
        const uint64_t position = position_of(part, runs, offset + done);
        length = DN_MIN(size - done, runs.size - (offset + done) % runs.size);
        if (source->stream)
            DN_TRY(read_member(source->stream, part->tensor, position, length, to + done));
        else if (runs.rank > 0 && runs.size < SHORTEST_READ)
            memcpy(to + done, reader->file->data + position, length);
        else
            DN_TRY(dn_file_read(reader, position, length, to + done));
    }
    return DUNNAGE_OK;
}

static dunnage_status begin_member(dn_source *source, const dn_part *part)
{
    dn_zip_stream_close(source->stream);
    source->stream = NULL;
    return dn_zip_stream_open(&part->tensor->member, &source->stream);
}

static dunnage_status read_part(dn_source *source, const dn_part *part, uint64_t offset,
                                uint64_t size, uint8_t *to)
{
    if (dn_source_is_sequential(source) && offset == 0)
        DN_TRY(begin_member(source, part));
    if (to)
        DN_TRY(read_runs(source, part, offset, size, to));
    const bool ended = source->stream && offset + size == dn_part_size(part);
    return ended ? dn_zip_stream_verify(source->stream) : DUNNAGE_OK;
}

dunnage_status dn_source_read(dn_source *source, const dn_part *part, uint64_t offset,
                              uint64_t size, uint8_t *to)
{
    return dn_within_tensor(source->weights->names.texts.items[part->index],
                            read_part(source, part, offset, size, to));
}

dunnage_status dn_part_read(const dunnage_weights *weights, const dn_part *part, void *to)
{
    dn_source source;
    dunnage_status status = dn_source_open(weights, &source);
    if (!status)
        status = dn_source_add(&source, part);
    if (!status)
        status = dn_source_read(&source, part, 0, dn_part_size(part), to);
    if (!status)
        status = dn_source_check(&source);
    dn_source_close(&source);
    return status;
}
