"""Files that are damaged, hostile or beyond the library each give one clear line."""

import pickle
import re
import subprocess
import sys

import dunnage
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx_support import (
    ROOT,
    assert_one_line_failure,
    cli,
    cli_json,
    declare,
    floats,
    ints,
    make_model,
    node,
    save,
)
from run_capped import cap

X = floats(2, 3)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 102400\n"


def run_capped(path, *arguments):
    return cli(
        "run", path, *arguments, "--device", "cpu", "--threads", 2, preexec_fn=cap, timeout=60
    )


@pytest.fixture
def x(tmp_path):
    np.save(tmp_path / "x.npy", X)
    return tmp_path / "x.npy"


def affine():
    nodes = [node("MatMul", "x w", "p"), node("Add", "p b", "s"), node("Softmax", "s", axis=0)]
    return make_model(nodes, {"x": X}, {"w": floats(3, 4), "b": floats(4)})


def outcomes_under_the_cap(models):
    command = [sys.executable, ROOT / "tests" / "support" / "run_capped.py"]
    work = pickle.dumps((models, {"x": X}))
    finished = subprocess.run(command, input=work, stdout=subprocess.PIPE, check=True, timeout=300)
    outcomes = finished.stdout.decode().splitlines()
    assert len(outcomes) == len(models)
    return outcomes


def with_a_bit_of_everything():
    nodes = [
        node("Shape", "x", "shape"),
        node("Constant", "", "ones", value_ints=[1, 1]),
        node("Concat", "ones shape", "planes", axis=0),
        node("Reshape", "x planes", "picture"),
        node("Conv", "picture kernel", "features", pads=[1, 1, 1, 1], strides=[1, 2]),
        node("Tile", "features repeats", "tiled"),
        node("Einsum", "tiled tiled", equation="...ij,...kj->...ik"),
    ]
    return make_model(nodes, {"x": X}, {"kernel": floats(2, 1, 2, 2), "repeats": ints(1, 1, 2, 1)})


each_model = pytest.mark.parametrize("make", [affine, with_a_bit_of_everything])


@each_model
def test_a_model_cut_at_any_byte_is_refused_under_a_memory_cap(make):
    whole = make().SerializeToString()
    *cut, uncut = outcomes_under_the_cap([whole[:size] for size in range(len(whole) + 1)])
    assert [outcome for outcome in cut if not re.search("truncated|empty", outcome)] == []
    assert uncut == "ran"


@pytest.mark.slow
@each_model
def test_a_model_with_any_byte_changed_runs_or_is_refused_under_a_memory_cap(make):
    whole = make().SerializeToString()
    changed = [
        whole[:at] + bytes([whole[at] ^ flip]) + whole[at + 1 :]
        for at in range(len(whole))
        for flip in (0x01, 0x80)
    ]
    # Any change to the weights, of which there are 8 or more, is valid.
    assert 2 * 8 * 4 <= outcomes_under_the_cap(changed).count("ran") < len(changed)


def growing_to(n):
    """Models whose result, or a step towards it, has about n elements."""
    picture = node("Reshape", "x planes", "p")
    ways = [
        ([node("Tile", "x k")], ints(1, n)),
        ([node("Expand", "x k")], ints(n, 1, 1)),
        ([node("Pad", "x k")], ints(0, 0, 0, n)),
        ([node("ConstantOfShape", "k")], ints(n)),
        ([node("Range", "zero k one")], np.int64(n)),
        ([node("Resize", "x - - k")], ints(2, n)),
        ([node("Expand", "x k", "e"), node("CumSum", "e zero")], ints(n, 1, 1)),
        ([picture, node("Conv", "p k", pads=[0, 0, 0, n])], floats(1, 1, 1, 1)),
        ([picture, node("ConvTranspose", "p k", strides=[1, n])], floats(1, 1, 1, 1)),
    ]
    known = {"zero": np.int64(0), "one": np.int64(1), "planes": ints(1, 1, 2, 3)}
    return [make_model(way, {"x": X}, {"k": k, **known}).SerializeToString() for way, k in ways]


def test_a_huge_dimension_is_refused_under_a_memory_cap():
    # The first size is one that only the cap refuses. Afterwards small models still run.
    models = [model for n in (2**28, 2**40, 2**62, 8) for model in growing_to(n)]
    outcomes, ways = outcomes_under_the_cap(models), len(growing_to(1))
    assert "the system refused" in outcomes[0]
    clear = r"\d+ bytes|limit|overflow|expected 0 to|expected 1 to|cannot resize"
    assert [outcome for outcome in outcomes[:-ways] if not re.search(clear, outcome)] == []
    assert outcomes[-ways:] == ["ran"] * ways


def with_huge_initializer(**fields):
    model = make_model([node("Add", "x w")], {"x": X})
    model.graph.initializer.append(TensorProto(name="w", data_type=TensorProto.FLOAT, **fields))
    return model


def with_nested_subgraphs(depth):
    """Serialised by hand, since protobuf refuses such depths itself."""

    def field(tag, content):
        size = bytes([len(content) & 127 | 128, len(content) >> 7])
        return bytes([tag << 3 | 2]) + size + content

    graph = b""
    for _ in range(depth + 1):
        graph = field(1, node("If", "x").SerializeToString() + field(5, field(6, graph)))
    return field(7, graph)


def with_opset(version):
    return make_model([node("Relu", "x")], {"x": X}, opset=version)


BAD = {
    "empty": (b"", "the file is empty"),
    "lfs": (LFS_POINTER, "Git LFS pointer"),
    "checkpoint": (b"PK\3\4" + bytes(40), "zip archive"),
    "web page": (b"<!DOCTYPE html><html></html>", "web page"),
    "text": (b"hello, world\n", "ONNX"),
    "huge length": (b"\x3a\xff\xff\xff\xff\xff\xff\xff\x7f", "truncated"),
    "nesting": (with_nested_subgraphs(100), "limit of 32 nested subgraphs"),
    "future opset": (with_opset(1000), "opset is 1000"),
    "cycle": (make_model([node("Add", "x b"), node("Neg", "y", "b")], {"x": X}), "cycle"),
    "missing tensor": (make_model([node("Add", "x ghost")], {"x": X}), "'ghost' is missing"),
    "missing output": (make_model([node("Neg", "x", "z")], {"x": X}), "'y' is missing"),
    "defined twice": (make_model([node("Neg", "x"), node("Exp", "x")], {"x": X}), "defined twice"),
    "huge values": (with_huge_initializer(dims=[2**40], float_data=[1]), "but the file has 1"),
    "huge bytes": (with_huge_initializer(dims=[2**40], raw_data=b"1234"), "but the file has 4"),
    "overflow": (with_huge_initializer(dims=[2**40, 2**40]), "overflows"),
    "negative": (with_huge_initializer(dims=[-1]), "negative"),
    "rank": (with_huge_initializer(dims=[1] * 13, float_data=[1]), "limit of 12"),
    "huge broadcast": (
        make_model(
            [node("Expand", "x s", "e"), node("ReduceSum", "e")], {"x": X}, {"s": ints(2**40, 1, 1)}
        ),
        "repeats its input to 6597069766656 elements",
    ),
    "huge result": (
        make_model([node("Tile", "x r")], {"x": X}, {"r": ints(2**20, 2**16)}),
        "takes 1649267441664 bytes",
    ),
}


@pytest.mark.parametrize(("model", "words"), BAD.values(), ids=BAD)
def test_a_bad_model_gives_one_line_under_a_memory_cap(model, words, x, tmp_path):
    path = tmp_path / "bad.onnx"
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    assert_one_line_failure(run_capped(path, x), words)


def test_more_nodes_than_the_limit_are_refused(x, tmp_path):
    one = helper.make_graph([helper.make_node("A", [], [""])], "", [], [])
    one.ClearField("name")
    graph = one.SerializeToString() * 1_000_001
    size = bytes(len(graph) >> shift & 127 | (shift < 21) << 7 for shift in (0, 7, 14, 21))
    (tmp_path / "big.onnx").write_bytes(b"\x3a" + size + graph)
    assert_one_line_failure(run_capped(tmp_path / "big.onnx", x), "limit of 1000000 nodes")


def test_a_long_chain_in_reverse_order_loads(x, tmp_path):
    nodes = [node("Identity", f"v{i + 1}", f"v{i}") for i in range(50_000)]
    path = save(make_model(nodes, {"v50000": X}, outputs="v0"), tmp_path)
    assert run_capped(path, x, "--output", tmp_path).returncode == 0
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), X)


def with_missing_ops():
    nodes = [
        node("Odd", "x", "a", name="first"),
        node("Odd", "a", "b"),
        node("Fancy", "b x", "c", domain="com.example"),
        node("Relu", "c"),
    ]
    return make_model(nodes, {"x": (np.float32, ["batch", 256])})


def test_one_message_lists_all_missing_ops(x, tmp_path):
    finished = run_capped(save(with_missing_ops(), tmp_path), x)
    assert_one_line_failure(
        finished, "Odd (node 'first' and 1 more)", "com.example.Fancy (node 'c')"
    )


def test_the_message_has_room_for_a_hundred_missing_ops(x, tmp_path):
    names = [f"Operation{i}x" for i in range(100)]
    model = make_model([node(name, "x", name) for name in names], {"x": X}, outputs=names[0])
    assert_one_line_failure(run_capped(save(model, tmp_path), x), *names)


def test_missing_ops_are_planned_where_the_file_gives_shapes(tmp_path):
    model = with_missing_ops()
    arguments = ("--dim", "batch=4", "--device", "cpu")
    finished = cli("plan", save(model, tmp_path), *arguments)
    assert_one_line_failure(finished, "Odd", "Fancy", "'a'", "does not give its shape")

    model.graph.value_info.extend(declare(name, (np.float32, ["batch", 256])) for name in "abc")
    report = cli_json("plan", save(model, tmp_path), *arguments)
    assert report["arena_bytes"] == 3 * 4 * 256 * 4  # x, b and c are live at once.


def test_a_plan_keeps_alive_what_a_subgraph_reads(tmp_path):
    like = (np.float32, [1024])
    body = helper.make_graph([node("Neg", "outer", "inner")], "body", [], [declare("inner", like)])
    nodes = [node("Exp", "x", "outer"), node("If", "flag", then_branch=body, else_branch=body)]
    model = make_model(nodes, {"x": like, "flag": np.bool_(True)})
    model.graph.output[0].CopyFrom(declare("y", like))
    assert cli_json("plan", save(model, tmp_path), "--device", "cpu")["kernels"] == 2


class TestExternalData:
    @pytest.fixture
    def path(self, tmp_path):
        path = tmp_path / "folder" / "model.onnx"
        (path.parent / "data").mkdir(parents=True)
        onnx.save(
            affine(), path, save_as_external_data=True, location="data/w.bin", size_threshold=0
        )
        return path

    @staticmethod
    def point(path, **entries):
        model = onnx.load(path, load_external_data=False)
        for entry in model.graph.initializer[0].external_data:
            entry.value = entries.get(entry.key, entry.value)
        save(model, path.parent)

    @staticmethod
    def assert_right(path):
        expected = dunnage.Model(affine().SerializeToString(), device="cpu").run({"x": X})["y"]
        actual = dunnage.Model(str(path), device="cpu").run({"x": X})["y"]
        np.testing.assert_array_equal(actual, expected)

    def test_it_is_read_from_below_the_folder(self, path):
        assert (path.parent / "data" / "w.bin").stat().st_size >= 64
        self.assert_right(path)

    def test_a_download_cache_of_links_is_followed(self, path, tmp_path):
        (tmp_path / "blobs").mkdir()
        for file in (path, path.parent / "data" / "w.bin"):
            file.symlink_to(file.rename(tmp_path / "blobs" / file.name))
        self.assert_right(path)

    @pytest.mark.parametrize("way", ["parent", "absolute", "link"])
    def test_a_file_outside_is_refused(self, path, x, tmp_path, way):
        inside = path.parent / "data" / "w.bin"
        outside = tmp_path / "folder.bin"
        outside.write_bytes(inside.read_bytes())
        (path.parent / "link").symlink_to(outside)
        places = {"parent": "data/../../folder.bin", "absolute": str(outside), "link": "link"}
        self.point(path, location=places[way])
        assert_one_line_failure(run_capped(path, x), "not below the model's folder")

    @pytest.mark.parametrize(
        ("entries", "words"),
        [
            ({"location": "gone.bin"}, "gone.bin: No such file"),
            ({"location": "data"}, "not a regular file"),
            ({"offset": str(2**63 - 1)}, "truncated"),
            ({"offset": "-1"}, "expected a number"),
            ({"length": "4"}, "has 4 bytes; expected 48"),
        ],
    )
    def test_a_bad_reference_is_named(self, path, x, entries, words):
        self.point(path, **entries)
        assert_one_line_failure(run_capped(path, x), "'w'", words)

    @pytest.mark.parametrize("content", [None, LFS_POINTER])
    def test_a_plan_does_not_need_it(self, path, content):
        expected = cli_json("plan", path, "--device", "cpu")
        (path.parent / "data" / "w.bin").unlink()
        if content:
            (path.parent / "data" / "w.bin").write_bytes(content)
        report = cli_json("plan", path, "--device", "cpu")
        assert report | {"seconds": 0} == expected | {"seconds": 0}
        assert report["weights_bytes"] >= 64

    def test_a_plan_needs_what_decides_a_shape(self, path):
        nodes = [
            node("Gather", "x first", "row"),
            node("Mul", "row half", "h"),
            node("Tile", "h r"),
        ]
        weights = {"first": np.int64(0), "half": np.float32(0.5), "r": ints(2)}
        model = make_model(nodes, {"x": X}, weights)
        onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)
        (path.parent / "w.bin").unlink()
        assert_one_line_failure(cli("plan", path), "'r' decide a shape", "external data is missing")

    def test_a_git_lfs_pointer_is_named_even_if_it_is_long_enough(self, path, x):
        (path.parent / "data" / "w.bin").write_bytes(LFS_POINTER)
        assert_one_line_failure(run_capped(path, x), "w.bin", "Git LFS pointer")
