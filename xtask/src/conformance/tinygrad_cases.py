"""Checks tinygrad's direct AMD backend against NumPy. The argument names one case."""

import sys

import numpy as np
from numpy.typing import NDArray
from tinygrad import Context, Device, Tensor
from tinygrad.nn.optim import SGD

Array = NDArray[np.floating]
generator = np.random.default_rng(0)


def random(*shape: int) -> Array:
    return generator.standard_normal(shape, dtype=np.float32)


def check(actual: Tensor, expected: Array) -> None:
    np.testing.assert_allclose(actual.numpy(), expected, rtol=1e-4, atol=1e-4)


def matmul() -> None:
    for m, k, n in [(128, 128, 128), (33, 70, 19)]:
        a, b = random(m, k), random(k, n)
        check(Tensor(a) @ Tensor(b), a @ b)


def convolution() -> None:
    images, filters = random(2, 3, 20, 20), random(8, 3, 3, 3)
    padded = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
    expected = np.einsum("nchwij,fcij->nfhw", windows, filters)
    check(Tensor(images).conv2d(Tensor(filters), padding=1), expected)


def training() -> None:
    """Five steps of gradient descent on a two-layer classifier."""
    batch, classes, rate = 32, 10, 0.1
    inputs, labels = random(batch, 16), generator.integers(classes, size=batch, dtype=np.int32)
    first, second = random(16, 32) / 4, random(32, classes) / 4
    weights = [Tensor(first.copy()), Tensor(second.copy())]
    optimiser = SGD(weights, lr=rate)
    for _ in range(5):
        with Context(TRAINING=1):
            optimiser.zero_grad()
            logits = (Tensor(inputs) @ weights[0]).relu() @ weights[1]
            logits.sparse_categorical_crossentropy(Tensor(labels)).backward()
            optimiser.step()

        hidden = np.maximum(inputs @ first, 0)
        odds = np.exp(hidden @ second)
        slope = (odds / odds.sum(axis=1, keepdims=True) - np.eye(classes)[labels]) / batch
        first -= rate * inputs.T @ (slope @ second.T * (hidden > 0))
        second -= rate * hidden.T @ slope
        check(weights[0], first)
        check(weights[1], second)


CASES = {case.__name__: case for case in [matmul, convolution, training]}

if __name__ == "__main__":
    CASES[sys.argv[1]]()
    print(f"matches NumPy on {Device.DEFAULT}")
