// A value for each type of argument: mostly one that could work, and sometimes not.
#pragma once

#include "objects.h"

#include <cmath>
#include <type_traits>

__global__ void store(int* where, int value) { *where = value; }
__global__ void nothing() {}
__global__ void print(int value) { printf("%d", value); }
__global__ void __launch_bounds__(64) with_scratch(int* out, int index) {
  volatile int values[100];
  values[index] = index;
  *out = values[1];
}
__device__ char variable[5000];
texture<float, 2> plane;
texture<int, 1> line;

// Arrays have this length, and so no count is larger.
constexpr size_t LENGTH = 4;

// Room that lasts for one call, and is then overwritten.
alignas(64) inline char room[1 << 17];
inline size_t room_used;

template <typename T = void>
T* scratch(size_t bytes = 2048) {
  REQUIRE((room_used += (bytes + 63) & ~63) <= sizeof room, "a call needs more room");
  return static_cast<T*>(std::memset(room + sizeof room - room_used, 0, bytes));
}

// Sets one value, by the overloads below, which are found when it is instantiated.
template <typename T>
struct Draw;
template <typename... T>
void draw(T&... values) {
  (Draw<T>::into(values), ...);
}

template <typename T>
T* array_of() {
  if (chance(3)) return nullptr;
  T* const values = scratch<T>(LENGTH * sizeof(T));
  const bool was_in_struct = std::exchange(current.is_in_struct, true);
  for (size_t index = 0; index < LENGTH; index++) {
    // Only the first is used, unless the call takes a count.
    current.large_sizes_left = index ? 0 : current.large_sizes_left;
    draw(values[index]);
  }
  current.is_in_struct = was_in_struct;
  return values;
}

// ---- Numbers

inline unsigned count() { return one_of({0, 1, 1, 1, 2, LENGTH}); }
inline unsigned dimension() { return chance(3) ? edge(0, 32) : one_of({1, 1, 1, 2, 4, 32}); }
inline size_t rarely(size_t size) { return chance(75) ? 0 : size; }
inline size_t granules() { return chance(5) ? edge(40, 64) : current.first_size = one_of({1, 1, 2}) << 21; }

// Those that are large enough to take long are too large to succeed.
inline size_t size() {
  size_t size = one_of({0, 1, 1, 2, 3, 4, 4, 8, 16, 16, 32, 64});
  if (current.is_wild && chance(30)) {
    size = chance(30) ? edge(16, 22) : edge(current.is("Host") || current.is("Managed") ? 44 : 29, 64);
  } else if (current.last_size && current.last_size <= 64 && chance(25)) {
    size = current.last_size;
  } else if (current.large_sizes_left > 0 && chance(current.is("alloc") ? 70 : 25)) {
    current.large_sizes_left--;
    size = one_of({100, 256, 256, 1024, 4096, 4096, 4097});
  }
  if (!current.first_size) current.first_size = size;
  return current.last_size = size;
}

inline uint64_t flags() { return chance(55) ? 0 : chance(90) ? one_of({1, 1, 2, 3, 4, 8}) : edge(0, 32); }

// ---- Pointers that are not memory

inline void* stub() {
  if (chance(4)) return pick<void*>({nullptr, variable, any_handle<hipFunction_t>()});
  return pick<void*>({(void*)store, (void*)store, (void*)nothing, (void*)print, (void*)with_scratch});
}

inline const void* symbol() { return pick<const void*>({variable, variable, variable, &plane, nullptr, room}); }

// Enough for any kernel, however its metadata is damaged.
inline void** kernel_arguments() {
  static std::vector<char> zeros(1 << 16);
  static std::vector<void*> pointers(4096, zeros.data());
  pointers[0] = chance(2) ? nullptr : zeros.data();
  return chance(3) ? nullptr : pointers.data();
}

inline void** packed_arguments() {
  if (chance(90)) return nullptr;
  size_t* const bytes = scratch<size_t>();
  *bytes = one_of({0, 4, 12, 16, 48, 1000});
  void* const list[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, chance(5) ? nullptr : scratch(),
                        HIP_LAUNCH_PARAM_BUFFER_SIZE, chance(5) ? nullptr : bytes, HIP_LAUNCH_PARAM_END};
  return static_cast<void**>(std::memcpy(scratch(), list, sizeof list));
}

inline std::vector<char> code_object;

// Often with other numbers in its metadata, which follow keys. The code is as it was.
inline const void* image() {
  if (chance(5)) return chance(50) ? nullptr : room;
  const size_t bytes = code_object.size();
  auto* const copy = static_cast<unsigned char*>(std::memcpy(scratch(bytes), code_object.data(), bytes));
  auto* const metadata = static_cast<unsigned char*>(memmem(copy, bytes, "amdhsa.kernels", 14));
  for (size_t changes = below(4); changes;) {
    unsigned char* const at = metadata + below(2900);
    if (!std::islower(at[-1]) || (*at >= 0x30 && *at != 0xcc && *at != 0xcd)) continue;
    at[*at >= 0xcc] = one_of({0, 1, 8, 127, below(128)});
    changes--;
  }
  return copy;
}

// ---- Each type

template <typename T, typename... Kinds>
constexpr bool is_among = (std::is_same_v<T, Kinds> || ...);
template <typename T>
constexpr bool is_handle =
    is_among<T, hipStream_t, hipEvent_t, hipModule_t, hipFunction_t, hipCtx_t, hipArray_t,
             hipMipmappedArray_t, hipMemPool_t, hipMemGenericAllocationHandle_t, hipGraph_t,
             hipGraphNode_t, hipGraphExec_t, hipUserObject_t, hipTextureObject_t, hipSurfaceObject_t>;

template <typename T>
void draw_handle(T& handle) {
  if constexpr (is_among<T, hipGraphNode_t>) {
    if (chance(85)) return void(handle = fitting_node());
  }
  handle = any_handle<T>();
  if constexpr (is_among<T, hipGraph_t>) current.graph = current.graph ?: handle;
  if constexpr (is_among<T, hipGraphExec_t>) current.graph = graph_of[handle];
  if constexpr (is_among<T, hipArray_t, hipMipmappedArray_t>) note_use(handle);
  // Most calls ignore a context, a texture is an address that comes round again, and a configuration
  // is checked when it is launched.
  if (is_among<T, hipCtx_t, hipTextureObject_t, hipSurfaceObject_t> || current.is("ConfigureCall")) {
    current.has_bad_handle = false;
  }
  if constexpr (is_among<T, hipStream_t>) {
    if (!current.has_bad_handle && chance(10)) handle = pick({hipStream_t(), hipStreamPerThread, hipStreamLegacy});
    current.stream = handle;
  }
}

// An input or an output. Whatever the call stores there is kept for later ones.
template <typename T>
void draw_pointer(T*& pointer) {
  using Value = std::remove_const_t<T>;
  // An output is not drawn, or it would pass for the call's graph.
  const bool is_output = is_handle<Value> && !std::is_const_v<T> && !current.is("Dependencies");
  Value* const values = is_output && chance(97) ? scratch<Value>() : is_output ? nullptr : array_of<Value>();
  pointer = values;
  if constexpr (is_handle<Value>) {
    current.wants_count |= std::is_const_v<T>;
    if (!values || std::is_const_v<T>) return;
    current.on_success.push_back([values, before = std::vector(values, values + LENGTH)] {
      for (size_t index = 0; index < LENGTH; index++) {
        if (values[index] != before[index]) add(values[index]);
      }
    });
  }
}

inline void ignore() {}

template <typename T>
struct Draw {
  static void into(T& value) {
    if constexpr (is_handle<T>) {
      draw_handle(value);
    } else if constexpr (std::is_function_v<std::remove_pointer_t<T>>) {
      value = chance(5) ? nullptr : reinterpret_cast<T>(ignore);
    } else if constexpr (std::is_pointer_v<T>) {
      draw_pointer(value);
    } else if constexpr (std::is_enum_v<T>) {
      const uint32_t number = chance(85) ? below(one_of({2, 4, 8})) : chance(80) ? below(100) : edge(0, 32);
      std::memcpy(&value, &number, sizeof value);
    } else if constexpr (std::is_floating_point_v<T>) {
      value = pick<T>({0, 0, 1, -1, 0.5, 1e30, INFINITY, NAN});
    } else if constexpr (std::is_integral_v<T>) {
      if (std::exchange(current.wants_count, false)) return void(value = count());
      if (std::is_signed_v<T>) return void(value = chance(85) ? below(2) : chance(50) ? below(300) - 3 : edge(0, 32));
      value = std::is_same_v<T, size_t> ? size() : flags();
    } else {
      // Only outputs have no overload, and they are left as zeros.
      static_assert(is_among<T, hipUUID, hipDeviceProp_t, hipFuncAttributes, hipPointerAttribute_t,
                             hipIpcMemHandle_t, hipIpcEventHandle_t, hipMemPoolPtrExportData>);
    }
  }
};

#define DRAW(Type, ...)                        \
  template <>                                  \
  struct Draw<Type> {                          \
    static void into(Type& it) { __VA_ARGS__; } \
  }

DRAW(void*, it = any_pointer());
DRAW(const void*, it = any_pointer());
DRAW(void**, {
  void** const out = it = chance(3) ? nullptr : scratch<void*>();
  if (current.is("alloc") || current.is("Alloc") || current.is("Reserve")) {
    current.on_success.push_back([=] { add_memory(*out); });
  }
});
DRAW(const char**, it = chance(3) ? nullptr : scratch<const char*>());
DRAW(const hipGraphNode_t**, it = chance(30) ? nullptr : scratch<const hipGraphNode_t*>());
DRAW(char*, it = chance(3) ? nullptr : scratch<char>(), current.wants_count = true);
DRAW(size_t*, it = chance(3) ? nullptr : &(*scratch<size_t>() = count()));
DRAW(const char*, it = pick<const char*>({"mixed", "mixed", "mixed", "table", "amdgcn.device.init", "hipMalloc",
                                            "0000:03:00.0", "ffff:", "", "\xff\x1b%s", nullptr}));
DRAW(textureReference*, it = pick<textureReference*>({&plane, &plane, &line, scratch<textureReference>(), nullptr}));
DRAW(const textureReference*, draw(const_cast<textureReference*&>(it)));
DRAW(const textureReference**, it = chance(3) ? nullptr : scratch<const textureReference*>());
DRAW(textureReference**, it = chance(3) ? nullptr : scratch<textureReference*>());
DRAW(hipArray_const_t, draw(const_cast<hipArray_t&>(it)));
DRAW(hipMipmappedArray_const_t, draw(const_cast<hipMipmappedArray_t&>(it)));
DRAW(hipMemcpyKind, it = hipMemcpyKind(chance(70) ? 4 : one_of({0, 1, 2, 3, 5, 1024})));
DRAW(hipMemoryType, it = hipMemoryType(one_of({0, 1, 2, 2, 2, 3, 10, 11})));
DRAW(hipArray_Format, it = hipArray_Format(one_of({1, 2, 3, 8, 9, 10, 16, 32, 32, 0})));
DRAW(hipDeviceAttribute_t, it = hipDeviceAttribute_t(below(100) + rarely(10000)));
DRAW(hipLimit_t, it = hipLimit_t(below(4) + rarely(0x1000)));
DRAW(dim3, it = {dimension(), dimension(), chance(80) ? 1 : dimension()});
