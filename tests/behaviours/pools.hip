// Stream-ordered pools (B42 to B44, U9, U10).
#include "case.h"

#include <linux/filter.h>
#include <linux/ioctl.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <fstream>
#include <functional>

constexpr size_t MIB = 1 << 20, CHUNK = 32 * MIB;
constexpr hipError_t INVALID = hipErrorInvalidValue;

static hipMemPoolProps pool_of(int device) {
  hipMemPoolProps wanted{};
  wanted.allocType = hipMemAllocationTypePinned;
  wanted.location = {hipMemLocationTypeDevice, device};
  return wanted;
}

static hipMemPool_t new_pool(hipMemPoolProps wanted = pool_of(use_last_device())) {
  return RESULT(hipMemPool_t, hipMemPoolCreate, &wanted);
}

static hipMemPool_t default_pool(int device) {
  return RESULT(hipMemPool_t, hipDeviceGetDefaultMemPool, device);
}

static int* take(hipMemPool_t pool, size_t bytes, hipStream_t stream) {
  return (int*)RESULT(void*, hipMallocFromPoolAsync, bytes, pool, stream);
}

template <typename T = uint64_t>
static T get(hipMemPool_t pool, hipMemPoolAttr attribute) {
  T value{};
  CHECK(hipMemPoolGetAttribute(pool, attribute, &value));
  return value;
}

template <typename T>
static hipError_t set(hipMemPool_t pool, hipMemPoolAttr attribute, T value) {
  return hipMemPoolSetAttribute(pool, attribute, &value);
}

static uint64_t reserved(hipMemPool_t pool) { return get(pool, hipMemPoolAttrReservedMemCurrent); }
static uint64_t used(hipMemPool_t pool) { return get(pool, hipMemPoolAttrUsedMemCurrent); }

static void keep_all(hipMemPool_t pool) {
  CHECK(set(pool, hipMemPoolAttrReleaseThreshold, UINT64_MAX));
}

static int word_at(const void* at, hipStream_t stream = nullptr) {
  return RESULT(int, hipMemcpyWithStream, at, sizeof(int), hipMemcpyDeviceToHost, stream);
}

static size_t address_space() {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * 4096;
}

// A stream that has its queue, and the kernels of this file.
static hipStream_t warm_stream() {
  const hipStream_t stream = new_stream();
  EXPECT(device_works(stream));
  return stream;
}

CASE(b42_a_pool_reserves_addresses_only_while_it_has_memory) {
  use_last_device();
  const hipStream_t stream = warm_stream();
  const size_t eighth = properties().totalGlobalMem / 8, before = address_space();
  const auto eighths = [&] { return (address_space() - before + eighth / 2) / eighth; };
  const auto pools = tabulate(1000, [](int) { return new_pool(); });
  SEE(eighths(), 0);
  int* block = take(pools[0], 100, stream);
  SEE(eighths(), 1);
  SEE(reserved(pools[0]), CHUNK);
  CHECK(hipFreeAsync(block, stream));
  CHECK(hipStreamSynchronize(stream));
  // AMD's pools keep their addresses.
  SEE(eighths(), ours_or_amds(0, 1));
  for (hipMemPool_t pool : pools) CHECK(hipMemPoolDestroy(pool));
}

CASE(b43_statistics_count_requests_and_chunks) {
  const hipMemPool_t pool = new_pool();
  const hipStream_t stream = new_stream();
  SEE(reserved(pool) + used(pool) + get(pool, hipMemPoolAttrReleaseThreshold), 0);
  int *small = take(pool, 1024, stream), *large = take(pool, 40 * MIB, stream);
  SEE(uintptr_t(large) % 256, 0);
  SEE(used(pool), 40 * MIB + 1024);
  SEE(reserved(pool), 2 * CHUNK);
  CHECK(hipFreeAsync(large, stream));
  SEE(used(pool), 1024);
  CHECK(hipStreamSynchronize(stream));
  SEE(reserved(pool), CHUNK);
  SEE(get(pool, hipMemPoolAttrUsedMemHigh), 40 * MIB + 1024);
  SEE(get(pool, hipMemPoolAttrReservedMemHigh), 2 * CHUNK);

  for (auto current : {hipMemPoolAttrReservedMemCurrent, hipMemPoolAttrUsedMemCurrent})
    SEE(set(pool, current, uint64_t(0)), INVALID);
  for (auto high : {hipMemPoolAttrReservedMemHigh, hipMemPoolAttrUsedMemHigh}) {
    SEE(set(pool, high, uint64_t(1)), INVALID);
    SEE(set(pool, high, uint64_t(0)), hipSuccess);
  }
  // As in CUDA, a highest figure is never less than the current one.
  SEE(get(pool, hipMemPoolAttrUsedMemHigh), ours_or_amds(1024, 0));

  const auto attributes = RESULT(hipPointerAttribute_t, hipPointerGetAttributes, small + 9);
  SEE(attributes.type == hipMemoryTypeDevice, true);
  SEE(attributes.device, use_last_device());
  not_on_amd("it cannot name a pointer's pool");
  const auto its_pool = HIP_POINTER_ATTRIBUTE_MEMPOOL_HANDLE;
  SEE(RESULT(hipMemPool_t, hipPointerGetAttribute, its_pool, small) == pool, true);
}

CASE(b44_a_stream_reuses_what_it_has_freed_at_once) {
  use_last_device();
  const hipStream_t stream = new_stream(), other = new_stream();
  const auto take = [](size_t bytes, hipStream_t on) {
    return (int*)RESULT(void*, hipMallocAsync, bytes, on);
  };
  int* block = take(8 * MIB, stream);
  const Gate gate(stream);
  store<<<1, 1, 0, stream>>>(block, 1);
  CHECK(hipFreeAsync(block, stream));
  SEE(take(8 * MIB, other) != block, true);
  SEE(take(4 * MIB, stream) != block, true);
  SEE(take(8 * MIB - 4096, stream) == block, true);
  store<<<1, 1, 0, stream>>>(block, 2);
  gate.open();
  SEE(word_at(block, stream), 2);
}

CASE(b44_each_kind_of_wait_trims_to_the_threshold) {
  const hipMemPool_t pool = new_pool();
  const hipStream_t stream = warm_stream();
  const size_t before = free_memory();
  const auto use = [&](size_t bytes) {
    int* block = take(pool, bytes, stream);
    store<<<1, 1, 0, stream>>>(block, 1);
    CHECK(hipFreeAsync(block, stream));
  };
  const std::function<hipError_t()> waits[] = {
      [&] { return hipStreamSynchronize(stream); },
      [&] { return hipEventSynchronize(recorded(stream)); }, hipDeviceSynchronize};
  for (const auto& wait : waits) {
    use(100);
    SEE(reserved(pool), CHUNK);
    CHECK(wait());
    SEE(reserved(pool), 0);
    SEE(free_memory(), before);
  }

  CHECK(set(pool, hipMemPoolAttrReleaseThreshold, uint64_t(3 * CHUNK)));
  use(4 * CHUNK - MIB);
  CHECK(hipStreamSynchronize(stream));
  SEE(reserved(pool), 3 * CHUNK);
  CHECK(hipMemPoolTrimTo(pool, 4 * CHUNK));
  SEE(reserved(pool), 3 * CHUNK);
  // A trim goes below the threshold.
  CHECK(hipMemPoolTrimTo(pool, CHUNK));
  SEE(reserved(pool), CHUNK);
}

// Whether a second stream gets the block that a first has freed, with only `policy` on.
static bool passes_on(hipMemPoolAttr policy, bool with_event, bool once_complete) {
  const hipMemPool_t pool = new_pool();
  keep_all(pool);
  for (auto each : {hipMemPoolReuseFollowEventDependencies, hipMemPoolReuseAllowOpportunistic,
                    hipMemPoolReuseAllowInternalDependencies}) {
    EXPECT_EQ(get<int>(pool, each), 1);
    CHECK(set(pool, each, int(each == policy)));
    EXPECT_EQ(get<int>(pool, each), int(each == policy));
  }
  const hipStream_t first = new_stream(), second = new_stream();
  int* block = take(pool, MIB, first);
  const Gate gate(first);
  store<<<1, 1, 0, first>>>(block, 1);
  CHECK(hipFreeAsync(block, first));
  if (with_event) CHECK(hipStreamWaitEvent(second, recorded(first), 0));
  if (once_complete) {
    gate.open();
    while (hipStreamQuery(first) == hipErrorNotReady) usleep(1000);
  }
  int* next = take(pool, MIB, second);
  store<<<1, 1, 0, second>>>(next, 2);
  gate.open();
  CHECK(hipDeviceSynchronize());
  EXPECT_EQ(word_at(next), 2);
  return next == block;
}

CASE(reuse_across_streams_follows_the_policy) {
  const auto events = hipMemPoolReuseFollowEventDependencies;
  const auto opportunistic = hipMemPoolReuseAllowOpportunistic;
  SEE(passes_on(events, true, false), true);
  SEE(passes_on(events, false, false), false);
  SEE(passes_on(events, false, true), false);
  SEE(passes_on(opportunistic, false, true), true);
  SEE(passes_on(opportunistic, true, false), false);
  SEE(passes_on(hipMemPoolReuseAllowInternalDependencies, false, false), false);
}

CASE(a_pool_at_its_limit_adds_a_dependency_or_refuses) {
  hipMemPoolProps wanted = pool_of(use_last_device());
  wanted.maxSize = 2 * CHUNK;
  const hipMemPool_t pool = new_pool(wanted);
  const hipStream_t first = new_stream(), second = new_stream();
  void* none = nullptr;
  SEE(hipMallocFromPoolAsync(&none, 2 * CHUNK + 1, pool, first), hipErrorOutOfMemory);
  int* block = take(pool, 40 * MIB, first);
  SEE(hipMallocFromPoolAsync(&none, 40 * MIB, pool, first), hipErrorOutOfMemory);
  not_on_amd("it never adds a dependency");
  const Gate gate(first);
  store<<<1, 1, 0, first>>>(block, 1);
  CHECK(hipFreeAsync(block, first));
  SEE(take(pool, 40 * MIB, second) == block, true);
  store<<<1, 1, 0, second>>>(block, 2);
  SEE(hipStreamQuery(second), hipErrorNotReady);
  gate.open();
  SEE(word_at(block, second), 2);
}

CASE(either_kind_of_free_takes_either_kind_of_memory) {
  const hipMemPool_t pool = new_pool();
  const hipStream_t stream = warm_stream();
  const size_t before = free_memory();
  int *pooled = take(pool, MIB, stream), *ordinary = RESULT(int*, hipMalloc, 4 * MIB);
  for (int* block : {pooled, ordinary}) store<<<1, 1, 0, stream>>>(block, 1);
  SEE(hipFreeAsync(ordinary, stream), hipSuccess);
  SEE(hipFree(pooled), hipSuccess);
  SEE(used(pool), 0);
  CHECK(hipStreamSynchronize(stream));
  SEE(free_memory(), before);
}

CASE(allocations_outlive_their_pool_and_their_stream) {
  const int device = use_last_device();
  const hipMemPool_t pool = new_pool(), first = default_pool(device);
  const hipStream_t stream = warm_stream();
  const size_t before = free_memory();
  keep_all(pool);
  SEE(hipDeviceSetMemPool(device, pool), hipSuccess);
  SEE(RESULT(hipMemPool_t, hipDeviceGetMemPool, device) == pool, true);
  int* block = (int*)RESULT(void*, hipMallocAsync, 4096, stream);
  SEE(used(pool), 4096);
  SEE(hipMemPoolDestroy(pool), hipSuccess);
  SEE(RESULT(hipMemPool_t, hipDeviceGetMemPool, device) == first, true);
  store<<<1, 1, 0, stream>>>(block, 3);
  SEE(word_at(block, stream), 3);
  SEE(hipFreeAsync(block, stream), hipSuccess);
  CHECK(hipStreamDestroy(stream));
  CHECK(hipDeviceSynchronize());
  SEE(free_memory(), before);
}

CASE(a_reset_frees_the_devices_pools) {
  const int device = use_last_device();
  warm_stream();
  const size_t before = free_memory();
  const hipMemPool_t created = new_pool();
  keep_all(default_pool(device));
  int* blocks[] = {take(created, MIB, nullptr), take(default_pool(device), MIB, nullptr)};
  CHECK(hipFreeAsync(take(default_pool(device), 2 * CHUNK, nullptr), nullptr));
  CHECK(hipDeviceReset());
  SEE(free_memory() >= before, true);
  SEE(reserved(default_pool(device)), 0);
  SEE(get(default_pool(device), hipMemPoolAttrReleaseThreshold), 0);
  SEE(hipMemPoolDestroy(created), INVALID);
  for (int* block : blocks) SEE(hipFree(block), INVALID);
  int* fresh = (int*)RESULT(void*, hipMallocAsync, 4, nullptr);
  store<<<1, 1>>>(fresh, 4);
  SEE(word_at(fresh), 4);
}

static hipError_t allow(hipMemPool_t pool, int device, hipMemAccessFlags flags) {
  const hipMemAccessDesc access{{hipMemLocationTypeDevice, device}, flags};
  return hipMemPoolSetAccess(pool, &access, 1);
}

static int access_of(hipMemPool_t pool, int device) {
  hipMemLocation location{hipMemLocationTypeDevice, device};
  return RESULT(hipMemAccessFlags, hipMemPoolGetAccess, pool, &location);
}

CASE_ON("*+*", a_peer_uses_a_pool_once_it_has_access) {
  const hipMemPool_t pool = new_pool(pool_of(1));
  const hipStream_t stream = new_stream();
  int* early = take(pool, 4096, stream);
  SEE((Ints{access_of(pool, 0), access_of(pool, 1)}), Ints{0, 3});
  SEE(allow(pool, 0, hipMemAccessFlagsProtReadWrite), hipSuccess);
  SEE(access_of(pool, 0), 3);
  int* late = take(pool, 2 * CHUNK, stream) + CHUNK / 4;
  for (int* block : {early, late}) store<<<1, 1, 0, stream>>>(block, 5);
  SEE(word_at(early, stream) + word_at(late, stream), 10);
  SEE(hipDeviceSetMemPool(0, pool), hipErrorInvalidDevice);
  SEE(allow(pool, 1, hipMemAccessFlagsProtNone), hipErrorInvalidDevice);

  not_on_amd("it cannot take access away");
  SEE(allow(pool, 0, hipMemAccessFlagsProtNone), hipSuccess);
  SEE(access_of(pool, 0), 0);
  SEE(word_at(late, stream), 5);
  store<<<1, 1, 0, stream>>>(early, 6);
  says({"fault"}, [&] { SEE(hipStreamSynchronize(stream), hipErrorIllegalAddress); });
}

CASE_ON("gfx1100,small-bar+gfx1100,small-bar", a_peer_with_no_link_gets_no_access) {
  not_on_amd("it reports access that no link allows");
  const hipMemPool_t pool = new_pool(pool_of(1));
  says({"no link"},
       [&] { SEE(allow(pool, 0, hipMemAccessFlagsProtReadWrite), hipErrorInvalidDevice); });
  SEE(access_of(pool, 0), 0);
}

__global__ void fill(int* words, int value) { words[threadIdx.x] = value + threadIdx.x; }

__global__ void count_wrong(const int* words, int value, int* wrong) {
  if (words[threadIdx.x] != value + int(threadIdx.x)) atomicAdd(wrong, 1);
}

CASE(u9_blocks_keep_their_data_while_threads_allocate_and_wait) {
  not_on_amd("its pool loses data here");
  const int device = use_last_device();
  const hipMemPool_t pool = default_pool(device);
  DeviceArray<int> wrong(1);
  in_threads(4, [&](int thread) {
    CHECK(hipSetDevice(device));
    const hipStream_t streams[] = {new_stream(), new_stream()};
    const hipEvent_t filled = recorded(streams[0]);
    for (int round = 0; round < 25; round++) {
      const uint32_t dice = scramble(100 * thread + round);
      const hipStream_t writer = streams[dice & 1], reader = streams[~dice & 1];
      // The large ones have their words in a chunk that a trim could take.
      const size_t words = dice & 6 ? 64 << (dice >> 3 & 1) : CHUNK / 3;
      int* block = (int*)RESULT(void*, hipMallocAsync, 4 * words, writer);
      fill<<<1, 64, 0, writer>>>(block + words - 64, dice >> 8);
      CHECK(hipEventRecord(filled, writer));
      CHECK(hipStreamWaitEvent(reader, filled, 0));
      count_wrong<<<1, 64, 0, reader>>>(block + words - 64, dice >> 8, wrong);
      CHECK(hipGetLastError());
      CHECK(hipFreeAsync(block, reader));
      if ((dice >> 4 & 7) == 0) CHECK(hipStreamSynchronize(writer));
      if ((dice >> 4 & 7) == 1) CHECK(hipEventSynchronize(filled));
      if ((dice >> 4 & 7) == 2) CHECK(hipMemPoolTrimTo(pool, 0));
    }
  });
  CHECK(hipDeviceSynchronize());
  SEE(wrong.read(), Ints{0});
  SEE(reserved(pool) + used(pool), 0);
}

CASE_ON("*,vram=256m", u10_an_allocation_that_fails_at_any_chunk_gives_all_back) {
  not_on_amd("it cannot allocate the memory that it reports free");
  const hipMemPool_t pool = new_pool();
  const hipStream_t stream = warm_stream();
  for (size_t chunks = 0; chunks < 4; chunks++) {
    void* ballast = RESULT(void*, hipMalloc, free_memory() - chunks * CHUNK - 8 * MIB);
    const size_t before = free_memory();
    void* block = &block;
    SEE(hipMallocFromPoolAsync(&block, 4 * CHUNK, pool, stream), hipErrorOutOfMemory);
    SEE(block == nullptr, true);
    SEE(free_memory(), before);
    SEE(reserved(pool) + get(pool, hipMemPoolAttrReservedMemHigh), 0);
    CHECK(hipFree(ballast));
  }
  int* block = take(pool, 4 * CHUNK, stream);
  store<<<1, 1, 0, stream>>>(block + CHUNK - 1, 7);
  SEE(word_at(block + CHUNK - 1, stream), 7);
}

CASE_ON("*,vram=256m", u10_what_fits_with_hipMalloc_fits_with_a_pool) {
  not_on_amd("its pools need whole chunks");
  const hipMemPool_t pool = new_pool();
  const hipStream_t stream = warm_stream();
  keep_all(pool);
  const size_t all = free_memory();
  for (size_t bytes : {all, 3 * MIB, all / 2 - MIB, 33 * MIB}) {
    std::vector<void*> blocks;
    void* next;
    while (hipMallocFromPoolAsync(&next, bytes, pool, stream) == hipSuccess) blocks.push_back(next);
    SEE(hipMalloc(&next, bytes), hipErrorOutOfMemory);
    // Blocks of one size may leave the end of each heap's last chunk unused.
    EXPECT(!blocks.empty() && (blocks.size() + 1) * bytes + 2 * CHUNK > all);
    // The next round needs this memory while the stream may still be using it.
    store<<<1, 1, 0, stream>>>((int*)blocks.back() + bytes / 4 - 1, 8);
    for (void* block : blocks) CHECK(hipFreeAsync(block, stream));
  }
}

// From now on, this thread's calls of one kind find no memory, if one argument has this value.
static void refuse(unsigned call, unsigned argument, unsigned value) {
  sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, unsigned(offsetof(seccomp_data, args)) + 8 * argument),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOMEM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  sock_fprog filter{std::size(steps), steps};
  EXPECT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  EXPECT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
}

CASE(u10_each_call_to_the_driver_fails_in_turn) {
  not_on_amd("it makes other calls");
  hipMemPool_t pool = new_pool();
  hipStream_t stream = new_stream();
  SEE(device_works(stream), true);
  const size_t before = free_memory();
  // The ioctls are ALLOC_MEMORY_OF_GPU and MAP_MEMORY_TO_GPU (linux: kfd_ioctl.h).
  const unsigned calls[][3] = {{SYS_ioctl, 1, _IOWR('K', 0x16, char[40])},
                               {SYS_mmap, 3, MAP_SHARED | MAP_FIXED},
                               {SYS_ioctl, 1, _IOWR('K', 0x18, char[24])}};
  for (const auto& call : calls) {
    in_threads(1, [&](int) {
      refuse(call[0], call[1], call[2]);
      void* block;
      SEE(hipMallocFromPoolAsync(&block, 3 * CHUNK, pool, stream), hipErrorOutOfMemory);
    });
    SEE(reserved(pool), 0);
    SEE(free_memory(), before);
  }
  SEE(hipFree(take(pool, 3 * CHUNK, stream)), hipSuccess);
}

CASE(u10_a_pool_works_with_no_room_for_a_heaps_addresses) {
  not_on_amd("its pools need a heap");
  const hipMemPool_t pool = new_pool();
  const hipStream_t stream = warm_stream();
  const rlimit limit{address_space() + 256 * MIB, RLIM_INFINITY};
  EXPECT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
  int* block = take(pool, 100, stream);
  store<<<1, 1, 0, stream>>>(block, 9);
  SEE(word_at(block, stream), 9);
  SEE(reserved(pool), 4096);
}

CASE(bad_input_is_refused_and_changes_nothing) {
  const int device = use_last_device();
  hipMemPool_t pool = new_pool(), none = nullptr;
  const hipStream_t stream = new_stream();
  int* block = take(pool, 1024, stream);
  void* pointer = block;
  SEE(hipMallocAsync(&pointer, 0, stream), hipSuccess);
  SEE(pointer == nullptr, true);
  SEE(hipFreeAsync(nullptr, stream), hipSuccess);
  SEE(hipMallocAsync(nullptr, 4, stream), INVALID);
  SEE(hipMallocFromPoolAsync(&pointer, 4, none, stream), INVALID);
  SEE(hipMallocFromPoolAsync(&pointer, size_t(1) << 50, pool, stream), hipErrorOutOfMemory);
  SEE(hipFreeAsync(&pointer, stream), INVALID);

  hipMemPoolProps elsewhere = pool_of(99), no_type = pool_of(0), nowhere = pool_of(0);
  no_type.allocType = hipMemAllocationTypeInvalid;
  nowhere.location.type = hipMemLocationTypeInvalid;
  for (auto* wanted : {&elsewhere, &no_type, &nowhere, (hipMemPoolProps*)nullptr})
    SEE(hipMemPoolCreate(&none, wanted), INVALID);
  SEE(hipMemPoolDestroy(default_pool(device)), INVALID);
  SEE(hipDeviceGetDefaultMemPool(&none, 99), hipErrorInvalidDevice);
  SEE(hipDeviceGetMemPool(&none, 99), INVALID);
  SEE(hipDeviceSetMemPool(device, none), INVALID);
  SEE(set(pool, hipMemPoolAttr(9), uint64_t(0)), INVALID);
  SEE(hipMemPoolGetAttribute(pool, hipMemPoolAttrUsedMemHigh, nullptr), INVALID);
  SEE(allow(pool, 99, hipMemAccessFlagsProtReadWrite), hipErrorInvalidDevice);
  SEE(hipMemPoolSetAccess(pool, nullptr, 1), INVALID);
  SEE(hipMemsetAsync(block, 0, 1025, stream), INVALID);

  not_on_amd("it takes interior pointers, and follows stale handles");
  SEE(hipMallocFromPoolAsync(&pointer, SIZE_MAX, pool, stream), hipErrorOutOfMemory);
  SEE(allow(pool, device, hipMemAccessFlags(2)), INVALID);
  says({"live allocation"}, [&] { SEE(hipFreeAsync(block + 1, stream), INVALID); });
  SEE(hipFree(block + 1), INVALID);
  SEE(hipFreeAsync(block, hipStream_t(pool)), hipErrorInvalidHandle);
  SEE(hipMemPoolTrimTo(hipMemPool_t(stream), 0), INVALID);
  SEE(used(pool), 1024);
  SEE(hipFreeAsync(block, stream), hipSuccess);
  SEE(hipFreeAsync(block, stream), INVALID);
  SEE(hipFree(block), INVALID);
  SEE(hipMemsetAsync(block, 0, 4, stream), INVALID);
  SEE(hipMemPoolDestroy(pool), hipSuccess);
  says({"destroyed"}, [&] { SEE(hipMemPoolDestroy(pool), INVALID); });
  SEE(hipMallocFromPoolAsync(&pointer, 4, pool, stream), INVALID);
}
