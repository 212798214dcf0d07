/* The elements of a dn_ndarray. Like the file formats, this takes the host as little-endian. */
#ifndef DN_FORMATS_NDARRAY_H
#define DN_FORMATS_NDARRAY_H

#include "layout/view.h"

#include <dunnage/tools.h>

/* Checks the type and the shape, and sets everything but the data. */
dunnage_status dn_ndarray_describe(dunnage_dtype dtype, int rank, const int64_t *shape,
                                   dn_ndarray *array);

/* Gives a described array zeroed memory of its own. */
dunnage_status dn_ndarray_allocate(dn_ndarray *array);

/* An element's stored bits. Setting needs an array that owns its data. */
uint64_t dn_ndarray_get(const dn_ndarray *array, int64_t index);
void dn_ndarray_set(dn_ndarray *array, int64_t index, uint64_t bits);

/* An element, exactly. Setting converts to the array's type. */
dunnage_scalar dn_ndarray_scalar(const dn_ndarray *array, int64_t index);
void dn_ndarray_set_scalar(dn_ndarray *array, int64_t index, dunnage_scalar value);

/* Whether no element is infinite or NaN. */
bool dn_ndarray_is_finite(const dn_ndarray *array);

#endif
