// Variables in device and constant memory, reached from kernels and through their symbols.

#include "test.h"

constexpr int n = 200, taps = 5;

__constant__ int weights[taps];
__constant__ int primes[] = {2, 3, 5, 7, 11, 13, 17, 19};
__device__ int bias = 1000;
__device__ int filtered[n];
__device__ unsigned launches;
// The loader must relocate this.
__device__ int* bias_pointer = &bias;

__global__ void filter(const int* samples) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i == 0) launches++;
  if (i >= n) return;
  int sum = *bias_pointer + primes[i % 8];
  for (int tap = 0; tap < taps; tap++) sum += weights[tap] * samples[i + tap];
  filtered[i] = sum;
}

int main() {
  const auto samples = tabulate(n + taps, [](int i) { return int(scramble(i) % 100); });
  DeviceArray<int> device_samples(samples);
  int host_weights[taps] = {1, -2, 3, -4, 5}, host_bias;

  auto run_and_compare = [&] {
    filter<<<2, 128>>>(device_samples);
    CHECK(hipGetLastError());
    std::vector<int> got(n);
    CHECK(hipMemcpyFromSymbol(got.data(), HIP_SYMBOL(filtered), n * sizeof(int)));
    EXPECT_EQ(got, tabulate(n, [&](int i) {
      const int host_primes[] = {2, 3, 5, 7, 11, 13, 17, 19};
      int sum = host_bias + host_primes[i % 8];
      for (int tap = 0; tap < taps; tap++) sum += host_weights[tap] * samples[i + tap];
      return sum;
    }));
  };

  CHECK(hipMemcpyFromSymbol(&host_bias, HIP_SYMBOL(bias), sizeof(int)));
  EXPECT_EQ(host_bias, 1000);
  CHECK(hipMemcpyToSymbol(HIP_SYMBOL(weights), host_weights, sizeof host_weights));
  run_and_compare();

  // The second launch must not see cached constants.
  host_weights[3] = 77;
  CHECK(hipMemcpyToSymbolAsync(HIP_SYMBOL(weights), &host_weights[3], sizeof(int), 3 * sizeof(int),
                               hipMemcpyHostToDevice, nullptr));
  void* bias_address;
  CHECK(hipGetSymbolAddress(&bias_address, HIP_SYMBOL(bias)));
  host_bias = -5;
  CHECK(hipMemcpy(bias_address, &host_bias, sizeof(int), hipMemcpyHostToDevice));
  run_and_compare();

  unsigned count;
  CHECK(hipMemcpyFromSymbolAsync(&count, HIP_SYMBOL(launches), sizeof count, 0,
                                 hipMemcpyDeviceToHost, nullptr));
  CHECK(hipDeviceSynchronize());
  EXPECT_EQ(count, 2u);

  size_t size;
  CHECK(hipGetSymbolSize(&size, HIP_SYMBOL(filtered)));
  EXPECT_EQ(size, n * sizeof(int));
  EXPECT_EQ(hipMemcpyToSymbol(HIP_SYMBOL(weights), host_weights, sizeof host_weights, 4),
            hipErrorInvalidValue);
  std::printf("symbols: ok\n");
}
