// Scenarios whose inputs are large enough to make large allocations on the host.
#pragma once

#include "scenarios.h"

// A list of this many words is a large allocation.
constexpr int many = large_allocation / sizeof(void*) + 100;

// Many kernels, empty nodes and host functions, between one node that all follow and one that
// follows all. It is made once, while nothing fails.
struct WideGraph {
  hipGraph_t graph = MAKE(hipGraph_t, hipGraphCreate, 0);
  std::vector<hipGraphNode_t> middle;

  WideGraph() {
    const Addition addition{nullptr, 0};
    const hipHostNodeParams host{[](void*) {}, nullptr};
    const auto first = MAKE(hipGraphNode_t, hipGraphAddEmptyNode, graph, nullptr, 0);
    for (int nth = 0; nth < many; nth++) {
      middle.push_back(MAKE(hipGraphNode_t, hipGraphAddKernelNode, graph, &first, 1, &addition.parameters));
      middle.push_back(MAKE(hipGraphNode_t, hipGraphAddHostNode, graph, &first, 1, &host));
    }
    MAKE(hipGraphNode_t, hipGraphAddEmptyNode, graph, middle.data(), middle.size());
  }
};

inline const WideGraph* wide;

inline void large_executables(const Bench&) {
  OWN(hipGraphExec_t, executable, hipGraphExecDestroy, hipGraphInstantiateWithFlags, wide->graph, 0);
  hipGraphNode_t culprit;
  hipGraphExecUpdateResult result;
  TRY(hipGraphExecUpdate(executable, wide->graph, &culprit, &result));
}

inline void large_clones(const Bench&) {
  OWN(hipGraph_t, clone, hipGraphDestroy, hipGraphClone, wide->graph);
  hipGraphNode_t root;
  size_t count = 1;
  TRY(hipGraphGetRootNodes(clone, &root, &count));
  TRY(hipGraphDestroyNode(root));
  TRY(hipGraphGetRootNodes(clone, nullptr, &count));
  EXPECT(count == wide->middle.size());
  TRY(hipGraphDebugDotPrint(clone, "/dev/null", 0));
}

inline void large_captures(const Bench& bench) {
  OWN(hipStream_t, other, hipStreamDestroy, hipStreamCreateWithFlags, hipStreamNonBlocking);
  OWN(hipEvent_t, event, hipEventDestroy, hipEventCreate);
  auto nodes = wide->middle;
  TRY(hipStreamBeginCaptureToGraph(bench.stream, wide->graph, nodes.data(), nullptr, many, hipStreamCaptureModeRelaxed));
  hipGraph_t graph;
  FINALLY(hipStreamEndCapture(bench.stream, &graph));
  TRY(hipStreamUpdateCaptureDependencies(bench.stream, nodes.data(), nodes.size(), hipStreamSetCaptureDependencies));
  TRY(hipEventRecord(event, bench.stream));
  TRY(hipStreamWaitEvent(other, event));
}

inline void large_lists(const Bench& bench) {
  OWN(int*, managed, hipFree, hipMallocManaged, 4);
  int answer = 0;
  std::vector<void*> places(many, &answer);
  std::vector<hipPointer_attribute> of_pointer(many, HIP_POINTER_ATTRIBUTE_IS_MANAGED);
  TRY(hipDrvPointerGetAttributes(many, of_pointer.data(), places.data(), managed));
  EXPECT(answer == 1);
  std::vector<size_t> sizes(many, sizeof answer);
  std::vector<hipMemRangeAttribute> of_range(many, hipMemRangeAttributeCoherencyMode);
  TRY(hipMemRangeGetAttributes(places.data(), sizes.data(), of_range.data(), 1000, managed, 4));

  const std::vector<hipMemAccessDesc> grants(many, full_access);
  const hipMemAllocationProp properties = device_memory();
  OWN(hipMemGenericAllocationHandle_t, memory, hipMemRelease, hipMemCreate, 4096, &properties, 0);
  void* const range = MAKE(void*, hipMemAddressReserve, 4096, 0, nullptr, 0);
  FINALLY(hipMemAddressFree(range, 4096));
  TRY(hipMemMap(range, 4096, 0, memory, 0));
  FINALLY(hipMemUnmap(range, 4096));
  TRY(hipMemSetAccess(range, 4096, grants.data(), many));
  bench.exercise(range);
}

// Its initial value makes the program's own code object large.
__device__ int table[many * 2] = {1};

inline void large_images(const Bench& bench) {
  EXPECT(bench.read(static_cast<int*>(MAKE(void*, hipGetSymbolAddress, HIP_SYMBOL(table)))) == 1);
  OWN(hipModule_t, module, hipModuleUnload, hipModuleLoad, code_object_path);
  OWN(hipLinkState_t, link, hipLinkDestroy, [](hipLinkState_t* link) { return hipLinkCreate(0, nullptr, nullptr, link); });
  // SPIR-V's first word, which is all that is read before the link is completed.
  std::vector<uint32_t> spirv(many * 2, 0x07230203);
  TRY(hipLinkAddData(link, hipJitInputSpirv, spirv.data(), 4 * spirv.size(), "", 0, nullptr, nullptr));
}

inline const Scenario large_scenarios[] = {
    SCENARIO(large_executables, 0), SCENARIO(large_clones, 0), SCENARIO(large_captures, 0),
    SCENARIO(large_lists, 0),       SCENARIO(large_images, 0),
};
