// Threads that start the runtime together, work on their own streams, and share one.

#include "test.h"

#include <algorithm>
#include <atomic>
#include <thread>

constexpr int threads = 4, n = 64;

__global__ void step(unsigned* values, unsigned key) {
  values[threadIdx.x] = values[threadIdx.x] * 33 + key;
}

std::vector<unsigned> after_steps(unsigned thread, unsigned count) {
  unsigned value = 0;
  for (unsigned i = 0; i < count; i++) value = value * 33 + thread + i;
  return std::vector<unsigned>(n, value);
}

void run_steps(unsigned thread, unsigned count, hipStream_t stream) {
  DeviceArray<unsigned> values(n);
  for (unsigned i = 0; i < count; i++) step<<<1, n, 0, stream>>>(values, thread + i);
  CHECK(hipGetLastError());
  CHECK(hipStreamSynchronize(stream));
  EXPECT_EQ(values.read(), after_steps(thread, count));
}

template <typename Work>
void in_every_thread(Work work) {
  std::atomic<int> waiting = threads;
  std::vector<std::thread> running;
  for (unsigned thread = 0; thread < threads; thread++) {
    running.emplace_back([&, thread] {
      for (waiting--; waiting > 0;) std::this_thread::yield();
      work(thread);
    });
  }
  for (std::thread& thread : running) thread.join();
}

// Calls HIP while its thread, or the process, is ending.
struct LateUser {
  void* memory = nullptr;
  LateUser() { CHECK(hipMalloc(&memory, 100)); }
  ~LateUser() { CHECK(hipFree(memory)); }
};

int main() {
  in_every_thread([](unsigned thread) {
    thread_local LateUser at_thread_exit;
    for (int round = 0; round < 3; round++) {
      hipStream_t own;
      CHECK(hipStreamCreateWithFlags(&own, hipStreamNonBlocking));
      run_steps(thread, 10, own);
      CHECK(hipStreamDestroy(own));
    }
  });

  hipStream_t shared;
  CHECK(hipStreamCreate(&shared));
  in_every_thread([&](unsigned thread) { run_steps(thread, 100, shared); });

  // An event that every thread records stands for the work of them all.
  hipEvent_t event;
  unsigned* finished;
  CHECK(hipEventCreate(&event));
  CHECK(hipHostMalloc(&finished, threads * sizeof *finished));
  for (unsigned round = 1; round <= 20; round++) {
    std::fill_n(finished, threads, 0);
    in_every_thread([&](unsigned thread) {
      step<<<1, 1, 0, shared>>>(finished + thread, round);
      CHECK(hipEventRecord(event, shared));
    });
    CHECK(hipEventSynchronize(event));
    EXPECT_EQ(std::vector(finished, finished + threads), std::vector(threads, round));
  }
  CHECK(hipStreamDestroy(shared));

  in_every_thread([](unsigned) { EXPECT_EQ(hipSetDevice(-1), hipErrorInvalidDevice); });
  EXPECT_EQ(hipGetLastError(), hipSuccess);

  static LateUser at_process_exit;
  std::printf("threads: ok\n");
}
