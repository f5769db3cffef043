// Private memory: arrays that do not fit in registers, recursion, and the stack limit.

#include "test.h"

constexpr int blocks = 3, block = 64, n = blocks * block;

// The index depends on the data, so the array must be in memory.
template <int size>
__host__ __device__ unsigned walk(unsigned seed) {
  unsigned table[size];
  for (int i = 0; i < size; i++) table[i] = seed * 2654435761u + i * i;
  unsigned state = seed;
  for (int step = 0; step < 20; step++) state = table[state % size] += state >> 3;
  return state;
}

template <int size>
__global__ void walk_all(unsigned* out) {
  int i = blockIdx.x * block + threadIdx.x;
  out[i] = walk<size>(i);
}

// Each frame keeps values alive across the call.
__host__ __device__ __attribute__((noinline)) unsigned descend(unsigned depth, unsigned state) {
  if (depth == 0) return state;
  volatile unsigned frame[8];
  for (int i = 0; i < 8; i++) frame[i] = state + i * depth;
  unsigned below = descend(depth - 1, state * 3 + 1);
  return frame[below % 8] ^ below >> 1;
}

__global__ void descend_all(unsigned* out, unsigned depth) {
  int i = blockIdx.x * block + threadIdx.x;
  out[i] = descend(depth - i % 3, i);
}

template <int size>
void expect_walk(DeviceArray<unsigned>& out) {
  walk_all<size><<<blocks, block>>>(out);
  EXPECT_EQ(out.read(), tabulate(n, walk<size>));
}

void expect_descent(DeviceArray<unsigned>& out, unsigned depth) {
  descend_all<<<blocks, block>>>(out, depth);
  EXPECT_EQ(out.read(), tabulate(n, [&](int i) { return descend(depth - i % 3, i); }));
}

int main() {
  DeviceArray<unsigned> out(n);
  // The queue's scratch memory must appear, grow, and still serve a smaller kernel.
  expect_walk<100>(out);
  expect_walk<600>(out);
  expect_walk<100>(out);
  hipFuncAttributes attributes;
  CHECK(hipFuncGetAttributes(&attributes, reinterpret_cast<const void*>(walk_all<600>)));
  EXPECT(attributes.localSizeBytes >= 600 * sizeof(unsigned));

  size_t limit;
  CHECK(hipDeviceGetLimit(&limit, hipLimitStackSize));
  EXPECT_EQ(limit, 1024u);
  expect_descent(out, 4);

  // These frames outgrow all scratch memory so far.
  CHECK(hipDeviceSetLimit(hipLimitStackSize, 16384));
  CHECK(hipDeviceGetLimit(&limit, hipLimitStackSize));
  EXPECT_EQ(limit, 16384u);
  expect_descent(out, 56);
  std::printf("stack: ok\n");
}
