"""The node cases of the onnx package's backend tests that use only ops that the manual lists."""

import functools
import re
import warnings

from onnx.backend.test.case.node import collect_testcases
from onnx_support import ROOT

MANUAL = (ROOT / "docs" / "onnx.md").read_text()
TABLE = re.search(r"\| Family \| Ops \|\n.*\n((?:\|.*\n)+)", MANUAL)[1]
FAMILIES = {
    name: set(ops.split(", ")) for name, ops in re.findall(r"\| \[?(\w+)\S* \| (.*) \|", TABLE)
}
MOVEMENT = FAMILIES["Movement"]
OPS = set().union(*FAMILIES.values())


@functools.cache
def every_node_case():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The generators overflow on purpose.
        return collect_testcases(None)


def node_cases():
    return [
        case
        for case in every_node_case()
        if all(node.op_type in OPS and not node.domain for node in case.model.graph.node)
    ]
