// Reserved addresses, and memory that is mapped into them (M13, B39).
#include "case.h"

#include <sys/wait.h>

using Handle = hipMemGenericAllocationHandle_t;

constexpr size_t PAGE = 4096, LARGE = 2 << 20;
constexpr hipError_t INVALID = hipErrorInvalidValue;
constexpr auto DESCRIPTOR = hipMemHandleTypePosixFileDescriptor;

static int last_device() { return RESULT(int, hipGetDeviceCount) - 1; }

static hipMemAllocationProp memory_of(int device, hipMemAllocationHandleType handles = {}) {
  hipMemAllocationProp wanted{};
  wanted.type = hipMemAllocationTypePinned;
  wanted.requestedHandleType = handles;
  wanted.location = {hipMemLocationTypeDevice, device};
  return wanted;
}

static Handle create(size_t bytes, hipMemAllocationProp wanted = memory_of(0)) {
  return RESULT(Handle, hipMemCreate, bytes, &wanted, 0);
}

static char* reserve(size_t bytes, size_t alignment = 0, void* hint = nullptr) {
  return (char*)RESULT(void*, hipMemAddressReserve, bytes, alignment, hint, 0);
}

static hipError_t allow(void* at, size_t bytes, int device = 0,
                        hipMemAccessFlags flags = hipMemAccessFlagsProtReadWrite) {
  const hipMemAccessDesc access{{hipMemLocationTypeDevice, device}, flags};
  return hipMemSetAccess(at, bytes, &access, 1);
}

static int access_of(void* at, int device = 0) {
  const hipMemLocation location{hipMemLocationTypeDevice, device};
  return RESULT(unsigned long long, hipMemGetAccess, &location, at);
}

// Maps new memory that its device can use, and that goes when it is unmapped.
static void back(void* at, size_t bytes, int device = 0) {
  const Handle handle = create(bytes, memory_of(device));
  CHECK(hipMemMap(at, bytes, 0, handle, 0));
  CHECK(hipMemRelease(handle));
  CHECK(allow(at, bytes, device));
}

static void put(void* at, int value) {
  store<<<1, 1>>>((int*)at, value);
  CHECK(hipDeviceSynchronize());
}

static int word_at(const void* at) {
  return RESULT(int, hipMemcpy, at, sizeof(int), hipMemcpyDeviceToHost);
}

CASE(a_buffer_grows_in_place) {
  const int device = last_device();
  CHECK(hipSetDevice(device));
  EXPECT(device_works());
  const size_t before = free_memory(), reserved = size_t(1) << 36;
  char* start = reserve(reserved, 1 << 30);
  // AMD's runtime takes no heed of the alignment.
  if (!on_amd) SEE(uintptr_t(start) % (1 << 30), 0);
  SEE(free_memory(), before);
  for (int part = 0; part < 4; part++) {
    back(start + part * LARGE, LARGE, device);
    put(start + part * LARGE, part + 1);
  }
  SEE(before - free_memory() >= 4 * LARGE, true);
  SEE(tabulate(4, [&](int part) { return word_at(start + part * LARGE); }), Ints{1, 2, 3, 4});

  const auto attributes = RESULT(hipPointerAttribute_t, hipPointerGetAttributes, start + LARGE + 8);
  SEE(attributes.type == hipMemoryTypeDevice, true);
  SEE(attributes.device, device);
  SEE(hipMemUnmap(start, 4 * LARGE), hipSuccess);
  SEE(hipMemAddressFree(start, reserved), hipSuccess);
  SEE(free_memory(), before);
}

CASE(a_reservation_takes_its_hint_if_that_is_free) {
  EXPECT(device_works());
  // Far from anything that the kernel places.
  char* hint = (char*)(uintptr_t(0x1234) << 32);
  SEE(reserve(LARGE, 0, hint) == hint, true);
  char* elsewhere = reserve(LARGE, 0, hint);
  SEE(elsewhere != hint, true);
  for (char* start : {hint, elsewhere}) {
    back(start, LARGE);
    put(start, 3);
    SEE(word_at(start), 3);
  }
}

CASE(copies_and_fills_span_adjacent_mappings) {
  char* start = reserve(5 * PAGE);
  for (int page : {0, 1, 2, 4}) back(start + page * PAGE, PAGE);
  const Ints data = tabulate(2 * PAGE / sizeof(int), [](int i) { return int(scramble(i)); });
  Ints back_again(data.size());
  SEE(hipMemcpy(start + 12, data.data(), 2 * PAGE, hipMemcpyHostToDevice), hipSuccess);
  SEE(hipMemcpy(back_again.data(), start + 12, 2 * PAGE, hipMemcpyDeviceToHost), hipSuccess);
  SEE(back_again == data, true);
  SEE(hipMemset(start, 1, 3 * PAGE), hipSuccess);
  SEE(word_at(start + 3 * PAGE - 4), 0x01010101);

  not_on_amd("it lets a fill run into a gap between mappings");
  says({"overrun"}, [&] { SEE(hipMemset(start, 2, 5 * PAGE), INVALID); });
  SEE(hipMemset(start + 3 * PAGE, 2, 4), INVALID);
  SEE(word_at(start), 0x01010101);
}

CASE(memory_outlives_its_handle_and_its_addresses) {
  char *one = reserve(LARGE), *other = reserve(LARGE);
  const Handle handle = create(LARGE, memory_of(0, DESCRIPTOR));
  for (char* at : {one, other}) {
    CHECK(hipMemMap(at, LARGE, 0, handle, 0));
    CHECK(allow(at, LARGE));
  }
  put(one, 11);
  SEE(word_at(other), 11);
  SEE(hipMemRelease(handle), hipSuccess);
  SEE(hipMemUnmap(one, LARGE), hipSuccess);

  const Handle retained = RESULT(Handle, hipMemRetainAllocationHandle, other + 100);
  SEE(retained == handle, true);
  const auto created =
      RESULT(hipMemAllocationProp, hipMemGetAllocationPropertiesFromHandle, retained);
  SEE((Ints{created.type, created.requestedHandleType, created.location.type, created.location.id}),
      Ints{hipMemAllocationTypePinned, DESCRIPTOR, hipMemLocationTypeDevice, 0});
  not_on_amd("a retained handle does not keep its memory");
  SEE(hipMemUnmap(other, LARGE), hipSuccess);
  SEE(hipMemMap(one, LARGE, 0, retained, 0), hipSuccess);
  CHECK(allow(one, LARGE));
  SEE(word_at(one), 11);
  SEE(hipMemRelease(retained), hipSuccess);
  says({"released"}, [&] { SEE(hipMemRelease(retained), INVALID); });
  SEE(word_at(one), 11);
}

CASE(an_address_shows_whatever_is_mapped_there_now) {
  char* start = reserve(PAGE);
  const Handle handles[] = {create(PAGE), create(PAGE)};
  for (int round = 0; round < 4; round++) {
    CHECK(hipMemMap(start, PAGE, 0, handles[round % 2], 0));
    SEE(access_of(start), hipMemAccessFlagsProtNone + 0);
    CHECK(allow(start, PAGE));
    if (round >= 2) SEE(word_at(start), 98 + round);
    // Unmapping waits for this.
    store<<<1, 1, 0, ours_or_amds(new_stream(), hipStream_t{})>>>((int*)start, 100 + round);
    CHECK(hipMemUnmap(start, PAGE));
  }
}

CASE(access_is_set_for_whole_mappings) {
  not_on_amd("it cannot set the access of mappings that differ in size");
  char* start = reserve(4 * PAGE);
  back(start, PAGE);
  back(start + PAGE, 2 * PAGE);
  put(start + PAGE, 5);
  SEE(allow(start, 3 * PAGE, 0, hipMemAccessFlagsProtRead), hipSuccess);
  SEE((Ints{access_of(start), access_of(start + 2 * PAGE)}), Ints{1, 1});
  SEE(word_at(start + PAGE), 5);
  SEE(allow(start, 2 * PAGE), INVALID);
  SEE(allow(start, 4 * PAGE), INVALID);
  SEE(access_of(start), 1);

  says({"write"}, [&] { SEE(hipMemset(start, 0, 4), INVALID); });
  SEE(allow(start + PAGE, 2 * PAGE, 0, hipMemAccessFlagsProtNone), hipSuccess);
  int word;
  says({"access"}, [&] { SEE(hipMemcpy(&word, start + PAGE, 4, hipMemcpyDefault), INVALID); });
  SEE(allow(start + PAGE, 2 * PAGE), hipSuccess);
  SEE(word_at(start + PAGE), 5);
}

static void peer_copies(bool linked) {
  char *here = reserve(LARGE), *there = reserve(LARGE);
  back(here, LARGE, 0);
  // AMD's runtime allocates on the current device, whichever is named.
  CHECK(hipSetDevice(ours_or_amds(0, 1)));
  back(there, LARGE, 1);
  CHECK(hipSetDevice(0));
  put(here, 21);
  SEE(RESULT(hipPointerAttribute_t, hipPointerGetAttributes, there).device, 1);
  SEE(access_of(there, 0), 0);
  not_on_amd("its copy faults unless one device has access to both sides");
  SEE(hipMemcpyPeer(there, 1, here, 0, 16 * PAGE), hipSuccess);
  SEE(word_at(there), 21);
  SEE(allow(there, LARGE, 0), linked ? hipSuccess : hipErrorInvalidDevice);
  SEE(access_of(there, 0), linked ? 3 : 0);
  if (!linked) return;
  put(there, 22);
  SEE(hipMemcpyPeer(here, 0, there, 1, 16 * PAGE), hipSuccess);
  SEE(word_at(here), 22);
}

CASE_ON("*+*", b39_a_mapping_is_its_backing_devices_memory) { peer_copies(true); }

CASE_ON("gfx1100,small-bar+gfx1100,small-bar", b39_mappings_of_unlinked_devices_are_staged) {
  peer_copies(false);
}

CASE(the_host_can_share_mapped_memory) {
  hipMemAllocationProp wanted = memory_of(0);
  wanted.location = {hipMemLocationTypeHost, 0};
  char* start = reserve(LARGE);
  CHECK(hipMemMap(start, LARGE, 0, create(LARGE, wanted), 0));
  const hipMemAccessDesc both[] = {{wanted.location, hipMemAccessFlagsProtReadWrite},
                                   {memory_of(0).location, hipMemAccessFlagsProtReadWrite}};
  SEE(hipMemSetAccess(start, LARGE, both, 2), hipSuccess);
  put(start, 31);
  SEE(*(int*)start, 31);
}

static Handle import(void* shareable) {
  return RESULT(Handle, hipMemImportFromShareableHandle, shareable, DESCRIPTOR);
}

CASE(another_process_maps_exported_memory) {
  const bool is_child = std::getenv("DESCRIPTOR");
  char* start = reserve(LARGE);
  if (is_child) {
    const int fd = std::atoi(std::getenv("DESCRIPTOR"));
    const Handle handle = import((void*)intptr_t(fd));
    close(fd);
    CHECK(hipMemMap(start, LARGE, 0, handle, 0));
    CHECK(allow(start, LARGE));
    put(start + 4, word_at(start) + 1);
    std::_Exit(0);
  }
  const Handle handle = create(LARGE, memory_of(0, DESCRIPTOR));
  CHECK(hipMemMap(start, LARGE, 0, handle, 0));
  CHECK(allow(start, LARGE));
  put(start, 41);
  const int fd = RESULT(int, hipMemExportToShareableHandle, handle, DESCRIPTOR, 0);

  not_on_amd("it runs through a loader, so cannot start itself");
  setenv("DESCRIPTOR", std::to_string(dup(fd)).c_str(), 1);
  const pid_t child = vfork();
  if (child == 0) _exit(execl("/proc/self/exe", "vmm", __func__, nullptr));
  int status = -1;
  waitpid(child, &status, 0);
  SEE(status, 0);
  SEE(word_at(start + 4), 42);
}

CASE(a_descriptor_is_imported_by_value_or_by_address) {
  EXPECT(device_works());
  const size_t before = free_memory();
  const Handle handle = create(LARGE, memory_of(0, DESCRIPTOR));
  int fd = RESULT(int, hipMemExportToShareableHandle, handle, DESCRIPTOR, 0);
  char* start = reserve(2 * LARGE);
  const Handle by_value = import((void*)intptr_t(fd));
  not_on_amd("it takes only the value");
  const Handle by_address = import(&fd);
  CHECK(hipMemMap(start, LARGE, 0, by_value, 0));
  CHECK(hipMemMap(start + LARGE, LARGE, 0, by_address, 0));
  for (Handle each : {handle, by_value, by_address}) CHECK(hipMemRelease(each));
  close(fd);
  CHECK(allow(start, 2 * LARGE));
  put(start, 51);
  CHECK(hipMemUnmap(start, LARGE));
  SEE(word_at(start + LARGE), 51);
  CHECK(hipMemUnmap(start + LARGE, LARGE));
  SEE(free_memory(), before);

  Handle none{};
  for (intptr_t bad : {intptr_t(0), intptr_t(STDOUT_FILENO), intptr_t(999), intptr_t(-1)})
    SEE(hipMemImportFromShareableHandle(&none, (void*)bad, DESCRIPTOR), INVALID);
}

CASE(bad_reservations_and_creations_are_refused) {
  void* at = nullptr;
  SEE(hipMemAddressReserve(nullptr, PAGE, 0, nullptr, 0), INVALID);
  SEE(hipMemAddressReserve(&at, 0, 0, nullptr, 0), INVALID);
  SEE(hipMemAddressReserve(&at, PAGE - 1, 0, nullptr, 0), INVALID);
  SEE(hipMemAddressReserve(&at, PAGE, 3, nullptr, 0), INVALID);
  SEE(hipMemAddressReserve(&at, PAGE, 0, nullptr, 1), INVALID);

  Handle handle{};
  auto wanted = memory_of(0), no_type = wanted, windows = memory_of(0, hipMemHandleTypeWin32);
  const auto elsewhere = memory_of(99);
  no_type.type = hipMemAllocationTypeInvalid;
  const auto least = hipMemAllocationGranularityMinimum;
  SEE(RESULT(size_t, hipMemGetAllocationGranularity, &wanted, least), PAGE);
  size_t bytes;
  SEE(hipMemGetAllocationGranularity(&bytes, &elsewhere, least), INVALID);
  SEE(hipMemGetAllocationGranularity(&bytes, &wanted, decltype(least)(2)), INVALID);
  SEE(hipMemCreate(nullptr, PAGE, &wanted, 0), INVALID);
  SEE(hipMemCreate(&handle, PAGE, nullptr, 0), INVALID);
  SEE(hipMemCreate(&handle, 0, &wanted, 0), INVALID);
  SEE(hipMemCreate(&handle, PAGE - 1, &wanted, 0), INVALID);
  SEE(hipMemCreate(&handle, PAGE, &wanted, 1), INVALID);
  SEE(hipMemCreate(&handle, PAGE, &no_type, 0), INVALID);
  SEE(hipMemCreate(&handle, PAGE, &elsewhere, 0), hipErrorInvalidDevice);
  SEE(hipMemCreate(&handle, PAGE, &windows, 0), hipErrorNotSupported);
  SEE(hipMemCreate(&handle, -PAGE, &wanted, 0), hipErrorOutOfMemory);
  int fd = -1;
  SEE(hipMemExportToShareableHandle(&fd, create(PAGE), DESCRIPTOR, 0), INVALID);
  SEE(hipMemRelease(nullptr), INVALID);
  SEE(!at && !handle && fd == -1, true);
  not_on_amd("a size that overflows corrupts its heap");
  SEE(hipMemAddressReserve(&at, -PAGE, 0, nullptr, 0), hipErrorOutOfMemory);
  SEE(hipMemAddressReserve(&at, PAGE, size_t(1) << 63, nullptr, 0), hipErrorOutOfMemory);
}

CASE(bad_maps_are_refused_and_change_nothing) {
  char* start = reserve(8 * PAGE);
  const Handle handle = create(2 * PAGE);
  char* mapped = start + 2 * PAGE;
  back(mapped, 2 * PAGE);
  put(mapped, 61);
  SEE(hipMemMap(nullptr, PAGE, 0, handle, 0), INVALID);
  SEE(hipMemMap(start, 0, 0, handle, 0), INVALID);
  SEE(hipMemMap(start, PAGE, PAGE, handle, 0), INVALID);
  SEE(hipMemMap(start, PAGE, 0, nullptr, 0), INVALID);
  SEE(hipMemMap(start, PAGE, 0, handle, 1), INVALID);
  SEE(hipMemUnmap(mapped, PAGE), INVALID);
  SEE(hipMemUnmap(mapped, 0), INVALID);
  SEE(allow(mapped, 2 * PAGE, 99), INVALID);
  SEE(allow(mapped, 2 * PAGE, 0, hipMemAccessFlags(2)), INVALID);
  SEE(hipMemSetAccess(mapped, 2 * PAGE, nullptr, 1), INVALID);

  not_on_amd("it accepts maps that overlap, and then crashes");
  says({"mapped already"}, [&] { SEE(hipMemMap(mapped, 2 * PAGE, 0, handle, 0), INVALID); });
  for (int page : {1, 3, 7, 8})
    SEE(hipMemMap(start + page * PAGE, 2 * PAGE, 0, handle, 0), INVALID);
  SEE(hipMemMap(start + 1, PAGE, 0, handle, 0), INVALID);
  SEE(hipMemMap(start + 4 * PAGE, 3 * PAGE, 0, handle, 0), INVALID);
  SEE(hipMemMap(start, -PAGE, 0, handle, 0), INVALID);
  SEE(hipMemMap(start, PAGE, 0, Handle(start), 0), INVALID);
  DeviceArray<int> ordinary(PAGE);
  Handle none{};
  SEE(hipMemMap(ordinary, PAGE, 0, handle, 0), INVALID);
  SEE(hipMemRetainAllocationHandle(&none, ordinary), INVALID);
  SEE(hipMemRetainAllocationHandle(&none, start), INVALID);
  SEE(hipMemUnmap(mapped + PAGE, PAGE), INVALID);
  SEE(hipMemUnmap(mapped, 3 * PAGE), INVALID);
  SEE(hipMemUnmap(mapped, -PAGE), INVALID);
  SEE(hipMemUnmap(start, PAGE), INVALID);
  SEE(hipFree(mapped), INVALID);
  says({"still mapped"}, [&] { SEE(hipMemAddressFree(start, 8 * PAGE), INVALID); });
  SEE(word_at(mapped), 61);

  SEE(hipMemUnmap(mapped, 2 * PAGE), hipSuccess);
  SEE(hipMemUnmap(mapped, 2 * PAGE), INVALID);
  SEE(hipMemAddressFree(start, PAGE), INVALID);
  SEE(hipMemAddressFree(mapped, 6 * PAGE), INVALID);
  SEE(hipMemAddressFree(start, 8 * PAGE), hipSuccess);
  SEE(hipMemAddressFree(start, 8 * PAGE), INVALID);
}

CASE(threads_map_and_unmap_parts_of_one_range) {
  char* start = reserve(4 * PAGE);
  const Handle shared = create(PAGE);
  in_threads(4, [&](int thread) {
    char* own = start + thread * PAGE;
    const hipStream_t stream = new_stream();
    for (int round = 0; round < 10; round++) {
      CHECK(hipMemMap(own, PAGE, 0, shared, 0));
      CHECK(allow(own, PAGE));
      store<<<1, 1, 0, stream>>>((int*)own + 64 * thread, 10 * round + thread);
      CHECK(hipStreamSynchronize(stream));
      CHECK(hipMemUnmap(own, PAGE));
    }
  });
  CHECK(hipMemMap(start, PAGE, 0, shared, 0));
  CHECK(allow(start, PAGE));
  SEE(tabulate(4, [&](int thread) { return word_at(start + 256 * thread); }), Ints{90, 91, 92, 93});
}
