"""Small seeded decoders, spelled as exporters spell them, and a way to run them on plain arrays."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx_support import declare, reference_session

LAYERS, HEADS, KEY_HEADS, SIZE, WORDS, POSITIONS = 2, 4, 2, 8, 23, 1200
WIDTH = HEADS * SIZE
LOWEST = np.finfo(np.float32).min


class Graph:
    """`g.Add(x, 1.0)` adds a node and gives its output's name. Other operands become constants."""

    def __init__(self, dtype=np.float32, opset=18):
        self.dtype, self.opset = dtype, opset
        self.nodes, self.weights, self.inputs, self.outputs = [], [], [], []
        self.random = np.random.default_rng(0)

    def constant(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(self.dtype) if array.dtype == np.float64 else array
        self.weights.append(numpy_helper.from_array(array, f"c{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape):
        return self.constant(self.random.standard_normal(shape) / np.sqrt(shape[-1]))

    def __getattr__(self, op):
        def add(*operands, outputs=1, **attributes):
            names = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
            inputs = [self.constant(operand) for operand in operands]
            self.nodes.append(helper.make_node(op, inputs, names, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def input(self, name, shape, dtype=None):
        self.inputs.append(declare(name, (dtype or self.dtype, shape)))
        return name

    def output(self, name, value, shape=None):
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(
            declare(name, (self.dtype, shape))
            if shape
            else helper.make_empty_tensor_value_info(name)
        )

    def extent(self, x, axis):
        return self.Gather(self.Shape(x), axis)

    def shape(self, *extents):
        parts = [self.Unsqueeze(e, [0]) if isinstance(e, str) else [e] for e in extents]
        return self.Concat(*parts, axis=0)

    def model(self):
        graph = helper.make_graph(self.nodes, "test", self.inputs, self.outputs, self.weights)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def merged(model):
    """Its nodes as both branches of an If on `use_cache_branch`."""
    graph = model.graph
    names = [port.name for port in graph.output]
    branch = helper.make_graph(graph.node, "branch", [], graph.output)
    del graph.node[:]
    graph.node.append(
        helper.make_node("If", ["use_cache_branch"], names, then_branch=branch, else_branch=branch)
    )
    graph.input.append(declare("use_cache_branch", (bool, [1])))
    return model


def repeat_heads(g, x):
    batch, heads, tokens, size = (g.extent(x, axis) for axis in range(4))
    groups = HEADS // KEY_HEADS
    wanted = g.shape(batch, heads, groups, tokens, size)
    ones = g.ConstantOfShape(g.Shape(wanted), value=numpy_helper.from_array(np.array([1])))
    x = g.Expand(g.Unsqueeze(x, [2]), g.Where(g.Equal(wanted, g.Mul(ones, -1)), ones, wanted))
    return g.Reshape(x, g.shape(batch, g.Mul(heads, groups), tokens, size))


def swap_last(g, x):
    return g.Transpose(x, perm=[0, 1, 3, 2])


def guarded(g, weights):
    return g.Where(g.IsNaN(weights), 0.0, weights)


class Decoder(Graph):
    """A subclass's `attend` gives a layer's [batch, heads, tokens, size] and its two presents."""

    past_shape = ("batch", KEY_HEADS, "past", SIZE)
    token_axis = 2
    window = None

    def __init__(self, dtype=np.float32, opset=18):
        super().__init__(dtype, opset)
        ids = self.input("input_ids", ("batch", "tokens"), np.int64)
        self.mask = self.input("attention_mask", ("batch", "total"), np.int64)
        pasts = [
            [
                self.input(f"past_key_values.{i}.{kind}", self.past_shape)
                for kind in ("key", "value")
            ]
            for i in range(LAYERS)
        ]
        x = self.Gather(self.weight(WORDS, WIDTH), ids)
        self.start = self.extent(pasts[0][0], self.token_axis)
        self.total = self.Add(self.start, self.extent(x, 1))
        self.positions = self.Range(self.start, self.total, 1)
        x = self.embed(x)
        for i, (keys, values) in enumerate(pasts):
            normed = self.LayerNormalization(x, np.ones(WIDTH))
            q, k, v = (self.project(normed, heads) for heads in (HEADS, KEY_HEADS, KEY_HEADS))
            y, keys, values = self.attend(q, k, v, keys, values)
            x = self.Add(x, self.MatMul(self.merge(y), self.weight(WIDTH, WIDTH)))
            self.output(f"present.{i}.key", keys)
            self.output(f"present.{i}.value", values)
        self.output("logits", self.MatMul(x, self.weight(WIDTH, WORDS)))

    def embed(self, x):
        return self.Add(x, self.Gather(self.weight(POSITIONS, WIDTH), self.positions))

    def project(self, x, heads):
        x = self.Reshape(self.MatMul(x, self.weight(WIDTH, heads * SIZE)), [0, 0, heads, SIZE])
        return self.Transpose(x, perm=[0, 2, 1, 3])

    def merge(self, y):
        return self.Reshape(self.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, WIDTH])

    def seen(self):
        """[batch, 1, tokens, total]. Each layer makes its own, as exporters' do."""
        keys, queries = self.Range(0, self.total, 1), self.Unsqueeze(self.positions, [1])
        seen = self.LessOrEqual(keys, queries)
        if self.window:
            seen = self.And(seen, self.Greater(keys, self.Sub(queries, self.window)))
        return self.And(seen, self.Unsqueeze(self.Cast(self.mask, to=TensorProto.BOOL), [1, 2]))

    def attend(self, q, k, v, keys, values):
        keys, values = self.Concat(keys, k, axis=-2), self.Concat(values, v, axis=-2)
        return self.formula(q, repeat_heads(self, keys), repeat_heads(self, values)), keys, values


class TorchScript(Decoder):
    def formula(self, q, k, v):
        size = self.Cast(self.Slice(self.Shape(q), [-1], [4]), to=TensorProto.FLOAT)
        to = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        root = self.Sqrt(self.Cast(self.Div(np.float32(1), self.Sqrt(size)), to=to))
        scores = self.MatMul(self.Mul(q, root), self.Mul(swap_last(self, k), root))
        seen = self.Slice(self.seen(), [0], self.shape(self.extent(k, 2)), [3])
        self.last_weights = self.Softmax(self.Add(scores, self.Where(seen, [0.0], [-np.inf])))
        return self.MatMul(guarded(self, self.last_weights), v)


class Dynamo(Decoder):
    def embed(self, x):
        """A table that is first cut to the length, as older models' rotary ones are."""
        table = self.Slice(self.weight(POSITIONS, WIDTH), [0], self.shape(self.total))
        return self.Add(x, self.Gather(table, self.positions))

    def formula(self, q, k, v):
        shape = self.Shape(k)
        outer, tokens, size = (self.Slice(shape, [a], [b]) for a, b in ((0, 2), (2, 3), (3, 4)))
        k = self.Transpose(self.Reshape(k, self.Concat([-1], tokens, size, axis=0)), perm=[0, 2, 1])
        k = self.Reshape(k, self.Concat(outer, size, tokens, axis=0))
        scores = self.MatMul(self.Mul(q, 0.5), self.Mul(k, 0.75))
        weights = self.Softmax(self.Add(scores, self.Where(self.seen(), 0.0, LOWEST)))
        return self.MatMul(guarded(self, weights), v)


class Gpt2(Decoder):
    """Its causal mask is a slice of a table, and its scale comes from the shape of the cache."""

    table = None

    def formula(self, q, k, v):
        self.table = self.table or self.constant(np.tri(POSITIONS, dtype=bool))
        root = self.Pow(self.Cast(self.extent(v, 3), to=TensorProto.FLOAT), 0.5)
        scores = self.Div(self.MatMul(q, swap_last(self, k)), root)
        causal = self.Slice(
            self.table, self.shape(self.start, 0), self.shape(self.total, self.total)
        )
        padding = self.Sub(1.0, self.Cast(self.Unsqueeze(self.mask, [1, 2]), to=TensorProto.FLOAT))
        scores = self.Add(self.Where(causal, scores, LOWEST), self.Mul(padding, LOWEST))
        return self.MatMul(self.Softmax(scores), v)


class CappedWindow(Decoder):
    window = 5

    def formula(self, q, k, v):
        scores = self.Mul(self.Tanh(self.Div(self.MatMul(q, swap_last(self, k)), 3.0)), 1.5)
        return self.MatMul(self.Softmax(self.Where(self.Not(self.seen()), -1e4, scores)), v)


class Alibi(Decoder):
    def formula(self, q, k, v):
        distances = self.Cast(self.CumSum(self.mask, 1), to=TensorProto.FLOAT)
        slopes = 0.5 ** np.arange(1, HEADS + 1).reshape(-1, 1, 1)
        bias = self.Mul(slopes, self.Unsqueeze(distances, [1, 2]))
        scores = self.Add(bias, self.Mul(self.MatMul(q, swap_last(self, k)), 0.25))
        return self.MatMul(self.Softmax(self.Where(self.seen(), scores, LOWEST)), v)


class MergedBatch(Decoder):
    """Its products have three axes, and its masks' sum has a floor, as in older exports of OPT."""

    def formula(self, q, k, v):
        batch, tokens = self.extent(q, 0), self.extent(q, 2)
        merged = self.Mul(batch, HEADS)
        q, k, v = (self.Reshape(x, self.shape(merged, -1, SIZE)) for x in (q, k, v))
        scores = self.MatMul(q, self.Transpose(k, perm=[0, 2, 1]))
        y = self.MatMul(self.Softmax(self.hide(scores, batch, tokens, self.extent(k, 1))), v)
        return self.Reshape(y, self.shape(batch, HEADS, tokens, SIZE))

    def hide(self, scores, batch, tokens, keys):
        scores = self.Reshape(scores, self.shape(batch, HEADS, tokens, keys))
        scores = self.Add(scores, self.Where(self.seen(), 0.0, -np.inf))
        floor = np.float32(np.finfo(self.dtype).min)
        scores = self.Max(self.Cast(scores, to=TensorProto.FLOAT), floor)
        scores = self.Cast(scores, to=helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype)))
        return self.Reshape(scores, self.shape(-1, tokens, keys))


class MergedBatchUnmasked(MergedBatch):
    """Only its cache shows the batch."""

    def hide(self, scores, *extents):
        return scores


class FusedProduct(Decoder):
    def formula(self, q, k, v):
        scores = self.FusedMatMul(q, k, alpha=0.3, transB=1, domain="com.microsoft")
        return self.MatMul(self.Softmax(self.Where(self.seen(), scores, LOWEST)), v)


class ScalesItsMask(Decoder):
    def formula(self, q, k, v):
        bias = self.Cast(self.Unsqueeze(self.CumSum(self.mask, 1), [1, 2]), to=TensorProto.FLOAT)
        scores = self.Mul(self.Add(self.MatMul(q, swap_last(self, k)), bias), 0.25)
        return self.MatMul(self.Softmax(self.Where(self.seen(), scores, LOWEST)), v)


class CutRotaryTables(TorchScript):
    """Its tables are cut to the length and then gathered, as in older exports of Llama."""

    def rotate(self, x):
        angles = np.tile(np.outer(range(POSITIONS), 0.1 ** np.arange(SIZE // 2)), 2)
        cos, sin = (
            self.Gather(self.Slice(table, [0], self.shape(self.total)), self.positions)
            for table in (np.cos(angles), np.sin(angles))
        )
        a, b = self.Split(x, axis=-1, num_outputs=2, outputs=2)
        return self.Add(self.Mul(x, cos), self.Mul(self.Concat(self.Neg(b), a, axis=-1), sin))

    def attend(self, q, k, v, keys, values):
        return super().attend(self.rotate(q), self.rotate(k), v, keys, values)


class CountsByNonZero(TorchScript):
    """As TorchScript's exporter writes repeat_interleave, and once wrote ranges."""

    def embed(self, x):
        ones = self.Expand(True, self.shape(self.total))
        positions = self.Slice(self.NonZero(ones), self.shape(self.start), [POSITIONS], [1])
        return self.Add(x, self.Gather(self.weight(POSITIONS, WIDTH), positions))


class NarrowInside(TorchScript):
    """A float16 cache behind float32 ports, as a conversion that keeps those leaves it."""

    def attend(self, q, k, v, keys, values):
        k, v, keys, values = (self.Cast(x, to=TensorProto.FLOAT16) for x in (k, v, keys, values))
        keys, values = (
            self.Cast(self.Concat(*parts, axis=2), to=TensorProto.FLOAT)
            for parts in ((keys, k), (values, v))
        )
        return self.formula(q, repeat_heads(self, keys), repeat_heads(self, values)), keys, values


class OpAfterConcat(Decoder):
    def __init__(self):
        super().__init__(opset=23)

    def formula(self, q, k, v):
        return self.Attention(q, k, v, self.seen())


class OpWithPast(OpAfterConcat):
    def attend(self, q, k, v, keys, values):
        return self.Attention(q, k, v, self.Where(self.seen(), 0.0, -1e9), keys, values, outputs=3)


class CausalOp(OpAfterConcat):
    def attend(self, q, k, v, keys, values):
        return self.Attention(q, k, v, "", keys, values, is_causal=1, outputs=3)


class MergedHeads(Decoder):
    def project(self, x, heads):
        return self.MatMul(x, self.weight(WIDTH, heads * SIZE))

    def merge(self, y):
        return y


class GroupQuery(MergedHeads):
    """As onnxruntime-genai writes it, which leaves the size of a head open."""

    past_shape = ("batch", KEY_HEADS, "past", "kv_cache_dim")

    def embed(self, x):
        last = self.Sub(self.ReduceSum(self.mask, [1], keepdims=0), 1)
        self.lengths = [
            self.Cast(n, to=TensorProto.INT32) for n in (last, self.extent(self.mask, 1))
        ]
        return x

    def attend(self, q, k, v, keys, values):
        return self.GroupQueryAttention(
            *(q, k, v, keys, values, *self.lengths),
            num_heads=HEADS,
            kv_num_heads=KEY_HEADS,
            local_window_size=20,
            domain="com.microsoft",
            outputs=3,
        )


class ChoosesItsTables(GroupQuery):
    """An If gives it other rotary tables after 8 tokens, as in onnxruntime-genai's Phi-3."""

    past_shape = Decoder.past_shape

    def embed(self, x):
        branches = {}
        for name, rows in ("then_branch", POSITIONS), ("else_branch", 8):
            angles = np.outer(range(rows), self.random.random(SIZE // 2)).astype(np.float32)
            nodes = [
                helper.make_node("Constant", [], [f"{name}_{i}"], value=numpy_helper.from_array(x))
                for i, x in enumerate([np.cos(angles), np.sin(angles)])
            ]
            ports = [helper.make_empty_tensor_value_info(node.output[0]) for node in nodes]
            branches[name] = helper.make_graph(nodes, name, [], ports)
        self.tables = self.If(self.Greater(self.extent(self.mask, 1), 8), outputs=2, **branches)
        return super().embed(x)

    def project(self, x, heads):
        positions = self.Unsqueeze(self.positions, [0])
        return self.RotaryEmbedding(
            super().project(x, heads), positions, *self.tables, domain="com.microsoft"
        )


class MultiHead(MergedHeads):
    past_shape = ("batch", HEADS, "past", SIZE)

    def project(self, x, heads):
        return super().project(x, HEADS)

    def attend(self, q, k, v, keys, values):
        bias = self.Where(self.seen(), 0.0, -1e4)
        return self.MultiHeadAttention(
            q, k, v, "", "", bias, keys, values, num_heads=HEADS, domain="com.microsoft", outputs=3
        )


class ConstantShapes(TorchScript):
    """As a simplifier leaves it, with 0 and -1 for the extents that vary."""

    def attend(self, q, k, v, keys, values):
        keys, values = self.Concat(keys, k, axis=2), self.Concat(values, v, axis=2)
        k, v = (self.Expand(self.Unsqueeze(x, [2]), [1, 1, 2, 1, 1]) for x in (keys, values))
        k, v = (self.Reshape(x, [0, HEADS, -1, SIZE]) for x in (k, v))
        return self.formula(q, k, v), keys, values


class Hybrid(TorchScript):
    """Has a convolution's state of fixed shape beside its cache."""

    def embed(self, x):
        joined = self.Concat(self.input("past_conv", ("batch", 1, WIDTH)), x, axis=1)
        self.output("present_conv", self.Slice(joined, [-1], [1 << 30], [1]))
        return self.Add(super().embed(x), self.Slice(joined, [0], [-1], [1]))


# The rest need a program for each length.


class ReadsItsCache(TorchScript):
    def attend(self, q, k, v, keys, values):
        y, keys, values = super().attend(q, k, v, keys, values)
        return self.Add(y, self.ReduceMean(values, [1, 2])), keys, values


class GivesItsWeights(TorchScript):
    def __init__(self):
        super().__init__()
        self.output("weights", guarded(self, self.last_weights))


class ScalesByLength(Decoder):
    def formula(self, q, k, v):
        scale = self.Log(self.Cast(self.Add(self.extent(k, 2), 1), to=TensorProto.FLOAT))
        scores = self.Mul(self.MatMul(q, swap_last(self, k)), self.Mul(scale, 0.1))
        return self.MatMul(self.Softmax(self.Where(self.seen(), scores, LOWEST)), v)


class MildFill(Decoder):
    """Its nodes are those of attention, but a hidden key keeps some weight."""

    def formula(self, q, k, v):
        scores = self.Where(self.seen(), self.MatMul(q, swap_last(self, k)), -1.0)
        return self.MatMul(self.Softmax(scores), v)


class TokensFirst(TorchScript):
    past_shape = ("batch", "past", KEY_HEADS, SIZE)
    token_axis = 1

    def attend(self, q, k, v, keys, values):
        keys, values = (
            self.Concat(past, self.Transpose(x, perm=[0, 2, 1, 3]), axis=1)
            for past, x in ((keys, k), (values, v))
        )
        k, v = (repeat_heads(self, self.Transpose(x, perm=[0, 2, 1, 3])) for x in (keys, values))
        return self.formula(q, k, v), keys, values


class Arrays:
    """What a state stands for: ONNX Runtime, with the presents fed back by hand."""

    def __init__(self, model):
        self.session, self.past = reference_session(model), None

    def run(self, feed):
        if self.past is None:
            extents = {"batch": len(feed["input_ids"]), "past": 0, "kv_cache_dim": SIZE}
            self.past = {
                port.name: np.zeros(
                    [extents.get(extent, extent) for extent in port.shape],
                    np.float16 if "16" in port.type else np.float32,
                )
                for port in self.session.get_inputs()
                if port.name not in feed
            }
        names = [port.name for port in self.session.get_outputs()]
        outputs = dict(zip(names, self.session.run(None, feed | self.past), strict=True))
        self.past = {
            name: outputs.pop(name.replace("past_key_values", "past").replace("past", "present"))
            for name in self.past
        }
        return outputs
