"""Files that are damaged, hostile or beyond the library each give one clear line."""

import contextlib
import resource

import dunnage
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx_support import (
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

X = floats(2, 3)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 102400\n"


def run_capped(path, *arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))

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


def test_a_model_cut_at_any_byte_is_refused():
    whole = affine().SerializeToString()
    for size in range(len(whole)):
        with pytest.raises(ValueError, match=r"truncated|empty"):
            dunnage.Model(whole[:size], device="cpu")


def test_a_model_with_any_byte_changed_runs_or_is_refused():
    whole, ran = affine().SerializeToString(), 0
    for position in range(len(whole)):
        for flip in (0x01, 0x80):
            changed = bytearray(whole)
            changed[position] ^= flip
            with contextlib.suppress(ValueError, MemoryError):
                dunnage.Model(bytes(changed), device="cpu").run({"x": X})
                ran += 1
    assert 2 * 16 * 4 <= ran < 2 * len(whole)  # Any change to the 16 weights is valid.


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
        node("Cosh", "x", "a", name="first"),
        node("Cosh", "a", "b"),
        node("Fancy", "b x", "c", domain="com.example"),
        node("Relu", "c"),
    ]
    return make_model(nodes, {"x": (np.float32, ["batch", 256])})


def test_one_message_lists_all_missing_ops(x, tmp_path):
    finished = run_capped(save(with_missing_ops(), tmp_path), x)
    assert_one_line_failure(
        finished, "Cosh (node 'first' and 1 more)", "com.example.Fancy (node 'c')"
    )


def test_the_message_has_room_for_a_hundred_missing_ops(x, tmp_path):
    names = [f"Operation{i}x" for i in range(100)]
    model = make_model([node(name, "x", name) for name in names], {"x": X}, outputs=names[0])
    assert_one_line_failure(run_capped(save(model, tmp_path), x), *names)


def test_missing_ops_are_planned_where_the_file_gives_shapes(tmp_path):
    model = with_missing_ops()
    arguments = ("--dim", "batch=4", "--device", "cpu")
    finished = cli("plan", save(model, tmp_path), *arguments)
    assert_one_line_failure(finished, "Cosh", "Fancy", "'a'", "does not give its shape")

    model.graph.value_info.extend(declare(name, (np.float32, ["batch", 256])) for name in "abc")
    report = cli_json("plan", save(model, tmp_path), *arguments)
    assert report["arena_bytes"] == 3 * 4 * 256 * 4  # x, b and c are live at once.


def test_a_plan_keeps_alive_what_a_subgraph_reads(tmp_path):
    like = (np.float32, [1024])
    body = helper.make_graph([node("Neg", "outer", "inner")], "body", [], [declare("inner", like)])
    nodes = [node("Exp", "x", "outer"), node("If", "flag", then_branch=body, else_branch=body)]
    model = make_model(nodes, {"x": like}, {"flag": np.bool_(True)})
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

    def test_a_git_lfs_pointer_is_named_even_if_it_is_long_enough(self, path, x):
        (path.parent / "data" / "w.bin").write_bytes(LFS_POINTER)
        assert_one_line_failure(run_capped(path, x), "w.bin", "Git LFS pointer")
