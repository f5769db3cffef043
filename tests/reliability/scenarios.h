// Uses of the whole API that check their results, and let go of all that they take even if they fail.
// Any number of threads may run them at once. `size` varies the work, from 1 to 64.
#pragma once

#include "stage.h"

#include <algorithm>
#include <thread>

__global__ void add(int* word, int amount) { *word += amount; }

__global__ void add_by_scratch(int* word, int index) {
  volatile int values[64];
  values[index % 64] = index;
  *word += values[index % 64];
}

__global__ void add_after_printing(int* word, const char* nothing) { *word += 1 + printf("%s", nothing); }

__global__ void add_texel(int* word, hipTextureObject_t texture) { *word += tex2D<int>(texture, 1, 1); }

// A stream, and a word of device memory that starts at zero.
struct Bench {
  hipStream_t stream;
  int* word;
  int size;

  int read(const int* address) const {
    int value = -1;
    TRY(hipMemcpyAsync(&value, address, sizeof value, hipMemcpyDefault, stream));
    TRY(hipStreamSynchronize(stream));
    return value;
  }
  int read() const { return read(word); }

  // Checks that a kernel can use some memory.
  void exercise(void* memory) const {
    TRY(hipMemsetAsync(memory, 0, sizeof(int), stream));
    launch(stream, add, static_cast<int*>(memory), size);
    EXPECT(read(static_cast<int*>(memory)) == size);
  }
};

inline void launches(const Bench& bench) {
  for (int nth = 0; nth < 4 * bench.size; nth++) launch(bench.stream, add, bench.word, 1);
  EXPECT(bench.read() == 4 * bench.size);
}

inline void services(const Bench& bench) {
  OWN(char*, nothing, hipFree, hipMalloc, 1);
  TRY(hipMemsetAsync(nothing, 0, 1, bench.stream));
  launch(bench.stream, add_by_scratch, bench.word, bench.size);
  launch(bench.stream, add_after_printing, bench.word, static_cast<const char*>(nothing));
  int* word = bench.word;
  int amount = 1;
  void* arguments[] = {&word, &amount};
  TRY(hipLaunchCooperativeKernel(reinterpret_cast<const void*>(add), 1, 1, arguments, 0, bench.stream));
  EXPECT(bench.read() == bench.size + 2);
}

inline void streams_and_events(const Bench& bench) {
  OWN(hipEvent_t, start, hipEventDestroy, hipEventCreate);
  OWN(hipStream_t, other, hipStreamDestroy, hipStreamCreateWithPriority, hipStreamNonBlocking, bench.size % 3 - 1);
  FINALLY(hipStreamSynchronize(other));
  TRY(hipEventRecord(start, bench.stream));
  hipStream_t from = bench.stream, to = other;
  for (int nth = 0; nth < 2 * (bench.size / 8 + 1); nth++, std::swap(from, to)) {
    OWN(hipEvent_t, event, hipEventDestroy, hipEventCreateWithFlags, hipEventDisableTiming);
    launch(from, add, bench.word, 1);
    TRY(hipEventRecord(event, from));
    TRY(hipStreamWaitEvent(to, event));
  }
  EXPECT(bench.read() == 2 * (bench.size / 8 + 1));
  EXPECT(MAKE(float, hipEventElapsedTime, start, start) == 0);
}

inline void idle_handles(const Bench& bench) {
  for (int nth = 0; nth < bench.size; nth++) {
    OWN(hipStream_t, stream, hipStreamDestroy, hipStreamCreateWithFlags, hipStreamNonBlocking);
    OWN(hipEvent_t, event, hipEventDestroy, hipEventCreate);
    unsigned flags;
    TRY(hipStreamGetFlags(stream, &flags));
    EXPECT(flags == hipStreamNonBlocking);
    TRY(hipEventQuery(event));
  }
}

inline void host_functions(const Bench& bench) {
  OWN(uint32_t*, flag, hipHostFree, hipHostMalloc, sizeof(uint32_t), hipHostMallocCoherent);
  *flag = 0;
  TRY(hipLaunchHostFunc(bench.stream, [](void* flag) { *static_cast<uint32_t*>(flag) = 1; }, flag));
  TRY(hipStreamWaitValue32(bench.stream, flag, 1, hipStreamWaitValueEq));
  TRY(hipStreamWriteValue32(bench.stream, bench.word, 2, 0));
  EXPECT(bench.read() == 2);
}

inline void small_allocations(const Bench& bench) {
  std::vector<char*> blocks;
  const Finally free_all([&] { for (char* block : blocks) { FINALLY(hipFree(block)); } });
  for (int nth = 1; nth <= bench.size; nth++) {
    blocks.push_back(MAKE(char*, hipMalloc, 97 * nth * nth));
    EXPECT(MAKE(hipPointerAttribute_t, hipPointerGetAttributes, blocks.back() + nth).type == hipMemoryTypeDevice);
  }
  bench.exercise(blocks.back());
}

inline void ordered_allocations(const Bench& bench) {
  for (int nth = 1; nth <= bench.size; nth++) {
    void* const block = MAKE(void*, hipMallocAsync, 1000 * nth, bench.stream);
    FINALLY(hipFreeAsync(block, bench.stream));
    if (nth == bench.size) bench.exercise(block);
  }
}

inline void pools(const Bench& bench) {
  hipMemPoolProps properties{};
  properties.allocType = hipMemAllocationTypePinned;
  properties.location = {hipMemLocationTypeDevice, 0};
  OWN(hipMemPool_t, pool, hipMemPoolDestroy, hipMemPoolCreate, &properties);
  OWN(void*, block, hipFree, hipMallocFromPoolAsync, bench.size << 10, pool, bench.stream);
  bench.exercise(block);
}

inline void host_memory(const Bench& bench) {
  OWN(int*, managed, hipFree, hipMallocManaged, bench.size << 10);
  TRY(hipMemPrefetchAsync(managed, sizeof(int), 0, bench.stream));
  bench.exercise(managed);
  // The driver may be left with its page, if it fails to let go.
  static thread_local int own;
  TRY(hipHostRegister(&own, sizeof own, 0));
  FINALLY(hipHostUnregister(&own));
  bench.exercise(MAKE(void*, hipHostGetDevicePointer, &own, 0));
}

// Up to a large allocation, across to the other GPU, and down again in rows.
inline void copies(const Bench& bench) {
  const size_t bytes = 20'000 + 100 * bench.size;
  const std::vector<char> sent(bytes, bench.size);
  std::vector<char> received(bytes);
  OWN(char*, near, hipFree, hipMalloc, 3 << 20);
  TRY(hipSetDevice(1));
  FINALLY(hipSetDevice(0));
  OWN(char*, far, hipFree, hipMalloc, bytes);
  FINALLY(hipStreamSynchronize(bench.stream));
  TRY(hipMemcpyAsync(near, sent.data(), bytes, hipMemcpyDefault, bench.stream));
  TRY(hipMemcpyPeerAsync(far, 1, near, 0, bytes, bench.stream));
  TRY(hipMemcpy2DAsync(received.data(), 100, far, 100, 100, bytes / 100, hipMemcpyDefault, bench.stream));
  TRY(hipStreamSynchronize(bench.stream));
  EXPECT(received == sent);
}

inline hipMemAllocationProp device_memory() {
  hipMemAllocationProp properties{};
  properties.type = hipMemAllocationTypePinned;
  properties.location = {hipMemLocationTypeDevice, 0};
  return properties;
}

constexpr hipMemAccessDesc full_access{{hipMemLocationTypeDevice, 0}, hipMemAccessFlagsProtReadWrite};

inline void virtual_memory(const Bench& bench) {
  const size_t bytes = bench.size << 12;
  const hipMemAllocationProp properties = device_memory();
  OWN(hipMemGenericAllocationHandle_t, memory, hipMemRelease, hipMemCreate, bytes, &properties, 0);
  void* const range = MAKE(void*, hipMemAddressReserve, bytes, 0, nullptr, 0);
  FINALLY(hipMemAddressFree(range, bytes));
  TRY(hipMemMap(range, bytes, 0, memory, 0));
  FINALLY(hipMemUnmap(range, bytes));
  TRY(hipMemSetAccess(range, bytes, &full_access, 1));
  bench.exercise(range);
}

inline void modules(const Bench& bench) {
  OWN(hipModule_t, module, hipModuleUnload, hipModuleLoadData, code_object.data());
  const auto saxpy = MAKE(hipFunction_t, hipModuleGetFunction, module, "saxpy");
  const float one = 1, two = 2;
  TRY(hipMemcpyAsync(bench.word, &one, sizeof one, hipMemcpyDefault, bench.stream));
  const int count = 1;
  const void* arguments[] = {&count, &two, &bench.word, &bench.word};
  TRY(hipModuleLaunchKernel(saxpy, 1, 1, 1, 1, 1, 1, 0, bench.stream, const_cast<void**>(arguments), nullptr));
  EXPECT(__builtin_bit_cast(float, bench.read()) == 3);
}

inline void textures(const Bench& bench) {
  const hipChannelFormatDesc format = hipCreateChannelDesc<int>();
  OWN(hipArray_t, array, hipFreeArray, hipMallocArray, &format, 2, 2, hipArraySurfaceLoadStore);
  const int texels[] = {0, 0, 0, bench.size};
  TRY(hipMemcpy2DToArrayAsync(array, 0, 0, texels, 8, 8, 2, hipMemcpyDefault, bench.stream));
  hipResourceDesc resource{hipResourceTypeArray, {{array}}};
  const hipTextureDesc sampling{};
  OWN(hipTextureObject_t, texture, hipDestroyTextureObject, hipCreateTextureObject, &resource, &sampling, nullptr);
  OWN(hipSurfaceObject_t, surface, hipDestroySurfaceObject, hipCreateSurfaceObject, &resource);
  FINALLY(hipStreamSynchronize(bench.stream));
  launch(bench.stream, add_texel, bench.word, texture);
  EXPECT(bench.read() == bench.size);
}

// The parameters of a node that runs `add`.
struct Addition {
  int* word;
  int amount;
  void* arguments[2] = {&word, &amount};
  const hipKernelNodeParams parameters{1, nullptr, reinterpret_cast<void*>(add), 1, arguments, 0};
};

// A chain of kernels with a user object, as the child of a graph that is cloned, run and updated.
inline void built_graphs(const Bench& bench) {
  OWN(hipGraph_t, chain, hipGraphDestroy, hipGraphCreate, 0);
  Addition addition{bench.word, 1};
  hipGraphNode_t last = nullptr;
  const int nodes = bench.size / 4 + 1;
  for (int nth = 0; nth < nodes; nth++)
    last = MAKE(hipGraphNode_t, hipGraphAddKernelNode, chain, &last, nth > 0, &addition.parameters);
  const auto object = MAKE(hipUserObject_t, hipUserObjectCreate, std::malloc(1), std::free, 1, hipUserObjectNoDestructorSync);
  TRY(hipGraphRetainUserObject(chain, object, 1, hipGraphUserObjectMove));

  OWN(hipGraph_t, parent, hipGraphDestroy, hipGraphCreate, 0);
  const auto child = MAKE(hipGraphNode_t, hipGraphAddChildGraphNode, parent, nullptr, 0, chain);
  const auto tail = MAKE(hipGraphNode_t, hipGraphAddKernelNode, parent, &child, 1, &addition.parameters);
  OWN(hipGraph_t, clone, hipGraphDestroy, hipGraphClone, parent);
  {
    OWN(hipGraphExec_t, executable, hipGraphExecDestroy, hipGraphInstantiateWithFlags, parent, 0);
    TRY(hipGraphLaunch(executable, bench.stream));
    addition.amount = 100;
    TRY(hipGraphExecKernelNodeSetParams(executable, tail, &addition.parameters));
    TRY(hipGraphLaunch(executable, bench.stream));
  }
  EXPECT(bench.read() == 2 * nodes + 101);
}

// A capture that allocates and frees.
inline void captured_graphs(const Bench& bench) {
  hipGraph_t graph = nullptr;
  FINALLY(graph ? hipGraphDestroy(graph) : hipSuccess);
  {
    TRY(hipStreamBeginCapture(bench.stream, hipStreamCaptureModeRelaxed));
    FINALLY(hipStreamEndCapture(bench.stream, &graph));
    int* const block = MAKE(int*, hipMallocAsync, bench.size << 10, bench.stream);
    TRY(hipMemcpyAsync(block, bench.word, sizeof(int), hipMemcpyDeviceToDevice, bench.stream));
    launch(bench.stream, add, block, 1);
    TRY(hipMemcpyAsync(bench.word, block, sizeof(int), hipMemcpyDeviceToDevice, bench.stream));
    TRY(hipFreeAsync(block, bench.stream));
  }
  OWN(hipGraphExec_t, executable, hipGraphExecDestroy, hipGraphInstantiateWithFlags, graph, 0);
  for (int nth = 0; nth < 3; nth++) TRY(hipGraphLaunch(executable, bench.stream));
  EXPECT(bench.read() == 3);
}

inline void imports(const Bench& bench) {
  OWN(void*, word, hipIpcCloseMemHandle, hipIpcOpenMemHandle, exports.memory, hipIpcMemLazyEnablePeerAccess);
  OWN(hipEvent_t, event, hipEventDestroy, hipIpcOpenEventHandle, exports.event);
  TRY(hipStreamWaitEvent(bench.stream, event));
  EXPECT(bench.read(static_cast<int*>(word)) == exported_word);
}

inline void exporting(const Bench& bench) {
  OWN(void*, block, hipFree, hipMalloc, 2 << 20);
  OWN(hipEvent_t, event, hipEventDestroy, hipEventCreateWithFlags, hipEventInterprocess | hipEventDisableTiming);
  MAKE(hipIpcMemHandle_t, hipIpcGetMemHandle, block);
  MAKE(hipIpcEventHandle_t, hipIpcGetEventHandle, event);
  launch(bench.stream, add, bench.word, 1);
  TRY(hipEventRecord(event, bench.stream));
  TRY(hipEventSynchronize(event));
  EXPECT(bench.read() == 1);
}

inline void semaphores(const Bench& bench) {
  const hipExternalSemaphoreHandleDesc description = timeline_description();
  OWN(hipExternalSemaphore_t, semaphore, hipDestroyExternalSemaphore, hipImportExternalSemaphore, &description);
  hipExternalSemaphoreSignalParams signal{};
  hipExternalSemaphoreWaitParams wait{};
  signal.params.fence.value = wait.params.fence.value = ++timeline_value;
  TRY(hipSignalExternalSemaphoresAsync(&semaphore, &signal, 1, bench.stream));
  TRY(hipWaitExternalSemaphoresAsync(&semaphore, &wait, 1, bench.stream));
  bench.exercise(bench.word);
}

struct Scenario {
  const char* name;
  void (*play)(const Bench&);
  // How often a soak picks it.
  int weight;

  void run(int size) const {
    OWN(hipStream_t, stream, hipStreamDestroy, hipStreamCreateWithFlags, hipStreamNonBlocking);
    OWN(int*, word, hipFree, hipMalloc, sizeof(int));
    TRY(hipMemsetAsync(word, 0, sizeof(int), stream));
    play({stream, word, size});
  }
};

#define SCENARIO(name, weight) Scenario{#name, name, weight}

inline const Scenario scenarios[] = {
    SCENARIO(launches, 3),
    SCENARIO(services, 1),
    SCENARIO(streams_and_events, 2),
    SCENARIO(idle_handles, 5),
    SCENARIO(host_functions, 1),
    SCENARIO(small_allocations, 2),
    SCENARIO(ordered_allocations, 2),
    SCENARIO(pools, 1),
    SCENARIO(host_memory, 1),
    SCENARIO(copies, 1),
    SCENARIO(virtual_memory, 1),
    SCENARIO(modules, 1),
    SCENARIO(textures, 1),
    SCENARIO(built_graphs, 1),
    SCENARIO(captured_graphs, 1),
    SCENARIO(imports, 1),
    SCENARIO(exporting, 1),
    SCENARIO(semaphores, 1),
};
