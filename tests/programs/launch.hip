// What a launch carries to its kernel: structs by value, a 3D grid and dynamic shared memory.

#include "test.h"

#include <algorithm>

struct Mixed {
  char tag;
  double scale;
  short offsets[3];
  bool negate;
  float4 lanes;
};

struct Large {
  int values[700];
};

__host__ __device__ double combine(char before, const Mixed& mixed, short after, int i) {
  double sum = before + mixed.tag + mixed.scale * mixed.offsets[i % 3] + mixed.lanes.w + after;
  return mixed.negate ? -sum : sum;
}

__global__ void by_value(char before, Mixed mixed, short after, double* out) {
  out[threadIdx.x] = combine(before, mixed, after, threadIdx.x);
}

__global__ void large_by_value(Large large, int* out) {
  out[threadIdx.x] = large.values[699 - 200 * threadIdx.x];
}

void structs_arrive_whole() {
  const Mixed mixed{'m', 0.5, {-100, 7, 3000}, true, make_float4(1, 2, 3, 4.25f)};
  DeviceArray<double> sums(6);
  by_value<<<1, 6>>>(-3, mixed, 1234, sums);
  EXPECT_EQ(sums.read(), tabulate(6, [&](int i) { return combine(-3, mixed, 1234, i); }));

  Large large;
  for (int i = 0; i < 700; i++) large.values[i] = scramble(i);
  DeviceArray<int> picked(4);
  hipLaunchKernelGGL(large_by_value, 1, 4, 0, nullptr, large, (int*)picked);
  EXPECT_EQ(picked.read(), tabulate(4, [](int i) { return int(scramble(699 - 200 * i)); }));
}

// Adds each thread's coordinates to its own cell, so that running twice shows too.
__global__ void coordinates(unsigned* cells) {
  unsigned x = blockIdx.x * blockDim.x + threadIdx.x, width = gridDim.x * blockDim.x;
  unsigned y = blockIdx.y * blockDim.y + threadIdx.y, height = gridDim.y * blockDim.y;
  unsigned z = blockIdx.z * blockDim.z + threadIdx.z, depth = gridDim.z * blockDim.z;
  cells[(z * height + y) * width + x] += depth << 24 | z << 16 | y << 8 | x;
}

void every_thread_runs_once(dim3 grid, dim3 block) {
  const unsigned width = grid.x * block.x, height = grid.y * block.y, depth = grid.z * block.z;
  DeviceArray<unsigned> cells(width * height * depth);
  unsigned* pointer = cells;
  void* arguments[] = {&pointer};
  CHECK(hipLaunchKernel(reinterpret_cast<const void*>(coordinates), grid, block, arguments, 0, 0));
  EXPECT_EQ(cells.read(), tabulate(width * height * depth, [&](unsigned i) {
    return depth << 24 | i / width / height << 16 | i / width % height << 8 | i % width;
  }));
}

// Reverses an array through dynamic shared memory, which must lie clear of the static.
__global__ void reverse(int* values, int n) {
  extern __shared__ int staged[];
  __shared__ int marks[128];
  marks[threadIdx.x] = threadIdx.x;
  for (int i = threadIdx.x; i < n; i += 128) staged[i] = values[i];
  __syncthreads();
  for (int i = marks[127 - threadIdx.x]; i < n; i += 128) values[i] = staged[n - 1 - i];
}

void dynamic_shared_memory_has_its_size(int n) {
  auto values = tabulate(n, [](int i) { return int(scramble(i)); });
  DeviceArray<int> reversed(values);
  reverse<<<1, 128, n * sizeof(int)>>>(reversed, n);
  std::reverse(values.begin(), values.end());
  EXPECT_EQ(reversed.read(), values);
}

int main() {
  structs_arrive_whole();
  every_thread_runs_once(dim3(3, 2, 4), dim3(5, 3, 7));
  every_thread_runs_once(dim3(1, 1, 2), dim3(16, 8, 8));
  every_thread_runs_once(dim3(1, 9, 1), dim3(1, 1, 1));
  dynamic_shared_memory_has_its_size(33);
  dynamic_shared_memory_has_its_size((65536 - 512) / sizeof(int));
  std::printf("launch: ok\n");
}
