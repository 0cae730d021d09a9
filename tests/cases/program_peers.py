#!/usr/bin/env python3
"""Times PyTorch, eager and compiled, on `eval` cases, on an NVIDIA GPU; prints one JSON line a case, as peers.py does.

    program_peers.py CASES.jsonl [--only REGEX]

PyTorch gets its best form: its own fused softmax and norms, the inputs' own types, and new outputs. A sum of
products is also timed through cuBLAS. This covers the functions of the timing suites, not those of every case.
"""

# The libraries are installed only on the machine that times them.
# mypy: disable-error-code="import-not-found"
import argparse
import json
import operator
import re
import sys
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from oracle import Json, view_shape
from peer_torch import TORCH, Call, random_tensor, view
from peers import distinct_bytes, microseconds

OPERATORS = ["neg", "add", "sub", "mul", "pow", "eq", "ne", "lt", "le", "gt", "ge", "xor"]
FUNCTIONS = ["abs", "round", "sqrt", "rsqrt", "exp", "log", "sin", "cos", "tanh", "erf", "sigmoid", "relu"]
MAPS: dict[str, Call] = {
    **{name: getattr(operator, name) for name in OPERATORS},
    **{name: getattr(torch, name) for name in [*FUNCTIONS, "where", "clamp"]},
    "div": operator.truediv,
    "and": operator.and_,
    "or": operator.or_,
    "shr": operator.rshift,
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "softplus": F.softplus,
    "is_nan": torch.isnan,
    "maximum": lambda a, b: torch.clamp(a, min=b),
    "minimum": lambda a, b: torch.clamp(a, max=b),
}
REDUCTIONS: dict[str, Call] = {
    "sum": torch.sum,
    "mean": torch.mean,
    "max": torch.amax,
    "min": torch.amin,
    "any": torch.any,
    "logsumexp": torch.logsumexp,
    "var": lambda x, dims, keepdim: torch.var(x, dims, correction=0, keepdim=keepdim),
}


def traffic(case: Json) -> int:
    text = json.dumps(case["program"])
    written = (distinct_bytes(o) * (2 if f'"y{k}"' in text else 1) for k, o in enumerate(case["outputs"]))
    return sum(map(distinct_bytes, case["inputs"])) + sum(written)


def norm(name: str, shape: list[int], dims: list[int], x: str, more: list[str]) -> str:
    """PyTorch's own kernel for rms_norm or layer_norm, which takes only the last dims."""
    arguments = ", ".join([*(f"{weights}.view(-1)" for weights in more[:-1]), more[-1]])
    are_last = dims == list(range(len(shape) - len(dims), len(shape)))
    if are_last and len(dims) == 1:
        return f"F.{name}({x}, [{shape[-1]}], {arguments})"
    if are_last and name == "layer_norm":
        return f"F.group_norm({x}.flatten(1, 2), {shape[1]}, {arguments}).view({shape})"
    dim = dims[0]
    return f"F.{name}({x}.movedim({dim}, -1), [{shape[dim]}], {arguments}).movedim(-1, {dim}).contiguous()"


def source(case: Json, shape: list[int], uses_blas: bool) -> str:
    """The program as straight-line Python, which torch.compile can trace, with each distinct part computed once."""
    dims = [dim % len(shape) for dim in case.get("reduce", [])]
    names: dict[str, str] = {}
    lines: list[str] = []

    def call(name: str, parts: list[Any]) -> str:
        if name == "index":
            lens = [-1] + [1] * (len(shape) - 1 - parts[0] % len(shape))
            return f"torch.arange({shape[parts[0]]}, device='cuda').view({lens})"
        if name == "to":
            return f"{emit(parts[0])}.to(TORCH['{parts[1]}'])"
        if name == "sum" and uses_blas and parts[0][0] == "mul":
            letters, factors = "abcdefgh"[: len(shape)], ", ".join(map(emit, parts[0][1:]))
            kept = "".join(letter for dim, letter in enumerate(letters) if dim not in dims)
            return f"torch.einsum('{letters},{letters}->{kept}', {factors}).view({view_shape(case['outputs'][0])})"
        x, *more = map(emit, parts)
        if name in MAPS:
            return f"MAPS['{name}']({', '.join([x, *more])})"
        if name in REDUCTIONS:
            return f"REDUCTIONS['{name}']({x}, {dims}, keepdim=True)"
        if name == "argmax":
            return f"{x}.argmax({dims[0]}, True)"
        if name in ("softmax", "log_softmax"):
            return f"{x}.{name}({dims[0]})"
        return norm(name, shape, dims, x, more)

    def emit(expression: Any) -> str:
        if not isinstance(expression, list):
            return f"float('{expression}')" if expression in ("inf", "-inf") else str(expression)
        key = json.dumps(expression)
        if key not in names:
            text = call(expression[0], expression[1:])
            names[key] = f"t{len(names)}"
            lines.append(f"{names[key]} = {text}")
        return names[key]

    results = [
        f"{emit(root)}.to(TORCH['{output['dtype']}'], memory_format=torch.contiguous_format).contiguous()"
        for root, output in zip(case["program"], case["outputs"], strict=True)
    ]
    views = [f"x{k} = view(torch, x{k}, {o})" for k, o in enumerate(case["inputs"]) if "view" in o]
    arguments = [f"x{k}" for k in range(len(case["inputs"]))] + [f"y{k}" for k in range(len(results))]
    return "\n    ".join(
        [f"def run({', '.join(arguments)}):", *views, *lines, f"return [{', '.join(results)}]"]
    )


def function(case: Json, peer: str) -> Call:
    shape = list(torch.broadcast_shapes(*map(view_shape, case["inputs"] + case["outputs"])))
    scope: Json = {
        "torch": torch,
        "F": F,
        "view": view,
        "TORCH": TORCH,
        "MAPS": MAPS,
        "REDUCTIONS": REDUCTIONS,
    }
    # torch.compile finds a function's globals through the name of its module.
    scope["__name__"] = __name__
    exec(source(case, shape, peer == "cublas"), scope)  # noqa: S102 - the text is made just above
    torch._dynamo.reset()
    run: Call = (
        torch.compile(scope["run"], dynamic=False, fullgraph=True) if peer == "compile" else scope["run"]
    )
    return run


def time_case(case: Json) -> Json:
    row: Json = {"id": case["id"], "bytes": traffic(case)}
    calls = 20 if row["bytes"] > 1 << 25 else 1000
    a, b = (torch.randint(0, 255, (row["bytes"] // 2,), device="cuda", dtype=torch.uint8) for _ in "ab")
    row["memcpy"] = microseconds(lambda: b.copy_(a), calls)
    operands = [random_tensor(o, "eval") for o in case["inputs"] + case["outputs"]]

    def timed(run: Call) -> float:
        if [list(y.shape) for y in run(*operands)] != [view_shape(o) for o in case["outputs"]]:
            raise ValueError("its results have other shapes")
        return microseconds(lambda: run(*operands), calls)

    root = case["program"][0]
    is_product = len(case["program"]) == 1 and root[0] == "sum" and root[1][0] == "mul"
    for peer in ["torch", "compile", "cublas"] if is_product else ["torch", "compile"]:
        try:
            row[peer] = timed(function(case, peer))
        except Exception as error:  # noqa: BLE001 - one failure must not end the run
            row[peer] = None
            print(f"{case['id']}: {peer}: {error!r:.150}", file=sys.stderr)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases")
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    for case in map(json.loads, Path(options.cases).read_text().splitlines()):
        if re.search(options.only, case["id"]):
            print(json.dumps(time_case(case)), flush=True)


if __name__ == "__main__":
    main()
