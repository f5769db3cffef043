// Every call that waits, each in a thread of its own, all ended by one failure.
#pragma once

#include "scenarios.h"

#include <functional>
#include <future>

__global__ void trap() { __builtin_trap(); }

inline hipStream_t new_stream() { return MAKE(hipStream_t, hipStreamCreateWithFlags, hipStreamNonBlocking); }

struct Wait {
  const char* name;
  std::function<hipError_t()> call;
};

#define WAIT(call) Wait{#call, [=] { return call; }}

template <typename F>
hipError_t until_refused(F call) {
  hipError_t error;
  while ((error = call()) == hipSuccess) {}
  return error;
}

// All that is made here is left for the end of the process, which must not wait for it either.
inline std::vector<Wait> waits_that_never_end() {
  const auto buffer = [] { return MAKE(char*, hipMalloc, 8 << 20); };
  char *const source = buffer(), *const freed = buffer(), *const pageable = new char[8 << 20]();
  void* const pinned = MAKE(void*, hipHostMalloc, 4, 0);
  void* const managed = MAKE(void*, hipMallocManaged, 4);
  void* const imported = MAKE(void*, hipIpcOpenMemHandle, exports.memory, hipIpcMemLazyEnablePeerAccess);
  const auto module = MAKE(hipModule_t, hipModuleLoadData, code_object.data());
  const hipChannelFormatDesc format = hipCreateChannelDesc<int>();
  const auto array = MAKE(hipArray_t, hipMallocArray, &format, 2, 2);
  int* const registered = new int;
  TRY(hipHostRegister(registered, sizeof(int), 0));
  const auto graph = MAKE(hipGraph_t, hipGraphCreate, 0);
  const Addition addition{reinterpret_cast<int*>(source), 1};
  for (int nth = 0; nth < 100; nth++) MAKE(hipGraphNode_t, hipGraphAddKernelNode, graph, nullptr, 0, &addition.parameters);
  const auto executable = MAKE(hipGraphExec_t, hipGraphInstantiateWithFlags, graph, 0);
  TRY(hipMemset(source, 0, 4));
  TRY(hipDeviceSynchronize());

  const hipExternalSemaphoreHandleDesc description = timeline_description();
  const auto semaphore = MAKE(hipExternalSemaphore_t, hipImportExternalSemaphore, &description);
  const auto hold = [&](hipStream_t stream) {
    hipExternalSemaphoreWaitParams never{};
    never.params.fence.value = 1;
    TRY(hipWaitExternalSemaphoresAsync(&semaphore, &never, 1, stream));
    return stream;
  };
  const auto waiting_by = [&](hipSynchronizationPolicy policy) {
    hipStreamAttrValue value;
    value.syncPolicy = policy;
    const hipStream_t stream = hold(new_stream());
    TRY(hipStreamSetAttribute(stream, hipStreamAttributeSynchronizationPolicy, &value));
    return stream;
  };
  const hipStream_t stuck = hold(new_stream()), filled = hold(new_stream()), replayed = hold(new_stream());
  const hipStream_t spinning = waiting_by(hipSyncPolicySpin), yielding = waiting_by(hipSyncPolicyYield);
  hold(nullptr);
  const auto event = MAKE(hipEvent_t, hipEventCreate), busy = MAKE(hipEvent_t, hipEventCreate);
  const auto shared = MAKE(hipEvent_t, hipEventCreateWithFlags, hipEventInterprocess | hipEventDisableTiming);
  TRY(hipEventRecord(event, stuck));
  TRY(hipEventRecord(shared, stuck));
  auto* const status = new std::promise<hipError_t>;
  const auto tell = [](hipStream_t, hipError_t error, void* status) {
    static_cast<std::promise<hipError_t>*>(status)->set_value(error);
  };
  TRY(hipStreamAddCallback(stuck, tell, status, 0));

  return {
      WAIT(hipStreamSynchronize(stuck)),
      WAIT(hipStreamSynchronize(spinning)),
      WAIT(hipStreamSynchronize(yielding)),
      WAIT(hipEventSynchronize(event)),
      WAIT(hipEventSynchronize(shared)),
      WAIT(hipDeviceSynchronize()),
      WAIT(status->get_future().get()),
      WAIT(hipMemcpy(pageable, source, 8 << 20, hipMemcpyDefault)),
      WAIT(hipMemcpyAsync(source, pageable, 8 << 20, hipMemcpyDefault, stuck)),
      WAIT(hipFree(freed)),
      WAIT(hipFree(managed)),
      WAIT(hipHostFree(pinned)),
      WAIT(hipHostUnregister(registered)),
      WAIT(hipIpcCloseMemHandle(imported)),
      // These wait as they drop something, and leave the error to the next call.
      WAIT(((void)hipFreeArray(array), hipStreamQuery(stuck))),
      WAIT(((void)hipModuleUnload(module), hipStreamQuery(stuck))),
      // The second of each pair may be waiting for the first.
      WAIT(until_refused([=] { return hipEventRecord(busy, filled); })),
      WAIT(until_refused([=] { return hipEventRecord(busy, filled); })),
      WAIT(until_refused([=] { return hipGraphLaunch(executable, replayed); })),
      WAIT(until_refused([=] { return hipGraphLaunch(executable, replayed); })),
      WAIT(hipDeviceReset()),
  };
}

inline bool end_waits(const std::string& blow) {
  alarm(100);
  make_timeline();
  const hipStream_t stream = new_stream();
  launch(stream, add, MAKE(int*, hipMalloc, 4), 0);
  const std::vector<Wait> waits = waits_that_never_end();
  std::vector<std::future<hipError_t>> results;
  for (const Wait& wait : waits) results.push_back(std::async(std::launch::async, wait.call));
  usleep(200'000);
  bool passed = true;
  for (size_t nth = 0; nth < waits.size(); nth++) {
    if (results[nth].wait_for(std::chrono::seconds(0)) == std::future_status::timeout) continue;
    std::printf("%s did not wait\n", waits[nth].name);
    passed = false;
  }

  if (blow == "reset") control(Control::reset, 0);
  else if (blow == "trap") launch(stream, trap);
  else launch(stream, add, reinterpret_cast<int*>(0x12345000), 1);
  for (size_t nth = 0; nth < waits.size(); nth++) {
    std::printf("%s: ", waits[nth].name);
    const hipError_t error = results[nth].get();
    std::printf("%s\n", hipGetErrorName(error));
    passed &= error == (blow == "fault" ? hipErrorIllegalAddress : hipErrorLaunchFailure);
  }
  return passed;
}
