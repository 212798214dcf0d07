/* The header of NumPy's .npy, for archives of such files. tools.h has the rest. */
#ifndef DN_FORMATS_NPY_H
#define DN_FORMATS_NPY_H

#include "formats/ndarray.h"

typedef struct dn_npy_header {
    dn_bytes description; /* Of the type, such as "<f4"; "records" for those. */
    dunnage_dtype dtype;  /* DUNNAGE_DTYPE_DEFAULT for a type that the library lacks. */
    bool big_endian, fortran_order, has_shape;
    int rank;
    int64_t shape[DN_MAX_RANK];
} dn_npy_header;

enum { DN_NPY_PREAMBLE_SIZE = 12 };

/* The size of the whole header, from the file's preamble or more of it. */
dunnage_status dn_npy_header_size(dn_bytes file, size_t *size);

dunnage_status dn_npy_header_parse(dn_bytes file, dn_npy_header *header);

/* Replaces the elements, which it does not free, with a little-endian, row-major copy. */
dunnage_status dn_npy_rearrange(const dn_npy_header *header, dn_ndarray *array);

/* Fails, saying what a description that gave no type is. */
dunnage_status dn_npy_refuse_type(dn_bytes description);

#endif
