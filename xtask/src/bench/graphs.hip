// Has callgrind count this thread's instructions in replaying, updating and instantiating graphs.
// Usage: graphs OPERATION-NODES..., where an operation is replay, update or instantiate.

#include "check.h"

#include <valgrind/callgrind.h>

#include <algorithm>
#include <string>
#include <vector>

__global__ void saxpy(int n, float a, const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

// The first rounds fill the runtime's pools, and are not counted. Neither is `between`.
template <typename Operation, typename Between>
void measure(const std::string& name, int warm, int rounds, Operation operation, Between between) {
  for (int round = -warm; round < rounds; round++) {
    if (round >= 0) CALLGRIND_TOGGLE_COLLECT;
    operation();
    if (round >= 0) CALLGRIND_TOGGLE_COLLECT;
    between();
  }
  const std::string label = std::to_string(rounds) + " " + name;
  CALLGRIND_DUMP_STATS_AT(label.c_str());
}

int main(int argc, char** argv) {
  int n = 1024;
  float a = 2, *x, *y;
  void* arguments[] = {&n, &a, &x, &y};
  hipStream_t stream;
  CHECK(hipMalloc(&x, 4096));
  CHECK(hipMalloc(&y, 4096));
  CHECK(hipStreamCreate(&stream));
  hipKernelNodeParams kernel = {};
  kernel.func = reinterpret_cast<void*>(saxpy);
  kernel.gridDim = 4;
  kernel.blockDim = 256;
  kernel.kernelParams = arguments;
  CALLGRIND_START_INSTRUMENTATION;

  for (const std::string& name : std::vector<std::string>(argv + 1, argv + argc)) {
    const size_t dash = name.find('-'), count = std::stoul(name.substr(dash + 1));
    const std::string operation = name.substr(0, dash);

    // A chain. To be instantiated, it also has an implied edge for each node.
    const size_t edges = operation == "instantiate" ? 2 : 1;
    hipGraph_t graph;
    hipGraphExec_t exec;
    std::vector<hipGraphNode_t> nodes(count);
    CHECK(hipGraphCreate(&graph, 0));
    for (size_t i = 0; i < count; i++) {
      const size_t before = std::min(i, edges);
      hipGraphNode_t* after = before ? &nodes[i - before] : nullptr;
      CHECK(hipGraphAddKernelNode(&nodes[i], graph, after, before, &kernel));
    }

    auto instantiate = [&] { CHECK(hipGraphInstantiateWithFlags(&exec, graph, 0)); };
    auto destroy = [&] { CHECK(hipGraphExecDestroy(exec)); };
    if (operation == "instantiate") {
      measure(name, 0, 1, instantiate, destroy);
    } else {
      instantiate();
      const bool updates = operation == "update";
      auto replay = [&] {
        a += 1;
        if (updates) CHECK(hipGraphExecKernelNodeSetParams(exec, nodes[count / 2], &kernel));
        CHECK(hipGraphLaunch(exec, stream));
      };
      measure(name, 2, 3, replay, [&] { CHECK(hipStreamSynchronize(stream)); });
      destroy();
    }
    CHECK(hipGraphDestroy(graph));
  }
  std::printf("done\n");
}
