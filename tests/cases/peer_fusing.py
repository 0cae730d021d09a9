"""A case in the libraries that compile a kernel for it: torch.compile, JAX and CuPy."""

# The libraries are installed only on the machine that times them.
# mypy: disable-error-code="import-not-found"
import os
from typing import Any

import torch
from oracle import Array, Json
from peer_torch import Call, Unsupported, materialises, returning, scalars, steps, view


def expression(xp: Any, case: Json, inputs: list[Array], old: Array, to: Call) -> list[Array]:
    """The case as one expression, for the libraries that fuse."""
    op, (alpha, beta) = case["op"], scalars(case)
    x = [view(xp, i, o) for i, o in zip(inputs, case["inputs"])]
    if op == "meshgrid":
        return list(xp.meshgrid(*x, indexing=case["indexing"]))
    if op == "cat":
        return [xp.concatenate(x, case["dim"])]
    if op == "copy":
        return [x[0].reshape(old.shape)]
    if op == "set":
        return [xp.full_like(old, alpha[0])]
    if op == "cast":
        return [to(x[0] if alpha[0] == 1 else to(x[0], xp.float32) * alpha[0], old.dtype)]
    if op == "scale":
        return [old * alpha[0]]
    if op == "transform":
        y = x[0] * alpha[0]
    else:
        f = {"add": xp.add, "mul": xp.multiply, "min": xp.minimum, "max": xp.maximum}[op]
        y = f(x[0] * alpha[0], x[1] * alpha[1])
    return [y + old * beta if beta else y]


def compile_call(case: Json, inputs: list[Array], outputs: list[Array]) -> Call:
    def run(inputs: list[Array], outputs: list[Array]) -> list[Array]:
        views = [view(torch, o, d) for o, d in zip(outputs, case["outputs"])]
        for out, y in zip(views, expression(torch, case, inputs, views[0], torch.Tensor.to)):
            out.copy_(y)
        return outputs

    torch._dynamo.reset()
    compiled = torch.compile(run, dynamic=False, fullgraph=True)
    return lambda: compiled(inputs, outputs)


def jax_call(case: Json, inputs: list[Array], outputs: list[Array]) -> Call:
    os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.2")
    import jax

    jax.config.update("jax_enable_x64", True)
    if steps(case["outputs"][0]):
        raise Unsupported
    inputs, old = [jax.dlpack.from_dlpack(i) for i in inputs], jax.dlpack.from_dlpack(outputs[0])
    run = jax.jit(lambda i, o: expression(jax.numpy, case, i, o, lambda x, t: x.astype(t)))
    return lambda: run(inputs, old)


def cupy_call(case: Json, inputs: list[Array], outputs: list[Array]) -> Call:
    import cupy

    op, (alpha, beta) = case["op"], scalars(case)
    if any(t.dtype in (torch.bfloat16, torch.float8_e4m3fn) for t in inputs + outputs):
        raise Unsupported
    arrays = [cupy.from_dlpack(i) for i in inputs]
    outs = [view(cupy, cupy.from_dlpack(o), d) for o, d in zip(outputs, case["outputs"])]
    if any(name == "roll" for o in case["inputs"] for name, _ in steps(o)):
        if materialises(case["inputs"][0]) and not steps(case["outputs"][0]):
            return lambda: [view(cupy, arrays[0], case["inputs"][0])]
        return lambda: (
            cupy.copyto(outs[0], view(cupy, arrays[0], case["inputs"][0]).reshape(outs[0].shape)) or outputs
        )
    x = [view(cupy, a, o) for a, o in zip(arrays, case["inputs"])]
    if op == "meshgrid":
        return lambda: list(cupy.meshgrid(*x, indexing=case["indexing"]))
    if op == "cat":
        return returning(outputs, lambda: cupy.concatenate(x, case["dim"], out=outs[0]))
    if op == "copy" or (op == "cast" and alpha[0] == 1):
        return returning(outputs, lambda: cupy.copyto(outs[0], x[0], casting="unsafe"))
    if op == "set":
        return returning(outputs, lambda: outs[0].fill(alpha[0]))
    real = "double" if outs[0].dtype == cupy.float64 else "float"
    terms = [f"{real}({a}) * {real}({name})" for a, name in zip(alpha, "ab" if x else "y")]
    body = {"add": "{} + {}", "mul": "{} * ({})", "min": "min({}, {})", "max": "max({}, {})"}.get(op, "{}")
    body = body.format(*terms) + (f" + {real}({beta}) * {real}(y)" if beta else "")
    kernel = cupy.ElementwiseKernel(", ".join(["A a", "B b"][: len(x)]), "Y y", f"y = {body}")
    return returning(outputs, lambda: kernel(*x, outs[0]))
