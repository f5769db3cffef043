// Device code that module.hip and bad_input.hip load at run time.

#include <hip/hip_runtime.h>

__device__ int offset = 5;

// The arguments' sizes differ, so their offsets need padding.
extern "C" __global__ void affine(char tag, long long* out, short scale, double shift, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = tag + scale * i + (long long)shift + offset;
}

extern "C" __global__ void double_offset() { offset *= 2; }
