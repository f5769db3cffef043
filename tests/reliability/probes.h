// Counting what the process holds, and making the driver, the heap and threads fail.
#pragma once

#include "calls.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <fstream>

// The simulator's own ioctl: see docs/reliability.md.
struct Control {
  enum Operation : uint32_t { count, fail_one, fail_all, mend, reset } operation;
  uint32_t value;
  uint64_t after, failures, failed_releases;
  uint64_t buffers, gpu_mappings, events, queues, sync_objects, vram, gtt, pinned;
};

inline Control control(Control::Operation operation, uint32_t value = 0, uint64_t after = 0) {
  static const int driver = open("/dev/kfd", O_RDWR | O_CLOEXEC);
  Control answer{operation, value, after};
  EXPECT(ioctl(driver, _IOWR('K', 0xf0, Control), &answer) == 0);
  return answer;
}

// Fails one of the requests that this thread makes during HIP's calls.
struct Fuse {
  bool is_set, has_blown;
  uint64_t after;

  bool blows() {
    if (!is_set || !is_in_call || after-- > 0) return false;
    is_set = false;
    return has_blown = true;
  }
};

inline thread_local Fuse heap_fuse, thread_fuse;
// No allocation of a fixed size is this large, but for a table of handles.
constexpr size_t large_allocation = 32 << 10;
inline std::atomic<int64_t> heap_blocks, heap_bytes;

#ifndef __HIP_DEVICE_COMPILE__
// The zstd decoder cannot survive a refusal, so the library first takes more than that needs and gives
// it straight back. No allocator would then refuse less, for the rest of that call.
inline thread_local struct { const void* newest; size_t bytes, call; } trial;

inline void* note(void* block, int sign) {
  if (block && sign < 0 && block == trial.newest && malloc_usable_size(block) >= large_allocation)
    trial = {nullptr, malloc_usable_size(block), calls_made};
  trial.newest = sign > 0 ? block : nullptr;
  if (block) heap_blocks += sign, heap_bytes += sign * int64_t(malloc_usable_size(block));
  return block;
}

inline bool refuses(size_t bytes) {
  const bool was_tried = trial.call == calls_made && bytes <= trial.bytes;
  return bytes >= large_allocation && !was_tried && heap_fuse.blows();
}

extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
void __libc_free(void*);

void* malloc(size_t bytes) noexcept { return refuses(bytes) ? nullptr : note(__libc_malloc(bytes), 1); }
void free(void* block) noexcept { __libc_free(note(block, -1)); }

void* calloc(size_t count, size_t size) noexcept {
  return refuses(count * size) ? nullptr : note(__libc_calloc(count, size), 1);
}

void* realloc(void* block, size_t bytes) noexcept {
  if (bytes > malloc_usable_size(block) && refuses(bytes)) return nullptr;
  trial.newest = nullptr;
  return note(__libc_realloc(note(block, -1), bytes), 1);
}

void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return refuses(bytes) ? nullptr : note(__libc_memalign(alignment, bytes), 1);
}

int posix_memalign(void** block, size_t alignment, size_t bytes) noexcept {
  return (*block = aligned_alloc(alignment, bytes)) ? 0 : ENOMEM;
}

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*start)(void*),
                   void* argument) noexcept {
  static const auto real = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  return thread_fuse.blows() ? EAGAIN : real(thread, attributes, start, argument);
}
}
#endif

struct Measure {
  const char* name;
  // What bounded caches may add after the first half of a soak: a few queues with their buffers.
  int64_t slack;
  // The change from one look to the next that the C library's own caches can make.
  int64_t noise;
};

constexpr Measure measures[] = {
    {"heap blocks", 4096, 16},
    {"heap KiB", 512, 2},
    {"resident MiB", 32, 1},
    {"addresses MiB", 1280, 0},
    {"CPU mappings", 64, 1},
    {"descriptors", 2, 0},
    {"threads", 1, 0},
    {"buffers", 40, 0},
    {"GPU mappings", 48, 0},
    {"events", 5, 0},
    {"queues", 5, 0},
    {"sync objects", 0, 0},
    {"driver KiB", 512 << 10, 0},
};
using Holdings = std::array<int64_t, std::size(measures)>;

inline int64_t entries(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

// Waits for all work, gives back what is idle, and counts the rest.
inline Holdings holdings() {
  for (int device = MAKE(int, hipGetDeviceCount); device-- > 0;) {
    size_t free, total;
    TRY(hipSetDevice(device));
    TRY(hipDeviceSynchronize());
    TRY(hipDeviceGraphMemTrim(device));
    TRY(hipMemGetInfo(&free, &total));
  }
  const int64_t blocks = heap_blocks, bytes = heap_bytes;
  int64_t pages, resident, mappings = 0;
  std::ifstream("/proc/self/statm") >> pages >> resident;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) mappings++;
  const Control driver = control(Control::count);
  return {blocks, bytes >> 10, resident >> 8, pages >> 8, mappings,
          entries("/proc/self/fd"), entries("/proc/self/task"),
          int64_t(driver.buffers), int64_t(driver.gpu_mappings), int64_t(driver.events),
          int64_t(driver.queues), int64_t(driver.sync_objects),
          int64_t(driver.vram + driver.gtt + driver.pinned) >> 10};
}
