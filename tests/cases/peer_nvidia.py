"""A case in NVIDIA's C libraries: cuDNN and cuTENSOR."""

# The libraries are installed only on the machine that times them.
# mypy: disable-error-code="import-not-found"
import ctypes as C
import functools
import math
import os
from typing import Any

import torch
from oracle import Array, Json
from peer_torch import TORCH, Call, Unsupported, returning, scalars, steps, view


def strided_views(case: Json, inputs: list[Array], outputs: list[Array]) -> tuple[list[Array], Array]:
    if any(name in ("flip", "roll") for o in case["inputs"] for name, _ in steps(o)):
        raise Unsupported

    def typed(tensor: Array, operand: Json) -> Array:
        return view(torch, tensor.view(TORCH[operand["dtype"]]), operand)

    return [typed(t, o) for t, o in zip(inputs, case["inputs"])], typed(outputs[0], case["outputs"][0])


def checked(status: int) -> None:
    if status:
        raise Unsupported


def pointer(tensor: Array) -> C.c_void_p:
    return C.c_void_p(tensor.data_ptr())


@functools.cache
def library_handle(library: str, constructor: str) -> C.c_void_p:
    handle = C.c_void_p()
    checked(C.CDLL(library)[constructor](C.byref(handle)))
    return handle


def cudnn_call(case: Json, inputs: list[Array], outputs: list[Array]) -> Call:
    """cuDNN's tensor operations, which MIOpen's mirror."""
    lib, op, (alpha, beta) = C.CDLL("libcudnn.so.9"), case["op"], scalars(case)
    types = {
        torch.float32: 0,
        torch.float64: 1,
        torch.float16: 2,
        torch.int8: 3,
        torch.uint8: 6,
        torch.bfloat16: 9,
    }
    x, out = strided_views(case, inputs, outputs)
    if op in ("cat", "meshgrid") or any(t.dtype not in types for t in x + [out]):
        raise Unsupported
    handle = library_handle("libcudnn.so.9", "cudnnCreate")

    def tensor(t: Array) -> tuple[C.c_void_p, Any]:
        t = t[(None,) * max(0, 4 - t.dim())]
        d, ints = C.c_void_p(), C.c_int * t.dim()
        checked(lib.cudnnCreateTensorDescriptor(C.byref(d)))
        checked(lib.cudnnSetTensorNdDescriptor(d, types[t.dtype], t.dim(), ints(*t.shape), ints(*t.stride())))
        return d, pointer(t)

    wide = out.dtype == torch.float64

    def number(value: float) -> Any:
        return C.byref((C.c_double if wide else C.c_float)(value))

    args: tuple[Any, ...]
    if op == "set":
        value = torch.tensor(alpha[0], dtype=out.dtype)
        f, args = (
            lib.cudnnSetTensor,
            (*tensor(out), C.create_string_buffer(bytes(value.untyped_storage()), 8)),
        )
    elif op == "scale":
        f, args = lib.cudnnScaleTensor, (*tensor(out), number(alpha[0]))
    elif op in ("copy", "cast", "transform"):
        f, args = lib.cudnnTransformTensor, (number(alpha[0]), *tensor(x[0]), number(beta), *tensor(out))
    else:
        d = C.c_void_p()
        checked(lib.cudnnCreateOpTensorDescriptor(C.byref(d)))
        checked(lib.cudnnSetOpTensorDescriptor(d, ["add", "mul", "min", "max"].index(op), int(wide), 1))
        f = lib.cudnnOpTensor
        args = (
            d,
            number(alpha[0]),
            *tensor(x[0]),
            number(alpha[1]),
            *tensor(x[1]),
            number(beta),
            *tensor(out),
        )
    return returning(outputs, lambda: checked(f(handle, *args)))


def cutensor_call(case: Json, inputs: list[Array], outputs: list[Array]) -> Call:
    """cutensorPermute, or cutensorElementwiseBinary, with the plan made beforehand."""
    op, (alpha, beta) = case["op"], scalars(case)
    types = {
        torch.float32: 0,
        torch.float64: 1,
        torch.float16: 2,
        torch.complex64: 4,
        torch.complex128: 5,
        torch.bfloat16: 14,
    }
    x, out = strided_views(case, inputs, outputs)
    if (
        op not in ("copy", "cast", "transform")
        or x[0].shape != out.shape
        or any(t.dtype not in types for t in x + [out])
    ):
        raise Unsupported
    lib = C.CDLL(os.environ["CUTENSOR"])
    handle = library_handle(os.environ["CUTENSOR"], "cutensorCreate")

    def tensor(t: Array) -> tuple[C.c_void_p, Any]:
        modes = sorted((m for m in range(t.dim()) if t.stride(m)), key=t.stride)
        d, longs = C.c_void_p(), C.c_int64 * len(modes)
        checked(
            lib.cutensorCreateTensorDescriptor(
                handle,
                C.byref(d),
                len(modes),
                longs(*map(t.size, modes)),
                longs(*map(t.stride, modes)),
                types[t.dtype],
                math.gcd(t.data_ptr(), 256),
            )
        )
        return d, (C.c_int * len(modes))(*modes)

    wide = out.dtype in (torch.float64, torch.complex128)

    def number(value: float) -> Any:
        return ((C.c_double if wide else C.c_float) * 2)(value, 0)

    args: tuple[Any, ...]
    compute = C.c_void_p.in_dll(lib, "CUTENSOR_COMPUTE_DESC_64F" if wide else "CUTENSOR_COMPUTE_DESC_32F")
    operation, preference, plan = C.c_void_p(), C.c_void_p(), C.c_void_p()
    if beta:
        checked(
            lib.cutensorCreateElementwiseBinary(
                handle, C.byref(operation), *tensor(x[0]), 1, *tensor(out), 1, *tensor(out), 3, compute
            )
        )
        f, args = (
            lib.cutensorElementwiseBinaryExecute,
            (number(alpha[0]), pointer(x[0]), number(beta), pointer(out), pointer(out)),
        )
    else:
        checked(
            lib.cutensorCreatePermutation(handle, C.byref(operation), *tensor(x[0]), 1, *tensor(out), compute)
        )
        f, args = lib.cutensorPermute, (number(alpha[0]), pointer(x[0]), pointer(out))
    checked(lib.cutensorCreatePlanPreference(handle, C.byref(preference), -1, 0))
    checked(lib.cutensorCreatePlan(handle, C.byref(plan), operation, preference, C.c_uint64(0)))
    return returning(outputs, lambda: checked(f(handle, plan, *args, None)))
