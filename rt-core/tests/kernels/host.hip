// Compiled twice, with a different NAME, into a host library that has two bundles.

#include "freestanding.h"

struct dim3 {
    u32 x, y, z;
};
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, u64, void *);

extern "C" __global__ void NAME(u32 *out) { *out = 1; }
