// Finding functions by name, streams' attributes, links, and external semaphores.

#include "case.h"

#include <fcntl.h>
#include <sys/ioctl.h>

void* proc_address(const char* name, int version = 700, uint64_t flags = 0) {
  void* function = nullptr;
  CHECK(hipGetProcAddress(name, &function, version, flags, nullptr));
  return function;
}

template <typename F>
void* entry_point(F find, const char* name, uint64_t flags) {
  void* function = nullptr;
  CHECK(find(name, &function, flags, nullptr));
  return function;
}

// AMD's runtime looks itself up as libamdhip64.so, a link that only its development package has.
void needs_lookups() {
  void* function;
  if (hipGetProcAddress("hipInit", &function, 700, 0, nullptr) != hipSuccess)
    not_on_amd("it cannot open libamdhip64.so");
}

extern "C" hipError_t hipGetDevicePropertiesR0000(void*, int);
extern "C" hipError_t hipChooseDeviceR0000(int*, const void*);

CASE(a_function_is_found_by_its_name_and_version) {
  needs_lookups();
  const auto count =
      reinterpret_cast<decltype(&hipGetDeviceCount)>(proc_address("hipGetDeviceCount"));
  SEE(RESULT(int, count), 1);
  SEE(proc_address("hipMemcpy") == ADDRESS(hipMemcpy), true);
  SEE(proc_address("hipMemcpy", 700, 2) == ADDRESS(hipMemcpy_spt), ours_or_amds(true, false));
  SEE(proc_address("hipGetDeviceProperties", 600) == ADDRESS(hipGetDevicePropertiesR0600), true);
  SEE(proc_address("hipChooseDevice", 702) == ADDRESS(hipChooseDeviceR0600), true);
  SEE(proc_address("hipGetDeviceProperties", 507) == ADDRESS(hipGetDevicePropertiesR0000),
      ours_or_amds(true, false));
  SEE(proc_address("hipChooseDevice", 507) == ADDRESS(hipChooseDeviceR0000),
      ours_or_amds(true, false));

  void* function = &function;
  auto status = HIP_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
  says({"hipNothing"}, [&] {
    SEE(hipGetProcAddress("hipNothing", &function, 700, 0, &status), hipErrorInvalidValue);
  });
  SEE(function == nullptr && status == HIP_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND, true);
  SEE(hipGetProcAddress("hipFree", &function, 700, 0, &status), hipSuccess);
  SEE(status == HIP_GET_PROC_ADDRESS_SUCCESS, true);
  SEE(hipGetProcAddress("", &function, 700, 0, nullptr), hipErrorInvalidValue);
  SEE(hipGetProcAddress("hipFree", nullptr, 700, 0, nullptr), hipErrorInvalidValue);
  SEE(hipGetProcAddress("malloc", &function, 700, 0, nullptr),
      ours_or_amds(hipErrorInvalidValue, hipSuccess));
  not_on_amd("a null name aborts");
  SEE(hipGetProcAddress(nullptr, &function, 700, 0, nullptr), hipErrorInvalidValue);
}

CASE(an_entry_point_follows_the_default_stream) {
  needs_lookups();
  const auto plain = hipGetDriverEntryPoint, per_thread = hipGetDriverEntryPoint_spt;
  SEE(entry_point(plain, "hipMemcpy", hipEnableDefault) == ADDRESS(hipMemcpy), true);
  SEE(entry_point(plain, "hipMemcpy", hipEnablePerThreadDefaultStream) == ADDRESS(hipMemcpy_spt),
      true);
  SEE(entry_point(per_thread, "hipMemcpy", hipEnableDefault) == ADDRESS(hipMemcpy_spt), true);
  SEE(entry_point(per_thread, "hipMemcpy", hipEnableLegacyStream) == ADDRESS(hipMemcpy), true);
  SEE(entry_point(per_thread, "hipFree", hipEnableDefault) == ADDRESS(hipFree), true);

  void* function;
  auto status = hipDriverEntryPointSuccess;
  SEE(plain("hipFree", &function, 3, nullptr), hipErrorInvalidValue);
  SEE(plain("hipNothing", &function, 0, &status), hipErrorInvalidValue);
  SEE(status == hipDriverEntryPointSymbolNotFound, true);
}

CASE(a_context_has_a_version) {
  unsigned version = 0;
  SEE(hipCtxGetApiVersion(RESULT(hipCtx_t, hipCtxGetCurrent), &version),
      ours_or_amds(hipSuccess, hipErrorNotSupported));
  SEE(version, ours_or_amds(4, 0));
}

// ---- Streams' attributes.

int attribute(hipStream_t stream, hipStreamAttrID id = hipStreamAttributeSynchronizationPolicy) {
  hipStreamAttrValue value{};
  CHECK(hipStreamGetAttribute(stream, id, &value));
  return value.priority;
}

hipError_t set(hipStream_t stream, int number,
    hipStreamAttrID id = hipStreamAttributeSynchronizationPolicy) {
  hipStreamAttrValue value{};
  value.priority = number;
  return hipStreamSetAttribute(stream, id, &value);
}

CASE(a_stream_keeps_its_attributes) {
  hipStream_t stream = RESULT(hipStream_t, hipStreamCreateWithPriority, 0, -1),
      other = new_stream();
  SEE(attribute(stream), hipSyncPolicyAuto);
  SEE(attribute(stream, hipStreamAttributePriority), -1);
  SEE(set(stream, hipSyncPolicyYield), hipSuccess);
  for (int bad : {0, 5}) SEE(set(stream, bad), hipErrorInvalidValue);
  SEE(set(stream, 1, hipStreamAttributePriority), hipErrorInvalidValue);
  SEE(hipStreamSetAttribute(stream, hipStreamAttributeSynchronizationPolicy, nullptr),
      hipErrorInvalidValue);
  hipStreamAttrValue value;
  SEE(hipStreamGetAttribute(stream, hipStreamAttributeMemSyncDomain, &value), hipErrorInvalidValue);
  SEE((Ints{attribute(stream), attribute(other)}), Ints{hipSyncPolicyYield, hipSyncPolicyAuto});

  SEE(hipStreamCopyAttributes(other, stream), hipSuccess);
  SEE(attribute(other), hipSyncPolicyYield);
  SEE(attribute(other, hipStreamAttributePriority), 0);

  CHECK(hipStreamBeginCapture(other, hipStreamCaptureModeGlobal));
  SEE(set(other, hipSyncPolicySpin), hipErrorStreamCaptureUnsupported);
  hipGraph_t graph;
  SEE(hipStreamEndCapture(other, &graph), hipErrorStreamCaptureInvalidated);
}

CASE(every_policy_waits_for_the_work) {
  hipStream_t stream = new_stream();
  int* word = host_array();
  for (int policy : {hipSyncPolicyAuto, hipSyncPolicySpin, hipSyncPolicyYield,
      hipSyncPolicyBlockingSync}) {
    CHECK(set(stream, policy));
    const Gate gate(stream);
    store<<<1, 1, 0, stream>>>(word, policy);
    std::thread opener([&] { usleep(20'000), gate.open(); });
    SEE(hipStreamSynchronize(stream), hipSuccess);
    SEE(*word, policy);
    opener.join();
  }
}

CASE(a_mistake_gives_the_code_that_amds_tests_expect) {
  hipEvent_t event = RESULT(hipEvent_t, hipEventCreate);
  CHECK(hipEventDestroy(event));
  SEE(hipEventDestroy(event), hipErrorContextIsDestroyed);
  SEE(hipEventDestroy(nullptr), hipErrorInvalidHandle);
  int* word = host_array();
  SEE(hipStreamWriteValue32(hipStream_t(0xffff), word, 0, 0), hipErrorContextIsDestroyed);
  SEE(hipStreamWaitValue32(hipStream_t(0xffff), word, 0, 0), hipErrorContextIsDestroyed);
  hipModule_t module;
  SEE(hipModuleLoad(&module, ""), hipErrorInvalidValue);
  int ordinary;
  hipGraph_t graph;
  SEE(hipStreamGetDevice(hipStream_t(0xffff), &ordinary), hipErrorContextIsDestroyed);
  SEE(hipStreamEndCapture(hipStream_t(0xffff), &graph), hipErrorContextIsDestroyed);
  SEE(hipMemcpyWithStream(word, &ordinary, 4, hipMemcpyDefault, hipStream_t(0xffff)),
      hipErrorContextIsDestroyed);
  SEE(hipHostRegister(&ordinary, sizeof ordinary, ~0u), hipErrorInvalidValue);
}

// ---- Links. shipped/spirv.rs completes one.

CASE(a_link_refuses_what_it_cannot_take) {
  hipLinkState_t link;
  hipJitOption option = hipJitOptionMaxRegisters;
  void* value = nullptr;
  SEE(hipLinkCreate(1, &option, &value, &link), hipErrorInvalidValue);
  SEE(hipLinkCreate(1, nullptr, nullptr, &link), hipErrorInvalidValue);
  SEE(hipLinkCreate(0, nullptr, nullptr, nullptr), hipErrorInvalidValue);
  CHECK(hipLinkCreate(0, nullptr, nullptr, &link));

  char junk[64] = "junk";
  auto add = [&](hipJitInputType type, size_t bytes) {
    return hipLinkAddData(link, type, junk, bytes, "junk", 0, nullptr, nullptr);
  };
  SEE(add(hipJitInputLLVMBitcode, sizeof junk), hipErrorInvalidValue);
  SEE(add(hipJitInputSpirv, 0), hipErrorInvalidImage);
  SEE(add(hipJitInputSpirv, sizeof junk), ours_or_amds(hipErrorInvalidConfiguration, hipSuccess));
  SEE(hipLinkAddFile(link, hipJitInputSpirv, "/nonexistent", 0, nullptr, nullptr),
      hipErrorInvalidConfiguration);
  size_t bytes;
  SEE(hipLinkComplete(link, nullptr, &bytes), hipErrorInvalidValue);
  SEE(hipLinkComplete(link, &value, &bytes), hipErrorInvalidConfiguration);
  SEE(hipLinkDestroy(link), hipSuccess);
  SEE(hipLinkDestroy(link), hipErrorInvalidValue);
  SEE(add(hipJitInputSpirv, sizeof junk), hipErrorInvalidHandle);
}

// ---- External semaphores.

// The other interface's side of one: a DRM sync object. The structs are those of drm.h.
class SyncObject {
 public:
  hipExternalSemaphore_t semaphore;

  explicit SyncObject(hipExternalSemaphoreHandleType type) {
    not_on_amd("it has no external semaphores on Linux");
    uint32_t create[2] = {};
    EXPECT_EQ(call(0xbf, create), 0);
    uint32_t exported[4] = {handle_ = create[0]};
    EXPECT_EQ(call(0xc1, exported), 0);
    const hipExternalSemaphoreHandleDesc description{type, {int(exported[2])}};
    CHECK(hipImportExternalSemaphore(&semaphore, &description));
    EXPECT_EQ(close(exported[2]), 0);
  }

  void signal(uint64_t point = 0) const {
    uint64_t one[] = {uint64_t(&handle_), 1},
        timeline[] = {uint64_t(&handle_), uint64_t(&point), 1};
    EXPECT_EQ(point ? call(0xcd, timeline) : call(0xc5, one), 0);
  }

  bool has_reached(uint64_t point = 0) const {
    const uint64_t wait_for_submit = 2;
    uint64_t wait[5] = {uint64_t(&handle_), uint64_t(&point), 0, 1 | wait_for_submit << 32};
    return call(0xca, wait) == 0;
  }

 private:
  template <typename T>
  int call(int number, T& argument) const {
    return ioctl(render_, _IOWR('d', number, T), &argument);
  }

  const int render_ = open("/dev/dri/renderD128", O_RDWR);
  uint32_t handle_;
};

const auto binary = hipExternalSemaphoreHandleTypeOpaqueFd;
const auto timeline = hipExternalSemaphoreHandleTypeTimelineSemaphoreFd;

hipError_t signal(hipStream_t stream, hipExternalSemaphore_t semaphore, uint64_t value = 0) {
  const hipExternalSemaphoreSignalParams parameters{{{value}}};
  return hipSignalExternalSemaphoresAsync(&semaphore, &parameters, 1, stream);
}

hipError_t wait(hipStream_t stream, hipExternalSemaphore_t semaphore, uint64_t value = 0) {
  const hipExternalSemaphoreWaitParams parameters{{{value}}};
  return hipWaitExternalSemaphoresAsync(&semaphore, &parameters, 1, stream);
}

CASE(binary_semaphores_hand_work_over_and_back) {
  const SyncObject in(binary), out(binary);
  hipStream_t stream = new_stream();
  int* word = host_array();
  for (int round : {1, 2}) {
    CHECK(wait(stream, in.semaphore));
    store<<<1, 1, 0, stream>>>(word, round);
    CHECK(signal(stream, out.semaphore));
    let_work_run();
    SEE(*word, round - 1);
    SEE(out.has_reached(), false);
    in.signal();
    while (!out.has_reached()) usleep(1000);
    SEE(*word, round);
    SEE(in.has_reached(), false);
    CHECK(wait(stream, out.semaphore));
    CHECK(hipStreamSynchronize(stream));
  }
}

CASE(a_wait_for_a_semaphore_holds_only_its_stream) {
  const SyncObject object(timeline);
  hipStream_t late = new_stream(), early = new_stream();
  int* word = host_array();
  CHECK(wait(late, object.semaphore, 10));
  store<<<1, 1, 0, late>>>(word, 1);
  CHECK(wait(early, object.semaphore, 0));
  CHECK(wait(early, object.semaphore, 5));
  CHECK(signal(early, object.semaphore, 9));
  object.signal(6);
  CHECK(hipStreamSynchronize(early));
  SEE(object.has_reached(9) && !object.has_reached(10), true);
  SEE(hipStreamQuery(late), hipErrorNotReady);

  CHECK(signal(early, object.semaphore, 10));
  SEE(hipDestroyExternalSemaphore(object.semaphore), hipSuccess);
  CHECK(hipStreamSynchronize(late));
  SEE(*word, 1);
  SEE(signal(early, object.semaphore, 11), hipErrorInvalidValue);
  SEE(hipDestroyExternalSemaphore(object.semaphore), hipErrorInvalidValue);
}

CASE(only_a_semaphore_is_imported) {
  hipExternalSemaphore_t semaphore;
  hipExternalSemaphoreHandleDesc description{binary, {memfd_create("file", 0)}};
  SEE(hipImportExternalSemaphore(&semaphore, &description),
      ours_or_amds(hipErrorInvalidValue, hipErrorNotSupported));
  SEE(hipImportExternalSemaphore(&semaphore, nullptr), hipErrorInvalidValue);
  SEE(hipSignalExternalSemaphoresAsync(nullptr, nullptr, 0, nullptr), hipErrorInvalidValue);
  SEE(wait(nullptr, nullptr), hipErrorInvalidValue);
}

CASE(semaphores_are_captured_and_their_nodes_updated) {
  SyncObject object(timeline);
  hipStream_t stream = new_stream();
  int* word = host_array();
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  CHECK(wait(stream, object.semaphore, 1));
  store<<<1, 1, 0, stream>>>(word, 7);
  hipGraph_t graph;
  CHECK(hipStreamEndCapture(stream, &graph));
  hipGraphNode_t nodes[2];
  size_t count = 2;
  CHECK(hipGraphGetNodes(graph, nodes, &count));

  hipExternalSemaphoreSignalParams to{{{2}}};
  const hipExternalSemaphoreSignalNodeParams signals{&object.semaphore, &to, 1};
  hipGraphNode_t last =
      RESULT(hipGraphNode_t, hipGraphAddExternalSemaphoresSignalNode, graph, &nodes[1],
             1, &signals);
  hipGraphNodeType type;
  CHECK(hipGraphNodeGetType(nodes[0], &type));
  SEE(type, hipGraphNodeTypeExtSemaphoreWait);
  hipExternalSemaphoreWaitNodeParams waits;
  SEE(hipGraphExternalSemaphoresWaitNodeGetParams(last, &waits), hipErrorInvalidValue);
  SEE(hipGraphExternalSemaphoresSignalNodeSetParams(nodes[0], &signals), hipErrorInvalidValue);
  CHECK(hipGraphExternalSemaphoresWaitNodeGetParams(nodes[0], &waits));
  SEE(waits.numExtSems == 1 && waits.extSemArray[0] == object.semaphore, true);
  SEE(waits.paramsArray[0].params.fence.value, 1);

  hipGraphExec_t executable = RESULT(hipGraphExec_t, hipGraphInstantiateWithFlags, graph, 0);
  for (uint64_t value : {1, 3}) {
    *word = 0;
    CHECK(hipGraphLaunch(executable, stream));
    let_work_run();
    SEE(*word, 0);
    object.signal(value);
    CHECK(hipStreamSynchronize(stream));
    SEE(*word, 7);
    SEE(object.has_reached(value + 1) && !object.has_reached(value + 2), true);

    const hipExternalSemaphoreWaitParams from{{{3}}};
    waits = {&object.semaphore, &from, 1};
    to.params.fence.value = 4;
    CHECK(hipGraphExecExternalSemaphoresWaitNodeSetParams(executable, nodes[0], &waits));
    CHECK(hipGraphExecExternalSemaphoresSignalNodeSetParams(executable, last, &signals));
  }
}
