"""Dunnage: the tensor data layer for GPU inference.

Names follow the array API standard where it has one, and NumPy otherwise.
"""

import typing as _typing

from . import _dlpack as _dlpack
from . import _elementwise as _elementwise
from . import _host as _host
from . import _native
from . import _operands as _operands
from . import _subscripts as _subscripts
from ._arithmetic import (
    abs,
    add,
    clip,
    divide,
    floor_divide,
    fmod,
    maximum,
    minimum,
    multiply,
    negative,
    positive,
    pow,
    remainder,
    sign,
    square,
    subtract,
    trunc_divide,
)
from ._attention import attention
from ._bitwise import (
    bitwise_and,
    bitwise_invert,
    bitwise_left_shift,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
)
from ._cache import Cache, CacheReport, Sequence, Step
from ._comparison import (
    equal,
    greater,
    greater_equal,
    isfinite,
    isinf,
    isnan,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    not_equal,
)
from ._compute import batch_norm, conv, layer_norm, matmul, pool, rms_norm, rotary, softmax
from ._creation import (
    arange,
    asarray,
    empty,
    empty_like,
    eye,
    frombuffer,
    full,
    full_like,
    linspace,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from ._device import Device, DeviceInfo, devices, get_device, synchronize
from ._dlpack import from_dlpack
from ._dtypes import (
    DType,
    bfloat16,
    bool,
    float8_e4m3fn,
    float8_e5m2,
    float16,
    float32,
    float64,
    int4,
    int8,
    int16,
    int32,
    int64,
    uint4,
    uint8,
    uint16,
    uint32,
    uint64,
)
from ._elementwise import (
    astype,
    gelu,
    hard_sigmoid,
    leaky_relu,
    prelu,
    relu,
    rescale,
    where,
)
from ._errors import DeviceError, OutOfRangeError, UnsupportedError
from ._fusion import Fused, fuse
from ._gather import (
    gather_elements,
    gather_nd,
    repeat,
    scatter_elements,
    scatter_nd,
    take,
    take_along_axis,
)
from ._kernel import Kernel, Parameter, Split
from ._model import Model, Port
from ._movement import (
    ascontiguousarray,
    concat,
    copy,
    depth_to_space,
    pad,
    roll,
    space_to_depth,
    stack,
    tile,
    to_layout,
)
from ._options import Speeds
from ._plan import Plan, PlanBuffer, PlanGap, check_plan, plan
from ._quantization import dequantize, quantize, with_packing, with_quantization
from ._recurrence import Recurrence, recurrence
from ._reductions import (
    all,
    any,
    count_nonzero,
    cumsum,
    cumulative_sum,
    max,
    mean,
    min,
    std,
    sum,
    var,
)
from ._report import Report
from ._resizing import resize
from ._rounding import ceil, floor, round, trunc
from ._session import InferenceSession
from ._sorting import argmax, argmin, argsort, nms, sort, top_k
from ._state import State, StateReport
from ._subscripts import nonzero
from ._tensor import Quantization, Tensor
from ._views import (
    as_strided,
    broadcast_arrays,
    broadcast_to,
    expand_dims,
    flip,
    matrix_transpose,
    moveaxis,
    permute_dims,
    ravel,
    reshape,
    shares_memory,
    split,
    squeeze,
    swapaxes,
    unstack,
    with_channels,
)
from ._weights import TensorInfo, Weights, load, save

__version__ = _native.version

__all__ = [
    "Cache",
    "CacheReport",
    "DType",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "Fused",
    "InferenceSession",
    "Kernel",
    "Model",
    "OutOfRangeError",
    "Parameter",
    "Plan",
    "PlanBuffer",
    "PlanGap",
    "Port",
    "Quantization",
    "Recurrence",
    "Report",
    "Sequence",
    "Speeds",
    "Split",
    "State",
    "StateReport",
    "Step",
    "Tensor",
    "TensorInfo",
    "UnsupportedError",
    "Weights",
    "abs",
    "add",
    "all",
    "any",
    "arange",
    "argmax",
    "argmin",
    "argsort",
    "as_strided",
    "asarray",
    "ascontiguousarray",
    "astype",
    "attention",
    "batch_norm",
    "bfloat16",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "bool",
    "broadcast_arrays",
    "broadcast_to",
    "ceil",
    "check_plan",
    "clip",
    "concat",
    "conv",
    "copy",
    "count_nonzero",
    "cumsum",
    "cumulative_sum",
    "depth_to_space",
    "dequantize",
    "devices",
    "divide",
    "empty",
    "empty_like",
    "equal",
    "expand_dims",
    "eye",
    "flip",
    "float8_e4m3fn",
    "float8_e5m2",
    "float16",
    "float32",
    "float64",
    "floor",
    "floor_divide",
    "fmod",
    "from_dlpack",
    "frombuffer",
    "full",
    "full_like",
    "fuse",
    "gather_elements",
    "gather_nd",
    "gelu",
    "get_device",
    "greater",
    "greater_equal",
    "hard_sigmoid",
    "int4",
    "int8",
    "int16",
    "int32",
    "int64",
    "isfinite",
    "isinf",
    "isnan",
    "layer_norm",
    "leaky_relu",
    "less",
    "less_equal",
    "linspace",
    "load",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "matmul",
    "matrix_transpose",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "moveaxis",
    "multiply",
    "negative",
    "nms",
    "nonzero",
    "not_equal",
    "ones",
    "ones_like",
    "pad",
    "permute_dims",
    "plan",
    "pool",
    "positive",
    "pow",
    "prelu",
    "quantize",
    "ravel",
    "recurrence",
    "relu",
    "remainder",
    "repeat",
    "rescale",
    "reshape",
    "resize",
    "rms_norm",
    "roll",
    "rotary",
    "round",
    "save",
    "scatter_elements",
    "scatter_nd",
    "shares_memory",
    "sign",
    "softmax",
    "sort",
    "space_to_depth",
    "split",
    "square",
    "squeeze",
    "stack",
    "std",
    "subtract",
    "sum",
    "swapaxes",
    "synchronize",
    "take",
    "take_along_axis",
    "tile",
    "to_layout",
    "top_k",
    "trunc",
    "trunc_divide",
    "uint4",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unstack",
    "var",
    "where",
    "with_channels",
    "with_packing",
    "with_quantization",
    "zeros",
    "zeros_like",
]

# These are made from the library's table of steps, which type checkers cannot read.
if _typing.TYPE_CHECKING:
    arctan: _elementwise.FloatFunction
    atan: _elementwise.FloatFunction
    cos: _elementwise.FloatFunction
    erf: _elementwise.FloatFunction
    exp: _elementwise.FloatFunction
    hard_swish: _elementwise.FloatFunction
    log: _elementwise.FloatFunction
    sigmoid: _elementwise.FloatFunction
    silu: _elementwise.FloatFunction
    sin: _elementwise.FloatFunction
    sqrt: _elementwise.FloatFunction
    tanh: _elementwise.FloatFunction
    __all__ += ["arctan", "atan", "cos", "erf", "exp", "hard_swish"]
    __all__ += ["log", "sigmoid", "silu", "sin", "sqrt", "tanh"]
else:
    globals().update(_elementwise.float_functions)
    __all__ += _elementwise.float_functions
