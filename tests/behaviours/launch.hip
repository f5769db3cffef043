// The ways to launch a kernel, what each refuses, occupancy, and the attributes of functions.

#include "case.h"

#include <hip/hip_ext.h>

hipFunction_t handle(const void* kernel) { return RESULT(hipFunction_t, hipGetFuncBySymbol, kernel); }
#define HANDLE(kernel) handle(ADDRESS(kernel))

hipError_t launch(hipFunction_t kernel, void** arguments, void** extra = nullptr, dim3 grid = 1,
                  dim3 block = 1, unsigned shared = 0) {
  return hipModuleLaunchKernel(kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared,
                               nullptr, arguments, extra);
}

// ---- Arguments

using SharedPointer = __attribute__((address_space(3))) int*;
struct Odd {
  char bytes[11];
};

__global__ void no_arguments() {}

// A pointer to shared memory takes only 4 bytes on the device.
__global__ void mixed(char small, int* out, short middling, SharedPointer, int after, Odd odd, double wide) {
  out[0] = small, out[1] = middling, out[2] = after, out[3] = odd.bytes[10], out[4] = wide;
}

// B13
CASE(arguments_are_copied_during_the_call_each_to_its_offset) {
  for (bool by_handle : {false, true}) {
    int* out = host_array(5);
    char small = 1;
    short middling = 2;
    size_t narrow = 0x77777777'00000004;
    int after = 3;
    Odd odd = {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 4}};
    double wide = 5;
    void* arguments[] = {&small, &out, &middling, &narrow, &after, &odd, &wide};
    hipFunction_t kernel = HANDLE(mixed);
    Gate gate(nullptr);
    CHECK(by_handle ? launch(kernel, arguments) : hipLaunchKernel(ADDRESS(mixed), 1, 1, arguments, 0, nullptr));
    small = middling = after = odd.bytes[10] = wide = 0;
    gate.open();
    CHECK(hipDeviceSynchronize());
    SEE(Ints(out, out + 5), Ints{1, 2, 3, 4, 5});
  }
}

// B14
CASE(only_a_kernel_without_arguments_may_be_given_none) {
  SEE(hipLaunchKernel(ADDRESS(no_arguments), 1, 1, nullptr, 0, nullptr), hipSuccess);
  SEE(launch(HANDLE(no_arguments), nullptr), hipSuccess);
  SEE(hipLaunchKernel(ADDRESS(store), 1, 1, nullptr, 0, nullptr), hipErrorInvalidValue);
  SEE(launch(HANDLE(store), nullptr), hipErrorInvalidValue);
  SEE(hipDeviceSynchronize(), hipSuccess);
}

// rocFFT does this.
CASE(arguments_that_a_buffer_lacks_are_zero) {
  struct {
    int* where = host_array();
    int value = 3;
  } buffer;
  *buffer.where = 7;
  size_t size = sizeof buffer.where;
  void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &buffer, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   HIP_LAUNCH_PARAM_END};
  SEE(launch(HANDLE(store), nullptr, extra), hipSuccess);
  CHECK(hipDeviceSynchronize());
  SEE(*buffer.where, 0);

  size += sizeof buffer.value / 2;
  SEE(launch(HANDLE(store), nullptr, extra), ours_or_amds(hipErrorInvalidValue, hipSuccess));
  CHECK(hipDeviceSynchronize());
}

// B15
CASE(arguments_may_come_in_one_buffer) {
  struct {
    int* where = host_array();
    int value = 3;
  } buffer;
  size_t size = sizeof buffer;
  void *pointer = HIP_LAUNCH_PARAM_BUFFER_POINTER, *length = HIP_LAUNCH_PARAM_BUFFER_SIZE;
  void* extra[] = {pointer, &buffer, length, &size, HIP_LAUNCH_PARAM_END};
  SEE(launch(HANDLE(store), nullptr, extra), hipSuccess);
  CHECK(hipDeviceSynchronize());
  SEE(*buffer.where, 3);

  void* arguments[] = {&buffer.where, &buffer.value};
  void* swapped[] = {length, &size, pointer, &buffer, HIP_LAUNCH_PARAM_END};
  void* unended[] = {pointer, &buffer, length, &size, nullptr};
  SEE(launch(HANDLE(store), arguments, extra), hipErrorInvalidValue);
  SEE(launch(HANDLE(store), nullptr, swapped), hipErrorInvalidValue);
  SEE(launch(HANDLE(store), nullptr, unended), hipErrorInvalidValue);
  CHECK(hipDeviceSynchronize());
}

// ---- Forms of launch

// Each thread counts itself. The last says what shape it saw, by way of dynamic shared memory.
__global__ void __launch_bounds__(256) survey(int* out) {
  extern __shared__ int scratchpad[];
  atomicAdd(out, 1);
  if (threadIdx.x + 1 < blockDim.x || blockIdx.x + 1 < gridDim.x || threadIdx.y || blockIdx.z) return;
  volatile int* last = &scratchpad[255];
  *last = gridDim.x;
  out[1] = *last, out[2] = gridDim.z, out[3] = blockDim.x, out[4] = blockDim.y;
}

CASE(every_form_launches_the_same_grid) {
  DeviceArray<int> array(5);
  int* out = array;
  void* arguments[] = {&out};
  hipStream_t stream = new_stream(hipStreamDefault);
  const dim3 grid(3, 1, 2), block(5, 4);
  const unsigned shared = 1024;
  const hipFunction_t function = HANDLE(survey);
  hipLaunchConfig_t config = {grid, block, shared, stream};
  HIP_LAUNCH_CONFIG driver_config = {3, 1, 2, 5, 4, 1, shared, stream};

#define SEE_GRID_FROM(...)                                                      \
  do {                                                                          \
    CHECK(hipMemset(out, 0, array.bytes()));                                    \
    observe(__LINE__, #__VA_ARGS__, text((__VA_ARGS__)), text(hipSuccess));     \
    (void)hipGetLastError();                                                    \
    SEE(array.read(), Ints{120, 3, 2, 5, 4});                                   \
  } while (0)
  SEE_GRID_FROM(survey<<<grid, block, shared, stream>>>(out), hipGetLastError());
  SEE_GRID_FROM(hipLaunchKernel(ADDRESS(survey), grid, block, arguments, shared, stream));
  SEE_GRID_FROM(hipLaunchKernel_spt(ADDRESS(survey), grid, block, arguments, shared, nullptr));
  SEE_GRID_FROM(hipExtLaunchKernel(ADDRESS(survey), grid, block, arguments, shared, stream, nullptr, nullptr, 0));
  SEE_GRID_FROM(hipLaunchKernelExC(&config, ADDRESS(survey), arguments));
  SEE_GRID_FROM(hipLaunchCooperativeKernel(ADDRESS(survey), grid, block, arguments, shared, stream));
  SEE_GRID_FROM(launch(function, arguments, nullptr, grid, block, shared));
  SEE_GRID_FROM(hipDrvLaunchKernelEx(&driver_config, function, arguments, nullptr));
  SEE_GRID_FROM(hipModuleLaunchCooperativeKernel(function, 3, 1, 2, 5, 4, 1, shared, stream, arguments));
  SEE_GRID_FROM(hipExtModuleLaunchKernel(function, 15, 4, 2, 5, 4, 1, shared, stream, arguments, nullptr));
  SEE_GRID_FROM(hipHccModuleLaunchKernel(function, 15, 4, 2, 5, 4, 1, shared, stream, arguments, nullptr));
  SEE(hipConfigureCall(grid, block, shared, stream), hipSuccess);
  SEE(hipSetupArgument(&out, sizeof out, 0), hipSuccess);
  SEE_GRID_FROM(hipLaunchByPtr(ADDRESS(survey)));
  // B17
  SEE_GRID_FROM(hipLaunchKernel(function, grid, block, arguments, shared, stream));
}

CASE(a_launch_may_record_events_around_its_kernel) {
  int* flag = host_array();
  void* arguments[] = {&flag};
  hipEvent_t start = RESULT(hipEvent_t, hipEventCreate), stop = RESULT(hipEvent_t, hipEventCreate);
  CHECK(hipExtLaunchKernel(ADDRESS(spin_until), 1, 1, arguments, 0, new_stream(), start, stop, 0));
  let_work_run();
  SEE(hipEventQuery(stop), hipErrorNotReady);
  __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
  SEE(hipEventSynchronize(stop), hipSuccess);
  SEE(RESULT(float, hipEventElapsedTime, start, stop) > 0, true);
}

CASE(launches_wait_for_their_kernels_if_told_to) {
  setenv("HIP_LAUNCH_BLOCKING", "1", 1);
  int* flag = host_array();
  std::thread opener([&] { let_work_run(), __atomic_store_n(flag, 1, __ATOMIC_RELEASE); });
  spin_until<<<1, 1, 0, new_stream()>>>(flag);
  SEE(__atomic_load_n(flag, __ATOMIC_ACQUIRE), 1);
  opener.join();
}

__global__ void mark_last_block(int* out) {
  if (blockIdx.y + 1 == gridDim.y && blockIdx.z + 1 == gridDim.z) *out = gridDim.y * gridDim.z;
}

CASE(only_a_module_s_launch_is_held_to_the_reported_grid) {
  int* out = host_array();
  void* arguments[] = {&out};
  const hipFunction_t function = HANDLE(mark_last_block);
  const auto marked = [&](hipError_t result) {
    CHECK(result);
    CHECK(hipDeviceSynchronize());
    return unsigned(*out);
  };
  const hipDeviceProp_t device = properties();
  const unsigned x = device.maxGridSize[0], y = device.maxGridSize[1], z = device.maxGridSize[2];
  // After this, a launch is steady.
  SEE(marked(launch(function, arguments)), 1);
  for (dim3 grid : {dim3(x + 1), dim3(1, y + 1), dim3(1, 1, z + 1)}) {
    SEE(launch(function, arguments, nullptr, grid, 1), hipErrorInvalidValue);
  }
  SEE(marked(launch(function, arguments, nullptr, dim3(1, y), 1)), y);
  SEE(marked(hipLaunchKernel(ADDRESS(mark_last_block), dim3(1, 1, z + 1), 1, arguments, 0, nullptr)), z + 1);
}

// B16, B17
CASE(launches_past_a_limit_are_refused) {
  int* out = host_array(5);
  void* arguments[] = {&out};
  const unsigned too_much_shared = properties().sharedMemPerBlock + 1;
  SEE(launch(HANDLE(survey), arguments, nullptr, dim3(0), 1), hipErrorInvalidValue);
  SEE(launch(HANDLE(survey), arguments, nullptr, 1, dim3(1, 0)), hipErrorInvalidValue);
  SEE(launch(HANDLE(survey), arguments, nullptr, 1, 1025), hipErrorInvalidValue);
  SEE(launch(HANDLE(survey), arguments, nullptr, 1, 1, too_much_shared), hipErrorInvalidValue);
  SEE(launch(HANDLE(survey), arguments, nullptr, 1, 257), hipErrorLaunchFailure);
  SEE(launch(nullptr, arguments), hipErrorInvalidHandle);
  SEE(hipLaunchKernel(ADDRESS(survey), 1, 1, arguments, too_much_shared, nullptr), hipErrorInvalidValue);
  SEE(hipLaunchKernel(ADDRESS(survey), 1, 257, arguments, 0, nullptr), hipErrorLaunchFailure);
  SEE(hipLaunchKernel(nullptr, 1, 1, arguments, 0, nullptr), hipErrorInvalidDeviceFunction);
  SEE(device_works(), true);
  SEE(out[0], 0);
}

// ---- Occupancy. The figures are for gfx1100, whose multiprocessor is a pair of CUs, and gfx942.

int on_rdna_or_cdna(int rdna, int cdna) { return is_rdna() ? rdna : cdna; }

// Those of the device pass only: the host's has no such registers.
#ifdef __HIP_DEVICE_COMPILE__
#define USE_REGISTER(name) asm volatile("" ::: name)
#else
#define USE_REGISTER(name)
#endif

__global__ void with_128_vgprs() { USE_REGISTER("v127"); }
__global__ void __launch_bounds__(256) with_200_vgprs() { USE_REGISTER("v199"); }
__global__ void with_100_sgprs() { USE_REGISTER("s99"); }

__global__ void with_12k_shared_and_400_private(int* out, int i) {
  __shared__ volatile int shared[3072];
  volatile int own[100];
  shared[i] = own[i] = 1;
  *out = shared[i] + own[i];
}

int blocks(const void* kernel, int block, size_t shared = 0) {
  return RESULT(int, hipOccupancyMaxActiveBlocksPerMultiprocessor, kernel, block, shared);
}

// B18
CASE(occupancy_is_bounded_by_waves_and_shared_memory) {
  SEE(blocks(ADDRESS(store), 256), 8);
  SEE(blocks(ADDRESS(store), 1), on_rdna_or_cdna(64, 32));
  SEE(blocks(ADDRESS(store), 65), on_rdna_or_cdna(21, 16));
  SEE(blocks(ADDRESS(store), 64, 20000), 3);
  SEE(blocks(ADDRESS(with_12k_shared_and_400_private), 64), 5);
  SEE(blocks(ADDRESS(with_12k_shared_and_400_private), 64, 20000), 2);
  SEE(blocks(ADDRESS(store), 64, 1 << 20), 0);

  SEE(RESULT(int, hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, ADDRESS(store), 256, 0, 0), 8);
  SEE(RESULT(int, hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, HANDLE(store), 256, 0), 8);
  SEE(RESULT(int, hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, HANDLE(store), 256, 0, 0), 8);
}

// B19
CASE(occupancy_is_bounded_by_registers) {
  // gfx1100 hands out VGPRs 24 at a time (LLVM: getVGPRAllocGranule).
  const int wave = properties().warpSize, simds = 4;
  SEE(blocks(ADDRESS(with_128_vgprs), wave), simds * on_rdna_or_cdna(1536 / ours_or_amds(144, 128), 512 / 128));
  SEE(blocks(ADDRESS(with_200_vgprs), wave), simds * on_rdna_or_cdna(1536 / 216, 512 / 200));
  SEE(blocks(ADDRESS(with_100_sgprs), wave), simds * on_rdna_or_cdna(16, 800 / 112));
}

// B17, B20
CASE(bad_questions_about_occupancy_are_refused) {
  int count, grid;
  auto ask = [&](const void* kernel, int block, unsigned flags = 0) {
    return hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&count, kernel, block, 0, flags);
  };
  SEE(hipOccupancyMaxActiveBlocksPerMultiprocessor(nullptr, ADDRESS(store), 64, 0), hipErrorInvalidValue);
  SEE(hipOccupancyMaxPotentialBlockSize(&grid, nullptr, ADDRESS(store), 0, 0), hipErrorInvalidValue);
  SEE(ask(ADDRESS(store), 0), hipErrorInvalidValue);
  SEE(ask(ADDRESS(store), -1), hipErrorInvalidValue);
  SEE(ask(ADDRESS(store), 64, 2), hipErrorInvalidValue);
  SEE(ask(ADDRESS(store), 64, hipOccupancyDisableCachingOverride), hipSuccess);
  SEE(ask(nullptr, 64), hipErrorInvalidDeviceFunction);
  SEE(ask(HANDLE(store), 64), ours_or_amds(hipSuccess, hipErrorInvalidDeviceFunction));
  SEE(blocks(ADDRESS(store), 1025), 0);
}

// B21
CASE(the_best_block_size_fills_the_device) {
  const int units = properties().multiProcessorCount;
  auto best = [](const void* kernel, size_t shared, int limit) {
    Ints shape(2), by_handle(2);
    CHECK(hipOccupancyMaxPotentialBlockSize(&shape[0], &shape[1], kernel, shared, limit));
    CHECK(hipModuleOccupancyMaxPotentialBlockSize(&by_handle[0], &by_handle[1], handle(kernel), shared, limit));
    EXPECT_EQ(by_handle, shape);
    return shape;
  };
  SEE(best(ADDRESS(store), 0, 0), Ints{2 * units, 1024});
  SEE(best(ADDRESS(store), 0, 5000), Ints{2 * units, 1024});
  SEE(best(ADDRESS(store), 0, 256), Ints{8 * units, 256});
  SEE(best(ADDRESS(store), 20000, 256), Ints{3 * units, 256});
  SEE(best(ADDRESS(store), 0, 100), Ints{16 * units, 128});
  // A block that the kernel could not be launched with would be no answer.
  SEE(best(ADDRESS(survey), 0, 0), ours_or_amds(Ints{8 * units, 256}, Ints{2 * units, 1024}));
}

// ---- Attributes

// B22
CASE(a_kernel_tells_its_attributes) {
  auto of = [](const void* kernel) { return RESULT(hipFuncAttributes, hipFuncGetAttributes, kernel); };
  SEE(of(ADDRESS(store)).maxThreadsPerBlock, 1024);
  SEE(of(ADDRESS(store)).binaryVersion, on_rdna_or_cdna(110, 94));
  SEE(of(ADDRESS(with_200_vgprs)).maxThreadsPerBlock, 256);
  SEE(of(ADDRESS(with_200_vgprs)).numRegs, 200);
  const hipFuncAttributes roomy = of(ADDRESS(with_12k_shared_and_400_private));
  SEE(roomy.sharedSizeBytes, 12288);
  SEE(roomy.maxDynamicSharedSizeBytes, 65536 - 12288);
  SEE(roomy.localSizeBytes / 100, 4);

  hipFuncAttributes attributes;
  SEE(hipFuncGetAttributes(nullptr, ADDRESS(store)), hipErrorInvalidValue);
  SEE(hipFuncGetAttributes(&attributes, nullptr), hipErrorInvalidDeviceFunction);
}

// B23
CASE(a_function_handle_tells_its_attributes) {
  auto of = [](hipFunction_t function, hipFunction_attribute which) {
    return RESULT(int, hipFuncGetAttribute, which, function);
  };
  const hipFunction_t roomy = HANDLE(with_12k_shared_and_400_private);
  SEE(of(HANDLE(with_200_vgprs), HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK), 256);
  SEE(of(HANDLE(with_200_vgprs), HIP_FUNC_ATTRIBUTE_NUM_REGS), 200);
  SEE(of(roomy, HIP_FUNC_ATTRIBUTE_BINARY_VERSION), on_rdna_or_cdna(110, 94));
  SEE(of(roomy, HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES), 12288);
  SEE(of(roomy, HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES) / 100, 4);

  int value;
  SEE(hipFuncGetAttribute(nullptr, HIP_FUNC_ATTRIBUTE_NUM_REGS, roomy), hipErrorInvalidValue);
  SEE(hipFuncGetAttribute(&value, HIP_FUNC_ATTRIBUTE_MAX, roomy), hipErrorInvalidValue);
  SEE(hipFuncGetAttribute(&value, HIP_FUNC_ATTRIBUTE_NUM_REGS, nullptr), hipErrorInvalidHandle);
}

CASE(attributes_may_be_set_within_the_device_s_limits) {
  const void* kernel = ADDRESS(with_12k_shared_and_400_private);
  const auto shared = hipFuncAttributeMaxDynamicSharedMemorySize;
  const auto carveout = hipFuncAttributePreferredSharedMemoryCarveout;
  SEE(hipFuncSetAttribute(kernel, shared, 65536 - 12288), hipSuccess);
  SEE(hipFuncSetAttribute(kernel, shared, 65536), hipErrorInvalidValue);
  SEE(hipFuncSetAttribute(kernel, shared, -1), hipErrorInvalidValue);
  SEE(hipFuncSetAttribute(kernel, shared, 1000), hipSuccess);
  SEE(RESULT(hipFuncAttributes, hipFuncGetAttributes, kernel).maxDynamicSharedSizeBytes, 1000);
  SEE(hipFuncSetAttribute(kernel, carveout, 50), hipSuccess);
  SEE(hipFuncSetAttribute(kernel, carveout, 101), hipErrorInvalidValue);
  SEE(hipFuncSetAttribute(nullptr, carveout, 50), hipErrorInvalidDeviceFunction);
  SEE(hipFuncSetCacheConfig(kernel, hipFuncCachePreferL1), hipSuccess);
  SEE(hipFuncSetSharedMemConfig(kernel, hipSharedMemBankSizeFourByte), hipSuccess);
}
