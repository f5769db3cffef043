// y = a * x + y, for the demo and the Rust examples. `cargo xtask kernels` builds saxpy.hipfb.

#include "freestanding.h"

extern "C" __global__ void saxpy(u32 n, float a, const float *x, float *y) {
    const u32 i = global_id();
    if (i < n)
        y[i] = a * x[i] + y[i];
}
