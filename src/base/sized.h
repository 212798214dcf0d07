/* Public structs start with their size, so that programs and libraries of different ages agree. */
#ifndef DN_BASE_SIZED_H
#define DN_BASE_SIZED_H

#include "base/status.h"

/* Copies a caller's struct, or NULL, into one of today's size. Fields that the caller did not know
 * become zero; fields that this library does not know must be zero. */
dunnage_status dn_sized_read(const void *given, void *known, size_t known_size);

/* The same for one of an array, whose stride is the size that its first struct gives. */
dunnage_status dn_sized_read_item(const void *array, size_t index, void *known, size_t known_size);

/* Fills as much of a caller's struct as both sides know, zeroes the rest and keeps its size. */
dunnage_status dn_sized_write(void *given, const void *known, size_t known_size);

#define DN_SIZED_READ(given, known) dn_sized_read(given, known, sizeof *(known))
#define DN_SIZED_WRITE(given, known) dn_sized_write(given, known, sizeof *(known))

#endif
