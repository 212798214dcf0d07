/* ONNX's TensorProto, as a .pb file and as an initializer or an attribute of a model. */
#ifndef DN_FORMATS_TENSOR_PROTO_H
#define DN_FORMATS_TENSOR_PROTO_H

#include "formats/ndarray.h"
#include "formats/protobuf.h"

/* From ONNX's number for an element type. */
dunnage_status dn_onnx_dtype(int64_t code, dunnage_dtype *dtype);

/* Also of a type that the library lacks. */
const char *dn_onnx_type_name(int64_t code);

enum { DN_TENSOR_DIMS = 1 };

/* The list of extents that has this tag. */
dunnage_status dn_onnx_read_dims(dn_bytes message, uint32_t tag, int *rank, int64_t *shape);

/* Sets the entry's type, shape and bytes to what is declared, however wrong. The extents are those
 * of `shaped`, which is the message itself unless that is a sparse tensor's values. */
void dn_tensor_proto_list(dn_bytes message, dn_bytes shaped, uint32_t dims_tag,
                          dn_model_entry *entry);

dunnage_status dn_tensor_proto_name(dn_bytes message, dn_bytes *name);

/* Where a tensor's elements are, if not in its message. */
typedef struct dn_external_data {
    bool present;
    dn_bytes location;
    int64_t offset;
    int64_t length; /* -1 if it is not stated. */
} dn_external_data;

/* As dn_tensor_proto_decode. For external data it describes the array and leaves the data NULL. */
dunnage_status dn_tensor_proto_read(dn_bytes message, dn_ndarray *array,
                                    dn_external_data *external);

/* Gives a described array its elements, from a list that must have as many. */
dunnage_status dn_ndarray_fill_from_list(dn_ndarray *array, dn_pb_list list);

#endif
