#!/usr/bin/env python3
"""Checks hip-tensor inside PyTorch, on a GPU. Before PyTorch 2.9, only the unversioned struct can be checked.

cargo build --release -p hip-tensor-torch-client
tests/torch-client/check.py target/release/libhip_tensor_torch_client.so
"""

import ctypes
import sys
from ctypes import c_bool, c_char_p, c_size_t, c_ssize_t, c_uint64, c_void_p, py_object
from typing import Any

import torch

FRESH, USED = b"dltensor_versioned", b"used_dltensor_versioned"
FRESH_UNVERSIONED, USED_UNVERSIONED = b"dltensor", b"used_dltensor"


def declare(library: ctypes.CDLL, name: str, result: Any, *parameters: Any) -> Any:
    function = getattr(library, name)
    function.restype, function.argtypes = result, parameters
    return function


capsule_pointer = declare(ctypes.pythonapi, "PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
rename_capsule = declare(ctypes.pythonapi, "PyCapsule_SetName", ctypes.c_int, py_object, c_char_p)
new_capsule = declare(ctypes.pythonapi, "PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)

client = ctypes.CDLL(sys.argv[1])
channels_last_into = declare(client, "channels_last_into", c_bool, c_void_p, c_void_p, c_void_p)
channels_last_f16 = declare(client, "channels_last_f16", c_void_p, c_void_p, c_void_p)
channels_last_unversioned = declare(client, "channels_last_unversioned", c_void_p, c_void_p, c_void_p, c_bool)
stream_number = declare(client, "stream_number", c_ssize_t, c_void_p)
transpose_square = declare(client, "transpose_square", c_bool, c_void_p, c_void_p, c_size_t, c_void_p)
memory_use = declare(client, "memory_use", c_bool, c_void_p, c_void_p)


def current_stream() -> int:
    return int(torch.cuda.current_stream().cuda_stream)


def give(tensor: torch.Tensor) -> int:
    capsule = tensor.__dlpack__(stream=stream_number(current_stream()), max_version=(1, 0))
    pointer = capsule_pointer(capsule, FRESH)
    rename_capsule(capsule, USED)
    return int(pointer)


def give_unversioned(tensor: torch.Tensor) -> int:
    capsule = tensor.__dlpack__(stream=stream_number(current_stream()) if tensor.is_cuda else None)
    pointer = capsule_pointer(capsule, FRESH_UNVERSIONED)
    rename_capsule(capsule, USED_UNVERSIONED)
    return int(pointer)


def blocks_and_bytes() -> tuple[int, int]:
    blocks, used = c_uint64(), c_size_t()
    assert memory_use(ctypes.byref(blocks), ctypes.byref(used))
    return blocks.value, used.value


def late_images() -> torch.Tensor:
    """A strided view, written only after a long wait on the current stream."""
    torch.cuda._sleep(200_000_000)
    return torch.randn(8, 70, 56, 60, device="cuda")[:, 3:67, :, ::2]


def check_tensors_in() -> None:
    for dtype in (torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.int32):
        x = late_images()
        y = torch.empty(8, 56, 30, 64, device="cuda", dtype=dtype)
        assert channels_last_into(give(x), give(y), current_stream())
        wanted = x.permute(0, 2, 3, 1).to(dtype).contiguous()
        assert torch.equal(y.view(torch.uint8), wanted.view(torch.uint8)), dtype
    assert blocks_and_bytes() == (0, 0), "nothing was copied on the way"


def check_tensors_out() -> None:
    x = late_images()
    y = torch.from_dlpack(new_capsule(channels_last_f16(give(x), current_stream()), FRESH, None))
    assert torch.equal(y, x.permute(0, 2, 3, 1).half())
    assert blocks_and_bytes()[1] > 0
    del y
    assert blocks_and_bytes() == (1, 0), "PyTorch gave the memory back"


def check_capture() -> None:
    x, y = torch.zeros(2, 512, 512, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        assert transpose_square(x.data_ptr(), y.data_ptr(), 512, current_stream())
    x.normal_()
    graph.replay()
    assert torch.equal(y, x.T)


def check_unversioned() -> None:
    for x in (late_images(), late_images().cpu().pin_memory(), late_images()[:0]):
        pointer = channels_last_unversioned(give_unversioned(x), current_stream(), False)
        y = torch.from_dlpack(new_capsule(pointer, FRESH_UNVERSIONED, None))
        assert torch.equal(y, x.cuda().permute(0, 2, 3, 1).half())
    flipped = channels_last_unversioned(give_unversioned(late_images()), current_stream(), True)
    assert flipped is None, "a negative stride is refused"


def main() -> None:
    checks = [check_capture, check_unversioned]
    if torch.__version__ >= "2.9":
        checks = [check_tensors_in, check_tensors_out, *checks]
    with torch.cuda.stream(torch.cuda.Stream()):
        for check in checks:
            check()
            print(f"{check.__name__}: ok")
    check_unversioned()
    print("the default stream: ok")
    assert torch.cuda.memory_allocated() < 1 << 20, "hip-tensor gave PyTorch's tensors back"


if __name__ == "__main__":
    main()
