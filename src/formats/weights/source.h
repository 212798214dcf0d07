/* The bytes of parts, packed and little-endian, for as long as one call reads them. */
#ifndef DN_FORMATS_WEIGHTS_SOURCE_H
#define DN_FORMATS_WEIGHTS_SOURCE_H

#include "base/file.h"
#include "formats/weights/part.h"

typedef struct dn_source {
    const dunnage_weights *weights;
    dn_file_reader *readers; /* For each file. Only those of added parts are open. */
    dn_zip_stream *stream;   /* In an .npz, of the part that is being read. */
} dn_source;

/* The caller closes it, also after a failure. */
dunnage_status dn_source_open(const dunnage_weights *weights, dn_source *source);
void dn_source_close(dn_source *source);

/* Before the part is read. Fails if its file has changed. */
dunnage_status dn_source_add(dn_source *source, const dn_part *part);

/* Fails if a file has changed, so that what was read may be a mixture. */
dunnage_status dn_source_check(const dn_source *source);

/* If so, one thread reads each part from its start to its end. Otherwise threads may read any. */
static inline bool dn_source_is_sequential(const dn_source *source)
{
    return source->weights->kind == DN_FILE_ZIP;
}

/* Whole elements, from `offset` of the part. `to` is only written. */
dunnage_status dn_source_read(dn_source *source, const dn_part *part, uint64_t offset,
                              uint64_t size, uint8_t *to);

/* All of one part, into memory of dn_part_size. With `to` NULL, only checks that it can be read. */
dunnage_status dn_part_read(const dunnage_weights *weights, const dn_part *part, void *to);

#endif
