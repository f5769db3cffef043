// The sum of an array, in two passes: each block sums a share, then one block sums the shares.

#include "check.h"

#include <numeric>
#include <vector>

constexpr int block = 256;

template <typename T>
__global__ void sum(int n, const T* values, long long* sums) {
  __shared__ long long partial[block];
  long long mine = 0;
  for (int i = blockIdx.x * block + threadIdx.x; i < n; i += gridDim.x * block) mine += values[i];
  partial[threadIdx.x] = mine;
  for (int half = block / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

int main() {
  const int n = 50021, blocks = 12;
  std::vector<int> values(n);
  for (int i = 0; i < n; i++) values[i] = i * 7919 - 1000000;

  int* device_values;
  long long *shares, *total;
  CHECK(hipMalloc(&device_values, n * sizeof(int)));
  CHECK(hipMalloc(&shares, blocks * sizeof(long long)));
  CHECK(hipMalloc(&total, sizeof(long long)));
  CHECK(hipMemcpy(device_values, values.data(), n * sizeof(int), hipMemcpyHostToDevice));
  sum<<<blocks, block>>>(n, device_values, shares);
  sum<<<1, block>>>(blocks, shares, total);
  CHECK(hipGetLastError());
  long long got;
  CHECK(hipMemcpy(&got, total, sizeof got, hipMemcpyDeviceToHost));
  CHECK(hipFree(device_values));
  CHECK(hipFree(shares));
  CHECK(hipFree(total));

  if (long long expected = std::accumulate(values.begin(), values.end(), 0LL); got != expected) {
    std::printf("reduction: the sum is %lld, not %lld\n", got, expected);
    return 1;
  }
  std::printf("reduction: ok\n");
}
