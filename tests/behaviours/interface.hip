// Finding functions by name, streams' attributes, and links.

#include "case.h"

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
  const auto count = reinterpret_cast<decltype(&hipGetDeviceCount)>(proc_address("hipGetDeviceCount"));
  SEE(RESULT(int, count), 1);
  SEE(proc_address("hipMemcpy") == ADDRESS(hipMemcpy), true);
  SEE(proc_address("hipMemcpy", 700, 2) == ADDRESS(hipMemcpy_spt), ours_or_amds(true, false));
  SEE(proc_address("hipGetDeviceProperties", 600) == ADDRESS(hipGetDevicePropertiesR0600), true);
  SEE(proc_address("hipChooseDevice", 702) == ADDRESS(hipChooseDeviceR0600), true);
  SEE(proc_address("hipGetDeviceProperties", 507) == ADDRESS(hipGetDevicePropertiesR0000),
      ours_or_amds(true, false));
  SEE(proc_address("hipChooseDevice", 507) == ADDRESS(hipChooseDeviceR0000), ours_or_amds(true, false));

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
  SEE(hipGetProcAddress("malloc", &function, 700, 0, nullptr), ours_or_amds(hipErrorInvalidValue, hipSuccess));
  not_on_amd("a null name aborts");
  SEE(hipGetProcAddress(nullptr, &function, 700, 0, nullptr), hipErrorInvalidValue);
}

CASE(an_entry_point_follows_the_default_stream) {
  needs_lookups();
  const auto plain = hipGetDriverEntryPoint, per_thread = hipGetDriverEntryPoint_spt;
  SEE(entry_point(plain, "hipMemcpy", hipEnableDefault) == ADDRESS(hipMemcpy), true);
  SEE(entry_point(plain, "hipMemcpy", hipEnablePerThreadDefaultStream) == ADDRESS(hipMemcpy_spt), true);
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
  SEE(hipCtxGetApiVersion(RESULT(hipCtx_t, hipCtxGetCurrent), &version), ours_or_amds(hipSuccess, hipErrorNotSupported));
  SEE(version, ours_or_amds(4, 0));
}

// ---- Streams' attributes.

int attribute(hipStream_t stream, hipStreamAttrID id = hipStreamAttributeSynchronizationPolicy) {
  hipStreamAttrValue value{};
  CHECK(hipStreamGetAttribute(stream, id, &value));
  return value.priority;
}

hipError_t set(hipStream_t stream, int number, hipStreamAttrID id = hipStreamAttributeSynchronizationPolicy) {
  hipStreamAttrValue value{};
  value.priority = number;
  return hipStreamSetAttribute(stream, id, &value);
}

CASE(a_stream_keeps_its_attributes) {
  hipStream_t stream = RESULT(hipStream_t, hipStreamCreateWithPriority, 0, -1), other = new_stream();
  SEE(attribute(stream), hipSyncPolicyAuto);
  SEE(attribute(stream, hipStreamAttributePriority), -1);
  SEE(set(stream, hipSyncPolicyYield), hipSuccess);
  for (int bad : {0, 5}) SEE(set(stream, bad), hipErrorInvalidValue);
  SEE(set(stream, 1, hipStreamAttributePriority), hipErrorInvalidValue);
  SEE(hipStreamSetAttribute(stream, hipStreamAttributeSynchronizationPolicy, nullptr), hipErrorInvalidValue);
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
  for (int policy : {hipSyncPolicyAuto, hipSyncPolicySpin, hipSyncPolicyYield, hipSyncPolicyBlockingSync}) {
    CHECK(set(stream, policy));
    const Gate gate(stream);
    store<<<1, 1, 0, stream>>>(word, policy);
    std::thread opener([&] { usleep(20'000), gate.open(); });
    SEE(hipStreamSynchronize(stream), hipSuccess);
    SEE(*word, policy);
    opener.join();
  }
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
  SEE(hipLinkAddFile(link, hipJitInputSpirv, "/nonexistent", 0, nullptr, nullptr), hipErrorInvalidConfiguration);
  size_t bytes;
  SEE(hipLinkComplete(link, nullptr, &bytes), hipErrorInvalidValue);
  SEE(hipLinkComplete(link, &value, &bytes), hipErrorInvalidConfiguration);
  SEE(hipLinkDestroy(link), hipSuccess);
  SEE(hipLinkDestroy(link), hipErrorInvalidValue);
  SEE(add(hipJitInputSpirv, sizeof junk), hipErrorInvalidHandle);
}
