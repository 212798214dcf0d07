#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const dn_bytes file = {data, size};
    dn_ndarray array;
    if (dn_npy_has_signature(file) ? dn_npy_decode(file, &array)
                                   : dn_tensor_proto_decode(file, &array))
        return 0;

    /* Converting reads every element. */
    if (dn_ndarray_convert(&array, DUNNAGE_FLOAT16))
        (void)dn_ndarray_convert(&array, DUNNAGE_INT16);
    dn_ndarray_free(&array);
    return 0;
}
