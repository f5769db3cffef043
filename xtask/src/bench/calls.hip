// Repeats each measured operation, and has callgrind count this thread's instructions in it.
// Usage: calls BUNDLE, where the bundle is this file's device code.

#include "check.h"

#include <valgrind/callgrind.h>

#include <fstream>
#include <iterator>
#include <string>
#include <vector>

extern "C" __global__ void saxpy(int n, float a, const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

// The device catches up between batches, uncounted, so that no count includes a wait for room. The
// first batches are not counted either, as they fill the runtime's pools.
template <typename Operation>
void measure(const char* name, int batches, int batch, Operation operation) {
  for (int round = -3; round < batches; round++) {
    if (round >= 0) CALLGRIND_TOGGLE_COLLECT;
    for (int i = 0; i < batch; i++) operation();
    if (round >= 0) CALLGRIND_TOGGLE_COLLECT;
    CHECK(hipGetLastError());
    CHECK(hipDeviceSynchronize());
  }
  const std::string label = std::to_string(batches * batch) + " " + name;
  CALLGRIND_DUMP_STATS_AT(label.c_str());
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  std::ifstream file(argv[1], std::ios::binary);
  const std::vector<char> image(std::istreambuf_iterator<char>(file), {});

  int n = 1024;
  float a = 2, *x, *y, *pinned;
  void* arguments[] = {&n, &a, &x, &y};
  hipModule_t module;
  hipFunction_t function;
  hipStream_t stream, other;
  hipEvent_t event;
  CHECK(hipMalloc(&x, 4096));
  CHECK(hipMalloc(&y, 4096));
  CHECK(hipHostMalloc(&pinned, 4096));
  CHECK(hipModuleLoadData(&module, image.data()));
  CHECK(hipModuleGetFunction(&function, module, "saxpy"));
  CHECK(hipStreamCreate(&stream));
  CHECK(hipStreamCreate(&other));
  CHECK(hipEventCreate(&event));
  auto launch = [&] {
    CHECK(hipModuleLaunchKernel(function, 4, 1, 1, 256, 1, 1, 0, stream, arguments, nullptr));
  };
  CALLGRIND_START_INSTRUMENTATION;

  measure("module-launch", 50, 100, launch);
  measure("chevron-launch", 50, 100, [&] { saxpy<<<4, 256, 0, stream>>>(n, a, x, y); });
  measure("null-stream-launch", 50, 100, [&] { saxpy<<<4, 256>>>(n, a, x, y); });
  measure("record", 50, 20, [&] { CHECK(hipEventRecord(event, stream)); });
  measure("launch-record-wait", 50, 20, [&] {
    launch();
    CHECK(hipEventRecord(event, stream));
    CHECK(hipStreamWaitEvent(other, event, 0));
  });
  measure("malloc-free", 10, 100, [&] {
    void* memory;
    CHECK(hipMalloc(&memory, 4096));
    CHECK(hipFree(memory));
  });
  measure("copy", 50, 20, [&] {
    CHECK(hipMemcpyAsync(x, pinned, 4096, hipMemcpyHostToDevice, stream));
  });
  measure("stream", 10, 5, [&] {
    hipStream_t brief;
    CHECK(hipStreamCreate(&brief));
    CHECK(hipStreamDestroy(brief));
  });
  measure("module", 10, 2, [&] {
    hipModule_t brief;
    hipFunction_t found;
    CHECK(hipModuleLoadData(&brief, image.data()));
    CHECK(hipModuleGetFunction(&found, brief, "saxpy"));
    CHECK(hipModuleUnload(brief));
  });

  std::vector<char*> live(10000);
  for (char*& memory : live) CHECK(hipMalloc(&memory, 4096));
  size_t next = 0;
  measure("pointer", 10, 100, [&] {
    hipPointerAttribute_t attributes;
    next = (next + 7919) % 10000;
    CHECK(hipPointerGetAttributes(&attributes, live[next] + 100));
  });
  std::printf("done\n");
}
