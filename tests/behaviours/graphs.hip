// Graphs that are built node by node: each kind of node, updates, lifetimes and bad input.

#include "graphs.h"

#include <cstring>
#include <fstream>
#include <sstream>

__device__ int variable[4];

__global__ void increment(int* number) { ++*number; }

const Nodes none;

hipMemsetParams fill_of(void* start, unsigned value, size_t words) {
  return {start, sizeof(int), 1, 0, value, words};
}

hipMemAllocNodeParams allocation_of(size_t bytes) {
  hipMemAllocNodeParams allocation{};
  allocation.poolProps.allocType = hipMemAllocationTypePinned;
  allocation.poolProps.location = {hipMemLocationTypeDevice, 0};
  allocation.bytesize = bytes;
  return allocation;
}

// The result, or -1 if the code does not agree with it.
int update(hipGraphExec_t executable, hipGraph_t graph, Node* culprit = nullptr) {
  Node unwanted;
  hipGraphExecUpdateResult result;
  const hipError_t code = hipGraphExecUpdate(executable, graph, culprit ?: &unwanted, &result);
  return code == (result ? hipErrorGraphExecUpdateFailure : hipSuccess) ? result : -1;
}

// ---- Each kind of node

CASE(kernels_run_in_the_order_of_their_edges) {
  int* number = host_array();
  hipGraph_t graph = new_graph();
  Node third = add_append(graph, none, number, 3), first = add_append(graph, none, number, 1);
  Node second = add_append(graph, {first}, number, 2);
  Node join = ADD(hipGraphAddEmptyNode, graph, (Nodes{first, second}));
  CHECK(hipGraphAddDependencies(graph, &join, &third, 1));
  hipGraphExec_t executable = instantiate(graph);
  CHECK(hipGraphDestroy(graph));
  SEE(digits(executable, number), 123);
  SEE(digits(executable, number), 123);
}

CASE(a_kernels_arguments_can_be_read_changed_and_given_back) {
  int* number = host_array();
  hipGraph_t graph = new_graph();
  Node node = add_append(graph, none, number, 1);
  hipKernelNodeParams launch;
  CHECK(hipGraphKernelNodeGetParams(node, &launch));
  SEE(launch.func == ADDRESS(append), true);
  SEE(*static_cast<int*>(launch.kernelParams[1]), 1);
  hipGraphExec_t before = instantiate(graph);
  for (int digit : {4, 5}) {
    launch.kernelParams[1] = &digit;
    CHECK(hipGraphKernelNodeSetParams(node, &launch));
    SEE(digits(instantiate(graph), number), digit);
  }
  SEE(digits(before, number), 1);
}

CASE(copies_and_fills_of_every_form) {
  DeviceArray<int> device(8);
  Ints source{1, 2, 3, 4}, copied(8), of_variable(2);
  hipGraph_t graph = new_graph();
  const hipMemsetParams fill = fill_of(device, 9, 8);
  Nodes last{ADD(hipGraphAddMemsetNode, graph, none, &fill)};
  // Two rows of two words, into rows of four.
  hipMemcpy3DParms box{};
  box.srcPtr = make_hipPitchedPtr(source.data(), 8, 8, 2);
  box.dstPtr = make_hipPitchedPtr(device, 16, 16, 2);
  box.extent = {8, 2, 1};
  box.kind = hipMemcpyHostToDevice;
  Node boxed = ADD(hipGraphAddMemcpyNode, graph, last, &box);
  last = {ADD(hipGraphAddMemcpyNodeToSymbol, graph, Nodes{boxed}, ADDRESS(variable), device + 4, 16,
              0, hipMemcpyDeviceToDevice)};
  ADD(hipGraphAddMemcpyNodeFromSymbol, graph, last, of_variable.data(), ADDRESS(variable), 8, 4,
      hipMemcpyDeviceToHost);
  ADD(hipGraphAddMemcpyNode1D, graph, last, copied.data(), device, 32, hipMemcpyDeviceToHost);
  hipGraphExec_t executable = instantiate(graph);
  source = {5, 6, 7, 8};
  run(executable);
  SEE(copied, Ints{5, 6, 9, 9, 7, 8, 9, 9});
  SEE(of_variable, Ints{8, 9});
  box = {};
  CHECK(hipGraphMemcpyNodeGetParams(boxed, &box));
  SEE(box.dstPtr.pitch, 16);
}

CASE(a_copy_reads_what_a_host_node_before_it_wrote) {
  static int ordinary, copied;
  DeviceArray<int> device(1);
  hipGraph_t graph = new_graph();
  const hipHostNodeParams write{[](void*) { let_work_run(), ordinary += 7; }};
  const hipHostNodeParams read{[](void*) { copied *= 2; }};
  Nodes last{ADD(hipGraphAddHostNode, graph, none, &write)};
  last = {ADD(hipGraphAddMemcpyNode1D, graph, last, device, &ordinary, 4, hipMemcpyHostToDevice)};
  last = {add_append(graph, last, device, 1)};
  last = {ADD(hipGraphAddMemcpyNode1D, graph, last, &copied, device, 4, hipMemcpyDeviceToHost)};
  ADD(hipGraphAddHostNode, graph, last, &read);
  run(instantiate(graph));
  SEE(copied, ours_or_amds(142, 2));
}

// B50
CASE(the_drivers_fill_node_can_be_patched) {
  DeviceArray<int> device(4);
  hipCtx_t context = RESULT(hipCtx_t, hipDevicePrimaryCtxRetain, 0);
  hipGraph_t graph = new_graph();
  hipMemsetParams fill{device, sizeof(int), 1, 0, 6, 3};
  Node node = ADD(hipDrvGraphAddMemsetNode, graph, none, &fill, context);
  hipGraphExec_t executable = instantiate(graph);
  run(executable);
  SEE(device.read(), Ints{6, 6, 6, 0});
  fill.value = 7;
  CHECK(hipDrvGraphExecMemsetNodeSetParams(executable, node, &fill, context));
  run(executable);
  SEE(device.read(), Ints{7, 7, 7, 0});
}

CASE(event_nodes_order_a_graph_against_other_streams) {
  int* number = host_array();
  hipStream_t before = new_stream(), own = new_stream(), after = new_stream();
  hipEvent_t start = RESULT(hipEvent_t, hipEventCreate), end = RESULT(hipEvent_t, hipEventCreate);
  hipGraph_t graph = new_graph();
  Node waits = ADD(hipGraphAddEventWaitNode, graph, none, start);
  ADD(hipGraphAddEventRecordNode, graph, Nodes{add_append(graph, {waits}, number, 2)}, end);
  hipGraphExec_t executable = instantiate(graph);

  Gate gate(before);
  append<<<1, 1, 0, before>>>(number, 1);
  CHECK(hipEventRecord(start, before));
  CHECK(hipGraphLaunch(executable, own));
  CHECK(hipStreamWaitEvent(after, end));
  append<<<1, 1, 0, after>>>(number, 3);
  let_work_run();
  SEE(hipEventQuery(end), hipErrorNotReady);
  gate.open();
  CHECK(hipStreamSynchronize(after));
  SEE(*number, 123);
}

CASE(a_child_is_a_clone_that_runs_between_its_neighbours) {
  int* number = host_array();
  hipGraph_t graph = new_graph(), original = chain(number, {2, 3});
  Node child = ADD(hipGraphAddChildGraphNode, graph, Nodes{add_append(graph, none, number, 1)}, original);
  Node hollow = ADD(hipGraphAddChildGraphNode, graph, Nodes{child}, new_graph());
  add_append(graph, {hollow}, number, 5);
  CHECK(hipGraphDestroy(original));
  SEE(digits(instantiate(graph), number), 1235);

  hipGraph_t inner;
  CHECK(hipGraphChildGraphNodeGetGraph(child, &inner));
  add_append(inner, {nodes_of(inner).back()}, number, 4);
  hipGraphExec_t executable = instantiate(graph);
  SEE(digits(executable, number), 12345);
  CHECK(hipGraphExecChildGraphNodeSetParams(executable, child, chain(number, {7, 8, 9})));
  SEE(hipGraphExecChildGraphNodeSetParams(executable, child, chain(number, {6})), hipErrorUnknown);
  SEE(digits(executable, number), 17895);
}

CASE(a_batch_node_waits_for_and_writes_words) {
  int* words = host_array(3);
  hipStreamBatchMemOpParams steps[2]{};
  steps[0].waitValue = {hipStreamMemOpWaitValue32, words, {1}, hipStreamWaitValueEq};
  steps[1].writeValue = {hipStreamMemOpWriteValue32, words + 1, {4}};
  hipBatchMemOpNodeParams batch{RESULT(hipCtx_t, hipDevicePrimaryCtxRetain, 0), 2, steps};
  hipGraph_t graph = new_graph();
  Node node = ADD(hipGraphAddBatchMemOpNode, graph, none, &batch);
  add_append(graph, {node}, words + 1, 2);
  // Nothing orders this before the wait that it ends.
  add_append(graph, none, words, 1);
  hipGraphExec_t executable = instantiate(graph);
  run(executable);
  SEE(words[1], 42);

  steps[1].writeValue.value = 5;
  CHECK(hipGraphExecBatchMemOpNodeSetParams(executable, node, &batch));
  words[0] = 0;
  run(executable);
  SEE(words[1], 52);
  not_on_amd("it takes a null address");
  steps[1].writeValue.address = nullptr;
  SEE(hipGraphBatchMemOpNodeSetParams(node, &batch), hipErrorInvalidValue);
  CHECK(hipGraphBatchMemOpNodeGetParams(node, &batch));
  SEE(batch.paramArray[1].writeValue.value, 4);
}

CASE_ON("*+*", nodes_run_on_their_own_devices) {
  not_on_amd("it faults");
  int* number = host_array();
  hipGraph_t graph = new_graph();
  Nodes last;
  for (int digit : {1, 2, 3, 4}) {
    CHECK(hipSetDevice(digit % 2));
    last = {add_append(graph, last, number, digit)};
  }
  SEE(digits(instantiate(graph), number), 1234);
}

// ---- Memory

CASE(an_allocation_has_its_address_at_once_and_memory_at_launch) {
  const size_t bytes = 4 << 20;
  int* number = host_array();
  hipGraph_t graph = new_graph();
  hipMemAllocNodeParams allocation = allocation_of(bytes);
  Nodes last{ADD(hipGraphAddMemAllocNode, graph, none, &allocation)};
  int* word = static_cast<int*>(allocation.dptr) + bytes / sizeof(int) - 1;
  const hipMemsetParams fill = fill_of(word, 4, 1);
  last = {add_append(graph, {ADD(hipGraphAddMemsetNode, graph, last, &fill)}, word, 2)};
  last = {ADD(hipGraphAddMemcpyNode1D, graph, last, number, word, 4, hipMemcpyDeviceToHost)};
  ADD(hipGraphAddMemFreeNode, graph, last, allocation.dptr);
  hipGraphExec_t executable = instantiate(graph);
  SEE(graph_memory(hipGraphMemAttrReservedMemHigh), 0);
  SEE(digits(executable, number), 42);
  SEE(graph_memory(hipGraphMemAttrUsedMemCurrent), 0);
  SEE(graph_memory(hipGraphMemAttrUsedMemHigh), bytes);
  CHECK(hipDeviceGraphMemTrim(0));
  size_t zero = 0;
  CHECK(hipDeviceSetGraphMemAttribute(0, hipGraphMemAttrReservedMemHigh, &zero));
  SEE(graph_memory(hipGraphMemAttrReservedMemHigh), 0);
  SEE(digits(executable, number), 42);

  hipGraph_t clone;
  hipGraphExec_t second;
  SEE(hipGraphClone(&clone, graph), hipErrorNotSupported);
  SEE(hipGraphInstantiateWithFlags(&second, graph, 0), hipErrorNotSupported);
  SEE(hipGraphDestroyNode(nodes_of(graph)[0]), hipErrorNotSupported);
}

CASE(an_allocation_outlives_its_launch_until_something_frees_it) {
  const size_t bytes = 2 << 20;
  hipStream_t stream = new_stream();
  hipGraph_t graph = new_graph(), freeing = new_graph();
  hipMemAllocNodeParams allocation = allocation_of(bytes);
  Node allocates = ADD(hipGraphAddMemAllocNode, graph, none, &allocation);
  const hipMemsetParams fill = fill_of(allocation.dptr, 8, 1);
  ADD(hipGraphAddMemsetNode, graph, Nodes{allocates}, &fill);
  ADD(hipGraphAddMemFreeNode, freeing, none, allocation.dptr);
  hipGraphExec_t executable = instantiate(graph), frees = instantiate(freeing);

  run(executable);
  SEE(graph_memory(hipGraphMemAttrUsedMemCurrent), bytes);
  SEE(hipGraphLaunch(executable, stream), hipErrorInvalidValue);
  CHECK(hipFreeAsync(allocation.dptr, stream));
  CHECK(hipStreamSynchronize(stream));
  not_on_amd("it crashes");
  SEE(hipGraphLaunch(frees, stream), hipErrorInvalidValue);
  run(executable);
  run(frees);
  SEE(hipFree(allocation.dptr), hipErrorInvalidValue);

  CHECK(hipGraphExecDestroy(executable));
  executable = instantiate(graph, hipGraphInstantiateFlagAutoFreeOnLaunch);
  run(executable);
  run(executable);
  for (hipGraphExec_t each : {executable, frees}) CHECK(hipGraphExecDestroy(each));
  for (hipGraph_t each : {graph, freeing}) CHECK(hipGraphDestroy(each));
  int word = 0;
  CHECK(hipMemcpy(&word, allocation.dptr, sizeof word, hipMemcpyDeviceToHost));
  SEE(word, 8);
  CHECK(hipFree(allocation.dptr));
  SEE(graph_memory(hipGraphMemAttrReservedMemCurrent), 0);
}

CASE_ON("*,vram=1G", idle_graph_memory_goes_to_whoever_needs_it) {
  not_on_amd("it crashes");
  const size_t bytes = 600 << 20;
  for (int graphs = 0; graphs < 2; graphs++) {
    hipGraph_t graph = new_graph();
    hipMemAllocNodeParams allocation = allocation_of(bytes);
    Node allocates = ADD(hipGraphAddMemAllocNode, graph, none, &allocation);
    ADD(hipGraphAddMemFreeNode, graph, Nodes{allocates}, allocation.dptr);
    run(instantiate(graph));
  }
  SEE(graph_memory(hipGraphMemAttrReservedMemHigh), bytes);
  void* other;
  SEE(hipMalloc(&other, bytes), hipSuccess);
}

CASE_ON("*+*", an_allocation_may_be_open_to_a_peer) {
  not_on_amd("it faults");
  int* number = host_array();
  hipGraph_t graph = new_graph();
  hipMemAllocNodeParams allocation = allocation_of(4096);
  const hipMemAccessDesc access{{hipMemLocationTypeDevice, 1}, hipMemAccessFlagsProtReadWrite};
  allocation.accessDescs = &access, allocation.accessDescCount = 1;
  Nodes last{ADD(hipGraphAddMemAllocNode, graph, none, &allocation)};
  hipMemAllocNodeParams reported;
  CHECK(hipGraphMemAllocNodeGetParams(last[0], &reported));
  SEE(memcmp(&reported, &allocation, sizeof reported), 0);
  int* word = static_cast<int*>(allocation.dptr);
  const hipMemsetParams fill = fill_of(word, 4, 1);
  last = {ADD(hipGraphAddMemsetNode, graph, last, &fill)};
  CHECK(hipSetDevice(1));
  last = {add_append(graph, last, word, 2)};
  ADD(hipGraphAddMemcpyNode1D, graph, last, number, word, 4, hipMemcpyDeviceToHost);
  SEE(digits(instantiate(graph), number), 42);
}

CASE(a_reset_frees_a_graphs_memory_and_leaves_it_to_be_destroyed) {
  hipGraph_t graph = chain(host_array(), {1});
  hipMemAllocNodeParams allocation = allocation_of(2 << 20);
  ADD(hipGraphAddMemAllocNode, graph, none, &allocation);
  hipGraphExec_t executable = instantiate(graph);
  run(executable);
  CHECK(hipDeviceReset());
  SEE(graph_memory(hipGraphMemAttrReservedMemCurrent), 0);
  SEE(hipGraphExecDestroy(executable), hipSuccess);
  SEE(hipGraphDestroy(graph), hipSuccess);
  SEE(device_works(), true);
}

// ---- Clones and updates

CASE(a_clone_is_edited_apart_from_its_original) {
  int* number = host_array();
  hipGraph_t graph = chain(number, {1, 2, 3}), clone = RESULT(hipGraph_t, hipGraphClone, graph);
  const Append other(number, 7);
  CHECK(hipGraphKernelNodeSetParams(RESULT(Node, hipGraphNodeFindInClone, nodes_of(graph)[1], clone), &other));
  CHECK(hipGraphDestroyNode(nodes_of(graph)[2]));
  SEE(digits(instantiate(graph), number), 12);
  SEE(digits(instantiate(clone), number), 173);
}

CASE(an_executable_is_patched_disabled_and_updated) {
  int* number = host_array();
  hipGraph_t graph = chain(number, {1, 2, 3});
  const Nodes nodes = nodes_of(graph);
  hipGraphExec_t executable = instantiate(graph);
  const Append other(number, 9);
  CHECK(hipGraphExecKernelNodeSetParams(executable, nodes[2], &other));
  SEE(digits(executable, number), 129);
  CHECK(hipGraphNodeSetEnabled(executable, nodes[1], 0));
  SEE(digits(executable, number), 19);
  SEE(update(executable, chain(number, {4, 5, 6})), +hipGraphExecUpdateSuccess);
  SEE(digits(executable, number), 46);
  CHECK(hipGraphNodeSetEnabled(executable, nodes[1], 1));
  SEE(digits(executable, number), ours_or_amds(456, 46));
  SEE(digits(instantiate(graph), number), 123);
}

CASE(launches_in_flight_keep_their_arguments_and_outlive_their_executable) {
  int* number = host_array();
  hipStream_t stream = new_stream();
  hipGraph_t graph = chain(number, {1});
  hipGraphExec_t executable = instantiate(graph);
  Gate gate(stream);
  for (int digit : {2, 3, 4, 5}) {
    CHECK(hipGraphLaunch(executable, stream));
    const Append next(number, digit);
    CHECK(hipGraphExecKernelNodeSetParams(executable, nodes_of(graph)[0], &next));
  }
  CHECK(hipGraphExecDestroy(executable));
  CHECK(hipGraphDestroy(graph));
  gate.open();
  CHECK(hipStreamSynchronize(stream));
  SEE(*number, 1234);
}

// A copy from ordinary memory makes the launch wait for the stream, which only this thread lets go on.
CASE(an_executable_is_changed_while_another_threads_launch_waits) {
  not_on_amd("its executables are not to be shared between threads");
  int *number = host_array(), *copied = host_array(), source = 5;
  hipGraph_t graph = new_graph();
  Node copy, first, second;
  CHECK(hipGraphAddMemcpyNode1D(&copy, graph, nullptr, 0, copied, &source, 4, hipMemcpyDefault));
  const Append one(number, 1), two(number, 2), three(number, 3);
  CHECK(hipGraphAddKernelNode(&first, graph, &copy, 1, &one));
  CHECK(hipGraphAddKernelNode(&second, graph, &first, 1, &two));
  hipGraphExec_t executable = instantiate(graph);

  hipStream_t stream = new_stream();
  const Gate gate(stream);
  std::atomic<int> stage{0};
  std::thread launcher([&] {
    stage = 1;
    CHECK(hipGraphLaunch(executable, stream));
    stage = 2;
  });
  while (stage == 0) let_work_run();
  let_work_run();
  CHECK(hipGraphExecKernelNodeSetParams(executable, first, &three));
  CHECK(hipGraphNodeSetEnabled(executable, second, 0));
  unsigned is_enabled = 1;
  CHECK(hipGraphNodeGetEnabled(executable, second, &is_enabled));
  SEE(is_enabled, 0u);
  SEE(stage.load(), 1);
  gate.open();
  launcher.join();
  CHECK(hipStreamSynchronize(stream));
  // The launch is wholly before the changes, unless its thread was very late.
  SEE(*number == 12 || *number == 32 || *number == 3, true);
  SEE(digits(executable, number), 3);
}

CASE(a_user_object_lasts_until_its_last_launch_ends) {
  not_on_amd("it destroys the object too soon");
  static std::atomic<int> destroyed;
  hipUserObject_t object = RESULT(hipUserObject_t, hipUserObjectCreate, nullptr,
                                  [](void*) { destroyed++; }, 2, hipUserObjectNoDestructorSync);
  hipGraph_t graph = chain(host_array(), {1});
  CHECK(hipGraphRetainUserObject(graph, object, 1, hipGraphUserObjectMove));
  says({"2 references", "ignored"}, [&] { CHECK(hipUserObjectRelease(object, 2)); });
  CHECK(hipUserObjectRelease(object, 1));
  hipGraph_t clone = RESULT(hipGraph_t, hipGraphClone, graph);
  CHECK(hipGraphReleaseUserObject(graph, object, 1));
  hipGraphExec_t executable = instantiate(clone);
  CHECK(hipGraphDestroy(clone));

  hipStream_t stream = new_stream();
  Gate gate(stream);
  CHECK(hipGraphLaunch(executable, stream));
  CHECK(hipGraphExecDestroy(executable));
  let_work_run();
  SEE(destroyed.load(), 0);
  gate.open();
  while (!destroyed) usleep(1000);
  SEE(destroyed.load(), 1);
}

CASE(dot_output_names_each_node_and_edge) {
  hipGraph_t graph = chain(host_array(), {1, 2});
  ADD(hipGraphAddChildGraphNode, graph, Nodes{nodes_of(graph)[1]}, chain(host_array(), {3}));
  const std::string path = "/proc/self/fd/" + std::to_string(memfd_create("dot", 0));
  CHECK(hipGraphDebugDotPrint(graph, path.c_str(), hipGraphDebugDotFlagsVerbose));
  std::stringstream dot;
  dot << std::ifstream(path).rdbuf();
  const auto count = [text = dot.str()](const std::string& part) {
    int found = 0;
    for (size_t at = 0; (at = text.find(part, at)) != text.npos; at++) found++;
    return found;
  };
  SEE((Ints{count("->"), count("subgraph"), count("append")}), Ints{2, 2, 3});
  SEE(hipGraphDebugDotPrint(graph, "", 0), hipErrorOperatingSystem);
}

// ---- Cost

thread_local int allocations;
extern "C" void* __libc_malloc(size_t);
extern "C" void* malloc(size_t bytes) { return allocations++, __libc_malloc(bytes); }

// U11. The core's test of it counts the ioctls, doorbells and signals.
CASE(a_thousand_dependent_increments_replay_exactly) {
  DeviceArray<int> counter(1);
  int* number = counter;
  void* arguments[] = {&number};
  const hipKernelNodeParams launch{dim3(1), nullptr, const_cast<void*>(ADDRESS(increment)), dim3(1), arguments};
  hipGraph_t graph = new_graph();
  Nodes last;
  for (int i = 0; i < 1000; i++) last = {ADD(hipGraphAddKernelNode, graph, last, &launch)};
  hipGraphExec_t executable = instantiate(graph);
  hipStream_t stream = new_stream();
  const int warm_ups = 6, replays = 3;
  int allocated = 0;
  for (int replay = -warm_ups; replay < replays; replay++) {
    allocations = 0;
    CHECK(hipGraphLaunch(executable, stream));
    allocated += replay < 0 ? 0 : allocations;
    CHECK(hipStreamSynchronize(stream));
  }
  SEE(counter.read()[0], 1000 * (warm_ups + replays));
  // A scheduling policy is given its lists of work on the heap.
  if (!on_amd && !getenv("BELLPULL_SCHEDULER")) SEE(allocated, 0);
}

// An edit that looked at the whole graph, or at all of a node's edges, would outlast the time limit.
CASE(a_hundred_thousand_nodes_around_one_hub) {
  not_on_amd("it takes too long");
  const size_t count = 100'000;
  int* number = host_array();
  hipGraph_t graph = new_graph();
  const Nodes hub{add_append(graph, none, number, 1)};
  const Nodes spokes = tabulate(count, [&](int) { return ADD(hipGraphAddEmptyNode, graph, hub); });
  Node end = add_append(graph, none, number, 2);
  for (const Node& spoke : spokes) CHECK(hipGraphAddDependencies(graph, &spoke, &end, 1));
  SEE(count_edges(graph), 2 * count);
  SEE(digits(instantiate(graph), number), 12);
  for (Node spoke : spokes) CHECK(hipGraphDestroyNode(spoke));
  SEE(count_edges(graph), 0);
}

// ---- Bad input

CASE(a_cycle_is_refused_and_can_be_mended) {
  int* number = host_array();
  hipGraph_t graph = chain(number, {1, 2, 3});
  const Nodes nodes = nodes_of(graph);
  SEE(hipGraphAddDependencies(graph, &nodes[0], &nodes[0], 1), hipErrorInvalidValue);
  CHECK(hipGraphAddDependencies(graph, &nodes[2], &nodes[0], 1));
  hipGraphExec_t executable;
  char log[64] = "";
  says({"cycle"}, [&] {
    SEE(hipGraphInstantiate(&executable, graph, nullptr, log, sizeof log), hipErrorInvalidValue);
  });
  SEE(holds(log, "cycle"), ours_or_amds(true, false));
  CHECK(hipGraphRemoveDependencies(graph, &nodes[2], &nodes[0], 1));
  SEE(digits(instantiate(graph), number), 123);
}

CASE(foreign_and_destroyed_nodes_change_nothing) {
  not_on_amd("it takes some of these, and crashes");
  int* number = host_array();
  hipGraph_t graph = chain(number, {1, 2, 3, 4}), gone = chain(number, {5});
  const Nodes nodes = nodes_of(graph);
  Node foreign = nodes_of(chain(number, {6}))[0], orphan = nodes_of(gone)[0], added;
  hipGraphExec_t executable = instantiate(graph);
  CHECK(hipGraphDestroyNode(nodes[3]));
  CHECK(hipGraphDestroy(gone));
  const Append launch(number, 7);
  for (Node bad : {foreign, nodes[3], orphan, Node(), Node(graph), Node(number)}) {
    const Node from[] = {nodes[0], bad}, to[] = {nodes[2], nodes[1]}, next[] = {nodes[1], nodes[2]};
    SEE(hipGraphAddKernelNode(&added, graph, from, 2, &launch), hipErrorInvalidValue);
    SEE(hipGraphAddDependencies(graph, from, to, 2), hipErrorInvalidValue);
    SEE(hipGraphRemoveDependencies(graph, from, next, 2), hipErrorInvalidValue);
    SEE(hipGraphExecKernelNodeSetParams(executable, bad, &launch), hipErrorInvalidValue);
    SEE(hipGraphNodeSetEnabled(executable, bad, 0), hipErrorInvalidValue);
  }
  const Node twice[] = {nodes[0], nodes[0]};
  SEE(hipGraphAddEmptyNode(&added, graph, twice, 2), hipErrorInvalidValue);
  SEE(hipGraphAddEmptyNode(&added, gone, nullptr, 0), hipErrorInvalidValue);
  SEE(hipGraphDestroy(gone), hipErrorIllegalState);
  const hipMemsetParams fill = fill_of(number, 0, 1), overrun = fill_of(number, 0, 1 << 28);
  SEE(hipGraphMemsetNodeSetParams(nodes[0], &fill), hipErrorInvalidValue);
  SEE(hipGraphAddMemsetNode(&added, graph, nullptr, 0, &overrun), hipErrorInvalidValue);
  SEE(hipGraphAddMemFreeNode(&added, graph, nullptr, 0, number), hipErrorInvalidValue);

  SEE(nodes_of(graph).size(), 3);
  SEE(count_edges(graph), 2);
  SEE(digits(instantiate(graph), number), 123);
  SEE(digits(executable, number), 1234);
  CHECK(hipGraphExecDestroy(executable));
  SEE(hipGraphLaunch(executable, nullptr), hipErrorInvalidValue);
}

CASE(an_update_that_changes_the_shape_changes_nothing) {
  int* number = host_array();
  hipGraphExec_t executable = instantiate(chain(number, {1, 2, 3}));
  SEE(update(executable, chain(number, {4, 5})), +hipGraphExecUpdateErrorTopologyChanged);

  hipGraph_t retyped = chain(number, {4, 5});
  Node culprit, empty = ADD(hipGraphAddEmptyNode, retyped, Nodes{nodes_of(retyped)[1]});
  SEE(update(executable, retyped, &culprit), +hipGraphExecUpdateErrorNodeTypeChanged);
  SEE(culprit == empty, true);

  not_on_amd("it only counts each node's edges");
  hipGraph_t forked = chain(number, {4, 5});
  add_append(forked, {nodes_of(forked)[0]}, number, 6);
  SEE(update(executable, forked), +hipGraphExecUpdateErrorTopologyChanged);
  SEE(digits(executable, number), 123);
}

CASE(children_nest_only_so_deep) {
  not_on_amd("it has no limit");
  int* number = host_array();
  hipGraph_t top = new_graph(), inner = top, empty = new_graph();
  int depth = 0;
  says({"200"}, [&] {
    for (Node child; !hipGraphAddChildGraphNode(&child, inner, nullptr, 0, empty); depth++)
      CHECK(hipGraphChildGraphNodeGetGraph(child, &inner));
  });
  SEE(depth, 200);
  add_append(inner, none, number, 1);
  SEE(hipGraphDestroy(inner), hipErrorInvalidValue);
  SEE(digits(instantiate(RESULT(hipGraph_t, hipGraphClone, top)), number), 1);
  CHECK(hipGraphDestroy(top));
}
