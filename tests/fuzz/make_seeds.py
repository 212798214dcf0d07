"""Writes the fuzz targets' seeds into a folder of FOLDER for each.

make_seeds.py FOLDER MUTANTS
"""

import copy
import io
import sys
import tempfile
from pathlib import Path
from random import Random

import numpy as np
import safetensors.numpy
from ml_dtypes import int4
from onnx import AttributeProto, TensorProto, ValueInfoProto, helper, numpy_helper, parser
from onnx_cases import node_cases
from onnx_decoders import HEADS, KEY_HEADS, Graph, guarded, merged, repeat_heads, swap_last
from onnx_quantized import gather_blocks, levels, matmul_bnb4, matmul_nbits, model_of, scales
from onnx_support import floats, node, one_node, parse_model
from weights_support import GGUF_VALUES, gguf_blocks, write_gguf

LARGEST_MODEL = 1024
NUMBERS = [0, 0, 1, 2, 3, 7, 13, -1, -2, -13, 2**31 - 1, 2**31, 2**32, 2**54, 2**63 - 1, -(2**63)]

PLANS = [
    "id,lower,upper,size\na,0,3,4\nb,2,5,8\nc,3,6,4\n",
    "id,start,end,size,alignment,offset,hint\na,0,2,4,2,,0\nb,1,4,8,4,16,\n",
    "id,lower,upper,size,gaps\na,0,10,4,2-4 6-8\nb,2,4,4,\n",
    '\ufeffA title\r\n\r\nSize;"ID";Upper;Lower;note\r\n"1 024";"a""b";3;0;x\r\n',
    "id\tlower\tupper\tsize\n1\t0\t1\t1e3\n",
]


def with_initializers(case):
    """Small operands become initializers, so that they mutate too."""
    graph = case.model.graph
    for port, value in zip(graph.input[1:], case.data_sets[0][0][1:], strict=False):
        if (
            isinstance(value, np.ndarray | np.generic)
            and value.size <= 16
            and value.dtype != object
        ):
            graph.initializer.append(numpy_helper.from_array(np.asarray(value), port.name))
    return case.model


def quantized_models():
    """ONNX's node cases have neither the ops of com.microsoft nor dequantized weights."""
    small = {"block": 16, "depth": 24, "columns": 3}
    for bits in 2, 4, 8:
        yield gather_blocks(np.uint8, (3, 32), [2, -1], bits, block=16, zeros=bits > 2)[0]
        for zeros in None, "packed", "float":
            yield matmul_nbits(bits, zeros=zeros, bias=floats(3), **small)[0]
    for groups in np.arange(23, -1, -1) // 16, np.arange(24) % 2:
        yield matmul_nbits(zeros="float", groups=groups.astype(np.int32), **small)[0]
    for axes in (0, 1), (1, 1):
        yield gather_blocks(int4, (3, 20), [2, -1], axes=axes, block=16, zeros=True)[0]
    for kind, block in (0, 16), (0, 32), (1, 64), (1, 128):
        yield matmul_bnb4(kind, block, depth=64, columns=3)[0]

    weights = {"q": levels(int4, 4, 8), "scale": scales(4, 2), "zero": levels(int4, 4, 2)}
    inputs = {"x": floats(2, 8), "i": np.array([1, 3])}
    for readers in [
        [node("Gemm", "x w", transB=1)],
        [node("Einsum", "w x", equation="nk,bk->bn")],
        [node("Gather", "w i", "r", axis=0), node("Transpose", "w", "t"), node("MatMul", "r t")],
        [node("Split", "w", "u v", num_outputs=2), node("Cast", "v", to=TensorProto.FLOAT16)],
    ]:
        first = node("DequantizeLinear", "q scale zero", "w", axis=1, block_size=4)
        yield model_of([first, *readers], inputs, weights)


def decoder():
    """One layer of attention as it is exported, with no weights, and a mask for any length."""
    g = Graph()
    q, x = (
        g.input(name, (1, heads, "tokens", 2)) for name, heads in (("q", HEADS), ("x", KEY_HEADS))
    )
    k, v = (g.Concat(g.input(f"past_{n}", (1, KEY_HEADS, "past", 2)), x, axis=2) for n in "kv")
    g.output("present_k", k)
    g.output("present_v", v)
    total = g.extent(k, 2)
    positions = g.Unsqueeze(g.Range(g.extent("past_k", 2), total, 1), [1])
    mask = g.Where(g.LessOrEqual(g.Range(0, total, 1), positions), 0.0, -np.inf)
    scores = g.Add(g.MatMul(g.Mul(q, 0.5), swap_last(g, repeat_heads(g, k))), mask)
    g.output("y", g.MatMul(guarded(g, g.Softmax(scores, axis=-1)), repeat_heads(g, v)))
    return g.model()


def transformer_models():
    """ONNX Runtime's fused ops, and a rotary embedding that is written op by op."""
    x, past, table, row = floats(1, 2, 8), floats(1, 2, 3, 4), floats(6, 2), floats(8)
    ids, lengths, total = np.int32([[0, 1]]), np.int32([4]), np.int32(5)
    grouped = {"num_heads": 2, "kv_num_heads": 2, "do_rotary": 1, "local_window_size": 2}
    for op, inputs, attributes in [
        ("GroupQueryAttention", [x, x, x, past, past, lengths, total, table, table], grouped),
        ("MultiHeadAttention", [x, x, x, floats(24), lengths, None, past, past], {"num_heads": 2}),
        ("Attention", [x, floats(8, 12), floats(12), ids], {"num_heads": 2, "unidirectional": 1}),
        ("RotaryEmbedding", [x, lengths, table, table], {"num_heads": 2}),
        ("SkipLayerNormalization", [x, x, row, row, row], {}),
        ("EmbedLayerNormalization", [ids, ids, *[floats(2, 8)] * 3, row, row, ids], {}),
        ("SkipGroupNorm", [x, row, row, x, row], {"groups": 2, "activation": 1}),
        ("FusedMatMul", [x, x], {"transB": 1, "transBatchA": 0}),
        ("NhwcConv", [past, past], {"group": 1}),
    ]:
        model, feed = one_node(op, inputs, **attributes)
        small = {name: x for name, x in feed.items() if x.dtype == np.int32}
        model.graph.initializer.extend(map(numpy_helper.from_array, small.values(), small))
        yield model
    yield parse_model("""g (float[2, 4] x, float[2, 2] t) => (float[2, 4] y) {
        a, b = Split<axis = 1, num_outputs = 2>(x)  n = Neg(b)  r = Concat<axis = 1>(n, a)
        w = Concat<axis = 1>(t, t)  c = Cos(w)  s = Sin(w)
        p = Mul(x, c)  q = Mul(r, s)  y = Add(p, q) }""")


def models_with_functions_and_sparse_tensors():
    header = 'opset_import: ["": 18, "f": 1]>'
    yield parser.parse_model(f"""
        <ir_version: 10, {header} g (float[2] x) => (float[2] y) {{ y, z = f.Outer <a = 2.0> (x) }}
        <domain: "f", {header} Outer <a> (x, w) => (y, x) {{ y = f.Inner <b: float = @a> (x) }}
        <domain: "f", {header} Inner <b: float = 1.0> (x) => (y) {{
            y = Elu <alpha: float = @b> (x)
        }}
    """)
    for indices in [1, 5], [[0, 1], [1, 2]]:
        parts = numpy_helper.from_array(floats(2), "w"), numpy_helper.from_array(np.array(indices))
        model = model_of([node("Add", "x w")], {"x": floats(2, 3)}, {})
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
        yield model


def models_with_flow():
    """Cuts, nested subgraphs, sequences, and subgraphs in a function."""
    yield parse_model("""g (float[3, 4] x) => (y, z) <float k = {20}, int64[1] a = {0}> {
        y, z = Loop("", "", x) <body = b (i, c, v) => (d, w, s) {
            u = Exp(v)  s = ReduceSum<keepdims = 0>(u)  d = Less(s, k)
            w = If(d) <then_branch = t () => (r) { r = Concat<axis = 0>(u, x) },
                       else_branch = e () => (r) { j = Unsqueeze(i, a)  r = Slice(v, a, j) }>
        }> }""")
    yield parse_model("""g (float[3, 4] x) => (y) <int64 n = {3}, int64 p = {-1}> {
        s = SplitToSequence<axis = 1, keepdims = 0>(x)  e = SequenceEmpty()
        f = Loop(n, "", e) <body = b (i, c, t) => (c, u) {
            v = SequenceAt(s, i)  o = Optional(v)  w = OptionalGetElement(o)
            u = SequenceInsert(t, w) }>
        m = SequenceMap(f, x) <body = b (v, a) => (w) { w = MatMul(v, a) }>
        l = SequenceErase(m, p)  y = ConcatFromSequence<axis = 0, new_axis = 1>(l) }""")
    yield parse_model("""g (float[3] s, float[3, 4] x) => (t, y, r) <float a = {0}, float d = {1}> {
        t, y = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [-1],
            scan_input_directions = [1], scan_output_directions = [1],
            body = b (v, e) => (w, w) { u = Add(v, e)  w = Cos(u) }>
        m = ReduceSum<keepdims = 0>(y)  r = Range(a, m, d) }""")
    header = 'opset_import: ["": 18, "f": 1]>'
    yield parser.parse_model(f"""
        <ir_version: 10, {header} g (float[2] x, bool c) => (y) {{ y = f.F <a = 2.0> (x, c) }}
        <domain: "f", {header} F <a> (x, c) => (y) {{
            y = If(c) <then_branch = t () => (r) {{ r = Elu <alpha: float = @a> (x) }},
                       else_branch = e () => (r) <float k = {{3}}> {{ r = Mul(x, k) }}>
        }}
    """)


def graphs_in(graph):
    yield graph
    for inner in [a.g for part in graph.node for a in part.attribute if a.HasField("g")]:
        yield from graphs_in(inner)


def mutate(model, random):
    """Changes one number. libFuzzer seldom can, as the lengths around it must change too."""
    graph, number = model.graph, random.choice(NUMBERS)
    nodes = [node for inner in graphs_in(graph) for node in inner.node]
    attributes = [attribute for node in nodes for attribute in node.attribute]
    if len(nodes) > len(graph.node) and random.random() < 0.4:  # Or a name, among subgraphs.
        names = random.choice([node.input for node in nodes if node.input])
        names[random.randrange(len(names))] = random.choice(random.choice(nodes).output)
        return
    shapes = [port.type.tensor_type.shape.dim for port in graph.input]
    place = random.choice([*attributes, *graph.initializer, *shapes, *graph.input, model])
    if place is model:
        model.opset_import[0].version = random.randrange(1, 30)
    elif isinstance(place, ValueInfoProto):
        place.type.tensor_type.elem_type = random.randrange(1, 23)
    elif isinstance(place, TensorProto):
        values = numpy_helper.to_array(place).ravel().tolist() or [0]
        values[random.randrange(len(values))] = number
        with np.errstate(all="ignore"):
            changed = np.array(values).astype(helper.tensor_dtype_to_np_dtype(place.data_type))
        place.CopyFrom(numpy_helper.from_array(changed, place.name))
    elif isinstance(place, AttributeProto) and place.ints:
        place.ints[random.randrange(len(place.ints))] = number
    elif isinstance(place, AttributeProto):
        place.i, place.f = number, number / 4
    elif place and random.random() < 0.8:
        random.choice(place).dim_value = number
    elif place and random.random() < 0.5:
        place.pop()
    else:
        place.add(dim_value=1)


def models(mutants):
    originals = [with_initializers(case) for case in node_cases()]
    originals += quantized_models()
    originals += transformer_models()
    originals += models_with_functions_and_sparse_tensors()
    small = [model for model in originals if 0 < model.ByteSize() <= LARGEST_MODEL]
    random = Random(0)
    yield from (model.SerializeToString() for model in small)
    favoured = [decoder(), merged(decoder()), *models_with_flow()]
    yield from (model.SerializeToString() for model in favoured)
    small += favoured * (len(small) // 30)  # So that some mutants are of those.
    for _ in range(mutants):
        model = copy.deepcopy(random.choice(small))
        for _ in range(random.randint(1, 3)):
            mutate(model, random)
        yield model.SerializeToString()


def arrays():
    array = np.arange(24).reshape(2, 3, 4)
    for version in [(1, 0), (2, 0), (3, 0)]:
        for dtype, order in [("<f4", "C"), (">f8", "F"), ("?", "C"), (">i2", "C"), ("<u8", "F")]:
            file = io.BytesIO()
            np.lib.format.write_array(file, array.astype(dtype, order=order), version)
            yield file.getvalue()
    for dtype in (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT4, TensorProto.INT64):
        yield helper.make_tensor("t", dtype, [3], [1, 2, 3]).SerializeToString()
    yield numpy_helper.from_array(array).SerializeToString()


GRID = np.arange(24).reshape(2, 3, 4)
PLAIN = {"a": GRID.astype("f2"), "b": np.array(1, "i8"), "c": np.zeros((0, 2), "f4")}


def safetensors_files():
    yield safetensors.numpy.save(PLAIN, {"format": "pt"})
    header = b'{"__metadata__":{"a":{"b":[1,2.5,null,[true]]}},'
    header += b'"x":{"dtype":"F4","shape":[2,2],"data_offsets":[0,2]}}'
    yield len(header).to_bytes(8, "little") + header + b"ab"


def gguf_files():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "seed.gguf")
        yield write_gguf(path, {"a": PLAIN["a"]}, GGUF_VALUES).read_bytes()
        for kind in "Q4_0", "Q6_K", "IQ1_S":
            tensors = {"a": PLAIN["a"], "q": gguf_blocks(kind, 2, 1)}
            yield write_gguf(path, tensors, alignment=8).read_bytes()


def npz_files():
    odd = {"f": np.asfortranarray(GRID, ">i2"), "r": np.zeros(2, "i1,f2")}
    for save in np.savez, np.savez_compressed:
        for contents in PLAIN, odd:
            file = io.BytesIO()
            save(file, **contents)
            yield file.getvalue()


def main(folder, mutants):
    targets = {"onnx": models(mutants), "npy": arrays(), "csv": (plan.encode() for plan in PLANS)}
    targets |= {"safetensors": safetensors_files(), "gguf": gguf_files(), "npz": npz_files()}
    for target, seeds in targets.items():
        (folder / target).mkdir(parents=True, exist_ok=True)
        for index, seed in enumerate(seeds):
            (folder / target / f"seed_{index}").write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
