/* One element's value on the host, held as its stored bits, zero-extended. This is the definition
 * that the kernels of every backend must match. */
#ifndef DN_LAYOUT_ELEMENT_H
#define DN_LAYOUT_ELEMENT_H

#include <dunnage/core.h>

/* As dunnage_op_cast. A NaN converted between floats becomes the target's quiet NaN with the same
 * sign and no payload. A cast to the same type changes no bit. */
uint64_t dn_element_cast(uint64_t bits, dunnage_dtype from, dunnage_dtype to, bool saturate);

uint64_t dn_element_from_scalar(dunnage_scalar scalar, dunnage_dtype dtype);
double dn_element_to_double(uint64_t bits, dunnage_dtype dtype);

#endif
