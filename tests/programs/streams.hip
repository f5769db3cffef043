// The order of work within streams, across them through events, and against the null stream.

#include "test.h"

constexpr int n = 256;

// No two steps commute, so the result shows their order.
__global__ void step(unsigned* values, unsigned key) {
  values[threadIdx.x] = values[threadIdx.x] * 31 + key + threadIdx.x;
}

__global__ void wait_for_host(int* open) {
  while (!__hip_atomic_load(open, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM)) {
    __builtin_amdgcn_s_sleep(32);
  }
}

// Holds a stream up until the host opens it.
class Gate {
 public:
  explicit Gate(hipStream_t stream) {
    CHECK(hipHostMalloc(&open_, sizeof(int), hipHostMallocCoherent));
    *open_ = 0;
    wait_for_host<<<1, 1, 0, stream>>>(open_);
    CHECK(hipGetLastError());
  }
  ~Gate() { CHECK(hipHostFree(open_)); }
  void open() { __atomic_store_n(open_, 1, __ATOMIC_RELEASE); }

 private:
  int* open_;
};

std::vector<unsigned> after_steps(unsigned count) {
  return tabulate(n, [&](unsigned i) {
    unsigned value = 0;
    for (unsigned key = 0; key < count; key++) value = value * 31 + key + i;
    return value;
  });
}

void events_order_streams(hipStream_t first, hipStream_t second) {
  DeviceArray<unsigned> values(n);
  hipEvent_t event;
  CHECK(hipEventCreateWithFlags(&event, hipEventDisableTiming));
  Gate gate(first);
  for (unsigned key = 0; key < 8; key++) {
    step<<<1, n, 0, first>>>(values, key);
    // A wait keeps the record that it was given, though the event is recorded again.
    CHECK(hipEventRecord(event, first));
    CHECK(hipStreamWaitEvent(second, event, 0));
    std::swap(first, second);
  }
  EXPECT_EQ(hipEventQuery(event), hipErrorNotReady);
  EXPECT_EQ(hipStreamQuery(second), hipErrorNotReady);
  gate.open();
  CHECK(hipEventSynchronize(event));
  CHECK(hipEventQuery(event));
  CHECK(hipEventDestroy(event));
  EXPECT_EQ(values.read(), after_steps(8));
}

void the_null_stream_orders_blocking_streams(hipStream_t blocking) {
  DeviceArray<unsigned> values(n);
  Gate gate(blocking);
  step<<<1, n, 0, blocking>>>(values, 0);
  step<<<1, n>>>(values, 1);
  step<<<1, n, 0, blocking>>>(values, 2);
  gate.open();
  EXPECT_EQ(values.read(), after_steps(3));
}

void a_non_blocking_stream_overtakes_the_null_stream(hipStream_t non_blocking) {
  DeviceArray<unsigned> values(n);
  Gate gate(nullptr);
  step<<<1, n, 0, non_blocking>>>(values, 0);
  CHECK(hipStreamSynchronize(non_blocking));
  step<<<1, n>>>(values, 1);
  gate.open();
  EXPECT_EQ(values.read(), after_steps(2));
}

void copies_and_kernels_keep_their_order(hipStream_t stream) {
  DeviceArray<unsigned> values(n);
  unsigned* pinned;
  CHECK(hipHostMalloc(&pinned, values.bytes()));
  hipEvent_t start, stop;
  CHECK(hipEventCreate(&start));
  CHECK(hipEventCreate(&stop));
  CHECK(hipEventRecord(start, stream));
  for (unsigned key = 0; key < 4; key++) {
    step<<<1, n, 0, stream>>>(values, key);
    CHECK(hipMemcpyAsync(pinned, values, values.bytes(), hipMemcpyDeviceToHost, stream));
    CHECK(hipMemsetAsync(values, 0xff, values.bytes(), stream));
    CHECK(hipMemcpyAsync(values, pinned, values.bytes(), hipMemcpyHostToDevice, stream));
  }
  CHECK(hipEventRecord(stop, stream));
  CHECK(hipEventSynchronize(stop));
  EXPECT_EQ(std::vector<unsigned>(pinned, pinned + n), after_steps(4));
  float milliseconds;
  CHECK(hipEventElapsedTime(&milliseconds, start, stop));
  EXPECT(milliseconds > 0 && milliseconds < 60000);
  CHECK(hipEventDestroy(start));
  CHECK(hipEventDestroy(stop));
  CHECK(hipHostFree(pinned));
}

int main() {
  hipStream_t blocking, non_blocking;
  CHECK(hipStreamCreate(&blocking));
  CHECK(hipStreamCreateWithFlags(&non_blocking, hipStreamNonBlocking));
  unsigned flags;
  CHECK(hipStreamGetFlags(non_blocking, &flags));
  EXPECT_EQ(flags, unsigned(hipStreamNonBlocking));

  events_order_streams(blocking, non_blocking);
  the_null_stream_orders_blocking_streams(blocking);
  a_non_blocking_stream_overtakes_the_null_stream(non_blocking);
  copies_and_kernels_keep_their_order(non_blocking);

  CHECK(hipStreamDestroy(blocking));
  CHECK(hipStreamDestroy(non_blocking));
  std::printf("streams: ok\n");
}
