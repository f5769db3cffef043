// Programs to trace. shipped/tools/tracing runs each, and reads its trace.
#include "case.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>

extern "C" __global__ void count(int* word, int rounds) {
  for (int i = 0; i < rounds; i++) asm volatile("s_nop 0");
  atomicAdd(word, rounds);
}

__global__ void hostile(int* word) asm("a\"b\\c\n\033[2J},{\"\303\251\342\200\250");
__global__ void hostile(int* word) { *word = 1; }

SCENE(uses_every_engine) {
  const size_t n = 1 << 18;
  DeviceArray<int> words(n);
  int* pinned = host_array(n);
  hipStream_t first = new_stream(), second = new_stream();
  CHECK(hipMemcpyAsync(words, pinned, words.bytes(), hipMemcpyHostToDevice, first));
  CHECK(hipStreamSynchronize(first));

  hipEvent_t start = recorded(first);
  count<<<dim3(2, 3), 64, 128, first>>>(words, 200000);
  hipEvent_t stop = recorded(first);
  std::thread([&] {
    for (int i = 1; i <= 5; i++) store<<<i, 32, 0, second>>>(words + 1, i);
  }).join();
  CHECK(hipStreamWaitEvent(second, stop));
  hostile<<<1, 1, 0, second>>>(words + 2);
  CHECK(hipDeviceSynchronize());
  std::printf("elapsed=%f\n", 1000 * RESULT(float, hipEventElapsedTime, start, stop));

  // Three kernels that may run side by side.
  hipGraph_t graph = RESULT(hipGraph_t, hipGraphCreate, 0);
  for (int i = 0; i < 3; i++) {
    int *word = words + 3 + i, rounds = 5000;
    void* arguments[] = {&word, &rounds};
    hipKernelNodeParams node{dim3(1), nullptr, (void*)count, dim3(1), arguments, 0};
    RESULT(hipGraphNode_t, hipGraphAddKernelNode, graph, nullptr, 0, &node);
  }
  CHECK(hipGraphLaunch(RESULT(hipGraphExec_t, hipGraphInstantiateWithFlags, graph, 0), first));
  CHECK(hipMemcpyAsync(pinned, words, 24, hipMemcpyDeviceToHost, first));
  CHECK(hipStreamSynchronize(first));
  SEE(Ints(pinned, pinned + 6), Ints({6 * 64 * 200000, 5, 1, 5000, 5000, 5000}));
  SEE(hipSetDevice(-1), hipErrorInvalidDevice);
}

SCENE(faults_and_aborts) {
  SEE(device_works(), true);
  count<<<1, 1>>>(reinterpret_cast<int*>(0x12345000), 1);
  SEE(hipDeviceSynchronize(), hipErrorIllegalAddress);
  setrlimit(RLIMIT_CORE, new rlimit{});
  std::abort();
}

SCENE(is_killed) {
  SEE(device_works(), true);
  Gate gate(new_stream());
  std::raise(SIGKILL);
}

SCENE(works) { SEE(device_works(), true); }

SCENE(has_children) {
  // The parent has started its trace, but not its runtime.
  CHECK(hipPeekAtLastError());
  EXPECT(chdir("/") == 0);
  if (fork() == 0) std::exit(!device_works());
  SEE(device_works(), true);
  if (fork() == 0) execl("/proc/self/exe", "child", "works", nullptr);
  if (fork() == 0) std::exit(hipDeviceSynchronize() != hipErrorNotInitialized);
  for (int status; wait(&status) > 0;) SEE(status, 0);
  SEE(device_works(), true);
}

SCENE(pauses) {
  DeviceArray<int> word(1);
  count<<<1, 1>>>(word, 1);
  CHECK(hipProfilerStart());
  count<<<2, 1>>>(word, 1);
  CHECK(hipProfilerStop());
  count<<<3, 1>>>(word, 1);
  SEE(word.read()[0], 6);
}

SCENE(has_no_trace_to_pause) {
  SEE(hipProfilerStart(), hipErrorNotSupported);
  SEE(hipProfilerStop(), hipErrorNotSupported);
}

SCENE(queues_long_kernels) {
  DeviceArray<int> word(1);
  for (int i = 0; i < 8; i++) count<<<1, 1>>>(word, 30000);
  SEE(word.read()[0], 240000);
}

SCENE(goes_on_and_on) {
  DeviceArray<int> word(1);
  const auto peak_after = [&](int batches) {
    for (int i = 0; i < 100 * batches; i++) {
      count<<<1, 1>>>(word, 0);
      if (i % 100 == 99) CHECK(hipDeviceSynchronize());
    }
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  // The first run goes round the rings. The second writes some 7 MB.
  const long before = peak_after(50);
  SEE(peak_after(150) - before < 3072, true);
}
