"""Users' kernels, launched directly and in fused functions."""

import ctypes
import struct
import subprocess
from pathlib import Path

import dunnage
import numpy as np
import pytest
from dunnage import Parameter
from reference import assert_same

INCLUDE = Path(__file__).parents[2] / "include"

# Both add factor × x + BIAS to y, an element in each workgroup.
SHADER = """#version 450
#include <dunnage/view.glsl>
layout(constant_id = 3) const float BIAS = 0;
layout(push_constant) uniform Arguments { float factor; DunnageView x; };
layout(binding = 2) buffer Sums { float y[]; };
void main()
{
    uint i = gl_WorkGroupID.x;
    y[i] += factor * DunnageFloat(dunnage_element(x, i)).value + BIAS;
}
"""
FUNCTION = """#include <dunnage/kernel.h>
void accumulate(const dunnage_invocation *call)
{
    const dunnage_host_view *x = &call->views[0];
    const union { uint32_t bits; float value; } bias = {call->specializations[0].value};
    const float element = ((const float *)x->data)[call->group[0] * x->strides[0]];
    ((float *)call->views[1].data)[call->group[0]] +=
        *(const float *)call->constants * element + bias.value;
}
"""

# Both give y[i] = gain × (x[i] − x[i − 1]), and 0 at the start.
DIFFERENCE_SHADER = """#version 450
#include <dunnage/view.glsl>
layout(push_constant) uniform Arguments { DunnageView x; DunnageView y; };
layout(binding = 0) readonly buffer Gain { float gain; };
void main()
{
    uint i = gl_WorkGroupID.x;
    DunnageFloat(dunnage_element(y, i)).value = gain *
        (DunnageFloat(dunnage_element(x, i)).value -
         DunnageFloat(dunnage_element(x, max(i, 1) - 1)).value);
}
"""
DIFFERENCE_FUNCTION = """
void difference(const dunnage_invocation *call)
{
    const dunnage_host_view *x = &call->views[0], *y = &call->views[2];
    const int64_t i = call->group[0], step = x->strides[0];
    const float *at = (const float *)x->data + i * step;
    ((float *)y->data)[i * y->strides[0]] =
        *(const float *)call->views[1].data * (at[0] - at[i ? -step : 0]);
}
"""
PARAMETERS = [Parameter("read", offset=8), Parameter("read_write", "storage_buffer", binding=2)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    (folder / "a.comp").write_text(SHADER)
    (folder / "b.comp").write_text(DIFFERENCE_SHADER)
    (folder / "a.c").write_text(FUNCTION + DIFFERENCE_FUNCTION)
    shaders = [f"glslc --target-env=vulkan1.2 {name}.comp -o {name}.spv" for name in "ab"]
    for command in *shaders, "cc -shared -fPIC a.c -o a.so":
        subprocess.run([*command.split(), "-I", INCLUDE], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def accumulate(folder):
    function = ctypes.CDLL(folder / "a.so").accumulate
    return dunnage.Kernel(
        folder / "a.spv", PARAMETERS, name="accumulate", specializations={3: 0.5}, function=function
    )


def test_a_launch_is_ordered_with_the_ops_around_it(accumulate, device):
    x, y = dunnage.arange(6.0, device=device), dunnage.ones(3, device=device)
    accumulate((x * 2)[::-2], y, groups=3, constants=struct.pack("f", 10))
    accumulate(x, y, groups=(2, 1), constants=np.float32(1))
    assert_same(y + 1, [103, 64, 22.5])


def test_the_grid_may_be_data(accumulate, device):
    x, y = dunnage.ones(4, device=device), dunnage.zeros(4, device=device)
    for count in 1, 9:
        counts = dunnage.asarray([count], device=device)
        accumulate(x, y, groups=3, constants=np.float32(1), counts=counts)
    assert_same(y, [3, 1.5, 1.5, 0])


def test_in_a_fused_function_it_writes_results_and_state(accumulate, device):
    @dunnage.fuse
    def step(x, state):
        y = dunnage.zeros(3)
        accumulate(x + 1, y, groups=3, constants=np.float32(2))
        accumulate(y[::-1], state["total"], groups=3, constants=np.float32(1))
        return -y

    state = {"total": dunnage.zeros(3, device=device)}
    assert_same(step(dunnage.arange(3.0, device=device), state), [-2.5, -4.5, -6.5])
    assert_same(step(dunnage.zeros(3, device=device), state), [-2.5] * 3)
    assert_same(state["total"], [10, 8, 6])


def test_a_program_outlives_its_kernel(folder, device):
    @dunnage.fuse
    def run(x):
        function = ctypes.cast(ctypes.CDLL(folder / "a.so").accumulate, ctypes.c_void_p).value
        code, y = (folder / "a.spv").read_bytes(), dunnage.zeros(2)
        kernel = dunnage.Kernel(code, PARAMETERS, specializations={3: 1.0}, function=function)
        kernel(x, y, groups=2, constants=np.float32(3))
        return y

    for value in 1, 2:
        assert_same(run(dunnage.full(2, float(value), device=device)), [3 * value + 1] * 2)


def test_a_kernel_that_splits_meets_a_budget(folder, device):
    parameters = [
        Parameter("read"),
        Parameter("read", "storage_buffer", whole=True),
        Parameter("discard", offset=8),
    ]
    function, gain = ctypes.CDLL(folder / "a.so").difference, dunnage.full(1, 3.0, device=device)

    def fused(*splits):
        kernel = dunnage.Kernel(folder / "b.spv", parameters, splits=splits, function=function)

        @dunnage.fuse(arena_budget=8192)
        def run(x, gain):
            y = dunnage.empty_like(x)
            kernel(x * x, gain, y, groups=x.size)
            return y + 1

        return lambda x: run(x, gain)

    array = np.float32(np.arange(8192) % 13)
    x = dunnage.asarray(array, device=device)
    assert_same(
        fused(dunnage.Split(0, before=1))(x), 3 * np.diff(array**2, prepend=np.float32(0)) + 1
    )
    with pytest.raises(MemoryError):
        fused()(x)
    with pytest.raises(ValueError, match="grid_axis is 3"):
        fused(dunnage.Split(0, grid_axis=3))(x)


def test_bad_launches_are_refused(accumulate, device):
    x = dunnage.zeros(4, device=device)
    for tensors, options, error, words in [
        ((x,), {}, ValueError, "accumulate: it is given 1 tensors"),
        ((x, x[::2]), {}, ValueError, "tensor 1 is not contiguous"),
        ((x, np.zeros(4)), {}, TypeError, "not ndarray"),
        ((x, dunnage.zeros(4, device=dunnage.Device("cpu"))), {}, ValueError, "another device"),
        ((x, x), {"groups": -1}, ValueError, r"the grid is \[-1\]"),
        ((x, x), {"constants": 4}, TypeError, "constants is a int"),
        ((x, x), {"constants": bytes(300)}, ValueError, "the limit is 256"),
    ]:
        with pytest.raises(error, match=words):
            accumulate(*tensors, **{"groups": 1, **options})
    assert_same(x, [0] * 4)


def test_bad_kernels_are_refused(folder, device):
    code = (folder / "a.spv").read_bytes()
    for parameters, options, error, words in [
        ([Parameter("append")], {}, ValueError, "mode is 'append'"),
        ([Parameter("read", offset=2**32)], {}, ValueError, "offset is 4294967296"),
        ([Parameter("read", offset=4)], {}, ValueError, "offset is 4; expected a multiple of 8"),
        (["read"], {}, TypeError, "expected a dunnage.Parameter"),
        (PARAMETERS, {"specializations": {3: 2**40}}, ValueError, "specialization 3"),
        (PARAMETERS, {"function": print}, TypeError, "expected one of ctypes"),
    ]:
        with pytest.raises(error, match=words):
            dunnage.Kernel(code, parameters, **options).compile(device)
    if device == "cpu":
        with pytest.raises(dunnage.UnsupportedError, match="the CPU backend needs one"):
            dunnage.Kernel(code, PARAMETERS).compile(device)
        return
    with pytest.raises(ValueError, match="binding 2"):
        dunnage.Kernel(code, PARAMETERS[:1]).compile(device)
    with pytest.raises(ValueError, match="SPIR-V"):
        dunnage.Kernel(b"#version 450" * 4, PARAMETERS).compile(device)
