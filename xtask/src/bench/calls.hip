// Measures HIP's commonest calls, as measure.h describes.
// Usage: calls BUNDLE OPERATION..., where the bundle is this file's device code.

#include "measure.h"

#include <fstream>
#include <iterator>
#include <set>
#include <vector>

extern "C" __global__ void saxpy(int n, float a, const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  std::ifstream file(argv[1], std::ios::binary);
  const std::vector<char> image(std::istreambuf_iterator<char>(file), {});
  const std::set<std::string> wanted(argv + 2, argv + argc);
  const auto row = [&](const char* name, Batches batches, auto operation) {
    if (wanted.count(name)) measure(name, batches, operation);
  };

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
  const auto launch = [&] {
    CHECK(hipModuleLaunchKernel(function, 4, 1, 1, 256, 1, 1, 0, stream, arguments, nullptr));
  };
  const auto launch_stub = [&] { saxpy<<<4, 256, 0, stream>>>(n, a, x, y); };
  const auto copy = [&] { CHECK(hipMemcpyAsync(x, pinned, 4096, hipMemcpyHostToDevice, stream)); };
  // Loading code may wait for the GPU, so it is done before any stream is held.
  launch_stub();
  copy();
  CHECK(hipMemsetAsync(x, 0, 4096, stream));
  CHECK(hipDeviceSynchronize());
  CALLGRIND_START_INSTRUMENTATION;

  row("module-launch", {20, 100, stream}, launch);
  row("chevron-launch", {20, 100, stream}, launch_stub);
  row("null-stream-launch", {20, 100, nullptr}, [&] { saxpy<<<4, 256>>>(n, a, x, y); });
  row("record", {20, 20, stream}, [&] { CHECK(hipEventRecord(event, stream)); });
  row("launch-record-wait", {20, 20, stream}, [&] {
    launch();
    CHECK(hipEventRecord(event, stream));
    CHECK(hipStreamWaitEvent(other, event, 0));
  });
  row("copy", {20, 20, stream}, copy);
  row("fill", {20, 20, stream}, [&] { CHECK(hipMemsetAsync(x, 0, 4096, stream)); });

  if (wanted.count("replay")) {
    hipGraph_t graph;
    hipGraphExec_t chain;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    for (int node = 0; node < 100; node++) launch_stub();
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiateWithFlags(&chain, graph, 0));
    row("replay", {10, 5, stream}, [&] { CHECK(hipGraphLaunch(chain, stream)); });
  }

  row("stream", {10, 5}, [&] {
    hipStream_t brief;
    CHECK(hipStreamCreate(&brief));
    CHECK(hipStreamDestroy(brief));
  });
  row("malloc-free", {10, 100}, [&] {
    void* memory;
    CHECK(hipMalloc(&memory, 4096));
    CHECK(hipFree(memory));
  });

  if (wanted.count("malloc-free-async")) {
    hipMemPool_t pool;
    uint64_t keep = UINT64_MAX;
    CHECK(hipDeviceGetDefaultMemPool(&pool, 0));
    CHECK(hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, &keep));
    row("malloc-free-async", {20, 20}, [&] {
      void* memory;
      CHECK(hipMallocAsync(&memory, 4096, stream));
      CHECK(hipFreeAsync(memory, stream));
    });
  }

  row("module", {10, 2}, [&] {
    hipModule_t brief;
    hipFunction_t found;
    CHECK(hipModuleLoadData(&brief, image.data()));
    CHECK(hipModuleGetFunction(&found, brief, "saxpy"));
    CHECK(hipModuleUnload(brief));
  });

  if (wanted.count("pointer")) {
    std::vector<char*> live(10000);
    for (char*& memory : live) CHECK(hipMalloc(&memory, 4096));
    size_t next = 0;
    row("pointer", {10, 100}, [&] {
      hipPointerAttribute_t attributes;
      next = (next + 7919) % 10000;
      CHECK(hipPointerGetAttributes(&attributes, live[next] + 100));
    });
  }
  std::printf("done\n");
}
