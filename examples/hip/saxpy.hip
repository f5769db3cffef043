// y = a * x + y, one element to a thread.

#include "check.h"

#include <vector>

__global__ void saxpy(int n, float a, const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

int main() {
  const int n = 10000, block = 256;
  const size_t bytes = n * sizeof(float);
  std::vector<float> x(n), y(n);
  for (int i = 0; i < n; i++) {
    x[i] = i;
    y[i] = n - i;
  }

  float *device_x, *device_y;
  CHECK(hipMalloc(&device_x, bytes));
  CHECK(hipMalloc(&device_y, bytes));
  CHECK(hipMemcpy(device_x, x.data(), bytes, hipMemcpyHostToDevice));
  CHECK(hipMemcpy(device_y, y.data(), bytes, hipMemcpyHostToDevice));
  saxpy<<<(n + block - 1) / block, block>>>(n, 3.0f, device_x, device_y);
  CHECK(hipGetLastError());
  CHECK(hipMemcpy(y.data(), device_y, bytes, hipMemcpyDeviceToHost));
  CHECK(hipFree(device_x));
  CHECK(hipFree(device_y));

  for (int i = 0; i < n; i++) {
    if (float expected = 3.0f * i + (n - i); y[i] != expected) {
      std::printf("saxpy: y[%d] is %g, not %g\n", i, y[i], expected);
      return 1;
    }
  }
  std::printf("saxpy: ok\n");
}
