"""The block-scaled formats in NumPy, block by block, as docs/formats.md defines them. oracle.py calls this."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

Array = Any
Index = tuple[slice, ...]

CODES: dict[str, Any] = {
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f8e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "f8e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "mxfp8": ml_dtypes.float8_e4m3fn,
    "mxfp8-e5m2": ml_dtypes.float8_e5m2,
    "mxfp4": ml_dtypes.float4_e2m1fn,
}
NAN_SCALE = 255


@dataclass
class Format:
    code: Any
    # "tensor", "row", or rows and columns such as "1x128".
    block: str
    # The rule of an MX format, and None for any other.
    rule: str | None

    @staticmethod
    def named(name: str) -> "Format":
        if mx := re.fullmatch(r"(mx.*?)(?:-(ceil|even))?", name):
            return Format(CODES[mx[1]], "1x32", mx[2] or "floor")
        code, block = name.split("-")
        return Format(CODES[code], block, None)

    @property
    def info(self) -> Any:
        return ml_dtypes.finfo(self.code)  # type: ignore[no-untyped-call]

    def blocks(self, shape: tuple[int, ...]) -> Iterator[Index]:
        """In the order of their scales."""
        sides: list[int | None] = [None] * len(shape)
        if self.block != "tensor":
            tile = [None] if self.block == "row" else [int(side) for side in self.block.split("x")]
            sides = [*[1] * len(shape), *tile][-len(shape) :]
        ranges = (
            [slice(start, start + side) for start in range(0, length, side)] if side else [slice(None)]
            for length, side in zip(shape, sides, strict=True)
        )
        return itertools.product(*ranges)

    def exponent(self, amax: float) -> int:
        """That of an MX scale, in exact arithmetic."""
        largest = float(self.info.max)
        if amax == 0:
            return -127
        if self.rule == "even":
            mantissa, power = math.frexp(amax)
            steps = 2 ** (self.info.nmant + 1)
            amax = math.ldexp(math.floor(mantissa * steps + 0.5) / steps, power)
        exponent = math.frexp(amax)[1] - math.frexp(largest)[1]
        if self.rule == "ceil" and amax > math.ldexp(largest, exponent):
            exponent += 1
        return max(exponent, -127)


def with_one_nan(x: Array) -> Array:
    """Expressions store the NaN that has every bit but the sign, in each type that has several."""
    bits = np.asarray(x).view(f"u{x.itemsize}")
    nan = 0x80 if "fnuz" in x.dtype.name else np.iinfo(bits.dtype).max >> 1
    return np.where(np.isnan(x), bits.dtype.type(nan), bits).view(x.dtype)


def quantize(x: Array, name: str) -> tuple[Array, Array]:
    """The codes, and the scales in one list. MX scales, and pairs of 4-bit codes, are bytes."""
    form, x = Format.named(name), np.asarray(x).astype(np.float32)
    largest, is_packed = np.float32(form.info.max), form.info.bits == 4
    scaled, scales = np.empty(x.shape, np.float64), []
    for block in form.blocks(x.shape):
        amax = np.abs(x[block]).max(initial=np.float32(0))
        if form.rule is None:
            scales.append(np.maximum(amax, np.float32(1e-10)) / largest)
            scaled[block] = x[block] / scales[-1]
        elif np.isfinite(amax):
            exponent = form.exponent(float(amax))
            scales.append(exponent + 127)
            scaled[block] = np.ldexp(x[block].astype(np.float64), -exponent)
        else:
            scales.append(NAN_SCALE)
            scaled[block] = 0 if is_packed else np.nan
    codes = np.asarray(np.clip(scaled, -largest, largest).astype(form.code))
    codes = (
        codes.view(np.uint8)[..., ::2] | codes.view(np.uint8)[..., 1::2] << 4
        if is_packed
        else with_one_nan(codes)
    )
    return codes, np.array(scales, np.uint8) if form.rule else with_one_nan(np.array(scales, np.float32))


def dequantize(codes: Array, scales: Array, name: str) -> Array:
    """The values, in f32."""
    form = Format.named(name)
    if form.info.bits == 4:
        shape = (*codes.shape[:-1], 2 * codes.shape[-1])
        codes = np.stack([codes & 15, codes >> 4], -1).reshape(shape).view(form.code)
    if form.rule:
        scales = scales.view(ml_dtypes.float8_e8m0fnu)
    values = np.array(codes, np.float32)
    for block, scale in zip(form.blocks(values.shape), scales.astype(np.float32).flat, strict=True):
        values[block] *= scale
    return values
