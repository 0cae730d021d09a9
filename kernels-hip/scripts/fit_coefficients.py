#!/usr/bin/env python3
"""Writes kernels/maths/coefficients.h: the constants and polynomials of the mathematical functions.

Needs mpmath, and takes about a minute. It prints each polynomial's worst error, in units of its tolerance.
"""

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpmath import mp  # type: ignore[import-not-found, import-untyped, unused-ignore]

mp.prec = 400

Real = Any  # mpmath's `mpf`, which has no annotations.
Function = Callable[[Real], Real]

HEADER = Path(__file__).parent.parent / "kernels/maths/coefficients.h"
HEADROOM = 64
GRID_POINTS = 240
TWO_OVER_PI_WORDS = 20


@dataclass(frozen=True)
class Format:
    name: str
    precision: int
    least_exponent: int
    suffix: str

    def pick(self, single: Real, double: Real) -> Real:
        return single if self.name == "float" else double

    def round(self, x: Real) -> Real:
        with mp.workprec(self.precision):
            return +mp.mpf(x)

    def ulp(self, x: Real) -> Real:
        return mp.ldexp(1, mp.frexp(x)[1] - self.precision)

    def least_ulp(self, x: Real) -> Real:
        """A smooth lower bound of `ulp`."""
        return mp.ldexp(abs(x), -self.precision)

    def split(self, x: Real, parts: int) -> list[Real]:
        """Numbers of this format that add up to x, largest first."""
        return [self.round(x), *self.split(x - self.round(x), parts - 1)] if parts else []

    def literal(self, x: Real) -> str:
        digits, exponent = float(self.round(x)).hex().split("p")
        return f"{digits.rstrip('0').rstrip('.')}p{int(exponent)}{self.suffix}"


FORMATS = (Format("float", 24, -149, "f"), Format("double", 53, -1074, ""))


@dataclass(frozen=True)
class Series:
    """A polynomial of `terms` terms that should be within `tolerance` of `target` over `interval`."""

    name: str
    meaning: str
    terms: int
    interval: tuple[Real, Real]
    target: Function
    tolerance: Function


def evaluate(coefficients: list[Real], x: Real) -> Real:
    total = mp.zero
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def fit(series: Series, form: Format) -> list[Real]:
    """The minimax coefficients, lowest first, by Lawson's reweighted least squares.

    They are rounded one at a time, so that the later ones make up for the rounding of the earlier.
    """
    low, high = series.interval
    grid = [low + (high - low) * mp.sinpi((k + 0.5) / GRID_POINTS / 2) ** 2 for k in range(GRID_POINTS)]
    scales = [1 / series.tolerance(x) for x in grid]
    rows = [[scale * x**k for k in range(series.terms)] for x, scale in zip(grid, scales)]
    wanted = [scale * series.target(x) for x, scale in zip(grid, scales)]
    weights = [mp.one] * GRID_POINTS
    rounded: list[Real] = []
    while rows[0]:
        columns = list(zip(*rows))
        for _ in range(max(1, 2000 // series.terms**2)):
            weighted = [[w * value for w, value in zip(weights, column)] for column in columns]
            normal = mp.matrix([[mp.fdot(left, right) for right in columns] for left in weighted])
            free = list(mp.lu_solve(normal, [mp.fdot(left, wanted) for left in weighted]))
            errors = [abs(mp.fdot(row, free) - value) for row, value in zip(rows, wanted)]
            mean = mp.fdot(weights, errors) / GRID_POINTS
            # The floor lets a point matter again after a coefficient has been rounded.
            weights = [w * error / mean + 1e-4 for w, error in zip(weights, errors)]
        rounded.append(form.round(free[0]))
        wanted = [value - row[0] * rounded[-1] for row, value in zip(rows, wanted)]
        rows = [row[1:] for row in rows]
    print(f"{series.name:22}{form.name:8}{series.terms:3} terms {float(max(map(abs, wanted))):8.3f}")
    return rounded


def all_series(form: Format) -> Iterator[Series]:
    pick, ulp, least_ulp = form.pick, form.ulp, form.least_ulp

    def around_zero(radius: Real) -> tuple[Real, Real]:
        # A reduction's rounding errors can take its result a little past the radius.
        return -radius * 1.001, radius * 1.001

    yield Series(
        "exp_series",
        "(e^x - 1) / x / 2^HEADROOM, for |x| <= ln(2) / 2",
        pick(5, 11),
        around_zero(mp.ln2 / 2),
        lambda x: mp.ldexp(mp.expm1(x) / x, -HEADROOM),
        lambda x: mp.ldexp(ulp(mp.exp(x)) / abs(x), -HEADROOM),
    )
    yield Series(
        "exp2_series",
        "(2^x - 1) / x / 2^HEADROOM, for |x| <= 1 / 2",
        pick(5, 11),
        around_zero(mp.mpf(0.5)),
        lambda x: mp.ldexp((2**x - 1) / x, -HEADROOM),
        lambda x: mp.ldexp(ulp(2**x) / abs(x), -HEADROOM),
    )
    yield Series(
        "expm1_series",
        "(e^x - 1 - x) / x^2, for |x| <= ln(2) / 2",
        pick(5, 11),
        around_zero(mp.ln2 / 2),
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: least_ulp(mp.expm1(x)) / x**2,
    )
    yield Series(
        "log_series",
        "(ln(1 + x) - x) / x^2, for 1 + x between the square roots of 1 / 2 and 2",
        pick(8, 20),
        (mp.sqrt(0.5) - 1, mp.sqrt(2) - 1),
        lambda x: (mp.log1p(x) - x) / x**2,
        lambda x: least_ulp(mp.log1p(x)) / x**2,
    )
    yield Series(
        "atanh_series",
        "(atanh(s) - s - s^3 / 3) / s^5, for x = s^2 and |s| <= 3 - sqrt(8)",
        pick(3, 7),
        (mp.zero, (3 - mp.sqrt(8)) ** 2),
        lambda x: (mp.atanh(mp.sqrt(x)) / mp.sqrt(x) - 1 - x / 3) / x**2,
        # pow multiplies this error by the logarithm of its result.
        lambda x: least_ulp(1 / (form.least_exponent * mp.ln2)) / x**2,
    )
    yield Series(
        "sin_series",
        "(sin(r) - r) / r^3, for x = r^2 and |r| <= pi / 4",
        pick(3, 6),
        (mp.zero, (mp.pi / 4 * 1.005) ** 2),
        lambda x: (mp.sinc(mp.sqrt(x)) - 1) / x,
        lambda x: least_ulp(mp.sinc(mp.sqrt(x))) / x,
    )
    yield Series(
        "cos_series",
        "(cos(r) - 1) / r^2, for x = r^2 and |r| <= pi / 4",
        pick(4, 7),
        (mp.zero, (mp.pi / 4 * 1.005) ** 2),
        lambda x: (mp.cos(mp.sqrt(x)) - 1) / x,
        lambda x: ulp(0.75) / x,
    )
    yield Series(
        "erfc_exponent_series",
        "ln(erfc(x)) / x, for 0 <= x <= ERF_LIMIT, as closely as erf needs",
        pick(9, 25),
        (mp.zero, erf_limit(form)),
        lambda x: mp.log(mp.erfc(x)) / x,
        lambda x: min(least_ulp(mp.erf(x)) / mp.erfc(x), 0.25) / x,
    )

    def gelu_tolerance(x: Real) -> Real:
        tail = x * mp.ncdf(-x)
        # The fit may have what is left of 8 ULP after the rounding errors of its evaluation, which grow with x.
        allowed = 8 * max(ulp(tail), ulp(2**-6)) - (3 + 1.8 * x) * least_ulp(tail)
        return allowed / tail / mp.ln2 / x

    yield Series(
        "gelu_exponent_series",
        "log2(erfc(x / sqrt(2))) / x, for x >= 0, as closely as gelu needs; further out it only falls",
        pick(8, 25),
        (mp.zero, mp.mpf(pick(6, 8.75))),
        lambda x: mp.log(2 * mp.ncdf(-x), 2) / x,
        gelu_tolerance,
    )
    yield Series(
        "softplus_series",
        "ln(1 + x) / x, for 0 <= x <= 1",
        pick(9, 21),
        (mp.zero, mp.one),
        lambda x: mp.log1p(x) / x,
        lambda x: least_ulp(mp.log1p(x)) / x,
    )


def erf_limit(form: Format) -> Real:
    return mp.mpf(form.pick(4, 6))


def factors_of_ln2(form: Format) -> tuple[int, Real]:
    """The short whole number and the number of this format whose product is nearest to ln(2)."""
    pairs = ((whole, form.round(mp.ln2 / whole)) for whole in range(1, 2**16, 2))
    return min(pairs, key=lambda pair: abs(pair[0] * pair[1] - mp.ln2))


def vanishing_point(coefficients: list[Real], form: Format) -> Real:
    """Where 2^(x * polynomial(x)) has become 0. The exponent must fall all the way there."""
    x, exponent = mp.zero, mp.zero
    while exponent > form.least_exponent - 3:
        x += mp.ldexp(1, -10)
        exponent, previous = x * evaluate(coefficients, x), exponent
        if exponent >= previous:
            raise ValueError(f"the exponent rises at {float(x)}: fit another number of terms")
    return x


def constants(form: Format, gelu_exponent: list[Real]) -> Iterator[tuple[str, dict[str, Real]]]:
    def parts(name: str, x: Real, count: int = 2) -> dict[str, Real]:
        return dict(zip((name, f"{name}_LOW", f"{name}_LOWEST"), form.split(x, count)))

    yield (
        "Each LOW is what rounding took from the constant before it.",
        parts("LN2", mp.ln2)
        | parts("LOG2_E", 1 / mp.ln2)
        | parts("THIRD", mp.one / 3)
        | parts("HALF_PI", mp.pi / 2, 3)
        | {"TWO_OVER_PI": 2 / mp.pi, "SQRT_HALF": mp.sqrt(0.5)},
    )
    yield (
        "A whole number of 16 bits, and a factor that makes it ln(2) to about 16 bits more than a Real holds.",
        dict(zip(("LN2_WHOLE", "LN2_FACTOR"), factors_of_ln2(form))),
    )
    linear = -mp.sqrt(8 / mp.pi) / mp.ln2
    cubic = linear * mp.mpf("0.044715")
    # The cubic term makes up for the linear one's rounding where gelu_tanh has least to spare, at x = -2.
    cubic += (linear - form.round(linear)) / 4
    yield (
        "gelu_tanh(x) is x / (1 + 2^(LINEAR * x + CUBIC * x^3)).",
        {"GELU_TANH_LINEAR": linear, "GELU_TANH_CUBIC": cubic},
    )
    yield (
        "From here on, the function has reached its limit.",
        {
            "ERF_LIMIT": erf_limit(form),
            "GELU_LIMIT": vanishing_point(gelu_exponent, form),
            "GELU_TANH_LIMIT": vanishing_point([linear, 0, cubic], form),
        },
    )


def wrapped(line: str) -> str:
    return textwrap.fill(line, 120, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False)


def declarations() -> Iterator[str]:
    fits = {form: {series.name: fit(series, form) for series in all_series(form)} for form in FORMATS}
    single, double = FORMATS
    yield (
        "// The exponentials' polynomials are divided by 2^HEADROOM, so that a subnormal result is the product of\n"
        "// two normal numbers.\n"
        f"constexpr int HEADROOM = {HEADROOM};"
    )
    groups = (constants(form, fits[form]["gelu_exponent_series"]) for form in FORMATS)
    for (comment, singles), (_, doubles) in zip(*groups):
        lines = (
            f"template <class Real>\nconstexpr Real {name} = "
            f"IS_SINGLE<Real> ? Real({single.literal(value)}) : Real({double.literal(doubles[name])});"
            for name, value in singles.items()
        )
        yield "\n".join([f"// {comment}", *lines])
    for series in all_series(single):
        lines = (
            f"HT_INLINE {form.name} {series.name}({form.name} x) {{\n"
            + wrapped(f"return polynomial(x, {', '.join(map(form.literal, fits[form][series.name]))});")
            + "\n}"
            for form in FORMATS
        )
        yield "\n".join([f"// {series.meaning}.", *lines])
    with mp.workprec(64 * TWO_OVER_PI_WORDS + 64):
        words = [int(mp.ldexp(2 / mp.pi, 64 * (k + 1))) % 2**64 for k in range(TWO_OVER_PI_WORDS)]
    yield (
        "// The bits of 2 / pi after the point.\n"
        "template <u64...>\nstruct Words {};\nusing WordsOfTwoOverPi = Words<\n"
        + wrapped(", ".join(f"{word:#018x}" for word in words) + ">;")
    )


def main() -> None:
    opening = (
        "// Written by scripts/fit_coefficients.py. Change that, and not this.\n"
        "#ifndef HIP_TENSOR_MATHS_COEFFICIENTS_H\n#define HIP_TENSOR_MATHS_COEFFICIENTS_H\n\n"
        "namespace ht::maths {"
    )
    HEADER.write_text("\n\n".join([opening, *declarations(), "}  // namespace ht::maths", "#endif\n"]))


if __name__ == "__main__":
    main()
