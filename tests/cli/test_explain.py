"""`dunnage explain`, with NumPy as the oracle for strides, offsets and where elements go."""

import re
import resource

import numpy as np
import pytest
from onnx_support import DEVICES, ROOT, assert_one_line_failure, cli, cli_json

X = np.arange(2 * 4 * 2 * 6, dtype=np.float32).reshape(2, 4, 2, 6)
PADDING = -1


def explain(*words):
    return cli_json("explain", *words)["steps"]


def last_of_x(steps):
    return explain("2x4x2x6", *steps.split(), "--limit", 9999)[-1]


def origins(step):
    found = [PADDING if origin is None else origin for origin in step["origins"]]
    return np.array(found).reshape(step["shape"])


def strides_that_count(strides, shape):
    return [stride for stride, extent in zip(strides, shape, strict=True) if extent > 1]


SUBSCRIPTS = [
    "[1]", "[:,0]", "[-1,1:,None,...,::2]", "[...,::-1]", "[0,0,0,0]", "[:,3:0:-2,]", "[:,9:]",
    "[...,-99::-1]", "[...,99:-99:-4]", "[None,...,None]", "[:,None:2:None]", "[1][2].T",
]  # fmt: skip
VIEWS = {
    **{text: eval("X" + text) for text in SUBSCRIPTS},
    "x[0].mT": X[0].mT,
    "reshape=8x-1": X.reshape(8, -1),
    "[...,::2] view((16,3))": X[..., ::2].reshape(16, 3),
    "flatten": X.ravel(),
    "[:,:2] flatten(1,-1)": X[:, :2].reshape(2, -1),
    "[:1,:,:1] squeeze": X[0, :, 0],
    "[:1,:,:1] squeeze(dim=2)": X[:1, :, 0],
    "unsqueeze=0,-1": X[None, ..., None],
    "permute=0,2,3,1": X.transpose(0, 2, 3, 1),
    "transpose(1,-1)": X.swapaxes(1, -1),
    "transpose": X.T,
    "transpose:3,0,1,2": X.transpose(3, 0, 1, 2),
    "flip": np.flip(X),
    "flip(axis=1)": np.flip(X, 1),
    "[0,:,:1] broadcast=2x-1x3x6": np.broadcast_to(X[0, :, :1], (2, 4, 3, 6)),
    "restride((3,4),(2,1),5)": np.lib.stride_tricks.as_strided(X.ravel()[5:], (3, 4), (8, 4)),
    "[1] contiguous": X[1],
}


@pytest.mark.parametrize(("steps", "expected"), VIEWS.items(), ids=VIEWS)
def test_a_view_lies_where_numpy_has_it(steps, expected):
    step = last_of_x(steps)
    assert (step["kind"], step["storage"], step["storage_bytes"]) == ("view", 0, X.nbytes)
    assert step["kernels"] == {"cpu": [], "vulkan": []}
    assert step["shape"] == list(expected.shape)
    assert step["element_offsets"] == step["origins"] == expected.ravel().tolist()
    assert step["byte_offsets"] == (4 * expected.ravel()).tolist()
    if expected.size:
        assert step["offset"] == expected.flat[0]
        assert step["contiguous"] == expected.flags.c_contiguous
        assert strides_that_count([4 * stride for stride in step["strides"]], step["shape"]) == (
            strides_that_count(expected.strides, expected.shape)
        )


COPIES = {
    "T contiguous": X.T,
    "copy": X,
    "T reshape=-1": X.T.ravel(),
    "mT flatten=2": X.mT.reshape(2, 4, -1),
    "[:,[3,0,-1],1]": X[:, :, 1][:, [3, 0, -1]],
    "gather([5,5,0],axis=-1)": X[..., [5, 5, 0]],
    "to(torch.float16)": X,
    "nhwc": X,
    "blocked=3 nchw": X,
    "[:,:3] blocked=4": np.pad(X[:, :3], [(0, 0), (0, 1), (0, 0), (0, 0)], constant_values=PADDING)
    .transpose(0, 2, 3, 1)[:, None],
    "pad=1": np.pad(X, 1, constant_values=PADDING),
    "pad(0,1,mode='wrap')": np.pad(X, (0, 1), "wrap"),
    "[0,0] pad(((1,0),(2,3)),reflect)": np.pad(X[0, 0], ((1, 0), (2, 3)), "reflect"),
    "tile=2,1": np.tile(X, (2, 1)),
    "[0,0,0] tile=2,3": np.tile(X[0, 0, 0], (2, 3)),
    "roll=1,-1,0,2": np.roll(X, (1, -1, 0, 2), (0, 1, 2, 3)),
    "roll(2,axis=1)": np.roll(X, 2, 1),
    "concat(3,axis=-1)": np.concatenate([X] * 3, -1),
    "stack": np.stack([X, X]),
    "depth_to_space=2": X.reshape(2, 2, 2, 2, 6).transpose(0, 3, 1, 4, 2).reshape(2, 1, 4, 12),
    "space_to_depth=2,crd": X.reshape(2, 4, 2, 3, 2).transpose(0, 1, 2, 4, 3).reshape(2, 16, 1, 3),
}  # fmt: skip


@pytest.mark.parametrize(("steps", "expected"), COPIES.items(), ids=COPIES)
def test_a_copy_holds_what_numpy_gives(steps, expected):
    step = last_of_x(steps)
    assert step["kind"] == "copy" and step["storage"] > 0
    assert step["kernels"]["cpu"] and step["kernels"]["vulkan"]
    np.testing.assert_array_equal(origins(step), expected.astype(int), strict=True)
    assert sorted(step["element_offsets"]) == list(range(expected.size))
    assert step["storage_bytes"] == expected.size * step["element_bits"] // 8


def test_every_step_of_the_help_is_tested_and_in_the_manual():
    listed = re.search(r"\nSteps that give(.*)\nTypes", cli("explain", "--help").stdout, re.DOTALL)
    names = set(re.findall(r"^  (\w+)", listed[1], re.MULTILINE))
    assert len(names) > 20
    assert names - set(re.findall(r"\w+", " ".join([*VIEWS, *COPIES]))) == {"cast"}  # As "to".
    assert names <= set(re.findall(r"`(\w+)", (ROOT / "docs" / "cli.md").read_text()))


def test_a_reshape_that_copies_gives_the_librarys_reason():
    assert "[3, 2] with strides [1, 3]" in explain("2x3", "T", "reshape=6")[-1]["reason"]


def test_the_type_decides_the_bytes():
    first, cast = explain("2x3", "--dtype", "int4", "cast=float64")
    assert (first["storage_bytes"], first["byte_offsets"]) == (3, [0, 0, 1, 1, 2, 2])
    assert (cast["storage_bytes"], cast["byte_offsets"]) == (48, [0, 8, 16, 24, 32, 40])


def kernels(*words):
    chosen = explain(*words)[-1]["kernels"]
    return [[kernel["name"] for kernel in chosen[backend]] for backend in ("vulkan", "cpu")]


def test_the_kernel_follows_from_the_problem():
    assert kernels("4096x4096", "copy") == [["move_linear"], ["copy_streamed"]]
    assert kernels("64x64", "copy") == [["move_linear"], ["copy_direct"]]
    assert kernels("512x512x4", "concat(axis=2)") == [["move_concat"], ["concat"]]
    assert kernels("8x8", "cast=int8")[1] == ["evaluate_direct"]
    assert kernels("8x8", "[[1,0]]")[1] == ["gather_direct"]
    assert kernels("8x8", "pad=1,edge")[1] == ["map_direct"]
    vulkan, cpu = kernels("1024x1024", "T", "contiguous")
    assert cpu == ["copy_staged"]
    assert vulkan not in (["move_linear"], kernels("5x5", "T", "contiguous")[0])
    assert (ROOT / "src/backend/vulkan/shaders" / f"{vulkan[0]}.comp").exists()


@pytest.mark.skipif("vulkan" not in DEVICES, reason="needs Vulkan")
def test_kernels_are_chosen_for_a_named_device():
    report = cli_json("explain", "64x64", "copy", "--device", "vulkan")
    assert report["device"].startswith("vulkan:")
    assert report["steps"][1]["kernels"]["vulkan"] == [{"name": "move_linear", "launches": 1}]


def test_a_large_tensor_is_abridged():
    step = explain("300x200", "T", "contiguous")[-1]
    assert step["positions"] == [[0, 1, 2, 3, 198, 199], [0, 1, 2, 3, 298, 299]]
    corners = np.ix_(*step["positions"])
    assert step["origins"] == np.arange(60000).reshape(300, 200).T[corners].ravel().tolist()
    assert step["element_offsets"] == np.arange(60000).reshape(200, 300)[corners].ravel().tolist()
    assert "36 of 60000 elements are listed" in cli("explain", "300x200").stdout
    assert len(explain("x".join("3" * 12), "--limit", 5)[0]["element_offsets"]) == 4


def test_a_tensor_larger_than_memory_needs_none():
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))

    assert cli("explain", "100000x100000", "T", "contiguous", preexec_fn=cap).returncode == 0
    step = explain("100000x100000", "T", "contiguous")[-1]
    assert (step["byte_offsets"][-1], step["origins"]) == (4 * 10**10 - 4, None)
    assert sum(kernel["launches"] for kernel in step["kernels"]["vulkan"]) > 1
    assert explain(f"{2**27}x{2**27}", "T", "contiguous")[-1]["kernels"] is None


@pytest.mark.parametrize(
    ("words", "message", "status"),
    [
        ("", "expected a shape", 2),
        ("5y5", "not '5y5'", 2),
        ("5x", "not '5x'", 2),
        ("5 --dtype float", "not 'float'", 2),
        ("5 --limit 99999", "at most 65536", 2),
        ("5 rotate", "expected a known step, not 'rotate'", 2),
        ("5 [0", "expected ',' or ']' at its end", 2),
        ("5 [a]", "at 'a]'", 2),
        ("5 reshape(5", "closing bracket", 2),
        ("5 reshape=2.5", "a whole number at '.5'", 2),
        ("5 [99999999999999999999]", "fits 64 bits", 2),
        ("5 T=1", "expected T", 2),
        ("5 blocked", "expected blocked(BLOCK)", 2),
        ("5 " + "T " * 65, "at most 64 steps", 2),
        ("5x-1", "negative", 1),
        ("x".join("1" * 13), "12", 1),
        (f"{2**40}x{2**40}", "overflows", 1),
        ("5 [5]", "'[5]': select: index 5 is out of range", 1),
        ("5 [[0,-6]]", "index -6 is out of range", 1),
        ("5 [0,0]", "indexes 2 axes, and the tensor has 1", 1),
        ("5 [::0]", "step is 0", 1),
        ("5x5 [[0],[1]]", "only one subscript may be a list", 1),
        ("2x3 T view=6", "takes a copy", 1),
        ("2x3 reshape=4", "[4]", 1),
        ("2x3 roll=1", "axis=A", 1),
        ("2x3 transpose=0,2", "axis 2 is out of range", 1),
        ("2x3 pad=1,mirror", "not 'mirror'", 1),
        ("2x3 cast=half", "not 'half'", 1),
        ("2x3 restride=7,1", "storage", 1),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(words, message, status, tmp_path):
    finished = cli("explain", *words.split(), "--html", tmp_path / "page.html")
    assert_one_line_failure(finished, message, status=status)
    assert list(tmp_path.iterdir()) == []
