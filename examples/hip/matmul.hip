// C = A * B for square matrices, in tiles that a block stages in shared memory.
// Usage: matmul [SIZE]

#include "check.h"

#include <vector>

constexpr int tile = 16;

__global__ void matmul(int n, const float* a, const float* b, float* c) {
  __shared__ float a_tile[tile][tile], b_tile[tile][tile];
  int x = threadIdx.x, y = threadIdx.y;
  int row = blockIdx.y * tile + y, column = blockIdx.x * tile + x;
  float sum = 0;
  for (int start = 0; start < n; start += tile) {
    a_tile[y][x] = row < n && start + x < n ? a[row * n + start + x] : 0;
    b_tile[y][x] = column < n && start + y < n ? b[(start + y) * n + column] : 0;
    __syncthreads();
    for (int k = 0; k < tile; k++) sum += a_tile[y][k] * b_tile[k][x];
    __syncthreads();
  }
  if (row < n && column < n) c[row * n + column] = sum;
}

int main(int argc, char** argv) {
  const int n = argc > 1 ? std::atoi(argv[1]) : 56;
  if (n < 1 || n > 8192) {
    std::fprintf(stderr, "usage: matmul [SIZE], with a size from 1 to 8192\n");
    return 2;
  }
  // Small whole numbers add up exactly, in any order.
  const size_t bytes = sizeof(float) * n * n;
  std::vector<float> a(n * n), b(n * n), c(n * n);
  for (int i = 0; i < n * n; i++) {
    a[i] = i % 13 - 6;
    b[i] = i % 11 - 4;
  }

  float *device_a, *device_b, *device_c;
  CHECK(hipMalloc(&device_a, bytes));
  CHECK(hipMalloc(&device_b, bytes));
  CHECK(hipMalloc(&device_c, bytes));
  CHECK(hipMemcpy(device_a, a.data(), bytes, hipMemcpyHostToDevice));
  CHECK(hipMemcpy(device_b, b.data(), bytes, hipMemcpyHostToDevice));
  const int tiles = (n + tile - 1) / tile;
  matmul<<<dim3(tiles, tiles), dim3(tile, tile)>>>(n, device_a, device_b, device_c);
  CHECK(hipGetLastError());
  CHECK(hipMemcpy(c.data(), device_c, bytes, hipMemcpyDeviceToHost));
  for (float* buffer : {device_a, device_b, device_c}) CHECK(hipFree(buffer));

  for (int row = 0; row < n; row++) {
    for (int column = 0; column < n; column++) {
      float expected = 0;
      for (int k = 0; k < n; k++) expected += a[row * n + k] * b[k * n + column];
      if (float got = c[row * n + column]; got != expected) {
        std::printf("matmul: c[%d][%d] is %g, not %g\n", row, column, got, expected);
        return 1;
      }
    }
  }
  std::printf("matmul: ok\n");
}
