/* Files that are too large to pass through memory whole. tools.h has the rest. */
#ifndef DN_BASE_FILE_H
#define DN_BASE_FILE_H

#include "base/system.h"

/* Copies from an open file without touching its mapping, where each fresh page costs a fault that
 * threads take turns at, and a truncation raises SIGBUS. Threads may share it. */
typedef struct dn_file_reader {
    const dn_file *file;
    dn_handle handle; /* None where only the bytes in memory are to be had. */
} dn_file_reader;

dn_file_reader dn_file_reader_open(const dn_file *file);
void dn_file_reader_close(const dn_file_reader *reader);

/* Of bytes within the file. */
dunnage_status dn_file_read(const dn_file_reader *reader, uint64_t offset, size_t size, void *to);

typedef struct dn_file_writer dn_file_writer;

dunnage_status dn_file_append(dn_file_writer *writer, dn_bytes bytes);

/* Appends a file's whole content. It may be called again, for a fresh file. */
typedef dunnage_status dn_file_producer(void *context, dn_file_writer *writer);

/* As dn_file_write. */
dunnage_status dn_file_produce(const char *path, dn_file_producer *produce, void *context);

#endif
