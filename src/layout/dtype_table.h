/* Every element type, in the one table that C and GLSL both read. It holds nothing but macros.
 *
 * A row begins with the type's class, and a reader passes a macro for each, or DN_SKIP_DTYPE. The
 * type NAME is the public DUNNAGE_NAME. The columns:
 *
 *   number    Its public value, below 32.
 *   name      In messages and in Python.
 *   bits      A power of two.
 *   fraction  The bits of a float that follow its exponent.
 *   trait     NO_INFINITY: every exponent is finite, and all ones is NaN. COMPUTES: compute jobs
 *             take it, and work in float32.
 *   ONNX      Its number in TensorProto.DataType.
 *   NumPy     Its code in a .npy file, if it has one.
 *   wider     What such a file holds it as. */
#ifndef DN_LAYOUT_DTYPE_TABLE_H
#define DN_LAYOUT_DTYPE_TABLE_H

/* clang-format off */
#define DN_DTYPES(LOGICAL, SIGNED, UNSIGNED, FLOAT)                                                \
    LOGICAL(   1, BOOL,          "bool",           8,  0, NONE,         9, "b1", BOOL)             \
    SIGNED(    2, INT4,          "int4",           4,  0, NONE,        22, "",   INT8)             \
    UNSIGNED(  3, UINT4,         "uint4",          4,  0, NONE,        21, "",   UINT8)            \
    SIGNED(    4, INT8,          "int8",           8,  0, NONE,         3, "i1", INT8)             \
    UNSIGNED(  5, UINT8,         "uint8",          8,  0, NONE,         2, "u1", UINT8)            \
    SIGNED(    6, INT16,         "int16",         16,  0, NONE,         5, "i2", INT16)            \
    UNSIGNED(  7, UINT16,        "uint16",        16,  0, NONE,         4, "u2", UINT16)           \
    SIGNED(    8, INT32,         "int32",         32,  0, NONE,         6, "i4", INT32)            \
    UNSIGNED(  9, UINT32,        "uint32",        32,  0, NONE,        12, "u4", UINT32)           \
    SIGNED(   10, INT64,         "int64",         64,  0, NONE,         7, "i8", INT64)            \
    UNSIGNED( 11, UINT64,        "uint64",        64,  0, NONE,        13, "u8", UINT64)           \
    FLOAT(    12, FLOAT8_E4M3FN, "float8_e4m3fn",  8,  3, NO_INFINITY, 17, "",   FLOAT16)          \
    FLOAT(    13, FLOAT8_E5M2,   "float8_e5m2",    8,  2, NONE,        19, "",   FLOAT16)          \
    FLOAT(    14, FLOAT16,       "float16",       16, 10, COMPUTES,    10, "f2", FLOAT16)          \
    FLOAT(    15, BFLOAT16,      "bfloat16",      16,  7, COMPUTES,    16, "",   FLOAT32)          \
    FLOAT(    16, FLOAT32,       "float32",       32, 23, COMPUTES,     1, "f4", FLOAT32)          \
    FLOAT(    17, FLOAT64,       "float64",       64, 52, NONE,        11, "f8", FLOAT64)
/* clang-format on */

#define DN_SKIP_DTYPE(number, NAME, name, bits, fraction, trait, onnx, numpy, wider)
#define DN_EACH_DTYPE(ROW) DN_DTYPES(ROW, ROW, ROW, ROW)
#define DN_EACH_FLOAT_DTYPE(ROW) DN_DTYPES(DN_SKIP_DTYPE, DN_SKIP_DTYPE, DN_SKIP_DTYPE, ROW)

/* Sets of types, as words with a bit for each, so that a test of a constant folds away. */
#define DN_DTYPE_BIT(number, NAME, name, bits, fraction, trait, onnx, numpy, wider) | 1U << (number)
#define DN_FLOAT_DTYPES (0U DN_EACH_FLOAT_DTYPE(DN_DTYPE_BIT))
#define DN_SIGNED_DTYPES (0U DN_DTYPES(DN_SKIP_DTYPE, DN_DTYPE_BIT, DN_SKIP_DTYPE, DN_SKIP_DTYPE))
#define DN_UNSIGNED_DTYPES (0U DN_DTYPES(DN_SKIP_DTYPE, DN_SKIP_DTYPE, DN_DTYPE_BIT, DN_SKIP_DTYPE))

#endif
