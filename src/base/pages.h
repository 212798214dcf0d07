/* Host memory that malloc does not give: aligned, or straight from the system. */
#ifndef DN_BASE_PAGES_H
#define DN_BASE_PAGES_H

#include "base/status.h"

/* Zeroed, page-aligned, and in huge pages where the system grants them. */
dunnage_status dn_pages_map(uint64_t size, uint8_t **pages);
void dn_pages_unmap(uint8_t *pages, uint64_t size);

/* NULL if there is none. The size is a multiple of the alignment. */
void *dn_aligned_allocate(size_t alignment, size_t size);
void dn_aligned_free(void *memory);

/* The machine's memory, in bytes. */
uint64_t dn_pages_installed(void);

#endif
