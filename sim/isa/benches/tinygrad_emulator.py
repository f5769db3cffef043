"""Times tinygrad's emulator on the matrix multiply: CODE_OBJECT SIZE TILE RUNS.

It prints the least CPU time of the runs, in seconds. The emulator is in `test/mockgpu` of
tinygrad's repository, which must be on PYTHONPATH.
"""

import ctypes
import struct
import sys
import time
from array import array
from pathlib import Path

from test.mockgpu.amd.emu import run_asm
from tinygrad.runtime.support.elf import elf_loader

LDS_GRANULE = 512
LDS_SHIFT = 15
# The emulator has no caches, and cannot decode the instruction that invalidates one.
BUFFER_GL0_INV = struct.pack("<2I", 0xE0AC0000, 0)
S_NOP = struct.pack("<I", 0xBF800000)


def main(code_object: str, size: int, tile: int, runs: int) -> None:
    image, sections, _ = elf_loader(Path(code_object).read_bytes())
    image = bytes(image).replace(BUFFER_GL0_INV, 2 * S_NOP)
    code = (ctypes.c_char * len(image)).from_buffer_copy(image)
    # The only kernel's descriptor is all that the section holds.
    descriptor = next(section.header.sh_addr for section in sections if section.name == ".rodata")
    lds, entry, rsrc2 = struct.unpack_from("<I12xq28xI", image, descriptor)
    rsrc2 |= -(-lds // LDS_GRANULE) << LDS_SHIFT

    matrices = [array("f", [value]) * (size * size) for value in (2.0, 3.0, 0.0)]
    arguments = array("Q", [size, *(matrix.buffer_info()[0] for matrix in matrices)])
    groups = size // tile
    shape = (groups, groups, 1, tile, tile, 1)
    start = ctypes.addressof(code) + descriptor + entry

    def timed() -> float:
        before = time.process_time()
        run_asm(start, len(image), *shape, arguments.buffer_info()[0], rsrc2)
        return time.process_time() - before

    # The first run compiles each instruction, and does not count.
    timed()
    seconds = min(timed() for _ in range(runs))
    if set(matrices[2]) != {6.0 * size}:
        sys.exit("the product is wrong")
    print(seconds)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:5]))
