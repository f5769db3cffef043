// A histogram, and each kind of atomic operation, in global and in shared memory.

#include "test.h"

#include <algorithm>
#include <climits>

constexpr int blocks = 4, block = 128, threads = blocks * block, bins = 64;

__global__ void histogram(const uint8_t* bytes, int n, unsigned* counts) {
  __shared__ unsigned local[bins];
  if (threadIdx.x < bins) local[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * block + threadIdx.x; i < n; i += threads) {
    atomicAdd(&local[bytes[i] % bins], 1);
  }
  __syncthreads();
  if (threadIdx.x < bins) atomicAdd(&counts[threadIdx.x], local[threadIdx.x]);
}

struct Totals {
  int difference, least, greatest;
  unsigned all, any, parity, wrapped, product, last;
  unsigned long long wide, wide_greatest, displaced;
  float single;
  double twice;
};

constexpr Totals start{0, INT_MAX, INT_MIN, ~0u, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0};

__device__ void contribute(Totals* totals, unsigned i) {
  unsigned bits = scramble(i);
  atomicSub(&totals->difference, int(i));
  atomicMin(&totals->least, int(bits));
  atomicMax(&totals->greatest, int(bits));
  atomicAnd(&totals->all, ~(1u << i % 20));
  atomicOr(&totals->any, 1u << i % 27);
  atomicXor(&totals->parity, bits);
  atomicInc(&totals->wrapped, 99);
  atomicAdd(&totals->wide, (unsigned long long)bits << 8);
  atomicMax(&totals->wide_greatest, (unsigned long long)bits * bits);
  atomicAdd(&totals->displaced, (unsigned long long)atomicExch(&totals->last, i));
  // A retry loop costs the square of the threads in it. The sums are exact in any order.
  if (i % 16 == 0) {
    atomicAdd(&totals->single, 0.25f * i);
    atomicAdd(&totals->twice, 0.5 * bits);
    for (unsigned seen = 1, assumed = 0; seen != assumed;) {
      assumed = seen;
      seen = atomicCAS(&totals->product, assumed, assumed * (bits | 1));
    }
  }
}

__global__ void in_global_memory(Totals* totals) {
  contribute(totals, blockIdx.x * block + threadIdx.x);
}

__global__ void in_shared_memory(Totals* totals) {
  __shared__ Totals local;
  if (threadIdx.x == 0) local = *totals;
  __syncthreads();
  contribute(&local, threadIdx.x);
  __syncthreads();
  if (threadIdx.x == 0) *totals = local;
}

void expect_totals(const Totals& got, unsigned count) {
  Totals expected = start;
  for (unsigned i = 0; i < count; i++) {
    unsigned bits = scramble(i);
    expected.least = std::min(expected.least, int(bits));
    expected.greatest = std::max(expected.greatest, int(bits));
    expected.parity ^= bits;
    expected.wide += (unsigned long long)bits << 8;
    expected.wide_greatest = std::max(expected.wide_greatest, (unsigned long long)bits * bits);
    if (i % 16 == 0) {
      expected.single += 0.25f * i;
      expected.twice += 0.5 * bits;
      expected.product *= bits | 1;
    }
  }
  const unsigned sum_of_indices = count * (count - 1) / 2;
  EXPECT_EQ(got.difference, -int(sum_of_indices));
  EXPECT_EQ(got.least, expected.least);
  EXPECT_EQ(got.greatest, expected.greatest);
  EXPECT_EQ(got.all, ~0u << 20);
  EXPECT_EQ(got.any, (1u << 27) - 1);
  EXPECT_EQ(got.parity, expected.parity);
  EXPECT_EQ(got.wrapped, count % 100);
  EXPECT_EQ(got.wide, expected.wide);
  EXPECT_EQ(got.wide_greatest, expected.wide_greatest);
  EXPECT_EQ(got.displaced + got.last, sum_of_indices);
  EXPECT_EQ(got.single, expected.single);
  EXPECT_EQ(got.twice, expected.twice);
  EXPECT_EQ(got.product, expected.product);
}

int main() {
  const auto bytes = tabulate(5003, [](int i) { return uint8_t(scramble(i) % 200); });
  std::vector<unsigned> expected(bins);
  for (uint8_t byte : bytes) expected[byte % bins]++;
  DeviceArray<uint8_t> device_bytes(bytes);
  DeviceArray<unsigned> counts(bins);
  histogram<<<blocks, block>>>(device_bytes, bytes.size(), counts);
  EXPECT_EQ(counts.read(), expected);

  DeviceArray<Totals> global(std::vector{start}), shared(std::vector{start});
  in_global_memory<<<blocks, block>>>(global);
  expect_totals(global.read()[0], threads);
  in_shared_memory<<<1, block>>>(shared);
  expect_totals(shared.read()[0], block);
  std::printf("atomics: ok\n");
}
