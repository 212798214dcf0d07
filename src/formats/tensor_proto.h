/* ONNX's TensorProto, as a .pb file and as an initializer or an attribute of a model. */
#ifndef DN_FORMATS_TENSOR_PROTO_H
#define DN_FORMATS_TENSOR_PROTO_H

#include "formats/ndarray.h"
#include "formats/protobuf.h"

/* From ONNX's number for an element type. */
dunnage_status dn_onnx_dtype(int64_t code, dunnage_dtype *dtype);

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
