"""The node cases of the onnx package's backend tests that use only ops that the manual lists."""

import functools
import re
import warnings

from onnx.backend.test.case.node import collect_testcases
from onnx_support import ROOT

MANUAL = (ROOT / "docs" / "onnx.md").read_text()
TABLE = re.search(r"\| Family \| Ops \|\n.*\n((?:\|.*\n)+)", MANUAL)[1]
FAMILIES = {name: set(ops.split(", ")) for name, ops in re.findall(r"\| (\w+) \| (.*) \|", TABLE)}
MOVEMENT = FAMILIES["Movement"]
OPS = set().union(*FAMILIES.values())


@functools.cache
def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The generators overflow on purpose.
        every = collect_testcases(None)
    return [
        case
        for case in every
        if all(node.op_type in OPS and not node.domain for node in case.model.graph.node)
    ]
