// A bitonic sort of 64-bit keys in many dependent launches, after integer arithmetic of all widths.

#include "test.h"

#include <algorithm>

constexpr int n = 512, block = 128;

__host__ __device__ int64_t key_of(uint32_t i) {
  const uint32_t a = scramble(i), b = scramble(a);
  const uint64_t wide = uint64_t(a) << 32 | b;
  switch (a % 7) {
    case 0: return int64_t(wide) / (int32_t(b) | 1);
    case 1: return wide % (b + 3ull) * a;
    case 2: return int32_t(a) / int16_t(b | 1) + a % (b >> 20 | 1);
    case 3: return int64_t(wide) >> b % 64;
    case 4: return __builtin_popcountll(wide) - 100 * __builtin_clz(b | 1) + __builtin_ctz(a | 256);
    case 5: return int8_t(a) * uint16_t(b) - int64_t(__builtin_bswap32(a));
    default: return __builtin_bitreverse64(wide) ^ __builtin_rotateleft32(a, b);
  }
}

__global__ void make_keys(int64_t* keys) {
  unsigned i = blockIdx.x * block + threadIdx.x;
  keys[i] = key_of(i);
}

__global__ void compare_and_swap(int64_t* keys, unsigned run, unsigned distance) {
  unsigned i = blockIdx.x * block + threadIdx.x, partner = i ^ distance;
  if (partner < i) return;
  int64_t mine = keys[i], theirs = keys[partner];
  if ((mine > theirs) == ((i & run) == 0)) {
    keys[i] = theirs;
    keys[partner] = mine;
  }
}

int main() {
  DeviceArray<int64_t> keys(n);
  make_keys<<<n / block, block>>>(keys);
  auto expected = tabulate(n, key_of);
  EXPECT_EQ(keys.read(), expected);

  for (unsigned run = 2; run <= n; run *= 2) {
    for (unsigned distance = run / 2; distance > 0; distance /= 2) {
      compare_and_swap<<<n / block, block>>>(keys, run, distance);
    }
  }
  std::sort(expected.begin(), expected.end());
  EXPECT_EQ(keys.read(), expected);
  std::printf("sort: ok\n");
}
