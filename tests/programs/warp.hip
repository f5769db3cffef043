// Shuffles, votes and a scan built from them, for whichever warp size the device has.

#include "test.h"

#include <numeric>

constexpr int block = 192;

struct Exchanged {
  unsigned broadcast, from_below, from_above, partner, rotated_in_eight;
  double wide;
  unsigned long long odd, odd_among_thirds;
  int any, all, count_in_block;
};

__global__ void exchange(Exchanged* out) {
  unsigned mine = scramble(threadIdx.x);
  Exchanged& result = out[threadIdx.x];
  result.broadcast = __shfl(mine, 5);
  result.from_below = __shfl_up(mine, 3);
  result.from_above = __shfl_down(mine, 7);
  result.partner = __shfl_xor(mine, warpSize - 1);
  result.rotated_in_eight = __shfl(mine, (threadIdx.x + 1) % 8, 8);
  result.wide = __shfl_xor(mine / 7.0, 1);
  result.odd = __ballot(mine & 1);
  if (threadIdx.x % 3 == 0) result.odd_among_thirds = __ballot(mine & 1);
  result.any = __any(threadIdx.x == 70);
  result.all = __all(threadIdx.x != 130);
#ifdef __OPTIMIZE__
  // Unoptimised, clang 19 cannot compile this for gfx11.
  result.count_in_block = __syncthreads_count(mine & 1);
#endif
}

__device__ unsigned scan_warp(unsigned value) {
  for (int distance = 1; distance < warpSize; distance *= 2) {
    unsigned below = __shfl_up(value, distance);
    if (int(__lane_id()) >= distance) value += below;
  }
  return value;
}

// An inclusive prefix sum within each block.
__global__ void scan(unsigned* values) {
  __shared__ unsigned totals[block / 32];
  int i = blockIdx.x * block + threadIdx.x, warp = threadIdx.x / warpSize;
  unsigned sum = scan_warp(values[i]);
  if (int(__lane_id()) == warpSize - 1) totals[warp] = sum;
  __syncthreads();
  for (int earlier = 0; earlier < warp; earlier++) sum += totals[earlier];
  values[i] = sum;
}

int main() {
  int size;
  CHECK(hipDeviceGetAttribute(&size, hipDeviceAttributeWarpSize, 0));
  DeviceArray<Exchanged> out(block);
  exchange<<<1, block>>>(out);
  const auto results = out.read();
  int odd_in_block = 0;
#ifdef __OPTIMIZE__
  for (int i = 0; i < block; i++) odd_in_block += scramble(i) & 1;
#endif
  for (int i = 0; i < block; i++) {
    const Exchanged& got = results[i];
    const int lane = i % size, first = i - lane;
    unsigned long long odd = 0, thirds = 0;
    for (int other = 0; other < size; other++) {
      odd |= (scramble(first + other) & 1ull) << other;
      thirds |= ((first + other) % 3 == 0 ? 1ull : 0) << other;
    }
    EXPECT_EQ(got.broadcast, scramble(first + 5));
    EXPECT_EQ(got.from_below, scramble(lane >= 3 ? i - 3 : i));
    EXPECT_EQ(got.from_above, scramble(lane + 7 < size ? i + 7 : i));
    EXPECT_EQ(got.partner, scramble(i ^ (size - 1)));
    EXPECT_EQ(got.rotated_in_eight, scramble(i / 8 * 8 + (i + 1) % 8));
    EXPECT_EQ(got.wide, scramble(i ^ 1) / 7.0);
    EXPECT_EQ(got.odd, odd);
    EXPECT_EQ(got.odd_among_thirds, i % 3 == 0 ? odd & thirds : 0);
    EXPECT_EQ(got.any != 0, i / size == 70 / size);
    EXPECT_EQ(got.all != 0, i / size != 130 / size);
    EXPECT_EQ(got.count_in_block, odd_in_block);
  }

  auto values = tabulate(3 * block, scramble);
  DeviceArray<unsigned> scanned(values);
  scan<<<3, block>>>(scanned);
  for (auto first = values.begin(); first != values.end(); first += block) {
    std::partial_sum(first, first + block, first);
  }
  EXPECT_EQ(scanned.read(), values);
  std::printf("warp: ok\n");
}
