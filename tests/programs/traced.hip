// Launches a kernel in each situation where a runtime chooses fences, memory or hidden arguments.
// Each kernel is named for its situation, and only the trace of the run is of interest.

#include "test.h"

#define KERNEL(name) \
  extern "C" __global__ void name(int* data) { data[blockIdx.x * blockDim.x + threadIdx.x]++; }

KERNEL(first_in_stream)
KERNEL(between_kernels)
KERNEL(before_synchronize)
KERNEL(after_synchronize)
KERNEL(between_pinned_copies)
KERNEL(between_pageable_copies)
KERNEL(between_device_copies)
KERNEL(between_fills)
KERNEL(before_record)
KERNEL(after_wait)
KERNEL(on_device_memory)
KERNEL(on_pinned_memory)
KERNEL(on_coherent_memory)
KERNEL(on_noncoherent_memory)

extern "C" __global__ void with_shape(int* data) {
  extern __shared__ int staged[];
  __shared__ int fixed[10];
  fixed[threadIdx.x] = staged[threadIdx.y] = blockDim.x * blockDim.y * blockDim.z;
  __syncthreads();
  *data = staged[*data] + fixed[*data] + gridDim.x * gridDim.y * gridDim.z;
}

extern "C" __global__ void with_scratch(int* data) {
  volatile int table[1000];
  table[data[0]] = 1;
  *data = table[data[1]];
}

__device__ __attribute__((noinline)) int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

extern "C" __global__ void with_stack(int* data) { *data = fibonacci(*data); }

int main() {
  // Large enough that both runtimes give it to the copy engine.
  const size_t bytes = 4 << 20;
  int *device, *second, *pinned, *coherent, *noncoherent;
  std::vector<char> pageable(bytes);
  CHECK(hipMalloc(&device, bytes));
  CHECK(hipMalloc(&second, bytes));
  CHECK(hipHostMalloc(&pinned, bytes));
  CHECK(hipHostMalloc(&coherent, bytes, hipHostMallocCoherent));
  CHECK(hipHostMalloc(&noncoherent, bytes, hipHostMallocNonCoherent));
  hipStream_t stream, other;
  hipEvent_t event;
  CHECK(hipStreamCreate(&stream));
  CHECK(hipStreamCreate(&other));
  CHECK(hipEventCreateWithFlags(&event, hipEventDisableTiming));

  auto launch = [&](void (*kernel)(int*), int* data, hipStream_t on) {
    kernel<<<2, 64, 0, on>>>(data);
    CHECK(hipGetLastError());
  };
  for (auto kernel : {first_in_stream, between_kernels, before_synchronize}) {
    launch(kernel, device, stream);
  }
  CHECK(hipStreamSynchronize(stream));
  launch(after_synchronize, device, stream);
  CHECK(hipStreamSynchronize(stream));

  auto between_copies = [&](void (*kernel)(int*), void* outside) {
    CHECK(hipMemcpyAsync(device, outside, bytes, hipMemcpyDefault, stream));
    launch(kernel, device, stream);
    CHECK(hipMemcpyAsync(outside, device, bytes, hipMemcpyDefault, stream));
    CHECK(hipStreamSynchronize(stream));
  };
  between_copies(between_pageable_copies, pageable.data());
  between_copies(between_device_copies, second);

  CHECK(hipMemsetAsync(device, 0, bytes, stream));
  launch(between_fills, device, stream);
  CHECK(hipMemsetAsync(device, 0, bytes, stream));
  CHECK(hipStreamSynchronize(stream));

  // A runtime omits a wait for work that has already ended. In some round, that work has not.
  for (int round = 0; round < 24; round++) {
    between_copies(between_pinned_copies, pinned);
    CHECK(hipMemcpyAsync(device, pinned, bytes, hipMemcpyDefault, stream));
    launch(before_record, device, stream);
    CHECK(hipEventRecord(event, stream));
    CHECK(hipStreamWaitEvent(other, event, 0));
    launch(after_wait, device, other);
    CHECK(hipDeviceSynchronize());
  }

  launch(on_device_memory, device, stream);
  launch(on_pinned_memory, pinned, stream);
  launch(on_coherent_memory, coherent, stream);
  launch(on_noncoherent_memory, noncoherent, stream);
  with_shape<<<dim3(2, 3, 4), dim3(5, 6, 7), 1000, stream>>>(device);
  with_stack<<<1, 64, 0, stream>>>(device);
  // Enough waves to fill any GPU, since a runtime may size scratch memory by the grid.
  with_scratch<<<1 << 16, 256, 0, stream>>>(device);
  CHECK(hipGetLastError());
  CHECK(hipDeviceSynchronize());
  std::printf("done\n");
}
