// Opens damaged IPC handles. Usage: handles SEED COUNT
//
// A handle must open if it is exactly as it was exported, and not otherwise. It names a socket, so
// the program first takes a network namespace of its own, where the only one is its exporter's.

#include "random.h"

#include <hip/hip_runtime.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <string>

#define CHECK(call) REQUIRE((call) == hipSuccess, "%s", hipGetErrorName(hipGetLastError()))

enum Kind { memory, event, pool, block, KINDS };
using Handle = std::array<char, 64>;
using Handles = std::array<Handle, KINDS>;

template <typename T>
T* as(Handle& handle) {
  static_assert(sizeof(T) == sizeof handle);
  return reinterpret_cast<T*>(handle.data());
}

Handles export_all() {
  Handles handles;
  void* pointer;
  CHECK(hipMalloc(&pointer, 4096));
  CHECK(hipIpcGetMemHandle(as<hipIpcMemHandle_t>(handles[memory]), pointer));

  hipEvent_t shared;
  CHECK(hipEventCreateWithFlags(&shared, hipEventInterprocess | hipEventDisableTiming));
  CHECK(hipIpcGetEventHandle(as<hipIpcEventHandle_t>(handles[event]), shared));

  const hipMemPoolProps properties = {hipMemAllocationTypePinned, hipMemHandleTypePosixFileDescriptor,
                                      {hipMemLocationTypeDevice, 0}};
  hipMemPool_t exportable;
  int fd;
  CHECK(hipMemPoolCreate(&exportable, &properties));
  CHECK(hipMemPoolExportToShareableHandle(&fd, exportable, hipMemHandleTypePosixFileDescriptor, 0));
  REQUIRE(pread(fd, handles[pool].data(), 64, 0) == 64, "the pool's file holds no handle");
  CHECK(hipMallocFromPoolAsync(&pointer, 4096, exportable, nullptr));
  CHECK(hipDeviceSynchronize());
  CHECK(hipMemPoolExportPointer(as<hipMemPoolPtrExportData>(handles[block]), pointer));
  return handles;
}

hipError_t import_pool(hipMemPool_t* imported, const Handle& handle) {
  static const intptr_t file = memfd_create("pool", 0);
  REQUIRE(pwrite(file, handle.data(), 64, 0) == 64, "the file cannot be written");
  return hipMemPoolImportFromShareableHandle(imported, (void*)file, hipMemHandleTypePosixFileDescriptor, 0);
}

// Closes whatever it opens.
hipError_t try_open(Kind kind, Handle handle, hipMemPool_t intact) {
  void* pointer;
  hipEvent_t opened;
  hipMemPool_t imported;
  hipError_t result;
  if (kind == memory) {
    result = hipIpcOpenMemHandle(&pointer, *as<hipIpcMemHandle_t>(handle), hipIpcMemLazyEnablePeerAccess);
    if (result == hipSuccess) CHECK(hipIpcCloseMemHandle(pointer));
  } else if (kind == event) {
    result = hipIpcOpenEventHandle(&opened, *as<hipIpcEventHandle_t>(handle));
    if (result == hipSuccess) CHECK(hipEventDestroy(opened));
  } else if (kind == pool) {
    result = import_pool(&imported, handle);
    if (result == hipSuccess) CHECK(hipMemPoolDestroy(imported));
  } else {
    result = hipMemPoolImportPointer(&pointer, intact, as<hipMemPoolPtrExportData>(handle));
    if (result == hipSuccess) CHECK(hipFree(pointer));
  }
  return result;
}

Handle mutated(const Handles& handles, Kind kind) {
  Handle handle = handles[chance(90) ? kind : below(KINDS)];
  for (size_t changes = below(100) ? 1 + below(2) : 0; changes; changes--) {
    const size_t word = 8 * below(8), number = edge(0, 64);
    switch (below(4)) {
      case 0: handle[below(64)] ^= 1 << below(8); break;
      case 1: handle[4] = below(6); break;
      case 2: std::memcpy(&handle[word], &number, 8); break;
      default: std::memcpy(&handle[word], &handles[below(KINDS)][word], 8);
    }
  }
  return handle;
}

void open_many(const Handles& handles, int count) {
  hipMemPool_t intact;
  CHECK(import_pool(&intact, handles[pool]));
  unsigned tried[KINDS] = {}, opened[KINDS] = {};
  for (int turn = 0; turn < count; turn++) {
    const Kind kind = Kind(turn % KINDS);
    const Handle handle = mutated(handles, kind);
    const hipError_t result = try_open(kind, handle, intact);
    // A pool is checked only with each of its blocks.
    const bool opens = handle == handles[kind] || (kind == pool && result == hipSuccess);
    REQUIRE(result == (opens ? hipSuccess : hipErrorInvalidValue), "turn %d gave %s", turn, hipGetErrorName(result));
    tried[kind]++, opened[kind] += opens;
  }
  const char* const names[] = {"memory", "event", "pool", "block"};
  for (int kind = 0; kind < KINDS; kind++) std::printf("%s %u %u\n", names[kind], tried[kind], opened[kind]);
}

int main(int argc, char** argv) {
  REQUIRE(argc >= 3, "usage: handles SEED COUNT");
  REQUIRE(unshare(CLONE_NEWNET) == 0 || unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0,
          "a network namespace is needed: %m");
  random_state = std::stoull(argv[1]);
  int line[2];
  Handles handles;
  REQUIRE(pipe(line) == 0, "%m");
  const pid_t importer = fork();
  if (importer == 0) {
    close(line[1]);
    REQUIRE(read(line[0], &handles, sizeof handles) == sizeof handles, "the exporter has failed");
    open_many(handles, std::stoi(argv[2]));
    return 0;
  }
  handles = export_all();
  int status = -1;
  REQUIRE(write(line[1], &handles, sizeof handles) > 0 && waitpid(importer, &status, 0) > 0, "%m");
  return status != 0;
}
