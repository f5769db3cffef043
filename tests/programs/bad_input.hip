// Makes the mistake that its first argument names, and prints the error that each call gives.
// Usage: bad_input MISTAKE [FILE]

#include "files.h"

#include <functional>
#include <map>

__global__ void __launch_bounds__(256) store_one(int* where) { *where = 1; }

void show(hipError_t error) {
  std::printf("%s\n", hipGetErrorName(error));
  (void)hipGetLastError();
}

hipError_t launch(int* where, dim3 grid = 1, dim3 block = 1, size_t shared = 0,
                  hipStream_t stream = nullptr) {
  store_one<<<grid, block, shared, stream>>>(where);
  return hipGetLastError();
}

// After a refused call, the runtime is as good as before.
void expect_it_still_works() {
  DeviceArray<int> value(1);
  CHECK(launch(value));
  EXPECT_EQ(value.read()[0], 1);
}

void start_without_a_gpu() {
  int count = -1;
  void* memory;
  show(hipGetDeviceCount(&count));
  EXPECT_EQ(count, 0);
  show(hipInit(0));
  show(hipMalloc(&memory, 1));
  show(launch(nullptr));
}

void launch_without_code() {
  DeviceArray<int> value(1);
  show(launch(value));
  EXPECT_EQ(value.read()[0], 0);
}

void store_wildly() {
  show(launch(reinterpret_cast<int*>(0x1234567000)));
  show(hipDeviceSynchronize());
  show(hipStreamQuery(nullptr));
}

int main(int argc, char** argv) {
  EXPECT(argc > 1);
  const std::string mistake = argv[1];
  const char* file = argv[2];
  hipModule_t module;
  hipFunction_t function;
  hipStream_t stream;
  hipEvent_t event;
  void* memory;
  int number;

  const std::map<std::string, void (*)()> lasting = {
      {"no-gpu", start_without_a_gpu}, {"no-code", launch_without_code}, {"wild-store", store_wildly}};
  if (lasting.count(mistake)) {
    lasting.at(mistake)();
    return 0;
  }

  const std::map<std::string, std::function<void()>> passing = {
      {"load-file", [&] { show(hipModuleLoad(&module, file)); }},
      {"load-data", [&] { show(hipModuleLoadData(&module, read_file(file).data())); }},
      {"stale-stream",
       [&] {
         CHECK(hipStreamCreate(&stream));
         CHECK(hipStreamDestroy(stream));
         // A new stream may take the old one's place, but not its handle.
         hipStream_t successor;
         CHECK(hipStreamCreate(&successor));
         show(hipStreamSynchronize(stream));
         show(launch(nullptr, 1, 1, 0, stream));
         show(hipStreamDestroy(stream));
       }},
      {"stale-event",
       [&] {
         CHECK(hipEventCreate(&event));
         CHECK(hipEventDestroy(event));
         show(hipEventRecord(event, nullptr));
         show(hipEventSynchronize(event));
         show(hipEventDestroy(event));
       }},
      {"stale-module",
       [&] {
         CHECK(hipModuleLoad(&module, file));
         CHECK(hipModuleGetFunction(&function, module, "double_offset"));
         CHECK(hipModuleUnload(module));
         show(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
         show(hipModuleUnload(module));
       }},
      {"stale-memory",
       [&] {
         CHECK(hipMalloc(&memory, 4096));
         CHECK(hipFree(memory));
         show(hipFree(memory));
         show(hipMemset(memory, 0, 4096));
       }},
      {"null-pointer",
       [&] {
         show(hipMalloc(nullptr, 1));
         show(hipGetDeviceProperties(nullptr, 0));
         show(hipStreamCreate(nullptr));
         show(hipMemcpy(nullptr, &number, sizeof number, hipMemcpyHostToDevice));
         show(hipMemcpy(&number, nullptr, sizeof number, hipMemcpyDeviceToHost));
         show(hipMemset(nullptr, 0, 1));
         show(hipModuleLoadData(&module, nullptr));
         show(hipLaunchKernel(reinterpret_cast<const void*>(store_one), 1, 1, nullptr, 0, nullptr));
         show(hipLaunchKernel(nullptr, 1, 1, nullptr, 0, nullptr));
       }},
      {"overrun",
       [&] {
         DeviceArray<char> three_bytes(3);
         show(hipMemcpy(three_bytes, &number, 4, hipMemcpyHostToDevice));
         show(hipMemset(three_bytes + 1, 0, 3));
       }},
      {"huge-allocation", [&] { show(hipMalloc(&memory, SIZE_MAX - 1)); }},
      {"huge-block", [&] { show(launch(nullptr, 1, dim3(32, 32, 2))); }},
      {"huge-grid", [&] { show(launch(nullptr, 1u << 25, 256)); }},
      {"huge-shared-memory", [&] { show(launch(nullptr, 1, 1, 1 << 20)); }},
      {"over-launch-bounds", [&] { show(launch(nullptr, 1, 512)); }},
  };
  passing.at(mistake)();
  expect_it_still_works();
}
