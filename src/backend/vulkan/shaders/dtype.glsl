// Element types, numbered as dunnage_dtype.
#ifndef DTYPE_GLSL
#define DTYPE_GLSL

const uint BOOL = 1, INT4 = 2, UINT4 = 3, INT8 = 4, UINT8 = 5, INT16 = 6, UINT16 = 7, INT32 = 8,
           UINT32 = 9, INT64 = 10, UINT64 = 11, FLOAT8_E4M3FN = 12, FLOAT8_E5M2 = 13, FLOAT16 = 14,
           BFLOAT16 = 15, FLOAT32 = 16, FLOAT64 = 17;

bool is_float(uint dtype)
{
    return dtype >= FLOAT8_E4M3FN;
}

bool is_signed_integer(uint dtype)
{
    return !is_float(dtype) && (dtype & 1) == 0;
}

uint bits_of(uint dtype)
{
    if (is_float(dtype))
        return dtype == FLOAT64 ? 64 : 8u << (dtype - FLOAT8_E4M3FN) / 2;
    return dtype == BOOL ? 8 : 2u << dtype / 2;
}

#endif
