#!/usr/bin/env python3
"""Times NumPy on the workloads, for comparison with the CPU device: microseconds a call.

    hip-tensor bench CASES.jsonl --device cpu --json > ours.jsonl
    peer_numpy.py CASES.jsonl [--against ours.jsonl] [--only TEXT] > numpy.jsonl

It takes workloads.jsonl and program-workloads.jsonl, at their full size, and gives the least of a few times. The time
is null where NumPy has no such function. With --against, each line also has `speed`, which is NumPy's time over
ours, and standard error gets the geometric means and the cases that they leave out.
"""

import argparse
import json
import math
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy_expressions import Evaluation
from oracle import apply_view, item_size, pattern
from programs import json_lines

Case = dict[str, Any]
MOVES = ("copy", "cat", "meshgrid")
BITS = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64, 16: np.complex128}
OPERATORS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
# NumPy has no error function.
ABSENT = ('"erf"', '"gelu"')


def microseconds(ways: list[Callable[[], object]]) -> float:
    """Times each way once, and the quickest again."""

    def once(call: Callable[[], object]) -> float:
        start = time.perf_counter()
        call()
        return (time.perf_counter() - start) * 1e6

    times = [once(way) for way in ways]
    return round(min(*times, once(ways[times.index(min(times))])), 1)


def buffer(operand: Case, op: str, number: int) -> Any:
    """As in `bench`, a pattern is repeated. Constant data would spare NumPy its mispredicted branches."""
    if op in MOVES:
        return np.full(operand["shape"], 3, BITS[item_size(operand["dtype"])])
    count = min(math.prod(operand["shape"]), 1 << 20)
    return np.resize(pattern(operand["dtype"], count, number), operand["shape"])


def views(bases: list[Any], operands: list[Case]) -> list[Any]:
    return [apply_view(base, operand.get("view", [])) for base, operand in zip(bases, operands, strict=True)]


def run(case: Case, inputs: list[Any], outputs: list[Any]) -> None:
    """The fewest NumPy calls that do the case. Its rolls are copies, so views are made in the call."""
    x = views(inputs, case["inputs"])
    op, y, alpha, beta = case["op"], outputs[0], case.get("alpha", [1, 1]), case.get("beta", 0)
    factor = y.dtype.type
    if op == "copy":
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
    bases = [buffer(operand, case["op"], k) for k, operand in enumerate(case["inputs"] + case["outputs"])]
    inputs, outputs = bases[: len(case["inputs"])], views(bases[len(case["inputs"]) :], case["outputs"])
    ways: list[Callable[[], object]] = [lambda: run(case, inputs, outputs)]
    if case["op"] == "eval":
        ways = [
            Evaluation(case, views(inputs, case["inputs"]), outputs, widens).run for widens in (True, False)
        ]
    return {"id": case["id"], "numpy": microseconds(ways)}


def summary(rows: list[Case]) -> str:
    """The geometric mean and the worst of each group's speeds, and of all."""
    groups: dict[str, list[float]] = {}
    compared = [row for row in rows if "speed" in row]
    for row in compared:
        groups.setdefault(row["id"].split("/")[0], []).append(row["speed"])
    groups["overall"] = [row["speed"] for row in compared]
    lines = [
        f"{name}: {statistics.geometric_mean(speeds):.2f} in {len(speeds)} cases, at worst {min(speeds):.2f}"
        for name, speeds in groups.items()
        if speeds
    ]
    for row in rows:
        if "speed" not in row:
            lines.append(
                f"{row['id']} is left out: {'the CPU device' if row['numpy'] else 'NumPy'} has no time"
            )
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--against", type=Path, help="what `hip-tensor bench --json` printed")
    parser.add_argument("--only", default="", help="keep the cases whose ids contain this")
    options = parser.parse_args()
    np.seterr(all="ignore")
    timed = json_lines(options.against.read_text("utf-8-sig")) if options.against else []
    ours, rows = {row["id"]: row.get("us") for row in timed}, []
    for case in json_lines(options.cases.read_text("utf-8-sig")):
        if options.only in case["id"]:
            row = time_case(case)
            if row["numpy"] and ours.get(case["id"]):
                row["speed"] = float(f"{row['numpy'] / ours[case['id']]:.3g}")
            print(json.dumps(row), flush=True)
            rows.append(row)
    if options.against:
        print(summary(rows), file=sys.stderr)


if __name__ == "__main__":
    main()
