#!/usr/bin/env python3
"""Times NumPy on the workloads, for comparison with the CPU device: microseconds a call.

    peer_numpy.py workloads.jsonl > numpy.jsonl

It also takes program-workloads.jsonl. The time is null where NumPy has no such function.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from oracle import SCALARS, apply_view, item_size
from programs import MAPS, indices, reduced

Case = dict[str, Any]
MOVES = ("copy", "cat", "meshgrid")
BITS = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64, 16: np.complex128}
OPERATORS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
# The judge's forms of these take care over zeros and integers, which would slow NumPy down unfairly.
FUNCTIONS: dict[str, Any] = MAPS | {
    "div": np.divide,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "clamp": np.clip,
}
# NumPy has no error function.
ABSENT = ('"erf"', '"gelu"')


def microseconds(call: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        call()
        return (time.perf_counter() - start) * 1e6

    return round(min(once(), once()), 1)


def buffer(operand: Case, op: str) -> Any:
    dtype = BITS[item_size(operand["dtype"])] if op in MOVES else SCALARS[operand["dtype"]]
    return np.full(operand["shape"], 3, dtype)


def computable(x: Any) -> Any:
    """NumPy is far quicker in f32 than in the narrower floats, and the library computes in f32 too."""
    return x.astype(np.float32) if x.dtype.kind not in "biu" and x.itemsize < 4 else x


def evaluate(case: Case, inputs: list[Any], outputs: list[Any]) -> None:
    """One NumPy call for each distinct node of an `eval` case."""
    leaves = {f"x{k}": x for k, x in enumerate(inputs)} | {f"y{k}": y for k, y in enumerate(outputs)}
    shape, dims = np.broadcast_shapes(*(x.shape for x in leaves.values())), tuple(case.get("reduce", ()))
    known: dict[str, Any] = {}

    def compute(node: Any) -> Any:
        if isinstance(node, str):
            return computable(leaves[node]) if node in leaves else float(node)
        if not isinstance(node, list):
            return node
        name, *rest = node
        if name == "index":
            return indices(shape, rest[0])
        if name == "to":
            return computable(value(rest[0]).astype(SCALARS[rest[1]], copy=False))
        operands = map(value, rest)
        return FUNCTIONS[name](*operands) if name in FUNCTIONS else reduced(name, dims, *operands)

    def value(node: Any) -> Any:
        key = json.dumps(node)
        if key not in known:
            known[key] = compute(node)
        return known[key]

    for output, result in zip(outputs, [value(root) for root in case["program"]], strict=True):
        np.copyto(output, result, casting="unsafe")


def run(case: Case, inputs: list[Any], outputs: list[Any]) -> None:
    """The fewest NumPy calls that do the case. Its rolls are copies, so views are made in the call."""
    x = [
        apply_view(base, operand.get("view", []))
        for base, operand in zip(inputs, case["inputs"], strict=True)
    ]
    op, y, alpha, beta = case["op"], outputs[0], case.get("alpha", [1, 1]), case.get("beta", 0)
    factor = y.dtype.type
    if op == "eval":
        evaluate(case, x, outputs)
    elif op == "copy":
        np.copyto(y, x[0].reshape(y.shape))
    elif op == "cat":
        np.concatenate(x, case["dim"], out=y)
    elif op == "meshgrid":
        for output, grid in zip(outputs, np.meshgrid(*x, indexing=case["indexing"], copy=False), strict=True):
            np.copyto(output, grid)
    elif op == "set":
        y.fill(alpha[0])
    elif op == "scale":
        y *= factor(alpha[0])
    elif op == "cast" and alpha[0] == 1:
        np.copyto(y, x[0], casting="unsafe")
    elif op == "cast":
        np.multiply(x[0], np.float32(alpha[0]), out=y, casting="unsafe")
    elif op in OPERATORS and alpha == [1, 1] and beta == 0:
        OPERATORS[op](x[0], x[1], out=y)
    else:
        terms = [term * factor(scale) for term, scale in zip(x, alpha, strict=False)]
        y *= factor(beta)
        y += terms[0] if op == "transform" else OPERATORS[op](*terms)


def time_case(case: Case) -> Case:
    if any(name in json.dumps(case.get("program")) for name in ABSENT):
        return {"id": case["id"], "numpy": None}
    inputs = [buffer(operand, case["op"]) for operand in case["inputs"]]
    outputs = [apply_view(buffer(o, case["op"]), o.get("view", [])) for o in case["outputs"]]
    return {"id": case["id"], "numpy": microseconds(lambda: run(case, inputs, outputs))}


if __name__ == "__main__":
    np.seterr(all="ignore")
    with open(sys.argv[1]) as cases:
        for line in cases:
            print(json.dumps(time_case(json.loads(line))), flush=True)
