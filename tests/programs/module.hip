// The module API. Usage: module FILE..., each a build of module_kernels.hip: a bare code object, a
// bundle or a compressed bundle.

#include "files.h"

constexpr int n = 100;
constexpr long long shift = 10000000000;

void expect_affine(const DeviceArray<long long>& out, int scale, int offset) {
  EXPECT_EQ(out.read(), tabulate(n, [&](int i) { return 'a' + scale * i + shift + offset; }));
}

void use_and_unload(hipModule_t module) {
  hipFunction_t affine, double_offset;
  EXPECT_EQ(hipModuleGetFunction(&affine, module, "affin"), hipErrorNotFound);
  EXPECT_EQ(hipGetLastError(), hipErrorNotFound);
  CHECK(hipModuleGetFunction(&affine, module, "affine"));
  CHECK(hipModuleGetFunction(&double_offset, module, "double_offset"));

  DeviceArray<long long> out(n);
  struct {
    char tag;
    long long* out;
    short scale;
    double shift;
    int n;
  } packed{'a', out, -3, shift, n};

  // Each load has variables of its own, as they were compiled.
  void* parameters[] = {&packed.tag, &packed.out, &packed.scale, &packed.shift, &packed.n};
  CHECK(hipModuleLaunchKernel(affine, 2, 1, 1, 64, 1, 1, 0, nullptr, parameters, nullptr));
  // The launch has copied its arguments.
  packed.scale = 9;
  expect_affine(out, -3, 5);

  hipDeviceptr_t offset;
  size_t offset_size;
  CHECK(hipModuleGetGlobal(&offset, &offset_size, module, "offset"));
  EXPECT_EQ(offset_size, sizeof(int));
  int new_offset = 21;
  CHECK(hipMemcpyHtoD(offset, &new_offset, sizeof new_offset));
  CHECK(hipModuleLaunchKernel(double_offset, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));

  size_t size = sizeof packed;
  void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &packed, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   HIP_LAUNCH_PARAM_END};
  CHECK(hipModuleLaunchKernel(affine, 1, 1, 1, n, 1, 1, 0, nullptr, nullptr, extra));
  expect_affine(out, 9, 42);
  CHECK(hipModuleUnload(module));
}

int main(int argc, char** argv) {
  EXPECT(argc > 1);
  CHECK(hipInit(0));
  for (int i = 1; i < argc; i++) {
    hipModule_t module;
    CHECK(hipModuleLoad(&module, argv[i]));
    use_and_unload(module);

    const auto image = read_file(argv[i]);
    CHECK(hipModuleLoadData(&module, image.data()));
    use_and_unload(module);
  }
  std::printf("module: ok\n");
}
