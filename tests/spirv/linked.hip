// Links two modules and runs the result. Usage: linked KERNEL FUNCTION, which are this file as
// SPIR-V, built without and with -DFUNCTION.

#ifdef __HIP_DEVICE_COMPILE__
extern "C" __attribute__((device, visibility("default"))) unsigned triple(unsigned x);

#ifdef FUNCTION
__attribute__((device, used)) unsigned triple(unsigned x) { return 3 * x; }
#else
extern "C" __attribute__((global)) void triples(unsigned* out) {
  const unsigned thread = __builtin_amdgcn_workitem_id_x();
  out[thread] = triple(thread);
}
#endif

#else
#include "../programs/files.h"

int main(int, char** argv) {
  const char* words[] = {"-mcode-object-version=5"};
  hipJitOption options[] = {hipJitOptionIRtoISAOptExt, hipJitOptionIRtoISAOptCountExt};
  void* values[] = {words, reinterpret_cast<void*>(1)};
  hipLinkState_t link;
  CHECK(hipLinkCreate(2, options, values, &link));
  CHECK(hipLinkAddFile(link, hipJitInputSpirv, argv[1], 0, nullptr, nullptr));
  std::vector<char> data = read_file(argv[2]);
  CHECK(hipLinkAddData(link, hipJitInputSpirv, data.data(), data.size(), "", 0, nullptr, nullptr));
  void* code;
  size_t bytes;
  CHECK(hipLinkComplete(link, &code, &bytes));
  // The ELF header's ABI version is 3 for code objects of version 5, which is not the default.
  EXPECT(bytes > 64 && static_cast<char*>(code)[8] == 3);

  hipModule_t module;
  hipFunction_t function;
  CHECK(hipModuleLoadData(&module, code));
  CHECK(hipLinkDestroy(link));
  DeviceArray<unsigned> results(100);
  unsigned* out = results;
  void* arguments[] = {&out};
  CHECK(hipModuleGetFunction(&function, module, "triples"));
  CHECK(hipModuleLaunchKernel(function, 1, 1, 1, 100, 1, 1, 0, nullptr, arguments, nullptr));
  EXPECT_EQ(results.read(), tabulate(100, [](unsigned i) { return 3 * i; }));
  std::puts("right");
}
#endif
