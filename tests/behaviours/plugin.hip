// A shared library with device code of its own, for a case to load and unload.

#include <hip/hip_runtime.h>

static __device__ int launches;

static __global__ void count_launch(int* count) { *count = ++launches; }

extern "C" void launch(int* count) { count_launch<<<1, 1>>>(count); }

extern "C" void* kernel() { return reinterpret_cast<void*>(count_launch); }
