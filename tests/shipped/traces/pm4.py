"""Has tinygrad replay the graph of pm4.hip, whose code object the argument names."""

import sys
from pathlib import Path

from tinygrad import Device
from tinygrad.device import TinyELF
from tinygrad.runtime.ops_amd import AMDProgram

device = Device["AMD"]
code = Path(sys.argv[1]).read_bytes()
kernel = AMDProgram(device, TinyELF(code, "shuffle", device.renderer.target, ()))
arguments = kernel.fill_kernargs((device.allocator.alloc(4096),))

# The steps of its HCQGraph, which takes only kernels that tinygrad has compiled.
queue = device.hw_compute_queue_t()
queue.memory_barrier().wait(device.timeline_signal, device.timeline_value - 1)
for _ in range(2):
    queue.exec(kernel, arguments, (5, 3, 2), (16, 4, 2))
queue.signal(device.timeline_signal, device.next_timeline()).bind(device).submit(device)
device.synchronize()
print("done")
