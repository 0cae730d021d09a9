#!/usr/bin/env python3
"""Computes the expected digest of each case with NumPy (pip install numpy ml_dtypes).

    oracle.py CASES.jsonl > WITH_EXPECT.jsonl

docs/cases.md defines the cases. Nothing here is shared with the library. An `eval` case passes through as it is,
since programs.py judges those.
"""

import hashlib
import json
import math
import sys
from pathlib import Path
from typing import Any

import formats
import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import as_strided

Json = dict[str, Any]
# Its element type is a run-time value, and a 0-d result is a NumPy scalar.
Array = Any

SCALARS: dict[str, Any] = {
    "bool": np.bool_,
    "u8": np.uint8,
    "i8": np.int8,
    "u16": np.uint16,
    "i16": np.int16,
    "u32": np.uint32,
    "i32": np.int32,
    "u64": np.uint64,
    "i64": np.int64,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f8e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "f8e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    # formats.py takes these as bytes.
    "f8e8m0": np.uint8,
    "f4e2m1x2": np.uint8,
}
COMPLEX = {"c32": "f16", "c64": "f32", "c128": "f64"}
# Complex elements are only moved, so any type of their width will carry them.
CARRIERS: dict[str, Any] = {"c32": np.uint32, "c64": np.uint64, "c128": np.complex128}
MOVES = {"copy", "meshgrid", "cat", "stack", "pad", "repeat", "index_select", "index_copy", "set"}
NO_INFINITY = {"f8e4m3", "f8e4m3fnuz", "f8e5m2fnuz"}
GOLDEN = 0x9E3779B97F4A7C15


def is_int(dtype: str) -> bool:
    return dtype[0] in "iu"


def item_size(dtype: str) -> int:
    return 2 * item_size(COMPLEX[dtype]) if dtype in COMPLEX else np.dtype(SCALARS[dtype]).itemsize


def pattern(dtype: str, count: int, operand_number: int, first: int = 0) -> Array:
    """`count` scalars of an operand's buffer, from number `first` on."""
    out = np.empty(count, SCALARS[dtype])
    for start in range(0, count, 1 << 20):
        z = np.arange(start, min(count, start + (1 << 20)), dtype=np.uint64)
        z = (z + np.uint64((operand_number << 48) + first + 1)) * np.uint64(GOLDEN)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        z ^= z >> np.uint64(31)
        if dtype == "bool":
            z &= np.uint64(1)
        elif out.dtype.kind not in "iu":
            z = ((z >> np.uint64(40)).astype(np.float32) - np.float32(1 << 23)) / np.float32(1 << 16)
        out[start : start + len(z)] = z.astype(out.dtype)
    return out


def scattered(dtype: str, count: int, below: int) -> Array:
    """Indices that take every value under `below` once before they repeat."""
    step = below * GOLDEN >> 64
    while math.gcd(step, below) != 1:
        step += 1
    return np.array([(i + 1) * step % below for i in range(count)], SCALARS[dtype])


def buffer(operand: Json, number: int) -> Array:
    dtype: str = operand["dtype"]
    parts = 2 if dtype in COMPLEX else 1
    scalar = COMPLEX.get(dtype, dtype)
    if "bytes" in operand:
        flat = np.frombuffer(bytes.fromhex(operand["bytes"]), SCALARS[scalar]).copy()
    elif "below" in operand:
        flat = scattered(dtype, math.prod(operand["shape"]), operand["below"])
    else:
        flat = pattern(scalar, parts * math.prod(operand["shape"]), number)
    if dtype in COMPLEX:
        flat = flat.view(CARRIERS[dtype])
    return flat.reshape(operand["shape"])


def apply_view(base: Array, steps: list[Json], shape_only: bool = False) -> Array:
    x = base
    for step in steps:
        ((name, arg),) = step.items()
        if name == "permute":
            x = x.transpose(arg)
        elif name == "transpose":
            x = x.swapaxes(*arg)
        elif name == "flip":
            x = np.flip(x, arg)
        elif name == "roll":
            if not shape_only:
                x = np.roll(x, arg["shifts"], arg["dims"] or None)
        elif name == "slice":
            index = [slice(None)] * x.ndim
            index[arg["dim"]] = slice(arg["start"], arg["end"], arg["step"])
            x = x[tuple(index)]
        elif name == "broadcast":
            x = np.broadcast_to(x, arg)
        elif name == "reshape":
            x = x.reshape(arg)
        elif name == "strided" and shape_only:
            x = np.broadcast_to(np.False_, arg["lens"])
        elif name == "strided":
            # as_strided cannot describe the 8-bit floats.
            items = base.reshape(-1).view(f"V{base.itemsize}")[arg["offset"] :]
            x = as_strided(items, arg["lens"], [s * base.itemsize for s in arg["strides"]]).view(base.dtype)
        else:
            raise ValueError(f"unknown view step {name}")
        x = np.asarray(x)
    return x


def view_shape(operand: Json) -> list[int]:
    return list(apply_view(np.broadcast_to(np.False_, operand["shape"]), operand.get("view", []), True).shape)


def convert(x: Array, to: str, saturate: bool = False, nearest: bool = False) -> Array:
    """Rust's `as`, with the library's overflow rules for floats."""
    target = SCALARS[to]
    if to == "bool":
        return x != 0
    if is_int(to):
        limits = np.iinfo(target)
        if x.dtype.kind in "iub":
            if saturate and x.dtype.kind != "b":
                own = np.iinfo(x.dtype)
                x = np.clip(x, max(limits.min, own.min), min(limits.max, own.max))
            return x.astype(target)
        x = np.nan_to_num((np.rint if nearest else np.trunc)(x.astype(np.float64)), nan=0.0)
        above = x >= float(limits.max)
        return np.where(
            above, target(limits.max), np.where(above, 0, np.maximum(x, float(limits.min))).astype(target)
        )
    if x.dtype.kind in "iu" and x.itemsize == 8 and to in ("f32", "f64"):
        return x.astype(target)
    x = x.astype(np.float64)
    if saturate or to in NO_INFINITY:
        top = float(ml_dtypes.finfo(target).max)  # type: ignore[no-untyped-call]
        x = np.where(np.isinf(x) & (not saturate), x, np.clip(x, -top, top))
    return x.astype(target)


def extreme(op: str, a: Array, b: Array) -> Array:
    """Minimum or maximum in which -0 is below +0."""
    tie = (a == b) & (np.signbit(a) == (op == "min"))
    return np.where(tie | ((a < b) if op == "min" else (a > b)), a, b)


def element(value: float, dtype: str) -> Array:
    """A fill value. A complex element gets it as its real part."""
    if dtype in COMPLEX:
        return convert(np.array([value, 0]), COMPLEX[dtype]).view(CARRIERS[dtype])[0]
    return convert(np.asarray(value), dtype)


def indexed(case: Json, inputs: list[Array], old: Array) -> Array:
    """The result of index_select or index_copy. What a skipped index would have written stays as it was."""
    source = converted(case, inputs) if case.get("cast") else inputs[0]
    indices, new = np.atleast_1d(inputs[1]), old.copy()
    kept = indices >= 0 if case.get("skip_negative") else np.ones(indices.shape, bool)
    selects = case["op"] == "index_select"
    leading = (slice(None),) * (case["dim"] % (source if selects else old).ndim)
    rows, named = (*leading, kept), (*leading, indices[kept])
    if selects:
        new[rows] = source[named]
    else:
        new[named] = source[rows]
    return new


def moved(case: Json, inputs: list[Array], old: Array) -> list[Array]:
    """The new contents of each output's view; `old` is the first one's present contents."""
    op, dtype = case["op"], case["outputs"][0]["dtype"]
    if op == "copy":
        return [inputs[0].reshape(old.shape)]
    if op == "meshgrid":
        return list(np.meshgrid(*inputs, indexing=case["indexing"], copy=False))
    if op == "cat":
        return [np.concatenate(inputs, case["dim"])]
    if op == "stack":
        return [np.stack(inputs, case["dim"])]
    if op == "repeat":
        return [np.tile(inputs[0], case["counts"])]
    if op in ("index_select", "index_copy"):
        return [indexed(case, inputs, old)]
    value = element(case.get("alpha", [1])[0], dtype)
    if op == "set":
        return [value]
    widths = [(0, 0)] * (inputs[0].ndim - len(case["widths"])) + case["widths"]
    if case.get("mode", "constant") != "constant":
        return [np.pad(inputs[0], widths, case["mode"]) if widths else inputs[0]]
    sides = list(zip(widths, inputs[0].shape, strict=True))
    padded = np.full([before + n + after for (before, after), n in sides], value, old.dtype)
    padded[tuple(slice(before, before + n) for (before, _), n in sides)] = inputs[0]
    return [padded]


def converted(case: Json, inputs: list[Array]) -> Array:
    """The result of a cast or an affine cast, or what an index_copy with a cast writes."""
    x, alpha = inputs[0], case.get("alpha", [1])[0]
    source, dtype = case["inputs"][0]["dtype"], case["outputs"][0]["dtype"]
    if case["op"] == "affine":
        x = np.float32(alpha) * x.astype(np.float32) * inputs[1]
        x = x + inputs[2] if len(inputs) == 3 else x
    elif alpha != 1:
        wide = any(t == "f64" or (is_int(t) and item_size(t) >= 4) for t in (source, dtype))
        compute = np.float64 if wide else np.float32
        x = compute(alpha) * x.astype(compute)
    return convert(np.asarray(x), dtype, case.get("saturate", False), case.get("nearest", False))


def blended(case: Json, inputs: list[Array], old: Array) -> Array:
    """The result of scale, transform, add, mul, min or max."""
    op, dtype = case["op"], case["outputs"][0]["dtype"]
    alpha, beta = [*case.get("alpha", []), 1, 1], case.get("beta", 0)
    compute = SCALARS[dtype] if is_int(dtype) or dtype == "f64" else np.float32

    def scaled(factor: float, x: Array) -> Array:
        return np.asarray(factor).astype(compute) * x.astype(compute)

    terms = [old, *inputs] if op == "scale" or case.get("in_place") else inputs
    y = scaled(alpha[0], terms[0])
    if len(terms) == 2:
        b = scaled(alpha[1], terms[1])
        y = y + b if op == "add" else y * b if op == "mul" else extreme(op, y, b)
    if beta != 0:
        y = y + scaled(beta, old)
    return convert(np.asarray(y), dtype)


def output_buffers(case: Json) -> list[Array]:
    if case["op"] == "batch":
        return [b for part in case["cases"] for b in output_buffers(part)]
    inputs = [apply_view(buffer(o, k), o.get("view", [])) for k, o in enumerate(case["inputs"])]
    bases = [buffer(o, len(inputs) + k) for k, o in enumerate(case["outputs"])]
    views = [o.get("view", []) for o in case["outputs"]]
    old = apply_view(bases[0], views[0])
    if case["op"] in MOVES:
        new = moved(case, inputs, old)
    elif case["op"] == "quantize":
        codes, scales = formats.quantize(inputs[0], case["format"])
        new = [codes, scales.reshape(view_shape(case["outputs"][1]))]
    elif case["op"] == "dequantize":
        values = formats.dequantize(inputs[0], inputs[1], case["format"])
        new = [formats.with_one_nan(convert(values, case["outputs"][0]["dtype"]))]
    else:
        new = [converted(case, inputs) if case["op"] in ("cast", "affine") else blended(case, inputs, old)]
    for base, steps, values in zip(bases, views, new, strict=True):
        if steps:
            base.reshape(-1)[apply_view(np.arange(base.size).reshape(base.shape), steps)] = values
        else:
            base[...] = values
    return bases


def digest(buffers: list[Array]) -> str:
    sha = hashlib.sha256()
    for b in buffers:
        sha.update(b.reshape(-1).view(np.uint8))
    return sha.hexdigest()


def main() -> None:
    np.seterr(all="ignore")
    for line in filter(str.strip, Path(sys.argv[1]).read_text("utf-8-sig").splitlines()):
        case = json.loads(line)
        if case.get("expect") != "error" and case["op"] != "eval":
            case["expect"] = digest(output_buffers(case))
        print(json.dumps(case, separators=(",", ":")), flush=True)


if __name__ == "__main__":
    main()
