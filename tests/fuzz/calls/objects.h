// What a sequence has made, and what the call that is being put together has been given.
//
// Any mistake is fair that a runtime can detect. Two cannot be detected, and are avoided: bad
// pageable memory, and freeing memory that work in flight or a graph may still touch.
#pragma once

#include "random.h"

#include <hip/hip_runtime.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

inline struct Call {
  std::string name;
  // Its sizes may be anything, so it is given no pageable memory.
  bool is_wild;
  // How many more sizes may be above 64. Their product must fit in the pageable memory.
  int large_sizes_left = 2;
  size_t first_size, last_size;
  // An array has been drawn, so the next number is its length.
  bool wants_count;
  // Whether a struct's fields are being drawn, of which the call may ignore some.
  bool is_in_struct;
  bool has_bad_handle;
  hipStream_t stream;
  // The first that has been drawn, or that of the executable.
  const void* graph;
  std::vector<std::function<void()>> on_success;

  bool is(const char* part) const { return name.find(part) != name.npos; }
} current;

// ---- Handles

template <typename H>
inline std::vector<H> live;
template <typename H>
inline std::vector<H> destroyed;
// Of every kind, to be mixed up.
inline std::vector<void*> all_handles;
// The memory and arrays that a graph may hold.
inline std::set<const void*> lent;
inline bool may_be_capturing;
// Where each node and executable came from.
inline std::map<const void*, const void*> graph_of;

inline void note_use(const void* object) {
  if (current.is("Graph") || (may_be_capturing && (current.is("Async") || current.is("Stream")))) {
    current.on_success.push_back([=] { lent.insert(object); });
  }
}

// Newer ones are likelier, so that a graph, its nodes and its executable come together.
template <typename T>
T& recent(std::vector<T>& all) {
  return all[all.size() - 1 - below(std::min(all.size(), one_of({1, 1, 2, 4, 8, 999})))];
}

template <typename H>
void add(H handle) {
  if (!handle || std::count(live<H>.begin(), live<H>.end(), handle)) return;
  // Some handles are addresses, which come round again.
  destroyed<H>.erase(std::remove(destroyed<H>.begin(), destroyed<H>.end(), handle), destroyed<H>.end());
  live<H>.push_back(handle);
  all_handles.push_back(handle);
  graph_of[handle] = current.graph;
}

template <typename H>
H any_handle() {
  if (chance(92)) return live<H>.empty() || chance(4) ? nullptr : recent(live<H>);
  H bad = reinterpret_cast<H>(chance(50) ? bits() | 4096 : 8 + below(100));
  if (!destroyed<H>.empty() && chance(60)) {
    bad = recent(destroyed<H>);
  } else if (!all_handles.empty() && chance(60)) {
    bad = static_cast<H>(recent(all_handles));
    if (std::count(live<H>.begin(), live<H>.end(), bad)) return bad;
  }
  current.has_bad_handle |= !current.is_in_struct;
  return bad;
}

// A node of the call's graph, and of the type that the function's name asks for.
inline hipGraphNode_t fitting_node() {
  static const char* const names[] = {"KernelNode", "MemcpyNode", "MemsetNode", "HostNode", "ChildGraph",
                                      "EmptyNode", "EventWait", "EventRecord", "SemaphoresSignal",
                                      "SemaphoresWait", "MemAlloc", "MemFree", "MemcpyNode",
                                      "MemcpyNode", "BatchMemOp"};
  const bool wants_type = !current.is("Add") && std::any_of(std::begin(names), std::end(names),
                                                            [](auto name) { return current.is(name); });
  std::vector<hipGraphNode_t> nodes;
  for (hipGraphNode_t node : live<hipGraphNode_t>) {
    if (!current.graph || graph_of[node] == current.graph) nodes.push_back(node);
  }
  for (int tries = 0; tries < 10 && !nodes.empty(); tries++) {
    const hipGraphNode_t node = nodes[below(nodes.size())];
    hipGraphNodeType type;
    if (!wants_type || (hipGraphNodeGetType(node, &type) == hipSuccess && current.is(names[type]))) return node;
  }
  return nullptr;
}

// For a call that destroys it.
template <typename H>
H doomed() {
  const H handle = any_handle<H>();
  if (lent.count(handle)) return nullptr;
  current.on_success.push_back([=] {
    const auto found = std::find(live<H>.begin(), live<H>.end(), handle);
    if (found == live<H>.end()) return;
    live<H>.erase(found);
    destroyed<H>.push_back(handle);
  });
  return handle;
}

// ---- Memory

struct Memory {
  char* start;
  size_t bytes;
  enum Kind { allocated, registered, reserved } kind;
};

inline std::vector<Memory> memories;
inline std::vector<void*> freed;
// What graphs allocate, which is there only while they run.
inline std::vector<void*> graph_memory;

inline char* pageable() {
  static void* const arena = mmap(nullptr, 64ul << 30, PROT_READ | PROT_WRITE,
                                  MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(arena != MAP_FAILED, "there are no addresses");
  return static_cast<char*>(arena);
}

// A freed pointer, unless its address is in use again.
inline void* stale_pointer() {
  if (freed.empty()) return nullptr;
  void* const pointer = recent(freed);
  for (const Memory& memory : memories) {
    if (memory.start == pointer) return nullptr;
  }
  hipPointerAttribute_t attributes{};
  (void)hipPointerGetAttributes(&attributes, pointer);
  return attributes.type == hipMemoryTypeUnregistered ? pointer : nullptr;
}

inline void* any_pointer() {
  // To a copy, an address that has gone back to the system is pageable memory.
  if (chance(4)) return current.is("emcpy") || current.is("Node") ? nullptr : stale_pointer();
  if (!current.is_wild && chance(25)) return pageable() + one_of({0, 0, 1, 4096, 70000});
  if (memories.empty()) return nullptr;
  const Memory memory = memories[below(memories.size())];
  if (memory.kind == Memory::registered && current.is_wild) return nullptr;
  note_use(memory.start);
  const size_t offset = one_of({0, 0, 0, 0, 0, 1, 8, 256, 4096, memory.bytes - 1});
  return memory.start + (offset < memory.bytes ? offset : 0);
}

inline bool all_is_idle() {
  int device = 0, count = 0;
  bool is_idle = hipGetDevice(&device) == hipSuccess && hipGetDeviceCount(&count) == hipSuccess;
  for (int each = 0; each < count; each++) {
    is_idle &= hipSetDevice(each) == hipSuccess && hipDeviceSynchronize() == hipSuccess;
  }
  return hipSetDevice(device) == hipSuccess && is_idle;
}

// Memory, likeliest of this kind, that no graph holds.
inline char* unlent(Memory::Kind kind) {
  for (int tries = 0; tries < 8 && !memories.empty(); tries++) {
    const Memory memory = recent(memories);
    if (!lent.count(memory.start) && (memory.kind == kind || chance(3))) return memory.start;
  }
  return nullptr;
}

// For a call that frees it.
inline void* doomed_pointer(Memory::Kind kind = Memory::allocated) {
  if (chance(10)) return stale_pointer();
  if (!graph_memory.empty() && chance(current.is("Graph") ? 90 : 20)) return recent(graph_memory);
  char* const start = unlent(kind);
  if (start) current.on_success.push_back([=] {
    const auto found = std::find_if(memories.begin(), memories.end(),
                                    [=](const Memory& memory) { return memory.start == start; });
    if (found->kind != Memory::registered) freed.push_back(start);
    memories.erase(found);
  });
  return start;
}

// For a call that takes memory away without waiting for its users.
inline void* when_idle(void* pointer) { return pointer && all_is_idle() ? pointer : nullptr; }

inline void add_memory(void* start) {
  hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
  if (current.is("Async")) (void)hipStreamIsCapturing(current.stream, &status);
  if (status != hipStreamCaptureStatusNone) return graph_memory.push_back(start);
  const Memory::Kind kind = current.is("Reserve") ? Memory::reserved : Memory::allocated;
  if (start) memories.push_back({static_cast<char*>(start), current.first_size, kind});
}

inline void* to_register() {
  char* const start = pageable() + (32ul << 30) + 4096 * below(64) + one_of({0, 0, 0, 100});
  current.on_success.push_back([=] { memories.push_back({start, 1, Memory::registered}); });
  return start;
}
