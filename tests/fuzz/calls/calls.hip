// Makes a random sequence of HIP calls. Usage: calls SEED COUNT CODE_OBJECT
//
// No call may crash, hang, panic, fault the GPU or accept a handle that is stale or of another kind,
// and afterwards every GPU must work. It prints how often each function was tried, and succeeded.
// Run it under `bellpull sim --no-exec`, since its kernels are given nonsense.

#pragma clang diagnostic ignored "-Wdeprecated-declarations"

#include <utility>

#include "structs.h"

#ifndef __HIP_DEVICE_COMPILE__

#include <dlfcn.h>
#include <hip/hip_deprecated.h>
#include <hip/hip_gl_interop.h>
#include <sys/resource.h>

// It names each function's type, which a name with C++ overloads does not.
#include <hip/amd_detail/hip_api_trace.hpp>
using t_hipChooseDeviceR0600 = t_hipChooseDevice;

#include <fstream>
#include <tuple>

// Stands for an argument that is drawn by its type.
constexpr struct Any {
} _;

template <typename Parameter, size_t Index, typename Given>
Parameter argument(const Given& given) {
  if constexpr (Index >= std::tuple_size_v<Given>) {
    return argument<Parameter, 0>(std::tuple(_));
  } else if constexpr (std::is_same_v<std::tuple_element_t<Index, Given>, Any>) {
    Parameter value{};
    draw(value);
    return value;
  } else {
    current.wants_count = false;
    return (Parameter)std::get<Index>(given);
  }
}

template <typename... Parameters, typename Given, size_t... Index>
hipError_t invoke(hipError_t (*function)(Parameters...), Given given, std::index_sequence<Index...>) {
  // Braces fix the order.
  return std::apply(function, std::tuple<Parameters...>{argument<Parameters, Index>(given)...});
}

template <typename... Parameters, typename... Given>
hipError_t invoke(hipError_t (*function)(Parameters...), Given... given) {
  return invoke(function, std::tuple(given...), std::index_sequence_for<Parameters...>());
}

struct Function {
  const char* name;
  hipError_t (*call)(void* address);
  unsigned tried, succeeded;
};

// A function, and any of its first arguments that their types do not describe.
#define F(name, ...) {#name, [](void* address) { return invoke(t_##name(address), ##__VA_ARGS__); }},

#include "functions.h"

// Returns whether it succeeded.
bool call(Function& function) {
  current = {function.name, chance(25)};
  void* address = dlsym(RTLD_DEFAULT, function.name);
  REQUIRE(address, "there is no %s", function.name);
  // A pointer from a captured allocation is told by its stream, so that must be the one that is named.
  if (chance(10) && !current.is("alloc")) address = dlsym(RTLD_DEFAULT, (current.name + "_spt").c_str()) ?: address;
  may_be_capturing |= current.is("BeginCapture");

  const hipError_t result = function.call(address);
  function.tried++;
  REQUIRE(result != hipErrorIllegalAddress, "a GPU has faulted, by %s", function.name);
  if (result == hipSuccess) {
    REQUIRE(!current.has_bad_handle, "%s took it", function.name);
    function.succeeded++;
    for (const auto& action : std::exchange(current.on_success, {})) action();
  }
  std::memset(room + sizeof room - room_used, 0xab, room_used);
  room_used = 0;
  return result == hipSuccess;
}

// Most mistakes are refused early, so a call that fails is often tried with other arguments.
int persist(Function& function) {
  int calls = 1;
  while (!call(function) && chance(75)) calls++;
  return calls;
}

void expect_every_gpu_to_work() {
  add(hipStreamPerThread);
  int count = 0;
  REQUIRE(hipGetDeviceCount(&count) == hipSuccess, "the runtime has stopped");
  for (int device = 0; device < count; device++) {
    hipGraph_t graph;
    (void)hipSetDevice(device);
    for (hipStream_t stream : live<hipStream_t>) (void)hipStreamEndCapture(stream, &graph);
  }
  REQUIRE(all_is_idle(), "a GPU cannot be waited for");
  for (int device = 0; device < count; device++) {
    int *memory, word = 0;
    const bool works = hipSetDevice(device) == hipSuccess && hipMalloc(&memory, 4) == hipSuccess &&
                       hipMemset(memory, 7, 4) == hipSuccess &&
                       hipMemcpy(&word, memory, 4, hipMemcpyDefault) == hipSuccess;
    // Memory may have run out.
    REQUIRE(works ? word == 0x07070707 : hipGetLastError() == hipErrorOutOfMemory, "device %d", device);
  }
}

int main(int argc, char** argv) {
  REQUIRE(argc == 4, "usage: calls SEED COUNT CODE_OBJECT");
  const rlimit seconds = {30, 30}, bytes = {4ul << 30, 4ul << 30};
  REQUIRE(!setrlimit(RLIMIT_CPU, &seconds) && !setrlimit(RLIMIT_DATA, &bytes), "no caps");
  random_state = std::stoull(argv[1]);
  std::ifstream file(argv[3], std::ios::binary);
  code_object.assign(std::istreambuf_iterator<char>(file), {});

  // Each sequence keeps to a few families, so that their calls meet.
  std::vector<Function*> chosen;
  for (auto& family : families) {
    if (!chance(family.percent)) continue;
    for (size_t copies = 1 + 24 / family.functions.size(); copies; copies--) {
      for (Function& function : family.functions) chosen.push_back(&function);
    }
  }
  for (int turn = 0; turn < 3; turn++) {
    for (Function& function : families[0].functions) persist(function);
  }
  for (int left = std::stoi(argv[2]); left > 0;) left -= persist(*chosen[below(chosen.size())]);
  expect_every_gpu_to_work();

  for (const auto& family : families) {
    for (const Function& it : family.functions) std::printf("%s %u %u\n", it.name, it.tried, it.succeeded);
  }
}

#endif
