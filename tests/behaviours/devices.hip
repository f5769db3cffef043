// Start-up, the choice of GPUs, contexts, flags, reset, and life beside other runtimes.

#include "process.h"

#include <dlfcn.h>

int device_count() { return RESULT(int, hipGetDeviceCount); }
int current_device() { return RESULT(int, hipGetDevice); }
int owner(const void* memory) { return RESULT(hipPointerAttribute_t, hipPointerGetAttributes, memory).device; }

// ---- Start-up and fork

// B1
SCENE(makes_no_call) {}

// U2
SCENE(counts_devices) { SEE(device_count(), 64); }
SCENE(uses_the_first_device) {
  SEE(device_count(), 64);
  SEE(device_works(), true);
}

// U5
SCENE(uses_the_one_device_that_opens) {
  SEE(device_count(), 1);
  SEE(target(), "gfx942");
  SEE(device_works(), true);
}
SCENE(finds_no_device_that_opens) {
  int count;
  says({"renderD128", "renderD129", "renderD130", getenv("CAUSE")},
       [&] { SEE(hipGetDeviceCount(&count), hipErrorNoDevice); });
}

// B1, U3
CASE(fork_before_use_leaves_both_processes_working) {
  in_child([] { SEE(device_works(), true); });
  SEE(device_works(), true);
}

// U3
CASE(a_child_forked_after_use_fails_and_leaves_the_parent_alone) {
  not_on_amd("the child crashes");
  hipStream_t stream = new_stream();
  int* word = host_array();
  Gate gate(stream);
  store<<<1, 1, 0, stream>>>(word, 1);
  hipEvent_t event = recorded(stream);
  in_child([&] {
    void* memory;
    says({"fork"}, [&] { SEE(hipMalloc(&memory, 1), hipErrorNotInitialized); });
    store<<<1, 1, 0, stream>>>(word, 2);
    SEE(hipGetLastError(), hipErrorNotInitialized);
    SEE(hipStreamSynchronize(stream), hipErrorNotInitialized);
    SEE(hipEventSynchronize(event), hipErrorNotInitialized);
    SEE(hipStreamDestroy(stream), hipErrorNotInitialized);
    SEE(hipHostFree(word), hipErrorNotInitialized);
    SEE(hipDeviceReset(), hipErrorNotInitialized);
  });
  SEE(hipEventQuery(event), hipErrorNotReady);
  gate.open();
  SEE(hipStreamSynchronize(stream), hipSuccess);
  SEE(*word, 1);
}

// B4
CASE(a_null_stream_that_cannot_start_fails_until_it_can) {
  not_on_amd("an assertion in ROCr fails");
  int* word = host_array();
  int* memory = RESULT(int*, hipMalloc, 1 << 20);
  in_threads(1, [&](int) {
    refuse_ioctl(create_queue, ENOMEM);
    for (int attempt = 0; attempt < 2; attempt++) {
      SEE(hipMemcpy(memory, memory + 1024, 4096, hipMemcpyDeviceToDevice), hipErrorOutOfMemory);
      store<<<1, 1>>>(word, 1);
      SEE(hipGetLastError(), hipErrorOutOfMemory);
    }
  });
  SEE(device_works(), true);
  SEE(*word, 0);
}

// ---- Which GPUs are seen

// B2
CASE(with_every_gpu_hidden_calls_give_no_device) {
  setenv("ROCR_VISIBLE_DEVICES", "-1", 1);
  int count = -1;
  void* memory;
  says({"ROCR_VISIBLE_DEVICES"}, [&] { SEE(hipGetDeviceCount(&count), hipErrorNoDevice); });
  SEE(count, 0);
  SEE(hipInit(0), hipErrorNoDevice);
  SEE(hipSetDevice(0), hipErrorNoDevice);
  SEE(hipMalloc(&memory, 1), hipErrorNoDevice);
  store<<<1, 1>>>(nullptr, 0);
  SEE(hipGetLastError(), hipErrorNoDevice);
}

using Variables = std::map<std::string, std::string>;

// The targets of the GPUs that a fresh process sees with these variables.
void sees(Variables variables, std::string expected, int line = __builtin_LINE()) {
  in_child([&] {
    std::string what, seen;
    for (auto& [name, value] : variables) {
      setenv(name.c_str(), value.c_str(), 1);
      what += name + '=' + text(value) + ' ';
    }
    int count = 0;
    (void)hipGetDeviceCount(&count);
    for (int device = 0; device < count; device++) seen += (device ? " " : "") + target(device);
    observe(line, what + "shows", text(seen), text(expected));
  }, line);
}

// U4
CASE_ON("gfx1100+gfx942+gfx90a", visibility_lists_pick_and_reorder_gpus) {
  const char *rocr = "ROCR_VISIBLE_DEVICES", *hip = "HIP_VISIBLE_DEVICES", *cuda = "CUDA_VISIBLE_DEVICES";
  sees({}, "gfx1100 gfx942 gfx90a");
  for (const char* list : {rocr, hip, cuda}) {
    sees({{list, "2,0"}}, "gfx90a gfx1100");
    sees({{list, "1,7,0"}}, "gfx942");
    sees({{list, " 1 , 2 "}}, on_amd && list != rocr ? "" : "gfx942 gfx90a");
    sees({{list, ""}}, "");
  }
  sees({{rocr, "2,1"}, {hip, "0"}}, "gfx90a");
  sees({{hip, "1"}, {cuda, "2"}}, "gfx942");

  char* uuid = (char*)mmap(nullptr, 17, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  in_child([&] { std::memcpy(uuid, RESULT(hipUUID, hipDeviceGetUuid, 2).bytes, 16); });
  for (const char* list : {rocr, hip}) sees({{list, "GPU-" + std::string(uuid) + ",0"}}, "gfx90a gfx1100");
}

// U4
CASE_ON("*+*", a_list_that_leaves_no_gpu_is_named) {
  setenv("ROCR_VISIBLE_DEVICES", "1", 1);
  setenv("HIP_VISIBLE_DEVICES", "1", 1);
  int count;
  says({"HIP_VISIBLE_DEVICES"}, [&] { SEE(hipGetDeviceCount(&count), hipErrorNoDevice); });
}

// U8. The two chips' queues need save areas of different sizes, which the driver checks.
CASE_ON("gfx1151+gfx1151", an_override_can_name_one_node) {
  const char *all = "HSA_OVERRIDE_GFX_VERSION", *second = "HSA_OVERRIDE_GFX_VERSION_2";
  sees({{all, "11.0.0"}}, "gfx1100 gfx1100");
  sees({{all, ""}}, on_amd ? "" : "gfx1151 gfx1151");
  sees({{second, "11.0.0"}}, "gfx1151 gfx1100");
  not_on_amd("it crashes for want of code for the other GPU");
  setenv(second, "11.0.0", 1);
  CHECK(hipSetDevice(1));
  SEE(device_works(), true);
}

// U8
CASE_ON("gfx1030", an_override_across_generations_is_refused) {
  setenv("HSA_OVERRIDE_GFX_VERSION", "11.0.0", 1);
  int count;
  says({"HSA_OVERRIDE_GFX_VERSION", "gfx1030", "gfx1100"},
       [&] { SEE(hipGetDeviceCount(&count), ours_or_amds(hipErrorNoDevice, hipSuccess)); });
}

// ---- The current device, and contexts

// B3
CASE_ON("*+*", each_thread_has_a_current_device) {
  SEE(current_device(), 0);
  SEE(hipSetDevice(1), hipSuccess);
  SEE(owner(RESULT(void*, hipMalloc, 1)), 1);
  SEE(device_works(), true);
  in_threads(1, [](int) {
    SEE(current_device(), 0);
    SEE(owner(RESULT(void*, hipMalloc, 1)), 0);
  });
  SEE(hipSetDevice(2), hipErrorInvalidDevice);
  SEE(hipSetDevice(-1), hipErrorInvalidDevice);
  SEE(current_device(), 1);
}

CASE_ON("*+*", valid_devices_choose_the_first_current_one) {
  int second_first[] = {1, 0}, absent[] = {5};
  SEE(hipSetValidDevices(absent, 1), hipErrorInvalidDevice);
  SEE(hipSetValidDevices(nullptr, 1), hipErrorInvalidValue);
  SEE(hipSetValidDevices(second_first, 2), hipSuccess);
  SEE(current_device(), 1);
}

CASE_ON("*+*", contexts_stand_for_devices) {
  auto current = [] { return RESULT(hipCtx_t, hipCtxGetCurrent); };
  hipCtx_t first = RESULT(hipCtx_t, hipDevicePrimaryCtxRetain, 0);
  hipCtx_t second = RESULT(hipCtx_t, hipDevicePrimaryCtxRetain, 1);
  SEE(first != second, true);
  SEE(current() == first, true);

  SEE(hipCtxSetCurrent(second), hipSuccess);
  SEE(current_device(), 1);
  SEE(RESULT(hipDevice_t, hipCtxGetDevice), 1);
  SEE(hipCtxPushCurrent(first), hipSuccess);
  SEE(current_device(), 0);
  SEE(RESULT(hipCtx_t, hipCtxPopCurrent) == first, true);
  SEE(current_device(), ours_or_amds(1, 0));
  CHECK(hipSetDevice(0));
  SEE(current() == first, true);

  hipCtx_t created = RESULT(hipCtx_t, hipCtxCreate, 0, 1);
  SEE(created == second, true);
  SEE(owner(RESULT(void*, hipMalloc, 1)), ours_or_amds(1, 0));
  SEE(device_works(), true);
  SEE(hipCtxSynchronize(), ours_or_amds(hipSuccess, hipErrorNotSupported));
  SEE(hipCtxDestroy(created), hipSuccess);

  SEE(hipCtxCreate(&created, 0, 2), hipErrorInvalidValue);
  SEE(hipCtxDestroy(nullptr), hipErrorInvalidValue);
  SEE(hipCtxPushCurrent(nullptr), hipErrorInvalidContext);
  SEE(hipDevicePrimaryCtxRetain(&created, 2), hipErrorInvalidDevice);
  SEE(hipDevicePrimaryCtxRelease(0), hipSuccess);
  SEE(hipDevicePrimaryCtxRelease(2), hipErrorInvalidDevice);
}

CASE(the_primary_context_is_active_once_used) {
  unsigned flags;
  int active = -1;
  SEE(hipDevicePrimaryCtxGetState(0, &flags, &active), hipSuccess);
  SEE(active, 0);
  SEE(device_works(), true);
  SEE(hipDevicePrimaryCtxGetState(0, &flags, &active), hipSuccess);
  SEE(active, 1);
  SEE(hipDevicePrimaryCtxGetState(1, &flags, &active), hipErrorInvalidDevice);
}

// ---- Flags and reset

CASE_ON("*+*", each_device_keeps_its_flags) {
  auto flags = [] { return RESULT(unsigned, hipGetDeviceFlags); };
  const unsigned initial = flags();
  for (unsigned way : {hipDeviceScheduleSpin, hipDeviceScheduleYield, hipDeviceScheduleBlockingSync}) {
    SEE(hipSetDeviceFlags(way | hipDeviceMapHost), hipSuccess);
    SEE(flags() & hipDeviceScheduleMask, way);
    SEE(device_works(), true);
  }
  SEE(hipSetDeviceFlags(hipDeviceScheduleSpin | hipDeviceScheduleYield), hipErrorInvalidValue);
  SEE(hipSetDeviceFlags(0x100), hipErrorInvalidValue);
  SEE(hipGetDeviceFlags(nullptr), hipErrorInvalidValue);
  CHECK(hipSetDevice(1));
  SEE(flags(), initial);
}

CASE(cache_preferences_are_taken_as_hints) {
  SEE(hipDeviceSetCacheConfig(hipFuncCachePreferShared), hipSuccess);
  SEE(RESULT(hipFuncCache_t, hipDeviceGetCacheConfig), hipFuncCachePreferNone);
  SEE(hipDeviceSetSharedMemConfig(hipSharedMemBankSizeEightByte), hipSuccess);
  SEE(RESULT(hipSharedMemConfig, hipDeviceGetSharedMemConfig), hipSharedMemBankSizeFourByte);
}

CASE_ON("*+*", reset_frees_what_one_device_holds) {
  auto free_gib = [] {
    size_t free, total;
    CHECK(hipMemGetInfo(&free, &total));
    return (free + (1 << 29)) >> 30;
  };
  CHECK(hipSetDevice(1));
  DeviceArray<int> kept(Ints{5});
  hipStream_t kept_stream = new_stream();

  CHECK(hipSetDevice(0));
  SEE(device_works(), true);
  const size_t before = free_gib();
  void* memory = RESULT(void*, hipMalloc, 4ull << 30);
  SEE(free_gib(), before - 4);
  hipStream_t stream = new_stream();
  store<<<1, 1, 0, stream>>>(static_cast<int*>(memory), 1);
  // AMD's reset hangs if work is in flight.
  if (on_amd) CHECK(hipStreamSynchronize(stream));
  CHECK(hipSetDeviceFlags(hipDeviceScheduleBlockingSync));

  SEE(hipDeviceReset(), hipSuccess);
  SEE(free_gib(), before);
  SEE(hipFree(memory), hipErrorInvalidValue);
  SEE(RESULT(unsigned, hipGetDeviceFlags) == hipDeviceScheduleBlockingSync, false);
  SEE(device_works(), true);

  CHECK(hipSetDevice(1));
  SEE(kept.read(), Ints{5});
  SEE(device_works(kept_stream), true);
  not_on_amd("it crashes on a stream that the reset destroyed");
  SEE(hipStreamQuery(stream), hipErrorInvalidHandle);
}

// ---- Errors

// B5
CASE(one_set_of_errors_serves_both_interfaces) {
  SEE(int(hipErrorOutOfMemory), int(hipErrorMemoryAllocation));
  SEE(hipGetErrorName(hipErrorOutOfMemory), "hipErrorOutOfMemory");
  SEE(hipGetErrorName(hipError_t(12345)), "hipErrorUnknown");
  SEE(hipGetErrorString(hipErrorOutOfMemory), "out of memory");
  const char* name = nullptr;
  SEE(hipDrvGetErrorName(hipErrorOutOfMemory, &name), hipSuccess);
  SEE(name, "hipErrorOutOfMemory");
  SEE(hipDrvGetErrorString(hipErrorOutOfMemory, &name), hipSuccess);
  SEE(name, "out of memory");
  SEE(hipDrvGetErrorName(hipError_t(12345), &name), hipErrorInvalidValue);
}

// ---- An idle process

// Whether the whole process uses under 1% of a CPU, once it has had a moment to settle.
bool is_idle() {
  usleep(200'000);
  const clock_t start = clock();
  usleep(500'000);
  return clock() - start < CLOCKS_PER_SEC / 200;
}

bool is_idle_waiting_for_a_long_kernel(hipStream_t stream) {
  Gate gate(stream);
  std::thread waiter([&] { CHECK(hipStreamSynchronize(stream)); });
  const bool idle = is_idle();
  gate.open();
  waiter.join();
  return idle;
}

// U1
CASE_ON("*+*", idle_and_waiting_processes_use_no_cpu) {
  for (int device : {0, 1}) {
    CHECK(hipSetDevice(device));
    SEE(device_works(), true);
  }
  SEE(is_idle(), true);
  SEE(is_idle_waiting_for_a_long_kernel(nullptr), true);
}

// U1
CASE_ON("*+*", waiting_uses_no_cpu_when_the_driver_has_no_events_left) {
  SEE(device_works(), true);
  refuse_ioctl(create_event, ENOSPC);
  CHECK(hipSetDevice(1));
  SEE(is_idle_waiting_for_a_long_kernel(new_stream()), ours_or_amds(true, false));
}

// ---- A second runtime. The driver serves one for the life of a process (K2).

const char *const rocr = "libhsa-runtime64.so.1", *const our_hip_6 = "libamdhip64.so.6";

// Calls a function that returns 0 for success, in a library of another runtime.
template <typename... Arguments>
int call(const char* soname, const char* function, Arguments... arguments) {
  void* library = dlopen(soname, RTLD_NOW | RTLD_LOCAL);
  EXPECT(library != nullptr);
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(library, function))(arguments...);
}

void fail_as_the_second_runtime() {
  void* memory;
  says({"another GPU runtime", "ROCr"}, [&] { SEE(hipMalloc(&memory, 1), hipErrorNotInitialized); });
  SEE(hipMalloc(&memory, 1), hipErrorNotInitialized);
  store<<<1, 1>>>(nullptr, 0);
  SEE(hipGetLastError(), hipErrorNotInitialized);
}

SCENE(starts_after_rocr) {
  SEE(call(rocr, "hsa_init"), 0);
  fail_as_the_second_runtime();
  SEE(call(rocr, "hsa_shut_down"), 0);
}

SCENE(starts_before_rocr) {
  SEE(device_works(), true);
  SEE(call(rocr, "hsa_init") != 0, true);
  SEE(device_works(), true);
  SEE(device_works(new_stream()), true);
}

SCENE(counts_devices_before_rocr_starts) {
  SEE(device_count(), 1);
  starts_after_rocr();
}

SCENE(starts_after_hip_6) {
  void* memory;
  SEE(call(our_hip_6, "hipMalloc", &memory, size_t(1)), 0);
  fail_as_the_second_runtime();
  SEE(call(our_hip_6, "hipFree", memory), 0);
}
