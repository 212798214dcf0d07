"""dunnage.Model. The ops of ONNX have tests of their own."""

import pickle

import dunnage
import numpy as np
import onnx.parser
import pytest
import reference


def serialized(graph):
    header = '<ir_version: 10, opset_import: ["" : 21]>'
    return onnx.parser.parse_model(header + graph).SerializeToString()


SHIFT = serialized("""shift (float[N, 2] x, float bias) => (float[N, 2] sum, float[2, N] turned)
    <float bias = {1}> { sum = Add(x, bias) turned = Transpose(x) }""")


def test_a_model_runs_on_any_shape(device, tmp_path):
    path = tmp_path / "shift.onnx"
    path.write_bytes(SHIFT)
    model = dunnage.Model(path, device=device)
    assert model.inputs == (("x", "float32", ("N", 2), False), ("bias", "float32", (), True))
    arrays = [np.arange(2 * rows, dtype=np.float32).reshape(2, rows).T for rows in (3, 0, 5, 3)]
    for array, outputs in [(array, model.run({"x": array})) for array in arrays]:
        assert list(outputs) == ["sum", "turned"]
        assert np.array_equal(outputs["sum"], array + 1)
        assert np.array_equal(outputs["turned"], array.T)
    assert model.run({"x": [[1, 2]], "bias": 0.5})["sum"].tolist() == [[1.5, 2.5]]
    assert model.report.arena_bytes > 0


def test_stored_values_are_not_taken_for_elements():
    model = dunnage.Model(serialized("m (uint8[N] x) => (uint8[N] y) { y = Identity(x) }"), "cpu")
    stored = dunnage.zeros(34, "uint8", device="cpu")
    for x, words in [
        (dunnage.with_packing(stored, "Q8_0"), "input 'x' is packed"),
        (dunnage.with_quantization(stored, dunnage.Quantization(0.5)), "input 'x' is quantized"),
    ]:
        for call in model.run, model.plan:
            with pytest.raises(ValueError, match=words):
                call({"x": x})
        with pytest.raises(ValueError, match=words):
            dunnage.fuse(lambda x: model.run_on_device({"x": x})["y"])(x)


@pytest.mark.parametrize(
    ("name", "spelling"),
    [("int4", "int4"), ("bool", "bool"), ("float8_e5m2", "float8e5m2"), ("bfloat16", "bfloat16")],
)
def test_every_kind_of_array_passes(device, name, spelling):
    data = serialized(f"turn ({spelling}[3, 3] x) => ({spelling}[3, 3] y) {{ y = Transpose(x) }}")
    array = reference.random_bits(np.random.default_rng(0), name, (3, 3))
    found = dunnage.Model(data, device=device).run({"x": array})["y"]
    assert reference.difference(found, array.T) is None


def test_failures_have_their_own_types(device, tmp_path):
    with pytest.raises(FileNotFoundError):
        dunnage.Model(tmp_path / "absent.onnx", device=device)
    with pytest.raises(ValueError):
        dunnage.Model(SHIFT[:40], device=device)
    with pytest.raises(dunnage.UnsupportedError, match="Odd"):
        dunnage.Model(serialized("f (float[2, 2] x) => (float y) { y = Odd(x) }"), device=device)

    model = dunnage.Model(SHIFT, device=device)
    for inputs in {}, {"x": np.ones((1, 3), "f4")}, {"x": np.ones((1, 2))}, {"z": np.ones(1)}:
        with pytest.raises(ValueError, match=r"\b[xz]\b"):
            model.run(inputs)
    assert model.run({"x": np.ones((1, 2), "f4")})["sum"].tolist() == [[2, 2]]


def test_a_plan_gives_the_report_of_a_run_without_allocating(device):
    model = dunnage.Model(SHIFT, device=dunnage.Device(device))
    before = model.device.counters()["allocations"]
    x = np.ones((1000, 2), np.float32)
    planned = model.plan(dims={"N": 1000})
    assert planned == model.plan({"x": x})
    assert planned.arena_bytes >= 2 * x.nbytes > model.plan(dims={"N": 1}).arena_bytes
    assert model.device.counters()["allocations"] == before
    model.run({"x": x})
    assert model.report == planned
    with pytest.raises(ValueError, match=r"\bN\b"):
        model.plan()


def test_a_model_is_pickled_by_its_source(device, tmp_path):
    path = tmp_path / "shift.onnx"
    path.write_bytes(SHIFT)
    for source in path, SHIFT:
        model = pickle.loads(pickle.dumps(dunnage.Model(source, device=device)))
        assert model.device == device
        assert model.run({"x": [[1, 2]]})["sum"].tolist() == [[2, 3]]


def test_tensors_stay_on_the_device(device):
    model = dunnage.Model(SHIFT, device=dunnage.Device(device))
    x = dunnage.full((2, 3), 4.0, device=model.device).T
    first = model.run_on_device({"x": x})
    before = model.device.counters()
    second = model.run_on_device({"x": first["sum"]})
    after = model.device.counters()
    assert (after["uploaded_bytes"], after["downloaded_bytes"]) == (before["uploaded_bytes"], 0)
    assert (first["sum"].tolist(), second["sum"].tolist()) == ([[5, 5]] * 3, [[6, 6]] * 3)
    assert model.run({"x": x.to_device("cpu")})["sum"].tolist() == [[5, 5]] * 3


def test_a_tensor_may_decide_a_shape(device):
    data = serialized("f (float[4] x, int64[2] s) => (float[A, B] y) { y = Reshape(x, s) }")
    inputs = {"x": dunnage.ones(4, device=device), "s": dunnage.asarray([4, 1], device=device)}
    model = dunnage.Model(data, device=device)
    assert model.run(inputs)["y"].shape == (4, 1)
    with pytest.raises(ValueError, match="'s'"):
        dunnage.fuse(lambda x, s: model.run_on_device({"x": x, "s": s})["y"])(*inputs.values())


def test_a_fused_function_takes_a_model_in(device):
    @dunnage.fuse
    def pipeline(pixels):
        inputs = {"x": dunnage.rescale(pixels, 0.5), "bias": 10}
        return -dunnage.Model(bytearray(SHIFT), device=device).run_on_device(inputs)["sum"]

    pixels = dunnage.asarray(np.uint8([[2, 4]]), device=device)
    assert pipeline(pixels).tolist() == [[-11, -12]]
    assert pipeline.report(pixels).kernels == 1
    with pytest.raises(ValueError, match="'x' is missing"):
        dunnage.fuse(lambda _: dunnage.Model(SHIFT, device=device).run_on_device({}))(pixels)


@pytest.mark.parametrize("overwritten", ["model.onnx", "weights"])
def test_saving_over_an_open_model_spares_its_programs_and_refuses_new_ones(
    device, tmp_path, overwritten
):
    proto = onnx.load_from_string(SHIFT)
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32(1), "bias"))
    path = tmp_path / "model.onnx"
    onnx.save(proto, path, save_as_external_data=True, location="weights", size_threshold=0)
    model, x = dunnage.Model(path, device=device), np.ones((3, 2), np.float32)
    model.run({"x": x})
    (tmp_path / overwritten).write_bytes(b"")
    assert model.run({"x": x})["sum"].tolist() == [[2, 2]] * 3
    with pytest.raises(ValueError, match="input 'x': its shape"):
        model.run({"x": x.T})
    with pytest.raises(OSError, match=f"{overwritten} has changed"):
        model.run({"x": x[:1]})


@pytest.mark.parametrize(("programs", "compiles"), [(1, True), (2, False)])
def test_programs_bounds_the_shapes_that_are_kept(programs, compiles):
    # Each length brings a constant of its own, which is uploaded when its program is compiled.
    data = serialized("""count (float[N] x) => (int64[N] y) <int64 zero = {0}, int64 one = {1}>
        { n = Size(x) y = Range(zero, n, one) }""")
    model = pickle.loads(pickle.dumps(dunnage.Model(data, "cpu", programs=programs)))

    def uploaded(length):
        before = model.device.counters()["uploaded_bytes"]
        assert model.run({"x": np.ones(length, "f4")})["y"].tolist() == list(range(length))
        return model.device.counters()["uploaded_bytes"] - before

    first, _, again = uploaded(5), uploaded(6), uploaded(5)
    assert first - again == (0 if compiles else 5 * 8)
    with pytest.raises(ValueError, match="programs is 0"):
        dunnage.Model(data, "cpu", programs=0)
