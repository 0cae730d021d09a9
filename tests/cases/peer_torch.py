"""A case in eager PyTorch, which also makes the other libraries' tensors and checks their results."""

# The libraries are installed only on the machine that times them.
# mypy: disable-error-code="import-not-found"
import math
from collections.abc import Callable
from typing import Any

import torch
from oracle import Array, Json, item_size, scattered, view_shape

Call = Callable[..., Any]

TORCH = {
    "bool": torch.bool,
    "u8": torch.uint8,
    "i8": torch.int8,
    "u16": torch.int16,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "f8e4m3": torch.float8_e4m3fn,
    "f8e5m2": torch.float8_e5m2,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "c64": torch.complex64,
    "c128": torch.complex128,
}
BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.complex128}
MOVES = ("copy", "cat", "meshgrid", "stack", "repeat", "index_select", "index_copy")
COMPOSED = ("affine", "stack", "pad", "repeat", "index_select", "index_copy")


class Unsupported(Exception):
    pass


def steps(operand: Json) -> list[tuple[str, Any]]:
    return [next(iter(step.items())) for step in operand.get("view", [])]


def is_composed(case: Json) -> bool:
    """Whether it is one of the operations that only eager PyTorch is timed on."""
    return case["op"] in COMPOSED or bool(case.get("in_place"))


def random_tensor(operand: Json, op: str) -> Array:
    if "below" in operand:
        indices = scattered("i64", math.prod(operand["shape"]), operand["below"])
        return torch.from_numpy(indices).reshape(operand["shape"]).cuda()
    dtype = TORCH[operand["dtype"]]
    if op in MOVES and operand["dtype"] != "c128":  # Integers of the same width suit every library.
        dtype = BITS[item_size(operand["dtype"])]
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(operand["shape"], device="cuda").to(dtype)
    return torch.randint(0, 127, operand["shape"], device="cuda", dtype=dtype)


def view(xp: Any, x: Array, operand: Json) -> Array:
    for name, arg in steps(operand):
        if name == "permute":
            x = x.permute(arg) if xp is torch else x.transpose(arg)
        elif name == "transpose":
            x = x.swapaxes(*arg)
        elif name == "flip":
            x = xp.flip(x, tuple(arg))
        elif name == "roll":
            x = (
                xp.roll(x, tuple(arg["shifts"]), tuple(arg["dims"]))
                if arg["dims"]
                else xp.roll(x, arg["shifts"][0])
            )
        elif name == "slice":
            x = x[(slice(None),) * arg["dim"] + (slice(arg["start"], arg["end"], arg["step"]),)]
        elif name == "broadcast":
            x = xp.broadcast_to(x, arg)
        elif name == "reshape":
            x = x.reshape(arg)
        else:
            raise Unsupported
    return x


def scalars(case: Json) -> tuple[list[float], float]:
    return case.get("alpha", [1, 1]), case.get("beta", 0)


def materialises(operand: Json) -> bool:
    names = [name for name, _ in steps(operand)]
    return bool(names) and set(names) <= {"flip", "roll"}


def returning(outputs: list[Array], run: Call) -> Call:
    def call() -> list[Array]:
        run()
        return outputs

    return call


def binary(op: str) -> Any:
    return {"add": torch.add, "mul": torch.mul, "min": torch.minimum, "max": torch.maximum}[op]


def composed_call(case: Json, x: list[Call], out: Array) -> Call:
    """Pad and repeat have no `out`, so they allocate their result."""
    op, (alpha, beta) = case["op"], scalars(case)
    if op == "stack":
        return lambda: torch.stack([source() for source in x], case["dim"], out=out)
    if op == "pad":
        widths = [width for pair in reversed(case["widths"]) for width in pair]
        return lambda: torch.nn.functional.pad(x[0](), widths, value=alpha[0])
    if op == "repeat":
        return lambda: x[0]().repeat(case["counts"])
    if op == "index_select":
        return lambda: torch.index_select(x[0](), case["dim"], x[1](), out=out)
    if op == "index_copy":
        return lambda: out.index_copy_(case["dim"], x[1](), x[0]())
    if op == "affine" and case.get("nearest"):
        limits = torch.iinfo(out.dtype)

        def y() -> Array:
            return x[0]() * x[1]() if len(x) == 2 else torch.addcmul(x[2](), x[0](), x[1]())

        return lambda: out.copy_(y().round_().clamp_(limits.min, limits.max))
    if op == "affine" and len(x) == 2:
        return lambda: torch.mul(x[0](), x[1](), out=out)
    if op == "affine":
        return lambda: torch.addcmul(x[2](), x[0](), x[1](), out=out)
    f = binary(op)
    if alpha == [1, 1] and beta == 0:
        return lambda: f(out, x[0](), out=out)
    return lambda: torch.add(f(out * alpha[0], x[0]() * alpha[1]), out, alpha=beta, out=out)


def torch_call(case: Json, inputs: list[Array], outputs: list[Array]) -> Call:
    """The fewest eager operations that do the case; views are made once, outside the call."""
    op, (alpha, beta) = case["op"], scalars(case)
    out = view(torch, outputs[0], case["outputs"][0])

    def source(k: int) -> Call:
        operand = case["inputs"][k]
        if any(name in ("flip", "roll") for name, _ in steps(operand)):
            return lambda: view(torch, inputs[k], operand)
        x = view(torch, inputs[k], operand)
        return lambda: x

    x = [source(k) for k in range(len(inputs))]
    if op == "copy" and materialises(case["inputs"][0]) and not steps(case["outputs"][0]):
        return lambda: [x[0]()]
    if op == "meshgrid":
        return lambda: [
            o.copy_(g) for o, g in zip(outputs, torch.meshgrid(*inputs, indexing=case["indexing"]))
        ]
    if is_composed(case):
        return returning(outputs, composed_call(case, x, out))
    if op == "cat":
        return returning(outputs, lambda: torch.cat(inputs, case["dim"], out=out))
    if op == "copy" and view_shape(case["inputs"][0]) != list(out.shape):
        return returning(outputs, lambda: out.copy_(x[0]().view(out.shape)))
    if op == "copy" or (op == "cast" and alpha[0] == 1):
        return returning(outputs, lambda: out.copy_(x[0]()))
    if op == "cast" and inputs[0].dtype.is_floating_point and inputs[0].element_size() == 1:
        return returning(outputs, lambda: out.copy_(x[0]()).mul_(alpha[0]))
    if op == "cast" and out.element_size() == 1:
        return returning(outputs, lambda: out.copy_(x[0]() * alpha[0]))
    if op == "cast":
        return returning(outputs, lambda: torch.mul(x[0](), alpha[0], out=out))
    if op == "set":
        return returning(outputs, lambda: out.fill_(alpha[0]))
    if op == "scale":
        return returning(outputs, lambda: out.mul_(alpha[0]))
    if op == "transform":
        return returning(outputs, lambda: out.mul_(beta).add_(x[0](), alpha=alpha[0]))
    f = binary(op)
    if alpha == [1, 1] and beta == 0:
        return returning(outputs, lambda: f(x[0](), x[1](), out=out))
    return returning(
        outputs, lambda: torch.add(f(x[0]() * alpha[0], x[1]() * alpha[1]), out, alpha=beta, out=out)
    )
