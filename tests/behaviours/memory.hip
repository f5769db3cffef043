// Allocation, managed memory, peers and pointers.

#include "case.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>

#include <functional>

constexpr size_t KiB = 1 << 10, MiB = 1 << 20, GiB = 1 << 30;

int device_count() { return RESULT(int, hipGetDeviceCount); }

template <typename T = int>
T* managed(size_t n = 1) {
  return RESULT(T*, hipMallocManaged, n * sizeof(T));
}

int read_word(const int* word) { return RESULT(int, hipMemcpy, word, sizeof(int), hipMemcpyDefault); }

// Whether a kernel of the current device can store to a word.
bool kernels_reach(int* word) {
  static int value = 100;
  store<<<1, 1>>>(word, ++value);
  CHECK(hipDeviceSynchronize());
  return read_word(word) == value;
}

// ---- Allocation

// B34
void allocate_more_than_the_host_has() {
  use_last_device();
  char* vast = RESULT(char*, hipMalloc, 90 * GiB);
  SEE(kernels_reach(reinterpret_cast<int*>(vast + 90 * GiB) - 1), true);
  void* more = vast;
  SEE(hipMalloc(&more, 7 * GiB), hipErrorOutOfMemory);
  SEE(more == nullptr, true);
}

CASE_ON("*,vram=96G", device_memory_is_not_limited_by_the_hosts) { allocate_more_than_the_host_has(); }
CASE_ON("*+*,vram=96G", nor_by_another_devices) { allocate_more_than_the_host_has(); }

// B34
CASE(sizes_of_zero_and_of_too_much) {
  use_last_device();
  void* pointer = &pointer;
  SEE(hipMalloc(&pointer, 0), hipSuccess);
  SEE(pointer == nullptr, true);
  SEE(hipMalloc(nullptr, 4), hipErrorInvalidValue);
  SEE(hipMallocManaged(&pointer, 0), hipErrorInvalidValue);
  SEE(hipMallocManaged(&pointer, 4, 0), hipErrorInvalidValue);
  SEE(hipMalloc(&pointer, properties().totalGlobalMem + 1), hipErrorOutOfMemory);
  for (size_t bytes : {size_t(1) << 60, SIZE_MAX - 4096, SIZE_MAX}) {
    SEE(hipMalloc(&pointer, bytes), hipErrorOutOfMemory);
    SEE(hipHostMalloc(&pointer, bytes), hipErrorOutOfMemory);
    SEE(hipMallocManaged(&pointer, bytes), hipErrorOutOfMemory);
  }
  SEE(device_works(), true);
}

CASE(every_kind_of_device_memory_works) {
  const int device = use_last_device();
  for (unsigned kind : {hipDeviceMallocDefault, hipDeviceMallocFinegrained, hipDeviceMallocUncached,
                        hipDeviceMallocContiguous}) {
    void* pointer = RESULT(void*, hipExtMallocWithFlags, 1000, kind);
    SEE(kernels_reach(static_cast<int*>(pointer)), true);
    const auto attributes = RESULT(hipPointerAttribute_t, hipPointerGetAttributes, pointer);
    SEE(Ints({attributes.type, attributes.device}), Ints({hipMemoryTypeDevice, device}));
    SEE(hipFree(pointer), hipSuccess);
  }
  void* pointer;
  SEE(hipExtMallocWithFlags(&pointer, 4, 5), hipErrorInvalidValue);
}

CASE(pitched_rows_are_aligned) {
  use_last_device();
  void* rows;
  size_t pitch;
  SEE(hipMallocPitch(&rows, &pitch, 300, 7), hipSuccess);
  SEE(pitch, 512);
  SEE(RESULT(size_t, [&](size_t* size) { return hipMemPtrGetInfo(rows, size); }), 7 * 512);
  const auto volume = RESULT(hipPitchedPtr, hipMalloc3D, make_hipExtent(10, 3, 5));
  SEE(Ints({int(volume.pitch), int(volume.xsize), int(volume.ysize)}), Ints({256, 10, 3}));
  SEE(kernels_reach(static_cast<int*>(volume.ptr) + 15 * 64 - 1), true);
  SEE(hipMallocPitch(&rows, &pitch, 0, 7), hipSuccess);
  SEE(rows == nullptr, true);
  SEE(hipMallocPitch(&rows, nullptr, 1, 1), hipErrorInvalidValue);
  SEE(hipMallocPitch(&rows, &pitch, SIZE_MAX, 1), hipErrorInvalidValue);
  SEE(hipMemAllocPitch(&rows, &pitch, 16, 1, 3), hipErrorInvalidValue);
  SEE(hipMallocPitch(&rows, &pitch, 256, (size_t(1) << 56) + 1),
      ours_or_amds(hipErrorOutOfMemory, hipSuccess));
}

CASE(idle_slabs_go_back_to_the_driver) {
  use_last_device();
  const size_t before = free_memory();
  const auto small = tabulate(5000, [](int) { return RESULT(void*, hipMalloc, 4 * KiB); });
  SEE(before - free_memory() <= 22 * MiB, true);
  for (void* pointer : small) CHECK(hipFree(pointer));
  SEE(free_memory(), before);
}

CASE(bad_frees_change_nothing) {
  use_last_device();
  not_on_amd("it frees through interior pointers");
  int on_stack;
  says({"live allocation"}, [&] { SEE(hipFree(&on_stack), hipErrorInvalidValue); });
  for (size_t bytes : {size_t(64), 100 * KiB, 3 * MiB}) {
    for (int* words : {RESULT(int*, hipMalloc, bytes), RESULT(int*, hipHostMalloc, bytes),
                       managed(bytes / sizeof(int))}) {
      SEE(hipFree(words + 1), hipErrorInvalidValue);
      SEE(hipHostUnregister(words), hipErrorHostMemoryNotRegistered);
      SEE(hipMemset(words + 1, 0, bytes), hipErrorInvalidValue);
      SEE(kernels_reach(words), true);
      SEE(hipFree(words), hipSuccess);
      SEE(hipFree(words), hipErrorInvalidValue);
    }
    int* freed = RESULT(int*, hipMalloc, bytes);
    CHECK(hipFree(freed));
    SEE(hipMemcpy(&on_stack, freed, sizeof(int), hipMemcpyDefault), hipErrorInvalidValue);
  }
}

// B35
CASE(an_allocation_waits_for_memory_that_streams_are_about_to_free) {
  not_on_amd("it has dropped the second try");
  use_last_device();
  RESULT(void*, hipMalloc, free_memory() - 512 * MiB);
  hipStream_t stream = new_stream();
  void* pooled = RESULT(void*, hipMallocAsync, 300 * MiB, stream);
  Gate gate(stream);
  CHECK(hipFreeAsync(pooled, stream));
  std::thread opener([&] { let_work_run(), gate.open(); });
  void* memory;
  SEE(hipMalloc(&memory, 300 * MiB), hipSuccess);
  opener.join();
}

// B36
CASE(pinned_memory_serves_every_device) {
  int* early = RESULT(int*, hipHostMalloc, sizeof(int), hipHostMallocDefault);
  SEE(kernels_reach(early), true);
  use_last_device();
  SEE(kernels_reach(early), true);
  // Work on it waits for the current device's default stream.
  Gate gate(nullptr);
  CHECK(hipMemsetAsync(early, 0, sizeof(int)));
  let_work_run();
  SEE(*early != 0, true);
  gate.open();
  CHECK(hipStreamSynchronize(nullptr));
  SEE(*early, 0);
  SEE(hipHostMalloc(&early, 4, hipHostMallocCoherent | hipHostMallocNonCoherent),
      hipErrorInvalidValue);
  SEE(early == nullptr, true);
}

// B37
CASE(pinned_memory_follows_the_threads_numa_policy) {
  use_last_device();
  for (int mode : {MPOL_BIND, MPOL_PREFERRED, MPOL_DEFAULT}) {
    unsigned long nodes = mode != MPOL_DEFAULT;
    EXPECT_EQ(syscall(SYS_set_mempolicy, mode, &nodes, 64), 0);
    int* words = RESULT(int*, hipHostMalloc, 4 * MiB, hipHostMallocNumaUser);
    SEE(kernels_reach(words), true);
    SEE(RESULT(unsigned, hipHostGetFlags, words), hipHostMallocNumaUser);
    int policy;
    EXPECT_EQ(syscall(SYS_get_mempolicy, &policy, &nodes, 64, words, MPOL_F_ADDR), 0);
    if (!on_amd) SEE(policy == MPOL_PREFERRED && nodes == 1, mode != MPOL_DEFAULT);
    SEE(hipHostFree(words), hipSuccess);
  }
}

CASE(kernels_reach_registered_memory_at_its_own_address) {
  const int device = use_last_device();
  alignas(4096) static int words[2048];
  CHECK(hipMemAdvise(words, sizeof words, hipMemAdviseSetReadMostly, device));
  SEE(hipHostRegister(words, sizeof words, 0), hipSuccess);
  SEE(RESULT(void*, hipHostGetDevicePointer, words, 0) == words, true);
  SEE(kernels_reach(&words[2047]), true);
  SEE(hipHostUnregister(words), hipSuccess);
}

CASE_ON("*,small-bar", a_small_bar_has_fine_grained_and_uncached_memory) {
  for (unsigned kind : {hipDeviceMallocFinegrained, hipDeviceMallocUncached})
    SEE(kernels_reach(static_cast<int*>(RESULT(void*, hipExtMallocWithFlags, 4, kind))), true);
}

// B60
CASE(freeing_waits_for_earlier_work) {
  use_last_device();
  static int registered;
  CHECK(hipHostRegister(&registered, sizeof registered, 0));
  int *device = RESULT(int*, hipMalloc, 4), *pinned = RESULT(int*, hipHostMalloc, 4), *shared = managed();
  const std::function<hipError_t()> releases[] = {
      [&] { return hipFree(device); }, [&] { return hipHostFree(pinned); },
      [&] { return hipFree(shared); }, [&] { return hipHostUnregister(&registered); }};
  for (const auto& release : releases) {
    hipStream_t stream = new_stream();
    Gate gate(stream);
    std::atomic<bool> opened = false;
    std::thread opener([&] { let_work_run(), opened = true, gate.open(); });
    SEE(release(), hipSuccess);
    SEE(bool(opened), true);
    opener.join();
  }
}

// U14
void the_memory_figures_are_true(size_t bytes) {
  for (int device = 0; device < device_count(); device++) {
    CHECK(hipSetDevice(device));
    SEE(device_works(), true);
    size_t free, total;
    CHECK(hipMemGetInfo(&free, &total));
    SEE(total, bytes);
    SEE(free <= total && free > total - 64 * MiB, true);
    SEE(properties(device).totalGlobalMem, total);
    SEE(RESULT(size_t, hipDeviceTotalMem, device), total);
    SEE(properties(device).integrated, 1);
    void* all = RESULT(void*, hipMalloc, free - 2 * MiB);
    SEE(free_memory() <= 2 * MiB, true);
    CHECK(hipFree(all));
    SEE(free_memory(), free);
  }
}

CASE_ON("gfx1151,vram=512M", an_apu_with_a_small_carve_out) { the_memory_figures_are_true(512 * MiB); }
CASE_ON("gfx1151,vram=96G", an_apu_with_a_large_carve_out) { the_memory_figures_are_true(96 * GiB); }
CASE_ON("*,apu,vram=512M+*,apu,vram=512M", two_apus) { the_memory_figures_are_true(512 * MiB); }

// ---- Managed memory

CASE(every_device_and_the_host_share_managed_memory) {
  int* words = managed(MiB);
  for (int device = device_count(); device--;) {
    CHECK(hipSetDevice(device));
    SEE(kernels_reach(words + MiB - 1), true);
    SEE(hipMemsetD32(words, device + 5, 3000), hipSuccess);
    SEE(words[2999], device + 5);
  }
  const auto attributes = RESULT(hipPointerAttribute_t, hipPointerGetAttributes, words + 9);
  SEE(Ints({attributes.type, attributes.isManaged}), Ints({hipMemoryTypeManaged, 1}));
  SEE(attributes.hostPointer == words + 9 && attributes.devicePointer == words + 9, true);
  hipStream_t stream = new_stream();
  SEE(hipStreamAttachMemAsync(stream, words, 0, hipMemAttachSingle), hipSuccess);
  SEE(hipStreamAttachMemAsync(stream, words, 8, hipMemAttachGlobal), hipErrorInvalidValue);
  SEE(hipStreamAttachMemAsync(nullptr, words, 0, hipMemAttachSingle), hipErrorInvalidValue);
  SEE(hipFree(words), hipSuccess);
}

int range(hipMemRangeAttribute attribute, const void* start, size_t bytes) {
  return RESULT(int, hipMemRangeGetAttribute, sizeof(int), attribute, start, bytes);
}

CASE(advice_reads_back_where_all_pages_agree) {
  const int device = use_last_device();
  char* pages = managed<char>(16 * KiB);
  const struct {
    hipMemoryAdvise set, unset;
    hipMemRangeAttribute attribute;
    int without, with, mixed;
  } kinds[] = {
      {hipMemAdviseSetReadMostly, hipMemAdviseUnsetReadMostly, hipMemRangeAttributeReadMostly, 0, 1, 0},
      {hipMemAdviseSetPreferredLocation, hipMemAdviseUnsetPreferredLocation,
       hipMemRangeAttributePreferredLocation, hipInvalidDeviceId, device, hipInvalidDeviceId},
      {hipMemAdviseSetAccessedBy, hipMemAdviseUnsetAccessedBy, hipMemRangeAttributeAccessedBy,
       hipInvalidDeviceId, device, hipInvalidDeviceId},
      {hipMemAdviseSetCoarseGrain, hipMemAdviseUnsetCoarseGrain, hipMemRangeAttributeCoherencyMode,
       hipMemRangeCoherencyModeFineGrain, hipMemRangeCoherencyModeCoarseGrain,
       hipMemRangeCoherencyModeIndeterminate}};
  for (const auto& kind : kinds) {
    SEE(range(kind.attribute, pages, 16 * KiB), kind.without);
    SEE(hipMemAdvise(pages + 4 * KiB + 1, 10, kind.set, device), hipSuccess);
    SEE(range(kind.attribute, pages + 4 * KiB, 4 * KiB), kind.with);
    SEE(range(kind.attribute, pages, 16 * KiB), kind.mixed);
    SEE(kernels_reach(reinterpret_cast<int*>(pages + 4 * KiB)), true);
    SEE(hipMemAdvise(pages, 16 * KiB, kind.unset, device), hipSuccess);
    SEE(range(kind.attribute, pages + 4 * KiB, 4 * KiB), kind.without);
  }
  SEE(hipMemAdvise_v2(pages, 1, hipMemAdviseSetPreferredLocation, {hipMemLocationTypeHost, 0}), hipSuccess);
  int preferred, users[3];
  void* answers[] = {&preferred, users};
  size_t sizes[] = {sizeof preferred, sizeof users};
  hipMemRangeAttribute asked[] = {hipMemRangeAttributePreferredLocation, hipMemRangeAttributeAccessedBy};
  not_on_amd("it reads as many pointers as the first size has bytes");
  SEE(hipMemRangeGetAttributes(answers, sizes, asked, 2, pages, 1), hipSuccess);
  SEE(Ints({preferred, users[2]}), Ints({hipCpuDeviceId, hipInvalidDeviceId}));
}

CASE(a_prefetch_keeps_its_place_in_the_stream) {
  const int device = use_last_device();
  int* words = managed(4096);
  hipStream_t stream = new_stream();
  const auto last = [&] { return range(hipMemRangeAttributeLastPrefetchLocation, words, 16 * KiB); };
  Gate gate(stream);
  SEE(hipMemPrefetchAsync(words, 16 * KiB, device, stream), hipSuccess);
  store<<<1, 1, 0, stream>>>(words, 7);
  SEE(last(), device);
  SEE(hipMemPrefetchAsync(words, 0, 99, stream), hipErrorInvalidValue);
  int* more = managed(2048);
  const auto of_more = [&](size_t bytes) {
    return range(hipMemRangeAttributeLastPrefetchLocation, more, bytes);
  };
  SEE(hipMemPrefetchAsync(more, 4 * KiB, hipCpuDeviceId, stream), hipSuccess);
  SEE(Ints({of_more(4 * KiB), of_more(8 * KiB)}), Ints({hipCpuDeviceId, hipInvalidDeviceId}));
  gate.open();
  CHECK(hipStreamSynchronize(stream));
  SEE(last(), device);
  SEE(hipMemPrefetchAsync_v2(words, 16 * KiB, {hipMemLocationTypeHost, 0}, 0, stream), hipSuccess);
  CHECK(hipStreamSynchronize(stream));
  SEE(Ints({last(), *words}), Ints({hipCpuDeviceId, 7}));
}

CASE(bad_advice_is_refused) {
  int *words = managed(4), *device = RESULT(int*, hipMalloc, 16), answer;
  SEE(hipMemAdvise(words, 17, hipMemAdviseSetReadMostly, 0), hipErrorInvalidValue);
  SEE(hipMemAdvise(words, 0, hipMemAdviseSetReadMostly, 0), hipErrorInvalidValue);
  SEE(hipMemAdvise(nullptr, 4, hipMemAdviseSetReadMostly, 0), hipErrorInvalidValue);
  SEE(hipMemAdvise(device, 4, hipMemAdviseSetReadMostly, 0), hipErrorInvalidValue);
  SEE(hipMemAdvise(words, 4, hipMemoryAdvise(7), 0), hipErrorInvalidValue);
  SEE(hipMemAdvise(words, 4, hipMemAdviseSetAccessedBy, device_count()), hipErrorInvalidDevice);
  SEE(hipMemPrefetchAsync(words, 17, 0), hipErrorInvalidValue);
  SEE(hipMemPrefetchAsync(words, 4, device_count()), hipErrorInvalidDevice);
  SEE(hipMemPrefetchAsync(&answer, 4, 0), hipErrorNotSupported);
  SEE(hipMemRangeGetAttribute(&answer, 2, hipMemRangeAttributeReadMostly, words, 4), hipErrorInvalidValue);
  SEE(range(hipMemRangeAttributeReadMostly, words, 16), 0);
  SEE(range(hipMemRangeAttributeCoherencyMode, device, 16), hipMemRangeCoherencyModeCoarseGrain);
}

// ---- Peers

CASE_ON("*+*", a_peer_reaches_old_and_new_allocations) {
  const auto allocate = [] {
    CHECK(hipSetDevice(1));
    const auto all = tabulate(3, [](int tier) { return RESULT(int*, hipMalloc, 64 << 8 * tier); });
    CHECK(hipSetDevice(0));
    return all;
  };
  const auto older = allocate();
  SEE(RESULT(int, hipDeviceCanAccessPeer, 0, 1), 1);
  SEE(RESULT(int, hipDeviceCanAccessPeer, 1, 1), 0);
  SEE(hipDeviceDisablePeerAccess(1), hipErrorPeerAccessNotEnabled);
  SEE(hipDeviceEnablePeerAccess(1, 1), hipErrorInvalidValue);
  SEE(hipDeviceEnablePeerAccess(0, 0), hipErrorInvalidDevice);
  SEE(hipDeviceEnablePeerAccess(2, 0), hipErrorInvalidDevice);
  SEE(hipDeviceEnablePeerAccess(1, 0), hipSuccess);
  SEE(hipDeviceEnablePeerAccess(1, 0), hipErrorPeerAccessAlreadyEnabled);
  for (const auto& all : {older, allocate()}) {
    for (int* word : all) SEE(kernels_reach(word), true);
  }
  SEE(hipDeviceDisablePeerAccess(1), hipSuccess);
  SEE(hipDeviceEnablePeerAccess(1, 0), hipSuccess);

  not_on_amd("its free waits only for the owner, and the kernel faults");
  Gate gate(nullptr);
  store<<<1, 1>>>(older[2], 1);
  std::thread opener([&] { let_work_run(), gate.open(); });
  SEE(hipFree(older[2]), hipSuccess);
  SEE(hipStreamQuery(nullptr), hipSuccess);
  opener.join();
}

CASE_ON("*+*", links_describe_themselves) {
  const auto attribute = [](hipDeviceP2PAttr which) { return RESULT(int, hipDeviceGetP2PAttribute, which, 0, 1); };
  uint32_t kind, hops;
  SEE(hipExtGetLinkTypeAndHopCount(0, 1, &kind, &hops), hipSuccess);
  SEE(Ints({int(kind), int(hops)}), is_rdna() ? Ints({2, 2}) : Ints({4, 1}));
  SEE(attribute(hipDevP2PAttrPerformanceRank), kind);
  SEE(attribute(hipDevP2PAttrAccessSupported), 1);
  SEE(attribute(hipDevP2PAttrNativeAtomicSupported), 1);
  int value;
  SEE(hipDeviceGetP2PAttribute(&value, hipDevP2PAttrAccessSupported, 1, 1), hipErrorInvalidDevice);
  SEE(hipExtGetLinkTypeAndHopCount(0, 2, &kind, &hops), hipErrorInvalidDevice);
}

CASE_ON("gfx1100+gfx1100,small-bar", a_small_bar_keeps_peers_out) {
  SEE(RESULT(int, hipDeviceCanAccessPeer, 0, 1), 0);
  SEE(RESULT(int, hipDeviceCanAccessPeer, 1, 0), 1);
  says({"no link"}, [] { SEE(hipDeviceEnablePeerAccess(1, 0), hipErrorInvalidDevice); });
}

// ---- Pointers

#define ATTRIBUTE(type, name, pointer) \
  RESULT(type, hipPointerGetAttribute, HIP_POINTER_ATTRIBUTE_##name, pointer)

// B40
CASE(pointers_have_attributes) {
  const int device = use_last_device();
  static char registered[1000];
  CHECK(hipHostRegister(registered, sizeof registered, 0));
  char *plain = RESULT(char*, hipMalloc, 1000), *shared = managed<char>(1000);
  for (char* start : {plain, shared, RESULT(char*, hipHostMalloc, 1000), +registered}) {
    char* inside = start + 999;
    SEE(ATTRIBUTE(int, MEMORY_TYPE, inside), start == plain ? hipMemoryTypeDevice : hipMemoryTypeHost);
    SEE(ATTRIBUTE(int, DEVICE_ORDINAL, inside), device);
    SEE(ATTRIBUTE(char*, RANGE_START_ADDR, inside) == start, true);
    SEE(ATTRIBUTE(unsigned, RANGE_SIZE, inside), 1000);
    SEE(ATTRIBUTE(bool, IS_MANAGED, inside), start == shared);
    SEE(ATTRIBUTE(bool, MAPPED, inside), true);
    SEE(ATTRIBUTE(int, IS_LEGACY_HIP_IPC_CAPABLE, inside), int(start == plain));
    SEE(kernels_reach(ATTRIBUTE(int*, DEVICE_POINTER, start)), true);
    if (start != plain) SEE(ATTRIBUTE(char*, HOST_POINTER, inside) == inside, true);
  }
  CHECK(hipSetDevice(0));
  SEE(ATTRIBUTE(hipCtx_t, CONTEXT, plain) == RESULT(hipCtx_t, hipDevicePrimaryCtxRetain, device), true);

  void* answer;
  int ordinal = 0;
  SEE(hipPointerGetAttribute(&answer, HIP_POINTER_ATTRIBUTE_CONTEXT, &answer), hipErrorInvalidValue);
  SEE(hipPointerGetAttribute(&answer, HIP_POINTER_ATTRIBUTE_HOST_POINTER, plain), hipErrorInvalidValue);
  SEE(hipPointerGetAttribute(&answer, hipPointer_attribute(99), plain), hipErrorInvalidValue);
  hipPointer_attribute asked[] = {HIP_POINTER_ATTRIBUTE_DEVICE_POINTER, HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  void* answers[] = {&answer, &ordinal};
  SEE(hipDrvPointerGetAttributes(2, asked, answers, &answer), hipSuccess);
  SEE(answer == nullptr && ordinal == hipInvalidDeviceId, true);
}

CASE(pooled_memory_names_its_pool) {
  const int device = use_last_device();
  not_on_amd("it has neither attribute");
  void* pooled = RESULT(void*, hipMallocAsync, 100, nullptr);
  const hipMemPool_t pool = RESULT(hipMemPool_t, hipDeviceGetDefaultMemPool, device);
  SEE(ATTRIBUTE(hipMemPool_t, MEMPOOL_HANDLE, pooled) == pool, true);
  SEE(ATTRIBUTE(hipMemPool_t, MEMPOOL_HANDLE, RESULT(void*, hipMalloc, 4)) == nullptr, true);
  SEE(ATTRIBUTE(unsigned, ALLOWED_HANDLE_TYPES, pooled), hipMemHandleTypeNone);
}

CASE(an_allocations_id_and_settings_end_with_it) {
  use_last_device();
  char* first = RESULT(char*, hipMalloc, 100);
  const unsigned id = ATTRIBUTE(unsigned, BUFFER_ID, first), on = 1;
  SEE(ATTRIBUTE(unsigned, BUFFER_ID, first + 99), id);
  SEE(hipPointerSetAttribute(&on, HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS, first), hipSuccess);
  SEE(ATTRIBUTE(bool, SYNC_MEMOPS, first), true);
  SEE(hipPointerSetAttribute(&on, HIP_POINTER_ATTRIBUTE_MAPPED, first), hipErrorInvalidValue);
  CHECK(hipFree(first));
  char* second = RESULT(char*, hipMalloc, 100);
  SEE(ATTRIBUTE(unsigned, BUFFER_ID, second) != id, true);
  SEE(ATTRIBUTE(bool, SYNC_MEMOPS, second), false);
}
