// Programs for tools to watch (B56 to B58). shipped/tools sets the stage for each.
#include "case.h"

#include <hip/hip_ext.h>

#include <hip/amd_detail/hip_prof_str.h>

#include <hip/amd_detail/hip_api_trace.hpp>

#include <cstring>

// ---- B56. Each call stands for one way of passing arguments, and must still work.

SCENE(makes_calls_to_log) {
  int* word = RESULT(int*, hipMalloc, 4096);
  std::printf("word=%p\n", word);
  store<<<dim3(1, 2, 3), 4, 16>>>(word, 7);
  int value = 0;
  CHECK(hipMemcpy(&value, word, 4, hipMemcpyDeviceToHost));
  SEE(value, 7);

  CHECK(hipMemset3D(make_hipPitchedPtr(word, 64, 16, 2), 1, make_hipExtent(16, 2, 3)));
  CHECK(hipMemcpy_spt(&value, word + 16 * 5, 4, hipMemcpyDefault));
  SEE(value, 0x01010101);

  hipFunction_t function = RESULT(hipFunction_t, hipGetFuncBySymbol, ADDRESS(store));
  value = 9;
  void* arguments[] = {&word, &value};
  CHECK(hipExtModuleLaunchKernel(function, 2, 1, 1, 2, 1, 1, 0, nullptr, arguments, nullptr, nullptr,
                                 nullptr, hipExtAnyOrderLaunch));
  SEE(RESULT(int, hipMemcpyDtoH, word, 4), 9);

  SEE(hipCreateChannelDesc(8, 16, 0, 32, hipChannelFormatKindFloat).w, 32);
  textureReference reference{};
  CHECK(hipTexRefSetMipmapLevelClamp(&reference, 0.5f, 2.25f));
  SEE(reference.maxMipmapLevelClamp, 2.25f);

  hipModule_t module;
  SEE(hipModuleLoad(&module, nullptr), hipErrorInvalidValue);
  SEE(hipModuleLoad(&module, "no\n\"such\"\033[2J"), hipErrorFileNotFound);
  SEE(hipGetLastError(), hipErrorFileNotFound);
  hipLaunchParams none{};
  SEE(hipExtLaunchMultiKernelMultiDevice(&none, 0, 3), hipErrorInvalidValue);
}

// ---- B57 and B58: a profiler, as rocprofiler-sdk is to rocprofiler-register.

HipDispatchTable original;
HipCompilerDispatchTable original_compiler;
int tables, mallocs, launches, binaries, configurations;
uint64_t table_version;

extern "C" int rocprofiler_set_api_table(const char* name, uint64_t version, uint64_t, void** list,
                                         uint64_t count) {
  EXPECT_EQ(count, 1u);
  tables++, table_version = version;
  // A profiler may call HIP while it starts.
  EXPECT(std::strcmp(hipApiName(HIP_API_ID_hipMalloc), "hipMalloc") == 0);
  if (std::strcmp(name, "hip") == 0) {
    auto& table = *static_cast<HipDispatchTable*>(list[0]);
    original = table;
    table.hipMalloc_fn = [](void** to, size_t bytes) {
      return mallocs++, original.hipMalloc_fn(to, bytes);
    };
    table.hipLaunchKernel_fn = [](auto... all) {
      return launches++, original.hipLaunchKernel_fn(all...);
    };
  } else {
    EXPECT(std::strcmp(name, "hip_compiler") == 0);
    auto& table = *static_cast<HipCompilerDispatchTable*>(list[0]);
    original_compiler = table;
    table.__hipRegisterFatBinary_fn = [](const void* data) {
      return binaries++, original_compiler.__hipRegisterFatBinary_fn(data);
    };
    table.__hipPushCallConfiguration_fn = [](auto... all) {
      return configurations++, original_compiler.__hipPushCallConfiguration_fn(all...);
    };
  }
  return 0;
}

// Stands in for rocprofiler-register, in a build that exports it.
extern "C" int rocprofiler_register_library_api_table(const char* name, uint32_t (*import)(),
                                                      uint32_t version, void** list, uint64_t count,
                                                      uint64_t*) {
  EXPECT_EQ(import(), version);
  return rocprofiler_set_api_table(name, version, 0, list, count);
}

SCENE(a_profiler_wraps_the_tables) {
  SEE(tables, 2);
  SEE(table_version / 100, 100 * HIP_VERSION_MAJOR + HIP_VERSION_MINOR);
  SEE(original.size, sizeof original);
  SEE(original_compiler.size, sizeof original_compiler);
  const auto* slots = reinterpret_cast<void* const*>(&original);
  SEE(std::count(slots, slots + sizeof original / 8, nullptr), 0);

  // The call that found the profiler is the first that it sees.
  SEE(binaries, 1);
  SEE(device_works(), true);
  SEE(Ints({mallocs, configurations, launches}), Ints({1, 1, 1}));

  // The slot that bears the old name has the new layout.
  hipDeviceProp_t wanted{};
  SEE(RESULT(int, original.hipChooseDevice_fn, &wanted), 0);
}

// ---- B58: a tracer, as roctracer is.

struct TraceData {
  hip_api_data_t api;
  uint64_t enter_timestamp, phase_data;
  void (*enter)(hip_api_id_t, TraceData*);
  void (*exit)(hip_api_id_t, TraceData*);
};

extern "C" void hipRegisterTracerCallback(int (*)(uint32_t, uint32_t, void*));

std::vector<std::string> phases;
std::map<hip_api_id_t, hip_api_data_t> calls;

// activity_record_t of roctracer's prof_protocol.h.
struct Activity {
  uint32_t domain, kind, operation;
  uint64_t correlation_id, begin_ns, end_ns;
  int device;
  uint64_t queue;
  union {
    size_t bytes;
    const char* kernel;
  };
};

extern "C" const char* hipGetCmdName(unsigned);

std::vector<std::string> work;
Activity last_kernel;

int hear_of_work(uint32_t operation, const Activity* record) {
  if (!record) return 0;
  const std::string detail = operation == 0 ? record->kernel : std::to_string(record->bytes);
  work.push_back(hipGetCmdName(record->kind) + (" " + detail));
  if (operation == 0) last_kernel = *record;
  return 0;
}

int tracer(uint32_t domain, uint32_t operation, void* pointer) {
  if (domain == 2) return hear_of_work(operation, static_cast<Activity*>(pointer));
  if (domain != 3 || operation == HIP_API_ID_hipGetLastError) return -1;
  static uint64_t correlation;
  auto& data = *static_cast<TraceData*>(pointer);
  data.api.correlation_id = ++correlation;
  data.enter = [](hip_api_id_t id, TraceData*) { phases.push_back(hipApiName(id)); };
  data.exit = [](hip_api_id_t id, TraceData* data) {
    phases.push_back("exit");
    auto& malloc = data->api.args.hipMalloc;
    if (id == HIP_API_ID_hipMalloc) malloc.ptr__val = *malloc.ptr;
    calls.insert_or_assign(id, data->api);
  };
  return 0;
}

SCENE(a_tracer_hears_of_calls) {
  hipStream_t stream = new_stream();
  hipRegisterTracerCallback(tracer);
  int* word = RESULT(int*, hipMalloc, 4096);
  CHECK(hipGetLastError());
  CHECK(hipStreamQuery_spt(nullptr));
  SEE(phases, std::vector<std::string>({"hipMalloc", "exit", "hipStreamQuery", "exit"}));
  const auto& malloc = calls.at(HIP_API_ID_hipMalloc).args.hipMalloc;
  SEE(malloc.ptr__val == word && malloc.size == 4096, true);

  store<<<dim3(1, 2, 3), dim3(4, 5, 6), 16, stream>>>(word, 7);
  const auto& launch = calls.at(HIP_API_ID_hipLaunchKernel).args.hipLaunchKernel;
  SEE(launch.function_address == ADDRESS(store) && launch.stream == stream, true);
  SEE(Ints({int(launch.numBlocks.z), int(launch.dimBlocks.y), int(launch.sharedMemBytes)}),
      Ints({3, 5, 16}));
  SEE(calls.count(HIP_API_ID___hipPushCallConfiguration), 1);
  CHECK(hipStreamSynchronize(stream));

  // Tracers print their records long after the call.
  char path[] = "missing";
  hipModule_t module;
  SEE(hipModuleLoad(&module, path), hipErrorFileNotFound);
  path[0] = 0;
  SEE(calls.at(HIP_API_ID_hipModuleLoad).args.hipModuleLoad.fname, "missing");
  SEE(hipModuleLoad(&module, nullptr), hipErrorInvalidValue);

  hipRegisterTracerCallback(nullptr);
  phases.clear();
  SEE(device_works(), true);
  SEE(phases.size(), 0);
}

uint64_t now_ns() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000ull + now.tv_nsec;
}

void trace_a_fill_a_kernel_and_a_copy() {
  hipRegisterTracerCallback(tracer);
  const uint64_t before = now_ns();
  SEE(device_works(), true);
  SEE(work, std::vector<std::string>(
                {"FillBuffer 4", "KernelExecution _Z5storePii", "CopyDeviceToHost 4"}));
  SEE(last_kernel.correlation_id, calls.at(HIP_API_ID_hipLaunchKernel).correlation_id);
  SEE(before < last_kernel.begin_ns && last_kernel.begin_ns < last_kernel.end_ns, true);
  SEE(last_kernel.end_ns < now_ns(), true);
}

SCENE(a_tracer_hears_of_work) {
  SEE(RESULT(int, hipGetDeviceCount), 1);
  trace_a_fill_a_kernel_and_a_copy();
}

SCENE(a_late_tracer_hears_of_work) {
  SEE(device_works(), true);
  trace_a_fill_a_kernel_and_a_copy();
}

SCENE(a_late_tracer_is_told_what_it_misses) {
  SEE(device_works(), true);
  says({"BELLPULL_TRACER=1"}, [] { hipRegisterTracerCallback(tracer); });
  SEE(device_works() && work.empty() && !phases.empty(), true);
}
