"""Kernels that Triton compiles and launches, against NumPy."""

# Triton is not installed where types are checked.
# mypy: allow-untyped-decorators, allow-subclassing-any

import ctypes
import os
import unittest
from typing import Any

import numpy as np
import triton
import triton.language as tl
from numpy.typing import NDArray
from triton.backends.amd.driver import HIPDriver, HIPLauncher, HIPUtils

hip = ctypes.CDLL(os.environ["TRITON_LIBHIP_PATH"])
generator = np.random.default_rng(0)
HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2


class Driver(HIPDriver):
    """Triton's own driver asks PyTorch for the current device and stream."""

    def __init__(self) -> None:
        self.utils = HIPUtils()
        self.launcher_cls = HIPLauncher

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return 0


class Tensor:
    """A copy of an array on the GPU, with what Triton uses of PyTorch's tensors."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array, self.dtype = array, array.dtype.name
        self.pointer, self.size = ctypes.c_void_p(), ctypes.c_size_t(array.nbytes)
        assert hip.hipMalloc(ctypes.byref(self.pointer), self.size) == 0
        assert hip.hipMemcpy(self.pointer, array.ctypes, self.size, HOST_TO_DEVICE) == 0

    def data_ptr(self) -> int | None:
        return self.pointer.value

    def numpy(self) -> NDArray[Any]:
        result = np.empty_like(self.array)
        assert hip.hipMemcpy(result.ctypes, self.pointer, self.size, DEVICE_TO_HOST) == 0
        return result


@triton.jit
def add(a: tl.tensor, b: tl.tensor, out: tl.tensor, n: int, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(a + at, at < n) + tl.load(b + at, at < n), at < n)


@triton.jit
def softmax(rows: tl.tensor, out: tl.tensor, width: int, BLOCK: tl.constexpr) -> None:
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + column
    row = tl.load(rows + at, column < width, -float("inf"))
    odds = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, odds / tl.sum(odds, 0), column < width)


@triton.jit
def matmul(a: tl.tensor, b: tl.tensor, out: tl.tensor, n: int, k: int, TILE: tl.constexpr) -> None:
    step = tl.arange(0, TILE)
    row = (tl.program_id(0) * TILE + step)[:, None]
    column = (tl.program_id(1) * TILE + step)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, TILE):
        left = tl.load(a + row * k + (start + step)[None, :])
        right = tl.load(b + (start + step)[:, None] * n + column)
        total = tl.dot(left, right, total)
    tl.store(out + row * n + column, total)


def random(*shape: int) -> NDArray[np.float32]:
    return generator.standard_normal(shape, dtype=np.float32)


class Triton(unittest.TestCase):
    def setUp(self) -> None:
        triton.runtime.driver.set_active(Driver())

    def test_vector_add(self) -> None:
        n = 10_000
        a, b, out = random(n), random(n), Tensor(random(n))
        add[(triton.cdiv(n, 1024),)](Tensor(a), Tensor(b), out, n, 1024)
        np.testing.assert_array_equal(out.numpy(), a + b)

    def test_softmax(self) -> None:
        rows, out = random(37, 781), Tensor(random(37, 781))
        softmax[(37,)](Tensor(rows), out, 781, 1024)
        odds = np.exp(rows)
        np.testing.assert_allclose(out.numpy(), odds / odds.sum(1, keepdims=True), rtol=1e-5)

    def test_matmul_fp32(self) -> None:
        self.check_matmul(np.float32)

    def test_matmul_fp16(self) -> None:
        self.check_matmul(np.float16)

    def check_matmul(self, dtype: type[np.floating]) -> None:
        m, n, k = 64, 96, 128
        a, b, out = random(m, k).astype(dtype), random(k, n).astype(dtype), Tensor(random(m, n))
        matmul[(m // 32, n // 32)](Tensor(a), Tensor(b), out, n, k, 32)
        np.testing.assert_allclose(out.numpy(), a.astype(float) @ b.astype(float), atol=1e-4)
