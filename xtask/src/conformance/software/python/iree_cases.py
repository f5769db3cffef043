"""A small model that IREE compiles and runs through its HIP driver, against NumPy."""

import functools
import unittest

import numpy as np
from iree import compiler, runtime

# A classifier with one hidden layer.
MODEL = """
func.func @classify(%x: tensor<16x64xf32>, %first: tensor<64x32xf32>, %second: tensor<32x10xf32>)
    -> tensor<16x10xf32> {
  %zeros = arith.constant dense<0.0> : tensor<16x32xf32>
  %sums = linalg.matmul ins(%x, %first : tensor<16x64xf32>, tensor<64x32xf32>)
                        outs(%zeros : tensor<16x32xf32>) -> tensor<16x32xf32>
  %hidden = arith.maximumf %sums, %zeros : tensor<16x32xf32>
  %blank = arith.constant dense<0.0> : tensor<16x10xf32>
  %logits = linalg.matmul ins(%hidden, %second : tensor<16x32xf32>, tensor<32x10xf32>)
                          outs(%blank : tensor<16x10xf32>) -> tensor<16x10xf32>
  %out = tensor.empty() : tensor<16x10xf32>
  %odds = linalg.softmax dimension(1) ins(%logits : tensor<16x10xf32>)
                         outs(%out : tensor<16x10xf32>) -> tensor<16x10xf32>
  return %odds : tensor<16x10xf32>
}
"""


@functools.cache
def compiled(*more_options: str) -> bytes:
    options = ["--iree-hal-target-device=hip", "--iree-rocm-target=gfx1100", *more_options]
    return bytes(compiler.compile_str(MODEL, extra_args=options))


class Iree(unittest.TestCase):
    def test_classifier_on_streams(self) -> None:
        self.check("--hip_use_streams=true")

    def test_classifier_in_graphs(self) -> None:
        self.check("--hip_use_streams=false")

    def check(self, flag: str) -> None:
        runtime.flags.parse_flags(flag)
        # Drivers are cached by this text, and read the flags only when they are made.
        device = runtime.get_driver(f"hip://?{flag}").create_default_device()
        config = runtime.Config(device=device)
        module = runtime.VmModule.copy_buffer(config.vm_instance, compiled())
        classify = runtime.load_vm_module(module, config).classify

        generator = np.random.default_rng(0)
        for _ in range(3):
            shapes = [(16, 64), (64, 32), (32, 10)]
            x, first, second = (generator.standard_normal(it, np.float32) / 4 for it in shapes)
            odds = np.exp(np.maximum(x @ first, 0) @ second)
            expected = odds / odds.sum(1, keepdims=True)
            np.testing.assert_allclose(classify(x, first, second).to_host(), expected, rtol=1e-4)
