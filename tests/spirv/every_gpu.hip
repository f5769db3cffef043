// Launches one kernel on each GPU in turn. Usage: every_gpu [BUNDLE], to take it from a module.

extern "C" __attribute__((global)) void multiples(unsigned* out, unsigned step);

// LLVM 22's SPIR-V back end cannot call the device libraries, as HIP's headers do.
#ifndef __HIP_DEVICE_COMPILE__
#include "../programs/test.h"

int main(int argc, char** argv) {
  int count;
  CHECK(hipGetDeviceCount(&count));
  for (int device = 0; device < count; device++) {
    CHECK(hipSetDevice(device));
    unsigned n = 100, step = 3 + device;
    DeviceArray<unsigned> values(n);
    unsigned* out = values;
    if (argc > 1) {
      hipModule_t module;
      hipFunction_t function;
      void* arguments[] = {&out, &step};
      CHECK(hipModuleLoad(&module, argv[1]));
      CHECK(hipModuleGetFunction(&function, module, "multiples"));
      CHECK(hipModuleLaunchKernel(function, 1, 1, 1, n, 1, 1, 0, nullptr, arguments, nullptr));
      CHECK(hipModuleUnload(module));
    } else {
      multiples<<<1, n>>>(out, step);
    }
    EXPECT_EQ(values.read(), tabulate(n, [&](unsigned i) { return step * i; }));
  }
  std::printf("right on %d GPUs\n", count);
}
#endif

extern "C" __attribute__((global)) void multiples(unsigned* out, unsigned step) {
  const unsigned thread = __builtin_amdgcn_workitem_id_x();
  out[thread] = step * thread;
}
