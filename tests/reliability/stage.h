// What scenarios need from outside HIP: another process's handles, a semaphore and a code object.
#pragma once

#include "probes.h"

#include <signal.h>
#include <sys/prctl.h>

#include <vector>

struct Exports {
  hipIpcMemHandle_t memory;
  hipIpcEventHandle_t event;
};

inline Exports exports;
constexpr int exported_word = 0x5eed;
// saxpy(n, a, x, y)
inline const char* code_object_path;
inline std::vector<char> code_object;

// Starts a process that exports a word and a recorded event. It ends with this one, which must not
// have used HIP yet.
inline void start_exporter() {
  int line[2];
  EXPECT(pipe(line) == 0);
  if (fork() == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int* word = MAKE(int*, hipMalloc, sizeof(int));
    TRY(hipMemcpy(word, &exported_word, sizeof(int), hipMemcpyHostToDevice));
    const auto event = MAKE(hipEvent_t, hipEventCreateWithFlags, hipEventInterprocess | hipEventDisableTiming);
    TRY(hipEventRecord(event));
    TRY(hipDeviceSynchronize());
    exports = {MAKE(hipIpcMemHandle_t, hipIpcGetMemHandle, word), MAKE(hipIpcEventHandle_t, hipIpcGetEventHandle, event)};
    EXPECT(write(line[1], &exports, sizeof exports) == sizeof exports);
    for (;;) pause();
  }
  close(line[1]);
  EXPECT(read(line[0], &exports, sizeof exports) == sizeof exports);
  close(line[0]);
}

inline int timeline = -1;
// The greatest value that it has been given.
inline std::atomic<uint64_t> timeline_value;

// Makes a DRM sync object, as Vulkan would (linux: drm.h).
inline void make_timeline() {
  const int render = open("/dev/dri/renderD128", O_RDWR);
  struct Create { uint32_t handle, flags; } create{};
  EXPECT(ioctl(render, _IOWR('d', 0xbf, Create), &create) == 0);
  struct Export { uint32_t handle, flags; int fd, pad; } exported{create.handle};
  EXPECT(ioctl(render, _IOWR('d', 0xc1, Export), &exported) == 0);
  timeline = exported.fd;
}

inline hipExternalSemaphoreHandleDesc timeline_description() {
  hipExternalSemaphoreHandleDesc description{};
  description.type = hipExternalSemaphoreHandleTypeTimelineSemaphoreFd;
  description.handle.fd = timeline;
  return description;
}
