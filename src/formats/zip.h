/* Zip archives, with zip64, whose members are stored or deflated. */
#ifndef DN_FORMATS_ZIP_H
#define DN_FORMATS_ZIP_H

#include "base/status.h"
#include "formats/text.h"

typedef struct dn_zip_member {
    dn_bytes name;
    dn_bytes stored; /* Within the archive. */
    uint64_t size;   /* Of its content. */
    uint32_t checksum;
    bool deflated;
} dn_zip_member;

typedef struct dn_zip_directory {
    dn_bytes archive;
    uint64_t count;    /* Of the members that are left. */
    uint64_t position; /* Of the next one's record. */
} dn_zip_directory;

dunnage_status dn_zip_open(dn_bytes archive, dn_zip_directory *directory);

/* While the count is not 0. */
dunnage_status dn_zip_next(dn_zip_directory *directory, dn_zip_member *member);

/* A member's content, from front to back. */
typedef struct dn_zip_stream dn_zip_stream;

dunnage_status dn_zip_stream_open(const dn_zip_member *member, dn_zip_stream **stream);
void dn_zip_stream_close(dn_zip_stream *stream);

/* Bytes within the content, none of which lies before the end of the last read. */
dunnage_status dn_zip_stream_read(dn_zip_stream *stream, uint64_t offset, size_t size, void *to);

/* Reads on to the end, and fails unless the checksum is right. */
dunnage_status dn_zip_stream_verify(dn_zip_stream *stream);

#endif
