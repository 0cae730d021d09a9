"""An `eval` case as a careful NumPy user would write it, for peer_numpy.py to time.

Each distinct node is one call. A temporary is overwritten or freed at its last use, the last call writes straight
into the output, and a sum of products makes no array of the products.
"""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from oracle import SCALARS, Json
from programs import MAPS, indices

# A number, a name, or a tuple of a function's name and its arguments.
Node = Any

# The judge's forms of these take care over zeros and integers, which would slow NumPy down unfairly.
FUNCTIONS: dict[str, Any] = MAPS | {"div": np.divide, "minimum": np.minimum, "maximum": np.maximum}
SUMS = ("sum", "prod", "mean", "var")
GELU_FACTOR = math.sqrt(2 / math.pi)


def shifted(x: Node) -> Node:
    return ("sub", x, ("max", x))


def log_total(x: Node) -> Node:
    return ("log", ("sum", ("exp", shifted(x))))


def rms_norm(x: Node, gain: Node, eps: Node) -> Node:
    mean_square = ("div", ("dot", x, x), "row_length")
    return ("mul", ("div", x, ("sqrt", ("add", mean_square, eps))), gain)


def gelu_tanh(x: Node) -> Node:
    inner = ("mul", ("add", ("mul", ("mul", x, x), 0.044715 * GELU_FACTOR), GELU_FACTOR), x)
    return ("mul", ("mul", ("add", ("tanh", inner), 1), x), 0.5)


# Written out, so that their temporaries are reused too.
COMPOSED: dict[str, Callable[..., Node]] = {
    "relu": lambda x: ("maximum", x, 0),
    "silu": lambda x: ("div", x, ("add", ("exp", ("neg", x)), 1)),
    "gelu_tanh": gelu_tanh,
    "clamp": lambda x, low, high: ("minimum", ("maximum", x, low), high),
    "softmax": lambda x: ("div", ("exp", shifted(x)), ("sum", ("exp", shifted(x)))),
    "log_softmax": lambda x: ("sub", shifted(x), log_total(x)),
    "logsumexp": lambda x: ("add", log_total(x), ("max", x)),
    "rms_norm": rms_norm,
    "layer_norm": lambda x, gain, bias, eps: ("add", rms_norm(("sub", x, ("mean", x)), gain, eps), bias),
}


def is_narrow(x: Any) -> bool:
    """Whether it is an array of floats that are narrower than f32."""
    return isinstance(x, np.ndarray) and x.dtype.kind not in "biu" and x.itemsize < 4


class Evaluation:
    """NumPy computes in f32, as the library does. If `widens`, it first converts each narrow input whole.
    Otherwise each call converts what it reads, piece by piece. Which is quicker depends on the case."""

    def __init__(self, case: Json, inputs: list[Any], outputs: list[Any], widens: bool) -> None:
        self.outputs, self.widens = outputs, widens
        self.leaves = {f"x{k}": x for k, x in enumerate(inputs)} | {f"y{k}": y for k, y in enumerate(outputs)}
        self.shape = np.broadcast_shapes(*(x.shape for x in self.leaves.values()))
        self.dims = tuple(dim % len(self.shape) for dim in case.get("reduce", ()))
        self.leaves["row_length"] = math.prod(self.shape[dim] for dim in self.dims)
        # The calls in order, each with the count of its uses.
        self.uses: Counter[Node] = Counter()
        self.roots = [self.expanded(root) for root in case["program"]]
        for root in self.roots:
            self.count(root)

    def expanded(self, node: Any) -> Node:
        if isinstance(node, str):
            if node not in self.leaves:
                return SCALARS[node] if node in SCALARS else float(node)
            return ("to", node, np.float32) if self.widens and is_narrow(self.leaves[node]) else node
        if not isinstance(node, list):
            return node
        name, operands = node[0], [self.expanded(operand) for operand in node[1:]]
        first = operands[0] if isinstance(operands[0], tuple) else ("",)
        if name == "sum" and first[0] == "mul":
            return ("dot", *first[1:])
        if name in SUMS and first[0] == "to" and first[2] is np.float32 and not self.widens:
            return (name, first[1], np.float32)
        return COMPOSED[name](*operands) if name in COMPOSED else (name, *operands)

    def count(self, node: Node) -> None:
        if isinstance(node, tuple):
            if node not in self.uses:
                for operand in node[1:]:
                    self.count(operand)
            self.uses[node] += 1

    def run(self) -> None:
        values, left = dict[Node, Any](self.leaves), self.uses.copy()
        for node in self.uses:
            operands = [values.get(operand, operand) for operand in node[1:]]
            left.subtract(operand for operand in node[1:] if isinstance(operand, tuple))
            spent = [values.pop(operand) for operand in set(node[1:]) if left.get(operand) == 0]
            is_last = self.roots == [node]
            values[node] = self.call(node[0], operands, spent, self.outputs[0] if is_last else None)
        for output, root in zip(self.outputs, self.roots, strict=True):
            if values.get(root) is not output:
                np.copyto(output, values.get(root, root), casting="unsafe")

    def call(self, name: str, operands: list[Any], spent: list[Any], out: Any) -> Any:
        """It may put its result in `out`, or in one of `spent`, which nothing else needs."""
        x, function = operands[0], FUNCTIONS.get(name)
        dtype = np.float32 if any(map(is_narrow, operands)) else None
        if isinstance(function, np.ufunc):
            if all(loop.endswith("?") for loop in function.types):
                return function(*operands, out=out, casting="unsafe")
            if out is None:
                kind = (np.broadcast_shapes(*map(np.shape, operands)), dtype or np.result_type(*operands))
                out = next((array for array in spent if (array.shape, array.dtype) == kind), None)
            return function(*operands, out=out, dtype=dtype, casting="unsafe")
        if function:
            return function(*operands)
        if name == "index":
            return indices(self.shape, x)
        if name == "to":
            return x.astype(operands[1])
        if name == "dot":
            return self.dot(x, operands[1], dtype)
        if name in SUMS:
            return getattr(np, name)(x, self.dims, operands[1] if operands[1:] else dtype, keepdims=True)
        return getattr(np, name)(x, self.dims[0] if name.startswith("arg") else self.dims, keepdims=True)

    def dot(self, a: Any, b: Any, dtype: Any) -> Any:
        """With `optimize`, a product of a matrix and a vector goes to BLAS."""
        arguments, kept = [], set()
        for x in (a, b):
            axes = [axis for axis, length in enumerate(x.shape, len(self.shape) - x.ndim) if length > 1]
            arguments += [x.squeeze(), axes]
            kept |= set(axes) - set(self.dims)
        total = np.einsum(*arguments, sorted(kept), dtype=dtype, optimize=dtype is None and a is not b)
        return total.reshape([length if axis in kept else 1 for axis, length in enumerate(self.shape)])
