"""AMD's Python bindings, with the kernels of tests/programs/module_kernels.hip."""

import ctypes
import os
import unittest
from pathlib import Path
from typing import Any

import numpy as np

from hip import hip

COUNT = 1000
BYTES = COUNT * 8


def checked(result: tuple[Any, ...]) -> Any:
    error, *values = result
    assert error == hip.hipError_t.hipSuccess, error
    return values[0] if len(values) == 1 else values


class HipPython(unittest.TestCase):
    def setUp(self) -> None:
        self.memory = checked(hip.hipMalloc(BYTES))
        self.module = checked(hip.hipModuleLoadData(Path(os.environ["KERNELS"]).read_bytes()))
        self.stream = checked(hip.hipStreamCreate())

    def tearDown(self) -> None:
        checked(hip.hipStreamDestroy(self.stream))
        checked(hip.hipModuleUnload(self.module))
        checked(hip.hipFree(self.memory))

    def launch(self, name: bytes, threads: int, *arguments: object) -> None:
        function = checked(hip.hipModuleGetFunction(self.module, name))
        shape = (threads, 1, 1, 1, 1, 1)
        checked(hip.hipModuleLaunchKernel(function, *shape, 0, self.stream, None, arguments))

    def launch_affine(self) -> None:
        scalars = ctypes.c_short(3), ctypes.c_double(100), ctypes.c_int(COUNT)
        self.launch(b"affine", COUNT, ctypes.c_byte(7), self.memory, *scalars)

    def check_memory(self, start: int, step: int) -> None:
        found = np.zeros(COUNT, np.int64)
        checked(hip.hipMemcpyDtoHAsync(found, self.memory, BYTES, self.stream))
        checked(hip.hipStreamSynchronize(self.stream))
        np.testing.assert_array_equal(found, start + step * np.arange(COUNT))

    def test_properties(self) -> None:
        properties = hip.hipDeviceProp_t()
        checked(hip.hipGetDeviceProperties(properties, 0))
        self.assertEqual((properties.gcnArchName, properties.warpSize), (b"gfx1100", 32))

    def test_copy(self) -> None:
        checked(hip.hipMemcpyHtoD(self.memory, np.arange(COUNT), BYTES))
        self.check_memory(0, 1)

    def test_launch(self) -> None:
        self.launch_affine()
        self.check_memory(112, 3)

    def test_graph(self) -> None:
        mode = hip.hipStreamCaptureMode.hipStreamCaptureModeGlobal
        checked(hip.hipStreamBeginCapture(self.stream, mode))
        self.launch(b"double_offset", 1)
        self.launch_affine()
        graph = checked(hip.hipStreamEndCapture(self.stream))
        executable = checked(hip.hipGraphInstantiateWithFlags(graph, 0))
        for offset in [10, 20]:
            checked(hip.hipGraphLaunch(executable, self.stream))
            self.check_memory(107 + offset, 3)
        checked(hip.hipGraphExecDestroy(executable))
        checked(hip.hipGraphDestroy(graph))
