// Loading code: the program's own, modules, libraries and shared objects, and their variables.
//
// The variables KERNELS, KERNELS_GENERIC and KERNELS_<target> name builds of kernels.hip, and
// PLUGIN one of plugin.hip.

#include "process.h"

#include <dlfcn.h>
#include <fcntl.h>

#include <set>
#include <utility>

hipModule_t load(const char* path = getenv("KERNELS")) { return RESULT(hipModule_t, hipModuleLoad, path); }

hipFunction_t function(hipModule_t module, const char* name) {
  return RESULT(hipFunction_t, hipModuleGetFunction, module, name);
}

template <typename... Arguments>
hipError_t run(hipFunction_t kernel, Arguments... values) {
  void* arguments[] = {&values..., nullptr};
  const hipError_t launched = hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr);
  CHECK(hipDeviceSynchronize());
  return launched;
}

int total_of(hipModule_t module) {
  size_t bytes;
  hipDeviceptr_t address = RESULT(hipDeviceptr_t, hipModuleGetGlobal, &bytes, module, "total");
  EXPECT_EQ(bytes, sizeof(int));
  return RESULT(int, hipMemcpyDtoH, address, bytes);
}

// ---- The program's own code

__device__ int constructions;
__device__ __attribute__((constructor)) void construct() { constructions++; }

__global__ void read_constructions(int* count) { *count = constructions; }

// It takes enough memory to show when the code is loaded.
__device__ char ballast[4 << 20];

bool first_use_loads_the_code() {
  // Whatever any load needs is set up by this one.
  load();
  size_t before, after, total;
  CHECK(hipMemGetInfo(&before, &total));
  RESULT(void*, hipGetSymbolAddress, HIP_SYMBOL(ballast));
  CHECK(hipMemGetInfo(&after, &total));
  return before - after >= sizeof ballast;
}

// B8
CASE(code_loads_at_its_first_use) { SEE(first_use_loads_the_code(), true); }

// B8
CASE(code_loads_at_once_if_deferral_is_off) {
  restart_with("HIP_ENABLE_DEFERRED_LOADING", "0");
  SEE(first_use_loads_the_code(), false);
  SEE(device_works(), true);
}

// B8
CASE_ON("*+*", racing_threads_find_code_loaded_and_constructed_once) {
  const int threads = 8;
  int* counts = host_array(threads);
  std::atomic<int> ready = 0;
  in_threads(threads, [&](int thread) {
    CHECK(hipSetDevice(thread % 2));
    hipStream_t stream = new_stream();
    for (ready++; ready < threads;) std::this_thread::yield();
    read_constructions<<<1, 1, 0, stream>>>(counts + thread);
    CHECK(hipGetLastError());
    CHECK(hipStreamSynchronize(stream));
  });
  SEE(Ints(counts, counts + threads), Ints(threads, 1));
}

__device__ int global = 4;
__global__ void double_global() { global *= 2; }

CASE_ON("*+*", each_device_has_its_own_globals) {
  auto value = [] { return RESULT(int, hipMemcpyFromSymbol, HIP_SYMBOL(global), sizeof global); };
  double_global<<<1, 1>>>();
  SEE(value(), 8);
  CHECK(hipSetDevice(1));
  SEE(value(), 4);
}

// ---- Modules

// B9
CASE(exact_code_is_preferred_to_generic) {
  int* exact = host_array();
  CHECK(run(function(load(), "built_for_exact_target"), exact));
  SEE(*exact, 1);
  CHECK(run(function(load(getenv("KERNELS_GENERIC")), "built_for_exact_target"), exact));
  SEE(*exact, 0);
}

// B11
CASE(bundles_and_bare_objects_load_from_files_and_memory) {
  for (const char* path : {getenv("KERNELS"), getenv(("KERNELS_" + target()).c_str())}) {
    const std::vector<char> image = read_file(path);
    for (hipModule_t module : {load(path), RESULT(hipModule_t, hipModuleLoadData, image.data()),
                               RESULT(hipModule_t, hipModuleLoadDataEx, image.data(), 0, nullptr, nullptr)}) {
      CHECK(run(function(module, "add"), 5));
      SEE(total_of(module), 15);
      SEE(hipModuleUnload(module), hipSuccess);
    }
  }
}

// B11
CASE(bad_modules_are_refused) {
  hipModule_t module;
  const std::string empty = "/proc/self/fd/" + std::to_string(memfd_create("empty", 0));
  const char prose[4096] = "not a code object";
  SEE(hipModuleLoad(&module, "/no/such/file"), hipErrorFileNotFound);
  SEE(hipModuleLoad(&module, empty.c_str()), hipErrorInvalidImage);
  SEE(hipModuleLoadData(&module, prose), hipErrorInvalidImage);
  SEE(hipModuleLoad(&module, nullptr), hipErrorInvalidValue);
  SEE(hipModuleUnload(nullptr), hipErrorInvalidHandle);
  module = load();
  SEE(hipModuleUnload(module), hipSuccess);
  SEE(hipModuleUnload(module), hipErrorNotFound);
}

CASE(a_file_that_has_no_end_is_refused) {
  hipModule_t module;
  int ends[2];
  EXPECT_EQ(pipe(ends), 0);
  const int huge = memfd_create("huge", 0);
  EXPECT_EQ(ftruncate(huge, 17l << 30), 0);
  for (const int fd : {ends[0], huge, open("/dev/zero", O_RDONLY)}) {
    const std::string path = "/proc/self/fd/" + std::to_string(fd);
    says({"regular file"}, [&] { SEE(hipModuleLoad(&module, path.c_str()), hipErrorInvalidImage); });
  }
}

// rocBLAS finds each of its kernels by asking one module after another.
CASE(a_missing_kernel_is_worth_a_message_only_in_the_sole_module) {
  hipFunction_t found;
  hipModule_t module = load();
  says({"misspelt"}, [&] { SEE(hipModuleGetFunction(&found, module, "misspelt"), hipErrorNotFound); });
  load();
  hipError_t result;
  const std::string said = written_to(stderr, [&] { result = hipModuleGetFunction(&found, module, "elsewhere"); });
  SEE(result, hipErrorNotFound);
  SEE(said, "");
}

// B12
CASE(kernels_and_globals_are_found_by_their_whole_names) {
  hipModule_t module = load();
  const char* name = hipKernelNameRef(function(module, "add"));
  SEE(hipKernelNameRef(function(module, "add_one")), "add_one");
  SEE(name, "add");
  SEE(hipKernelNameRefByPtr(ADDRESS(store), nullptr), "_Z5storePii");
  SEE(RESULT(unsigned, hipModuleGetFunctionCount, module), 3);

  hipFunction_t found;
  SEE(hipModuleGetFunction(&found, module, "ad"), hipErrorNotFound);
  SEE(hipModuleGetFunction(&found, module, "total"), hipErrorNotFound);
  SEE(hipModuleGetFunction(&found, module, ""), hipErrorInvalidValue);
  SEE(hipModuleGetFunction(&found, module, nullptr), hipErrorInvalidValue);
  SEE(hipModuleGetFunction(nullptr, module, "add"), hipErrorInvalidValue);
  hipDeviceptr_t address;
  size_t bytes;
  SEE(hipModuleGetGlobal(&address, &bytes, module, "tot"), hipErrorNotFound);
}

CASE(a_module_may_be_unloaded_with_its_kernel_queued) {
  int* exact = host_array();
  hipModule_t module = load();
  void* arguments[] = {&exact};
  Gate gate(nullptr);
  CHECK(hipModuleLaunchKernel(function(module, "built_for_exact_target"), 1, 1, 1, 1, 1, 1, 0,
                              nullptr, arguments, nullptr));
  std::thread opener([&] { let_work_run(), gate.open(); });
  SEE(hipModuleUnload(module), hipSuccess);
  opener.join();
  SEE(hipDeviceSynchronize(), hipSuccess);
  SEE(*exact, 1);
}

// ---- Libraries and kernel handles

CASE(libraries_give_handles_to_their_kernels) {
  const std::vector<char> image = read_file(getenv("KERNELS"));
  int* exact = host_array();
  hipJitOption* no_options = nullptr;
  for (hipLibrary_t library :
       {RESULT(hipLibrary_t, hipLibraryLoadData, image.data(), no_options, nullptr, 0, nullptr, nullptr, 0),
        RESULT(hipLibrary_t, hipLibraryLoadFromFile, getenv("KERNELS"), no_options, nullptr, 0, nullptr, nullptr, 0)}) {
    hipKernel_t kernel = RESULT(hipKernel_t, hipLibraryGetKernel, library, "built_for_exact_target");
    SEE(RESULT(const char*, hipKernelGetName, kernel), "built_for_exact_target");
    SEE(RESULT(hipLibrary_t, hipKernelGetLibrary, kernel) == library, true);

    *exact = 0;
    SEE(run(reinterpret_cast<hipFunction_t>(kernel), exact), hipSuccess);
    SEE(*exact, 1);
    *exact = 0;
    void* arguments[] = {&exact};
    SEE(hipLaunchKernel(kernel, 1, 1, arguments, 0, nullptr), hipSuccess);
    CHECK(hipDeviceSynchronize());
    SEE(*exact, 1);

    SEE(RESULT(unsigned, hipLibraryGetKernelCount, library), 3);
    hipKernel_t all[3];
    CHECK(hipLibraryEnumerateKernels(all, 3, library));
    std::set<std::string> names;
    for (hipKernel_t each : all) names.insert(RESULT(const char*, hipKernelGetName, each));
    SEE(std::vector(names.begin(), names.end()),
        std::vector<std::string>{"add", "add_one", "built_for_exact_target"});

    SEE(hipLibraryGetKernel(&kernel, library, "ad"), hipErrorNotFound);
    SEE(hipLibraryUnload(library), hipSuccess);
  }
  SEE(hipLibraryUnload(nullptr), hipErrorInvalidHandle);
}

// ---- Shared objects

class Plugin {
 public:
  Plugin() : library_(dlopen(getenv("PLUGIN"), RTLD_LAZY)) { EXPECT(library_ != nullptr); }
  ~Plugin() {
    dlclose(library_);
    EXPECT(dlopen(getenv("PLUGIN"), RTLD_LAZY | RTLD_NOLOAD) == nullptr);
  }
  void launch(int* count) const { reinterpret_cast<void (*)(int*)>(dlsym(library_, "launch"))(count); }
  void* kernel() const { return reinterpret_cast<void* (*)()>(dlsym(library_, "kernel"))(); }

 private:
  void* library_;
};

CASE(a_shared_object_starts_afresh_each_time_that_it_is_loaded) {
  { Plugin never_used; }
  int* count = host_array();
  void* kernel;
  for (int launches : {3, 1, 2}) {
    {
      Plugin plugin;
      kernel = plugin.kernel();
      for (int i = 0; i < launches; i++) plugin.launch(count);
      SEE(hipGetLastError(), hipSuccess);
    }
    SEE(hipDeviceSynchronize(), hipSuccess);
    SEE(*count, launches);
  }
  SEE(device_works(), true);
  not_on_amd("it takes an unknown kernel's address for a handle, and crashes");
  void* arguments[] = {&count};
  SEE(hipLaunchKernel(kernel, 1, 1, arguments, 0, nullptr), hipErrorInvalidDeviceFunction);
}

// B27
CASE_ON("*+*", every_launch_form_finds_a_kernel_that_is_not_loaded_yet) {
  int* counts[] = {host_array(), host_array()};
  void* arguments[] = {&counts[0], &counts[1]};
  auto streams = tabulate(2, [](int device) { CHECK(hipSetDevice(device)); return new_stream(); });
  auto take_counts = [&] {
    for (hipStream_t stream : streams) CHECK(hipStreamSynchronize(stream));
    return Ints{std::exchange(*counts[0], 0), std::exchange(*counts[1], 0)};
  };
  using LaunchOnEach = hipError_t (*)(hipLaunchParams*, int, unsigned);
  const LaunchOnEach forms[] = {hipExtLaunchMultiKernelMultiDevice, hipLaunchCooperativeKernelMultiDevice};
  for (LaunchOnEach launch : forms) {
    Plugin plugin;
    auto launches = tabulate(2, [&](int device) {
      return hipLaunchParams{plugin.kernel(), 1, 1, &arguments[device], 0, streams[device]};
    });
    SEE(launch(launches.data(), 2, 0), hipSuccess);
    SEE(take_counts(), Ints{1, 1});
  }
  Plugin plugin;
  SEE(hipLaunchCooperativeKernel(plugin.kernel(), 1, 1, &arguments[1], 0, streams[1]), hipSuccess);
  SEE(take_counts(), Ints{0, 1});
}
