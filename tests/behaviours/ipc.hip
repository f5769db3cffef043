// Memory, events and pools between processes, and memory as dma-bufs.
#include "partner.h"

#include <fcntl.h>

#include <fstream>

constexpr unsigned lazily = hipIpcMemLazyEnablePeerAccess;
constexpr unsigned interprocess = hipEventInterprocess | hipEventDisableTiming;
constexpr size_t large = 2 << 20;

using MemoryHandle = hipIpcMemHandle_t;
using EventHandle = hipIpcEventHandle_t;

__global__ void add(int* where, int value) { *where += value; }
__global__ void copy_word(int* to, const int* from) { *to = *from; }

static int* allocated(size_t bytes, int first = 0) {
  int* memory = RESULT(int*, hipMalloc, bytes);
  store<<<1, 1>>>(memory, first);
  CHECK(hipDeviceSynchronize());
  return memory;
}

static int word_at(const int* pointer) {
  return RESULT(int, hipMemcpy, pointer, sizeof(int), hipMemcpyDefault);
}

static MemoryHandle handle_of(void* memory) { return RESULT(MemoryHandle, hipIpcGetMemHandle, memory); }
static EventHandle handle_of(hipEvent_t event) { return RESULT(EventHandle, hipIpcGetEventHandle, event); }
static int* opened(MemoryHandle handle) { return (int*)RESULT(void*, hipIpcOpenMemHandle, handle, lazily); }
static hipEvent_t opened(EventHandle handle) { return RESULT(hipEvent_t, hipIpcOpenEventHandle, handle); }
static hipEvent_t shared_event() { return RESULT(hipEvent_t, hipEventCreateWithFlags, interprocess); }

static hipError_t opening(MemoryHandle handle) {
  void* pointer;
  return hipIpcOpenMemHandle(&pointer, handle, lazily);
}

static hipError_t opening(EventHandle handle) {
  hipEvent_t event;
  return hipIpcOpenEventHandle(&event, handle);
}

static bool is_allocated(void* pointer) {
  void* base;
  size_t bytes;
  return hipMemGetAddressRange(&base, &bytes, pointer) == hipSuccess;
}

static int last_device() { return RESULT(int, hipGetDeviceCount) - 1; }

// Sends the handle of a word that holds 7, and stays until it is met.
static void export_seven(Line line) {
  line.send(handle_of(allocated(4, 7)));
  line.meet();
}

// ---- Memory

CASE(two_processes_write_to_the_same_memory) {
  Partner importer([](Line line) {
    use_last_device();
    for (int round = 0; round < 2; round++) {
      int* memory = opened(line.receive<MemoryHandle>());
      SEE(word_at(memory), 40);
      add<<<1, 1>>>(memory, 2);
      // The last close waits for the kernel.
      SEE(hipIpcCloseMemHandle(memory), hipSuccess);
      line.meet();
    }
  });
  allocated(4, -1);
  for (size_t bytes : {size_t(4), large}) {
    int* memory = allocated(bytes, 40);
    importer.send(handle_of(memory));
    importer.meet();
    SEE(word_at(memory), 42);
  }
}

CASE(b41_each_open_needs_a_close) {
  Partner exporter(export_seven);
  const auto handle = exporter.receive<MemoryHandle>();
  void* unset = nullptr;
  for (unsigned flags : {0, 2, 3}) SEE(hipIpcOpenMemHandle(&unset, handle, flags), hipErrorInvalidValue);
  SEE(hipIpcOpenMemHandle(nullptr, handle, lazily), hipErrorInvalidValue);
  SEE(unset == nullptr, true);
  int* memory = opened(handle);
  use_last_device();
  in_threads(4, [&](int) {
    use_last_device();
    EXPECT(opened(handle) == memory);
  });
  add<<<1, 1>>>(memory, 1);
  for (int opens = 5; opens > 0; opens--) {
    SEE(word_at(memory), 8);
    SEE(hipIpcCloseMemHandle(memory), hipSuccess);
  }
  SEE(is_allocated(memory), false);
  SEE(hipIpcCloseMemHandle(memory), hipErrorInvalidValue);
  SEE(word_at(opened(handle)), 8);
  exporter.meet();
}

CASE(b41_the_exporter_can_neither_open_nor_close) {
  int* memory = allocated(64);
  const long threads = count_of("task");
  const MemoryHandle handle = handle_of(memory), again = handle_of(memory);
  SEE(opening(handle), hipErrorInvalidContext);
  SEE(hipIpcCloseMemHandle(memory), hipErrorInvalidValue);
  SEE(hipIpcCloseMemHandle(nullptr), hipErrorInvalidValue);
  SEE(hipFree(memory), hipSuccess);
  SEE(std::memcmp(&handle, &again, sizeof handle), 0);
  SEE(count_of("task") - threads, 1);
}

CASE(only_live_device_memory_has_a_handle) {
  MemoryHandle handle;
  int *memory = allocated(64), *freed = allocated(large), ordinary;
  CHECK(hipFree(freed));
  SEE(hipIpcGetMemHandle(nullptr, memory), hipErrorInvalidValue);
  for (int* bad : {(int*)nullptr, freed, &ordinary, memory + 16})
    SEE(hipIpcGetMemHandle(&handle, bad), hipErrorInvalidValue);
  not_on_amd("it aborts when asked to export host memory");
  says({"hipMalloc"}, [&] { SEE(hipIpcGetMemHandle(&handle, host_array()), hipErrorInvalidValue); });
}

CASE(an_import_is_one_allocation_of_device_memory) {
  Partner exporter([](Line line) {
    allocated(400);
    int* memory = allocated(400, 3);
    store<<<1, 1>>>(memory + 10, 4);
    CHECK(hipDeviceSynchronize());
    line.send(handle_of(memory + 10));
    line.meet();
  });
  // A handle stands for the whole allocation, whichever pointer it was made from.
  int* memory = opened(exporter.receive<MemoryHandle>());
  SEE(word_at(memory), 3);
  SEE(word_at(memory + 10), 4);
  SEE(RESULT(hipPointerAttribute_t, hipPointerGetAttributes, memory).type, hipMemoryTypeDevice);
  if (!on_amd) {
    size_t bytes = 0;
    SEE(RESULT(void*, hipMemGetAddressRange, &bytes, memory + 10) == memory, true);
    SEE(bytes, 400);
    SEE(hipMemset(memory, 0, 401), hipErrorInvalidValue);
    SEE(hipMemset(memory - 1, 0, 4), hipErrorInvalidValue);
    SEE(hipFree(memory), hipErrorInvalidValue);
    SEE(hipIpcCloseMemHandle(memory + 1), hipErrorInvalidValue);
    MemoryHandle second_hand;
    SEE(hipIpcGetMemHandle(&second_hand, memory), hipErrorInvalidValue);
  }
  SEE(hipIpcCloseMemHandle(memory), hipSuccess);
  exporter.meet();
}

CASE(an_exported_slab_takes_no_new_allocations) {
  not_on_amd("it goes on using the slab");
  const auto slab = [](int* pointer) { return uintptr_t(pointer) / large; };
  int *first = allocated(64), *second = allocated(64, 5);
  SEE(slab(first) == slab(second), true);
  handle_of(first);
  CHECK(hipFree(first));
  SEE(slab(allocated(64)) == slab(second), false);
  SEE(word_at(second), 5);
}

CASE(a_handle_to_freed_memory_is_refused) {
  not_on_amd("it does not give the address out again");
  Partner exporter([](Line line) {
    int* memory = allocated(large, 1);
    line.send(handle_of(memory));
    CHECK(hipFree(memory));
    SEE(allocated(large, 2) == memory, true);
    line.send(handle_of(memory));
    line.meet();
  });
  const auto stale = exporter.receive<MemoryHandle>(), fresh = exporter.receive<MemoryHandle>();
  says({"freed"}, [&] { SEE(opening(stale), hipErrorInvalidValue); });
  SEE(word_at(opened(fresh)), 2);
  exporter.meet();
}

CASE(a_damaged_handle_is_refused) {
  not_on_amd("it hangs on some damaged handles");
  Partner exporter([](Line line) {
    line.send(handle_of(shared_event()));
    export_seven(line);
  });
  const auto event = exporter.receive<EventHandle>();
  const auto memory = exporter.receive<MemoryHandle>();
  const auto refusals = [](auto handle) {
    int count = 0;
    for (char& byte : handle.reserved) {
      byte ^= 1;
      count += opening(handle) == hipErrorInvalidValue;
      byte ^= 1;
    }
    return count;
  };
  says({"damaged"}, [&] { SEE(refusals(memory) + refusals(event), 128); });
  SEE(opening(MemoryHandle{}), hipErrorInvalidValue);
  SEE(opening(__builtin_bit_cast(MemoryHandle, event)), hipErrorInvalidValue);
  SEE(opening(__builtin_bit_cast(EventHandle, memory)), hipErrorInvalidValue);
  SEE(word_at(opened(memory)), 7);
  exporter.meet();
}

CASE(an_import_outlives_its_exporter_and_a_handle_does_not) {
  not_on_amd("it waits for a dead exporter");
  Partner exporter([](Line line) {
    line.send(handle_of(allocated(4)));
    export_seven(line);
    // A child that lives on must not seem to be the exporter.
    if (fork() == 0) line.meet(), _exit(0);
  });
  const auto unopened = exporter.receive<MemoryHandle>();
  int* memory = opened(exporter.receive<MemoryHandle>());
  exporter.meet();
  exporter.join();
  says({"has ended"}, [&] { SEE(opening(unopened), hipErrorInvalidValue); });
  add<<<1, 1>>>(memory, 1);
  SEE(word_at(memory), 8);
  exporter.meet();
}

CASE_ON("gfx1100", a_stopped_exporter_is_given_up_on) {
  not_on_amd("it waits for a stopped exporter");
  Partner exporter(export_seven);
  const auto handle = exporter.receive<MemoryHandle>();
  exporter.stop();
  says({"stopped"}, [&] { SEE(opening(handle), hipErrorOperatingSystem); });
  exporter.resume();
  SEE(word_at(opened(handle)), 7);
  exporter.meet();
}

CASE(a_reset_closes_imports) {
  not_on_amd("it aborts");
  Partner exporter(export_seven);
  const auto handle = exporter.receive<MemoryHandle>();
  int* memory = opened(handle);
  CHECK(hipDeviceReset());
  SEE(is_allocated(memory), false);
  SEE(word_at(memory = opened(handle)), 7);
  SEE(hipIpcCloseMemHandle(memory), hipSuccess);
  SEE(hipIpcCloseMemHandle(memory), hipErrorInvalidValue);
  exporter.meet();
}

CASE_ON("*+*", memory_of_a_hidden_gpu_can_be_opened) {
  Partner exporter(export_seven);
  setenv("HIP_VISIBLE_DEVICES", "1", 1);
  int* memory = opened(exporter.receive<MemoryHandle>());
  add<<<1, 1>>>(memory, 1);
  SEE(word_at(memory), 8);
  exporter.meet();
}

CASE_ON("gfx1100,small-bar+gfx1100,small-bar", a_gpu_with_no_link_cannot_open) {
  not_on_amd("it asks the driver for what that refuses");
  Partner exporter(export_seven);
  const auto handle = exporter.receive<MemoryHandle>();
  CHECK(hipSetDevice(1));
  says({"no link"}, [&] { SEE(opening(handle), hipErrorInvalidDevice); });
  CHECK(hipSetDevice(0));
  SEE(word_at(opened(handle)), 7);
  exporter.meet();
}

static long shared_mappings() {
  std::ifstream maps("/proc/self/maps");
  long count = 0;
  for (std::string line; std::getline(maps, line);) count += holds(line, " rw-s ");
  return count;
}

CASE(sharing_leaks_nothing) {
  // The first round starts what lasts. The exporter's thread may still have two descriptors open.
  const auto leaves_nothing = [](Line line, long slack, auto round) {
    const auto measure = [&] {
      line.meet();
      const size_t memory = free_memory();
      line.meet();
      return std::tuple(memory, shared_mappings(), count_of("fd"));
    };
    round();
    const auto [memory, mappings, descriptors] = measure();
    for (int count = 0; count < 12; count++) round();
    const auto [memory_now, mappings_now, descriptors_now] = measure();
    SEE(memory_now, memory);
    SEE(mappings_now, mappings);
    SEE(descriptors_now <= descriptors + slack, true);
  };
  Partner exporter([&](Line line) {
    leaves_nothing(line, 2, [&] {
      int* memory = allocated(4);
      const hipEvent_t event = shared_event();
      line.send(std::pair(handle_of(memory), handle_of(event)));
      line.meet();
      CHECK(hipFree(memory));
      CHECK(hipEventDestroy(event));
      // The next round's event is in another page.
      for (int count = 1; count < 64; count++) CHECK(hipEventDestroy(shared_event()));
    });
  });
  leaves_nothing(exporter, 0, [&] {
    const auto [memory, handle] = exporter.receive<std::pair<MemoryHandle, EventHandle>>();
    const hipEvent_t event = opened(handle);
    CHECK(hipEventRecord(event, nullptr));
    CHECK(hipIpcCloseMemHandle(opened(memory)));
    CHECK(hipEventDestroy(event));
    exporter.meet();
  });
}

// ---- Events

CASE(an_event_orders_two_processes_streams) {
  Partner consumer([](Line line) {
    use_last_device();
    int *word = opened(line.receive<MemoryHandle>()), *copies = host_array(2);
    const hipEvent_t event = opened(line.receive<EventHandle>());
    const hipStream_t stream = new_stream();
    SEE(hipEventQuery(event), hipSuccess);
    SEE(hipEventSynchronize(event), hipSuccess);
    // This leaves the old value in the caches.
    copy_word<<<1, 1, 0, stream>>>(copies, word);
    let_work_run();
    line.meet();
    line.meet();
    SEE(hipEventQuery(event), hipErrorNotReady);
    if (on_amd) line.meet();  // Its call waits.
    CHECK(hipStreamWaitEvent(stream, event, 0));
    copy_word<<<1, 1, 0, stream>>>(copies + 1, word);
    if (!on_amd) {
      let_work_run();
      SEE(hipStreamQuery(stream), hipErrorNotReady);
      // The stream goes on waiting.
      CHECK(hipEventDestroy(event));
      line.meet();
    }
    CHECK(hipStreamSynchronize(stream));
    SEE(copies[1], 2);
  });
  int* word = allocated(4, 1);
  const hipEvent_t event = shared_event();
  const hipStream_t stream = new_stream();
  consumer.send(handle_of(word));
  consumer.send(handle_of(event));
  consumer.meet();
  const Gate gate(stream);
  store<<<1, 1, 0, stream>>>(word, 2);
  CHECK(hipEventRecord(event, stream));
  consumer.meet();
  consumer.meet();
  gate.open();
  SEE(hipEventSynchronize(event), hipSuccess);
}

CASE(a_wait_is_for_the_latest_record_at_the_time) {
  not_on_amd("its stream waits hold up the caller, and its 33rd record too");
  Partner waiter([](Line line) {
    const hipEvent_t event = opened(line.receive<EventHandle>());
    const hipStream_t early = new_stream(), late = new_stream();
    CHECK(hipStreamWaitEvent(early, event, 0));
    line.meet();
    // Many later records have finished, on another stream.
    line.meet();
    SEE(hipEventQuery(event), hipSuccess);
    SEE(hipStreamQuery(early), hipErrorNotReady);
    line.meet();
    // The latest is held up, and the first is not.
    line.meet();
    CHECK(hipStreamWaitEvent(late, event, 0));
    SEE(hipStreamSynchronize(early), hipSuccess);
    SEE(hipStreamQuery(late), hipErrorNotReady);
    line.meet();
    SEE(hipEventSynchronize(event), hipSuccess);
    SEE(hipStreamSynchronize(late), hipSuccess);
  });
  const hipEvent_t event = shared_event();
  const hipStream_t slow = new_stream(), quick = new_stream();
  int* flags = host_array(2);
  const Gate first(slow, flags);
  // The handle may be made after the record.
  CHECK(hipEventRecord(event, slow));
  waiter.send(handle_of(event));
  waiter.meet();
  for (int count = 0; count < 50; count++) CHECK(hipEventRecord(event, quick));
  CHECK(hipEventSynchronize(event));
  waiter.meet();
  waiter.meet();
  const Gate second(slow, flags + 1);
  for (int count = 0; count < 50; count++) CHECK(hipEventRecord(event, slow));
  first.open();
  waiter.meet();
  waiter.meet();
  second.open();
}

CASE(an_importer_can_record_and_its_death_ends_waits) {
  not_on_amd("it waits for a dead process");
  Partner recorder([](Line line) {
    const hipEvent_t event = opened(line.receive<EventHandle>());
    const Gate gate(nullptr);
    CHECK(hipEventRecord(event, nullptr));
    line.meet();
    pause();
  });
  const hipEvent_t event = shared_event();
  recorder.send(handle_of(event));
  recorder.meet();
  SEE(hipEventQuery(event), hipErrorNotReady);
  std::thread killer([&] { let_work_run(), recorder.kill(); });
  says({"ended before"}, [&] { SEE(hipEventSynchronize(event), hipErrorLaunchFailure); });
  killer.join();
  SEE(hipEventQuery(event), hipErrorLaunchFailure);
  SEE(hipStreamWaitEvent(nullptr, event, 0), hipErrorLaunchFailure);
  CHECK(hipEventRecord(event, nullptr));
  SEE(hipEventSynchronize(event), hipSuccess);
  SEE(device_works(), true);
}

CASE(a_stream_that_waits_for_a_dead_recorder_fails) {
  not_on_amd("it waits for a dead process");
  Partner recorder([](Line line) {
    const hipEvent_t event = opened(line.receive<EventHandle>());
    const Gate gate(nullptr);
    CHECK(hipEventRecord(event, nullptr));
    line.meet();
    pause();
  });
  const hipEvent_t event = shared_event();
  int* const ran = host_array();
  recorder.send(handle_of(event));
  recorder.meet();
  CHECK(hipStreamWaitEvent(nullptr, event, 0));
  store<<<1, 1>>>(ran, 1);
  recorder.kill();
  says({"ended before"}, [&] { SEE(hipStreamSynchronize(nullptr), hipErrorLaunchFailure); });
  SEE(*ran, 0);
}

CASE(bad_events_have_no_handle_and_do_not_open) {
  Partner importer([](Line line) {
    const auto destroyed = line.receive<EventHandle>();
    if (!on_amd) says({"destroyed"}, [&] { SEE(opening(destroyed), hipErrorInvalidValue); });
  });
  hipEvent_t event = shared_event();
  EventHandle handle;
  SEE(hipIpcGetEventHandle(nullptr, event), hipErrorInvalidValue);
  SEE(hipIpcGetEventHandle(&handle, nullptr), hipErrorInvalidValue);
  SEE(hipIpcGetEventHandle(&handle, recorded(nullptr)), hipErrorInvalidConfiguration);
  handle = handle_of(event);
  SEE(hipIpcOpenEventHandle(nullptr, handle), hipErrorInvalidValue);
  SEE(opening(EventHandle{}), hipErrorInvalidValue);
  SEE(opening(handle), hipErrorInvalidContext);
  CHECK(hipEventDestroy(event));
  importer.send(handle);
  not_on_amd("it crashes on a destroyed event");
  SEE(hipIpcGetEventHandle(&handle, event), hipErrorInvalidHandle);
}

CASE(many_events_take_few_descriptors) {
  Partner importer([](Line line) {
    SEE(device_works(), true);
    const long before = count_of("fd");
    for (int count = 0; count < 128; count++) opened(line.receive<EventHandle>());
    if (!on_amd) SEE(count_of("fd") - before, 2);
  });
  for (int count = 0; count < 128; count++) importer.send(handle_of(shared_event()));
}

// ---- Pools

using BlockHandle = hipMemPoolPtrExportData;
constexpr auto descriptor = hipMemHandleTypePosixFileDescriptor;

static hipMemPool_t new_pool(hipMemAllocationHandleType kind, int device = 0) {
  const hipMemPoolProps props{hipMemAllocationTypePinned, kind, {hipMemLocationTypeDevice, device}};
  return RESULT(hipMemPool_t, hipMemPoolCreate, &props);
}

static int* block_of(hipMemPool_t pool, size_t bytes, int first) {
  int* block = RESULT(int*, hipMallocFromPoolAsync, bytes, pool, nullptr);
  CHECK(hipMemsetD32Async(block, first, 1, nullptr));
  CHECK(hipStreamSynchronize(nullptr));
  return block;
}

static int exported(hipMemPool_t pool) {
  return RESULT(int, hipMemPoolExportToShareableHandle, pool, descriptor, 0);
}

static hipError_t import_pool(hipMemPool_t* pool, long fd, hipMemAllocationHandleType kind = descriptor) {
  return hipMemPoolImportFromShareableHandle(pool, (void*)fd, kind, 0);
}

CASE(a_pools_blocks_are_shared) {
  Partner importer([](Line line) {
    int fd;
    const int device = line.receive<int>(&fd);
    const hipMemPool_t pool = RESULT(hipMemPool_t, import_pool, fd);
    SEE(close(fd), 0);
    for (bool in_order : {true, false}) {
      auto handle = line.receive<BlockHandle>();
      int* block = (int*)RESULT(void*, hipMemPoolImportPointer, pool, &handle);
      if (!on_amd) SEE(RESULT(hipPointerAttribute_t, hipPointerGetAttributes, block).device, device);
      const hipMemAccessDesc access{{hipMemLocationTypeDevice, 0}, hipMemAccessFlagsProtReadWrite};
      CHECK(hipMemPoolSetAccess(pool, &access, 1));
      add<<<1, 1>>>(block, 2);
      SEE(in_order ? hipFreeAsync(block, nullptr) : hipFree(block), hipSuccess);
      CHECK(hipDeviceSynchronize());
      SEE(is_allocated(block), false);
      line.meet();
    }
    SEE(hipMemPoolDestroy(pool), hipSuccess);
  });
  use_last_device();
  const hipMemPool_t pool = new_pool(descriptor, last_device());
  importer.send(last_device(), exported(pool));
  for (size_t bytes : {size_t(4), large + 4}) {
    int* block = block_of(pool, bytes, 40);
    importer.send(RESULT(BlockHandle, hipMemPoolExportPointer, block));
    importer.meet();
    SEE(word_at(block), 42);
  }
}

CASE(bad_pools_and_blocks_are_refused) {
  const hipMemPool_t pool = new_pool(descriptor), unshared = new_pool(hipMemHandleTypeNone);
  int *block = block_of(pool, 4, 1), fd = exported(pool), unset;
  SEE(hipMemPoolExportToShareableHandle(nullptr, pool, descriptor, 0), hipErrorInvalidValue);
  SEE(hipMemPoolExportToShareableHandle(&unset, nullptr, descriptor, 0), hipErrorInvalidValue);
  SEE(hipMemPoolExportToShareableHandle(&unset, unshared, descriptor, 0), hipErrorInvalidValue);
  SEE(hipMemPoolExportToShareableHandle(&unset, pool, hipMemHandleTypeNone, 0), hipErrorInvalidValue);
  SEE(hipMemPoolExportToShareableHandle(&unset, pool, descriptor, 1), hipErrorInvalidValue);
  hipMemPool_t imported;
  SEE(import_pool(nullptr, fd), hipErrorInvalidValue);
  SEE(import_pool(&imported, fd, hipMemHandleTypeNone), hipErrorInvalidValue);
  BlockHandle handle;
  SEE(hipMemPoolExportPointer(nullptr, block), hipErrorInvalidValue);
  SEE(hipMemPoolExportPointer(&handle, nullptr), hipErrorInvalidValue);
  not_on_amd("it crashes on some of the rest");
  for (long bad : {-1L, 1L, 1L << 32 | fd, long(open("/dev/zero", O_RDONLY))})
    SEE(import_pool(&imported, bad), hipErrorInvalidValue);
  for (int* bad : {allocated(4), block_of(unshared, 4, 1)})
    SEE(hipMemPoolExportPointer(&handle, bad), hipErrorInvalidValue);
  MemoryHandle other_kind;
  SEE(hipIpcGetMemHandle(&other_kind, block), hipErrorInvalidValue);

  // A process may import its own pool.
  CHECK(import_pool(&imported, fd));
  CHECK(hipMemPoolExportPointer(&handle, block));
  void* pointer;
  SEE(hipMallocFromPoolAsync(&pointer, 4, imported, nullptr), hipErrorInvalidValue);
  SEE(hipMemPoolExportToShareableHandle(&unset, imported, descriptor, 0), hipErrorInvalidValue);
  SEE(hipMemPoolImportPointer(nullptr, imported, &handle), hipErrorInvalidValue);
  SEE(hipMemPoolImportPointer(&pointer, imported, nullptr), hipErrorInvalidValue);
  const hipMemPool_t another = RESULT(hipMemPool_t, import_pool, exported(new_pool(descriptor)));
  for (hipMemPool_t wrong : {pool, another, hipMemPool_t()})
    SEE(hipMemPoolImportPointer(&pointer, wrong, &handle), hipErrorInvalidValue);
  SEE(word_at((int*)RESULT(void*, hipMemPoolImportPointer, imported, &handle)), 1);
  CHECK(hipFreeAsync(block, nullptr));
  SEE(block_of(pool, 4, 2) == block, true);
  says({"freed"}, [&] { SEE(hipMemPoolImportPointer(&pointer, imported, &handle), hipErrorInvalidValue); });
}

// ---- dma-bufs

static hipError_t dmabuf_of(int* fd, void* start, size_t bytes, unsigned long long flags = 0) {
  return hipMemGetHandleForAddressRange(fd, start, bytes, hipMemRangeHandleTypeDmaBufFd, flags);
}

static hipExternalMemoryHandleDesc external(int fd, size_t bytes) {
  return {hipExternalMemoryHandleTypeOpaqueFd, {.fd = fd}, bytes};
}

CASE(a_range_leaves_as_a_dma_buf_and_comes_back_as_external_memory) {
  not_on_amd("it takes bad ranges, and a second destroy or free");
  Partner importer([](Line line) {
    int fd;
    const size_t bytes = line.receive<size_t>(&fd);
    const auto description = external(fd, bytes);
    const auto memory = RESULT(hipExternalMemory_t, hipImportExternalMemory, &description);
    SEE(close(fd), 0);
    const hipExternalMemoryBufferDesc part{4096, 8}, beyond{bytes - 4, 8}, wrapping{~0ull, 8}, empty{};
    int* word = (int*)RESULT(void*, hipExternalMemoryGetMappedBuffer, memory, &part);
    void* unset;
    for (auto* bad : {&beyond, &wrapping, &empty, decltype(&empty)()})
      SEE(hipExternalMemoryGetMappedBuffer(&unset, memory, bad), hipErrorInvalidValue);
    SEE(hipDestroyExternalMemory(memory), hipSuccess);
    SEE(hipDestroyExternalMemory(memory), hipErrorInvalidValue);
    store<<<1, 1>>>(word, 9);
    SEE(hipFree(word), hipSuccess);
    SEE(hipFree(word), hipErrorInvalidValue);
  });
  int* memory = allocated(large);
  const int fd = RESULT(int, dmabuf_of, memory, large);
  SEE(fcntl(fd, F_GETFD), FD_CLOEXEC);
  importer.send(large, fd);
  importer.join();
  SEE(word_at(memory + 1024), 9);
}

CASE(a_mapping_leaves_as_a_dma_buf) {
  const hipMemAllocationProp props{hipMemAllocationTypePinned, {descriptor}, {hipMemLocationTypeDevice, 0}};
  const hipMemAccessDesc access{props.location, hipMemAccessFlagsProtReadWrite};
  const auto mapped = [&](hipMemGenericAllocationHandle_t memory) {
    void* start = RESULT(void*, hipMemAddressReserve, large, 0, nullptr, 0);
    CHECK(hipMemMap(start, large, 0, memory, 0));
    CHECK(hipMemSetAccess(start, large, &access, 1));
    return (int*)start;
  };
  int* first = mapped(RESULT(hipMemGenericAllocationHandle_t, hipMemCreate, large, &props, 0));
  store<<<1, 1>>>(first, 6);
  CHECK(hipDeviceSynchronize());
  void* fd = (void*)long(RESULT(int, dmabuf_of, first, large));
  SEE(word_at(mapped(RESULT(hipMemGenericAllocationHandle_t, hipMemImportFromShareableHandle, fd, descriptor))), 6);
}

CASE(bad_ranges_and_descriptors_are_refused) {
  not_on_amd("it crashes on some of these");
  int *memory = allocated(large), fd = -1;
  SEE(dmabuf_of(nullptr, memory, large), hipErrorInvalidValue);
  SEE(dmabuf_of(&fd, &fd, 4), hipErrorInvalidValue);
  SEE(dmabuf_of(&fd, memory, 0), hipErrorInvalidValue);
  SEE(dmabuf_of(&fd, memory, large + 1), hipErrorInvalidValue);
  SEE(dmabuf_of(&fd, memory, large, 2), hipErrorInvalidValue);
  SEE(hipMemGetHandleForAddressRange(&fd, memory, 4, hipMemRangeHandleTypeMax, 0), hipErrorInvalidValue);
  says({"4096 bytes into"}, [&] { SEE(dmabuf_of(&fd, memory + 1024, 4096), hipErrorNotSupported); });
  SEE(fd, -1);
  CHECK(dmabuf_of(&fd, memory, large));
  auto foreign = external(fd, large);
  foreign.type = hipExternalMemoryHandleTypeOpaqueWin32;
  hipExternalMemory_t unset;
  for (auto bad : {external(-1, 4), external(1, 4), external(fd, 0), external(fd, large + 1), foreign})
    SEE(hipImportExternalMemory(&unset, &bad), hipErrorInvalidValue);
  SEE(hipImportExternalMemory(&unset, nullptr), hipErrorInvalidValue);
}
