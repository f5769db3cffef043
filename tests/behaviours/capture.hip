// Stream capture: what is recorded, forks and joins, the three modes, and what ends a capture.

#include "graphs.h"

const hipStreamCaptureMode global = hipStreamCaptureModeGlobal,
                           local = hipStreamCaptureModeThreadLocal,
                           relaxed = hipStreamCaptureModeRelaxed, modes[] = {global, local, relaxed};
const int idle = hipStreamCaptureStatusNone, active = hipStreamCaptureStatusActive,
          invalid = hipStreamCaptureStatusInvalidated;

hipStream_t capturing(hipStreamCaptureMode mode = global, unsigned flags = hipStreamNonBlocking) {
  hipStream_t stream = new_stream(flags);
  CHECK(hipStreamBeginCapture(stream, mode));
  return stream;
}

hipGraph_t end(hipStream_t stream) {
  hipGraph_t graph;
  CHECK(hipStreamEndCapture(stream, &graph));
  return graph;
}

hipError_t try_to_end(hipStream_t stream) {
  hipGraph_t graph;
  return hipStreamEndCapture(stream, &graph);
}

int status(hipStream_t stream) {
  hipStreamCaptureStatus status;
  CHECK(hipStreamIsCapturing(stream, &status));
  return status;
}

void follow(hipStream_t later, hipStream_t earlier) {
  CHECK(hipStreamWaitEvent(later, recorded(earlier)));
}

hipError_t launch(hipStream_t stream, int* number, int digit) {
  Append call(number, digit);
  return hipLaunchKernel(call.func, 1, 1, call.kernelParams, 0, stream);
}

// The capture takes no more work and gives no graph, and then the stream is as good as new.
void see_invalidated(hipStream_t stream, int* number) {
  SEE(status(stream), invalid);
  SEE(launch(stream, number, 1), hipErrorStreamCaptureInvalidated);
  SEE(try_to_end(stream), hipErrorStreamCaptureInvalidated);
  if (!on_amd) SEE(device_works(stream), true);
}

// ---- What is recorded

CASE(work_is_recorded_and_not_run_in_every_mode) {
  int* number = host_array();
  DeviceArray<int> device(1);
  for (auto mode : modes) {
    hipStream_t stream = new_stream(hipStreamDefault);
    // The stream has a queue, so its launches would be steady ones.
    SEE(device_works(stream), true);
    *number = 0;
    CHECK(hipStreamBeginCapture(stream, mode));
    CHECK(hipMemsetD32Async(device, 1, 1, stream));
    append<<<1, 1, 0, stream>>>(device, 2);
    CHECK(hipMemcpyAsync(number, device, sizeof(int), hipMemcpyDeviceToHost, stream));
    CHECK(hipLaunchHostFunc(stream, [](void* number) { *static_cast<int*>(number) *= 2; }, number));
    hipGraph_t graph = end(stream);
    CHECK(hipDeviceSynchronize());
    SEE(*number, 0);
    SEE(kinds_of(graph), Ints{hipGraphNodeTypeMemset, hipGraphNodeTypeKernel,
                              hipGraphNodeTypeMemcpy, hipGraphNodeTypeHost});
    SEE(digits(instantiate(graph), number), 24);
  }
}

// B49
CASE(every_form_of_launch_is_recorded) {
  int* number = host_array();
  hipFunction_t function = RESULT(hipFunction_t, hipGetFuncBySymbol, ADDRESS(append));
  Append call(number, 1);
  hipStream_t stream = capturing();
  CHECK(hipLaunchCooperativeKernel(call.func, 1, 1, call.kernelParams, 0, stream));
  call.digit = 2;
  CHECK(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, call.kernelParams, nullptr));
  call.digit = 3;
  size_t bytes = sizeof number + sizeof call.digit;
  void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &call.number, HIP_LAUNCH_PARAM_BUFFER_SIZE,
                   &bytes, HIP_LAUNCH_PARAM_END};
  CHECK(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, extra));
  call.digit = 4;
  CHECK(hipExtLaunchKernel(call.func, 1, 1, call.kernelParams, 0, stream, nullptr, nullptr, 0));
  hipGraph_t graph = end(stream);
  SEE(*number, 0);
  SEE(digits(instantiate(graph), number), 1234);

  not_on_amd("its nodes do not say that they are cooperative");
  hipKernelNodeAttrValue value;
  CHECK(hipGraphKernelNodeGetAttribute(nodes_of(graph)[0], hipKernelNodeAttributeCooperative, &value));
  SEE(value.cooperative, 1);
}

CASE(words_and_external_events_become_nodes) {
  not_on_amd("it runs a write at once");
  int* number = host_array();
  hipStream_t other = new_stream();
  hipEvent_t start = RESULT(hipEvent_t, hipEventCreate), stop = RESULT(hipEvent_t, hipEventCreate);
  hipStream_t stream = capturing();
  CHECK(hipStreamWaitEvent(stream, start, hipEventWaitExternal));
  CHECK(hipStreamWriteValue32(stream, number, 4, 0));
  CHECK(launch(stream, number, 2));
  CHECK(hipEventRecordWithFlags(stop, stream, hipEventRecordExternal));
  hipGraph_t graph = end(stream);
  SEE(kinds_of(graph), Ints{hipGraphNodeTypeWaitEvent, hipGraphNodeTypeBatchMemOp,
                            hipGraphNodeTypeKernel, hipGraphNodeTypeEventRecord});
  Gate gate(other);
  CHECK(hipEventRecord(start, other));
  CHECK(hipGraphLaunch(instantiate(graph), stream));
  let_work_run();
  SEE(*number, 0);
  gate.open();
  CHECK(hipEventSynchronize(stop));
  SEE(*number, 42);
}

CASE(allocations_that_follow_a_free_reuse_its_memory) {
  const size_t bytes = 2 << 20;
  int* results = host_array(8);
  hipStream_t stream = capturing();
  for (int index = 0; index < 8; index++) {
    int* word = RESULT(int*, hipMallocAsync, bytes, stream);
    CHECK(hipMemsetD32Async(word, index, 1, stream));
    CHECK(launch(stream, word, 5));
    CHECK(hipMemcpyAsync(results + index, word, sizeof(int), hipMemcpyDeviceToHost, stream));
    CHECK(hipFreeAsync(word, stream));
  }
  run(instantiate(end(stream)));
  SEE(Ints(results, results + 8), Ints{5, 15, 25, 35, 45, 55, 65, 75});
  SEE(graph_memory(hipGraphMemAttrUsedMemHigh), bytes);
}

CASE(allocations_that_may_overlap_a_use_do_not) {
  hipStream_t forked = new_stream(), stream = capturing();
  void* first = RESULT(void*, hipMallocAsync, 4096, stream);
  follow(forked, stream);
  CHECK(hipFreeAsync(first, stream));
  void* beside = RESULT(void*, hipMallocAsync, 4096, forked);
  void* after = RESULT(void*, hipMallocAsync, 4096, stream);
  follow(stream, forked);
  hipGraph_t graph = end(stream);
  SEE(beside == first, false);
  SEE(after == first, ours_or_amds(true, false));
  not_on_amd("it reuses no address");
  const Nodes nodes = nodes_of(graph);
  SEE(hipGraphRemoveDependencies(graph, &nodes[1], &nodes[3], 1), hipErrorNotSupported);
}

// ---- Forks and joins

CASE(events_fork_and_join_streams) {
  int* numbers = host_array(2);
  hipStream_t left = new_stream(), right = new_stream(hipStreamDefault), stream = capturing();
  CHECK(launch(stream, numbers, 1));
  follow(left, stream);
  follow(right, left);
  SEE((Ints{status(left), status(right)}), Ints{active, active});
  CHECK(launch(left, numbers, 2));
  CHECK(launch(right, numbers + 1, 7));
  follow(left, right);
  follow(stream, left);
  CHECK(launch(stream, numbers, 3));
  SEE(try_to_end(left), hipErrorStreamCaptureUnmatched);
  hipGraph_t graph = end(stream);
  SEE((Ints{status(stream), status(left), status(right)}), Ints{idle, idle, idle});
  SEE(nodes_of(graph).size(), 4);
  SEE(count_edges(graph), 5);
  SEE(digits(instantiate(graph), numbers), 123);
  SEE(numbers[1], 7);
}

CASE(a_program_adds_nodes_of_its_own_during_a_capture) {
  int* number = host_array();
  hipStream_t stream = new_stream();
  hipGraph_t graph = chain(number, {1}), building;
  CHECK(hipStreamBeginCaptureToGraph(stream, graph, nodes_of(graph).data(), nullptr, 1, global));
  CHECK(launch(stream, number, 2));
  hipStreamCaptureStatus state;
  const Node* last;
  size_t count;
  CHECK(hipStreamGetCaptureInfo_v2(stream, &state, nullptr, &building, &last, &count));
  SEE(building == graph && count == 1, true);
  Node own = add_append(graph, {*last}, number, 3);
  CHECK(hipStreamUpdateCaptureDependencies(stream, &own, 1, hipStreamSetCaptureDependencies));
  CHECK(launch(stream, number, 4));
  if (!on_amd) SEE(hipGraphDestroy(graph), hipErrorIllegalState);
  SEE(end(stream) == graph, true);
  SEE(digits(instantiate(graph), number), 1234);
}

CASE(threads_capture_their_own_streams_side_by_side) {
  int* numbers = host_array(4);
  hipGraph_t graphs[4];
  in_threads(4, [&](int thread) {
    CHECK(hipStreamBeginCapture(hipStreamPerThread, local));
    for (int digit : {thread + 1, 5, 6}) CHECK(launch(hipStreamPerThread, numbers + thread, digit));
    graphs[thread] = end(hipStreamPerThread);
  });
  for (hipGraph_t graph : graphs) run(instantiate(graph));
  SEE(Ints(numbers, numbers + 4), Ints{156, 256, 356, 456});
}

// ---- What a capture forbids

// B47
CASE(a_callback_invalidates_a_capture) {
  int* number = host_array();
  const hipStreamCallback_t nothing = [](hipStream_t, hipError_t, void*) {};
  for (auto mode : modes) {
    hipStream_t stream = capturing(mode);
    SEE(hipStreamAddCallback(stream, nothing, nullptr, 0), hipErrorStreamCaptureUnsupported);
    see_invalidated(stream, number);
  }
  hipStream_t blocking = capturing(relaxed, hipStreamDefault);
  SEE(hipStreamAddCallback(nullptr, nothing, nullptr, 0), hipErrorStreamCaptureImplicit);
  see_invalidated(blocking, number);
}

// B48
CASE(the_modes_decide_who_may_allocate_or_unload) {
  int* number = host_array();
  const auto allocate = [] { void* pointer; return hipMalloc(&pointer, 4); };
  // A call that gets past the capture finds that there is no such module.
  const auto unload = [] {
    const hipError_t code = hipModuleUnload(nullptr);
    return code == hipErrorInvalidHandle ? hipSuccess : code;
  };
  const auto attempt = [&](hipError_t (*call)(), auto captured, auto own, bool is_same_thread) {
    hipStream_t stream = capturing(captured);
    hipError_t code;
    const auto call_in_mode = [&](int) {
      hipStreamCaptureMode mode = own;
      CHECK(hipThreadExchangeStreamCaptureMode(&mode));
      code = call();
      CHECK(hipThreadExchangeStreamCaptureMode(&mode));
    };
    is_same_thread ? call_in_mode(0) : in_threads(1, call_in_mode);
    const bool is_refused =
        is_same_thread ? own != relaxed && captured != relaxed : own == global && captured == global;
    SEE(code, is_refused ? hipErrorStreamCaptureUnsupported : hipSuccess);
    is_refused ? see_invalidated(stream, number) : void(end(stream));
  };
  for (auto captured : modes)
    for (auto own : modes)
      for (bool is_same_thread : {true, false}) {
        attempt(allocate, captured, own, is_same_thread);
        if (!on_amd) attempt(unload, captured, own, is_same_thread);
      }
}

// B49
CASE(a_waiting_copy_or_a_launch_on_several_devices_is_refused) {
  int* number = host_array();
  DeviceArray<int> device(1);
  hipStream_t stream = capturing(relaxed);
  SEE(hipMemcpyWithStream(number, device, sizeof(int), hipMemcpyDeviceToHost, stream),
      hipErrorStreamCaptureUnsupported);
  see_invalidated(stream, number);
  Append call(number, 1);
  hipLaunchParams part{call.func, 1, 1, call.kernelParams, 0, capturing(relaxed)};
  SEE(hipLaunchCooperativeKernelMultiDevice(&part, 1, 0), hipErrorStreamCaptureUnsupported);
  if (!on_amd) see_invalidated(part.stream, number);
}

CASE(the_host_cannot_wait_for_a_capture) {
  int* number = host_array();
  const auto see = [&](hipError_t (*wait)(hipStream_t), hipError_t code) {
    hipStream_t stream = capturing(relaxed);
    SEE(wait(stream), code);
    see_invalidated(stream, number);
  };
  see(hipStreamSynchronize, hipErrorStreamCaptureUnsupported);
  see(hipStreamQuery, hipErrorStreamCaptureUnsupported);
  see([](hipStream_t it) { return hipEventSynchronize(recorded(it)); }, hipErrorCapturedEvent);
  see([](hipStream_t it) { return hipEventQuery(recorded(it)); }, hipErrorCapturedEvent);
  see([](hipStream_t) { return hipDeviceSynchronize(); }, hipErrorStreamCaptureUnsupported);
}

CASE(only_a_blocking_capture_stops_the_null_stream) {
  int* number = host_array();
  DeviceArray<int> device(1);
  SEE(hipStreamBeginCapture(nullptr, global), hipErrorStreamCaptureUnsupported);
  hipStream_t stream = capturing();
  SEE(launch(nullptr, number, 1), hipSuccess);
  end(stream);
  CHECK(hipDeviceSynchronize());

  stream = capturing(global, hipStreamDefault);
  hipStreamCaptureStatus state;
  SEE(hipStreamIsCapturing(nullptr, &state), hipErrorStreamCaptureImplicit);
  SEE(status(stream), active);
  SEE(hipMemcpy(number, device, sizeof(int), hipMemcpyDeviceToHost), hipErrorStreamCaptureImplicit);
  see_invalidated(stream, number);
  SEE(*number, 1);
}

// ---- Bad input

CASE(an_unjoined_capture_is_refused_and_leaves_all_usable) {
  int* number = host_array();
  hipStream_t stream = new_stream(), forked = new_stream();
  hipGraph_t graph = chain(number, {1});
  CHECK(hipStreamBeginCaptureToGraph(stream, graph, nodes_of(graph).data(), nullptr, 1, global));
  follow(forked, stream);
  CHECK(launch(forked, number, 2));
  says({"forked"}, [&] { SEE(try_to_end(stream), hipErrorStreamCaptureUnjoined); });
  not_on_amd("its streams stay captured");
  SEE(device_works(stream) && device_works(forked), true);
  SEE(digits(instantiate(graph), number), 12);
}

CASE(a_capture_is_begun_once_and_ended_by_its_own_thread) {
  int* number = host_array();
  hipStream_t stream = new_stream();
  SEE(try_to_end(stream), hipErrorIllegalState);
  SEE(hipStreamBeginCapture(stream, hipStreamCaptureMode(3)), hipErrorInvalidValue);
  CHECK(hipStreamBeginCapture(stream, local));
  SEE(hipStreamBeginCapture(stream, local), hipErrorIllegalState);
  in_threads(1, [&](int) { SEE(try_to_end(stream), hipErrorStreamCaptureWrongThread); });
  Append call(number, 9);
  SEE(hipLaunchKernel(call.func, 1, 4096, call.kernelParams, 0, stream), hipErrorInvalidConfiguration);
  CHECK(launch(stream, number, 1));
  SEE(digits(instantiate(end(stream)), number), 1);

  stream = capturing(relaxed);
  in_threads(1, [&](int) { SEE(try_to_end(stream), hipSuccess); });
}

CASE(captures_cannot_merge_and_end_with_their_stream) {
  not_on_amd("it lets them merge, and a capture outlives its thread");
  int* number = host_array();
  hipStream_t first = capturing(relaxed), second = capturing(relaxed), forked = new_stream();
  SEE(hipStreamWaitEvent(second, recorded(first)), hipErrorStreamCaptureMerge);
  see_invalidated(first, number);
  see_invalidated(second, number);

  first = capturing(global, hipStreamDefault);
  follow(forked, first);
  CHECK(hipStreamDestroy(first));
  SEE(try_to_end(first), hipErrorContextIsDestroyed);
  in_threads(1, [](int) { CHECK(hipStreamBeginCapture(hipStreamPerThread, global)); });
  SEE(device_works() && device_works(forked), true);

  capturing(global, hipStreamDefault);
  CHECK(hipDeviceReset());
  SEE(device_works(), true);
}
