// What the cases about graphs and capture share.
#pragma once

#include "case.h"

using Node = hipGraphNode_t;
using Nodes = std::vector<Node>;

// Appends a decimal digit, so the number shows what ran and in which order.
__global__ void append(int* number, int digit) {
  const int before = *number;
  __builtin_amdgcn_s_sleep(1);
  *number = before * 10 + digit;
}

inline hipGraph_t new_graph() { return RESULT(hipGraph_t, hipGraphCreate, 0); }

inline hipGraphExec_t instantiate(hipGraph_t graph, unsigned long long flags = 0) {
  return RESULT(hipGraphExec_t, hipGraphInstantiateWithFlags, graph, flags);
}

inline void run(hipGraphExec_t executable) {
  static hipStream_t stream = new_stream();
  CHECK(hipGraphLaunch(executable, stream));
  CHECK(hipStreamSynchronize(stream));
}

// What a launch makes of a number that starts at zero.
inline int digits(hipGraphExec_t executable, int* number) {
  *number = 0;
  run(executable);
  return *number;
}

inline Nodes nodes_of(hipGraph_t graph) {
  size_t count = 0;
  CHECK(hipGraphGetNodes(graph, nullptr, &count));
  Nodes nodes(count);
  if (count) CHECK(hipGraphGetNodes(graph, nodes.data(), &count));
  return nodes;
}

inline size_t count_edges(hipGraph_t graph) {
  size_t count = 0;
  CHECK(hipGraphGetEdges(graph, nullptr, nullptr, &count));
  return count;
}

inline int kind_of(Node node) {
  hipGraphNodeType kind;
  CHECK(hipGraphNodeGetType(node, &kind));
  return kind;
}

inline Ints kinds_of(hipGraph_t graph) {
  const Nodes nodes = nodes_of(graph);
  return tabulate(nodes.size(), [&](int index) { return kind_of(nodes[index]); });
}

// The parameters of a launch of `append`.
struct Append : hipKernelNodeParams {
  Append(int* number, int digit) : hipKernelNodeParams{}, number(number), digit(digit) {
    func = const_cast<void*>(ADDRESS(append));
    gridDim = blockDim = dim3(1);
    kernelParams = arguments;
  }
  Append(const Append&) = delete;

  int* number;
  int digit;
  void* arguments[2] = {&number, &digit};
};

// Adds a node: ADD(hipGraphAddEmptyNode, graph, Nodes{first, second}).
#define ADD(function, graph, after, ...)                                                  \
  [&](const Nodes& edges) {                                                               \
    const Node* first = edges.empty() ? nullptr : edges.data();                           \
    return RESULT(Node, function, graph, first, edges.size(), ##__VA_ARGS__);             \
  }(after)

inline Node add_append(hipGraph_t graph, const Nodes& after, int* number, int digit) {
  const Append launch(number, digit);
  return ADD(hipGraphAddKernelNode, graph, after, &launch);
}

// One `append` after another.
inline hipGraph_t chain(int* number, const Ints& digits) {
  hipGraph_t graph = new_graph();
  Nodes last;
  for (int digit : digits) last = {add_append(graph, last, number, digit)};
  return graph;
}

inline size_t graph_memory(hipGraphMemAttributeType attribute) {
  size_t bytes = 0;
  CHECK(hipDeviceGetGraphMemAttribute(0, attribute, &bytes));
  return bytes;
}
