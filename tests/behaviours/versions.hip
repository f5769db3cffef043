// What differs between HIP 6 and HIP 7. This is built against each, and so runs on each library.

#include "case.h"

template <typename T>
T in_6_or_7(T six, T seven) {
  return HIP_VERSION_MAJOR == 6 ? six : seven;
}

hipError_t fail() { return hipSetDevice(99); }
hipError_t succeed() { return hipSetDevice(0); }

CASE(the_library_has_the_version_of_its_name) {
  SEE(RESULT(int, hipRuntimeGetVersion) / 10'000'000, HIP_VERSION_MAJOR);
  SEE(RESULT(int, hipDriverGetVersion) / 10'000'000, HIP_VERSION_MAJOR);
}

// B6
CASE(the_last_error_lasts_until_it_is_taken) {
  SEE(fail(), hipErrorInvalidDevice);
  SEE(hipPeekAtLastError(), hipErrorInvalidDevice);
  in_threads(1, [](int) { SEE(hipGetLastError(), hipSuccess); });
  SEE(hipGetLastError(), hipErrorInvalidDevice);
  SEE(hipGetLastError(), hipSuccess);

  SEE(fail(), hipErrorInvalidDevice);
  SEE(succeed(), hipSuccess);
  SEE(hipGetLastError(), in_6_or_7(hipSuccess, hipErrorInvalidDevice));

  Gate gate(nullptr);
  SEE(fail(), hipErrorInvalidDevice);
  SEE(hipStreamQuery(nullptr), hipErrorNotReady);
  SEE(hipGetLastError(), in_6_or_7(hipErrorNotReady, hipErrorInvalidDevice));
  gate.open();

  int *word = host_array(), value = 1;
  void* arguments[] = {&word, &value};
  SEE(hipLaunchCooperativeKernel(ADDRESS(store), 1 << 20, 1, arguments, 0, nullptr),
      hipErrorCooperativeLaunchTooLarge);
  SEE(hipGetLastError(), hipErrorCooperativeLaunchTooLarge);
  CHECK(hipDeviceSynchronize());
}

// B7
CASE(the_extended_last_error_is_the_previous_result) {
  SEE(fail(), hipErrorInvalidDevice);
  SEE(hipExtGetLastError(), hipErrorInvalidDevice);
  SEE(hipExtGetLastError(), hipSuccess);
  SEE(fail(), hipErrorInvalidDevice);
  SEE(succeed(), hipSuccess);
  SEE(hipExtGetLastError(), hipSuccess);
}

// B9, U7
CASE_ON("gfx1201", without_code_for_the_gpu_only_launches_fail) {
  SEE(target(), "gfx1201");
  DeviceArray<int> word(Ints{3});
  not_on_amd("the launch crashes in 7.2.4, and loading a module aborts in 6.3.3");
  says({"store", "gfx1201", "gfx1100", "gfx942"}, [&] {
    store<<<1, 1>>>(word, 1);
    SEE(hipGetLastError(), in_6_or_7(hipErrorNoBinaryForGpu, hipErrorInvalidImage));
  });
  SEE(word.read(), Ints{3});
  hipModule_t module;
  SEE(hipModuleLoad(&module, getenv("KERNELS")), in_6_or_7(hipErrorNoBinaryForGpu, hipErrorInvalidImage));
}

// B16
CASE(a_launch_of_the_wrong_shape_is_refused) {
  int *word = host_array(), value = 1;
  void* arguments[] = {&word, &value};
  auto launch = [&](dim3 grid, dim3 block) {
    return hipLaunchKernel(ADDRESS(store), grid, block, arguments, 0, nullptr);
  };
  SEE(launch(dim3(1, 0, 1), 1), hipErrorInvalidConfiguration);
  SEE(launch(1, dim3(1, 1, 0)), hipErrorInvalidConfiguration);
  SEE(launch(1, dim3(32, 32, 2)), in_6_or_7(hipErrorInvalidValue, hipErrorInvalidConfiguration));
  CHECK(hipDeviceSynchronize());
  SEE(*word, 0);
}

// B15. An empty struct takes a byte.
CASE(a_buffer_of_arguments_for_a_kernel_that_takes_none) {
  char buffer = 0;
  size_t size = sizeof buffer;
  void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &buffer, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   HIP_LAUNCH_PARAM_END};
  hipModule_t module = RESULT(hipModule_t, hipModuleLoad, getenv("KERNELS"));
  hipFunction_t kernel = RESULT(hipFunction_t, hipModuleGetFunction, module, "add_one");
  SEE(hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra),
      in_6_or_7(hipSuccess, hipErrorLaunchOutOfResources));
  CHECK(hipDeviceSynchronize());
}

CASE(a_handle_that_is_no_stream_is_refused) {
  if (HIP_VERSION_MAJOR == 7) not_on_amd("it crashes");
  const hipError_t refusal = in_6_or_7(hipErrorContextIsDestroyed, hipErrorInvalidHandle);
  const hipStream_t stream = hipStream_t(0xffff);
  DeviceArray<int> words(2);
  int* word = words;
  SEE(hipStreamSynchronize(stream), refusal);
  SEE(hipStreamQuery(stream), refusal);
  SEE(hipMemcpyPeerAsync(word, 0, word + 1, 0, sizeof(int), stream), refusal);
  SEE(hipStreamDestroy(stream), refusal);
}

// B28
CASE_ON("*+*", launches_on_several_devices_must_match_in_shape) {
  int *word = host_array(), value = 1;
  void* arguments[] = {&word, &value};
  auto launches = tabulate(2, [&](int device) {
    CHECK(hipSetDevice(device));
    return hipLaunchParams{(void*)store, dim3(1 + device), 1, arguments, 0, new_stream()};
  });
  const hipError_t result = in_6_or_7(hipSuccess, hipErrorInvalidValue);
  SEE(hipLaunchCooperativeKernelMultiDevice(launches.data(), 2, 0), result);
  SEE(hipExtLaunchMultiKernelMultiDevice(launches.data(), 2, 0), result);
  CHECK(hipDeviceSynchronize());
}

// The layout that programs built before HIP 6 know, as far as the name of the architecture.
struct OldProperties {
  char name[256];
  size_t totalGlobalMem, sharedMemPerBlock;
  int regsPerBlock, warpSize, maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3], clockRate;
  int memoryClockRate, memoryBusWidth;
  size_t totalConstMem;
  int major, minor, multiProcessorCount, l2CacheSize, maxThreadsPerMultiProcessor, computeMode;
  int clockInstructionRate;
  hipDeviceArch_t arch;
  int concurrentKernels, pciDomainID, pciBusID, pciDeviceID;
  size_t maxSharedMemoryPerMultiProcessor;
  int isMultiGpuBoard, canMapHostMemory, gcnArch;
  char gcnArchName[256];
  char rest[512];
};
extern "C" hipError_t hipGetDevicePropertiesR0000(OldProperties*, int);

CASE(both_layouts_of_the_properties_agree) {
  const auto old = RESULT(OldProperties, hipGetDevicePropertiesR0000, 0);
  const auto now = properties();
  SEE(old.name, now.name);
  SEE(old.totalGlobalMem, now.totalGlobalMem);
  SEE(old.warpSize, now.warpSize);
  SEE(old.multiProcessorCount, now.multiProcessorCount);
  SEE(old.pciBusID, now.pciBusID);
  SEE(old.gcnArchName, now.gcnArchName);
}

// B50
CASE(the_drivers_fill_node_takes_its_versions_parameters) {
#if HIP_VERSION_MAJOR == 6
  HIP_MEMSET_NODE_PARAMS fill{};
#else
  hipMemsetParams fill{};
#endif
  DeviceArray<int> words(4);
  fill.dst = words, fill.value = 6, fill.elementSize = sizeof(int), fill.width = 3, fill.height = 1;
  hipGraph_t graph = RESULT(hipGraph_t, hipGraphCreate, 0);
  hipCtx_t context = RESULT(hipCtx_t, hipDevicePrimaryCtxRetain, 0);
  RESULT(hipGraphNode_t, hipDrvGraphAddMemsetNode, graph, nullptr, 0, &fill, context);
  hipGraphExec_t executable = RESULT(hipGraphExec_t, hipGraphInstantiateWithFlags, graph, 0);
  CHECK(hipGraphLaunch(executable, nullptr));
  SEE(words.read(), Ints{6, 6, 6, 0});
}
