// Replays a graph in which one kernel follows another. pm4.py does the same with tinygrad.

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

// It takes LDS and scratch. tinygrad needs it to be the only kernel.
extern "C" __global__ void shuffle(int* values) {
  __shared__ int shared[300];
  volatile int own[16];
  own[values[0] & 15] = threadIdx.y;
  shared[threadIdx.x] = own[values[1] & 15];
  __syncthreads();
  values[blockIdx.y] = shared[values[2] & 255];
}

static void check(hipError_t error) {
  if (error != hipSuccess) std::abort();
}

int main() {
  int* values;
  void* arguments[] = {&values};
  hipKernelNodeParams kernel = {};
  kernel.func = reinterpret_cast<void*>(shuffle);
  kernel.gridDim = dim3(5, 3, 2);
  kernel.blockDim = dim3(16, 4, 2);
  kernel.kernelParams = arguments;

  hipGraph_t graph;
  hipGraphNode_t first, second;
  hipGraphExec_t exec;
  check(hipMalloc(&values, 4096));
  check(hipGraphCreate(&graph, 0));
  check(hipGraphAddKernelNode(&first, graph, nullptr, 0, &kernel));
  check(hipGraphAddKernelNode(&second, graph, &first, 1, &kernel));
  check(hipGraphInstantiateWithFlags(&exec, graph, 0));
  check(hipGraphLaunch(exec, nullptr));
  check(hipDeviceSynchronize());
  std::printf("done\n");
}
