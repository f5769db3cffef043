// Calling HIP so that an error unwinds, and objects that destroy themselves.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#define EXPECT(condition)                                                           \
  do {                                                                              \
    if (!(condition)) {                                                             \
      std::fprintf(stderr, "%s:%d: expected %s\n", __FILE__, __LINE__, #condition); \
      std::_Exit(1);                                                                \
    }                                                                               \
  } while (0)

struct Refusal {
  hipError_t error;
  const char* call;
};

// The HIP calls that this thread has made, and whether it is in one.
inline thread_local size_t calls_made;
inline thread_local bool is_in_call;

template <typename F>
hipError_t counted(F call) {
  calls_made++;
  is_in_call = true;
  const hipError_t error = call();
  is_in_call = false;
  return error;
}

#define TRY(call)                                                                 \
  do {                                                                            \
    if (const hipError_t error = counted([&] { return call; }); error != hipSuccess) \
      throw Refusal{error, #call};                                                \
  } while (0)

// What a call stores through its first argument: MAKE(hipEvent_t, hipEventCreate).
#define MAKE(type, function, ...)          \
  [&] {                                    \
    type result{};                         \
    TRY(function(&result, ##__VA_ARGS__)); \
    return result;                         \
  }()

template <typename F>
class Finally {
 public:
  explicit Finally(F action) : action_(action) {}
  ~Finally() { action_(); }

 private:
  F action_;
};

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)

// Makes a call when the scope ends. Letting go of something must work, whatever else is failing.
#define FINALLY(call) \
  const Finally JOIN(finally_, __COUNTER__)([&] { EXPECT(counted([&] { return call; }) == hipSuccess); })

// Declares an object that is destroyed when the scope ends.
#define OWN(type, name, destroy, function, ...)          \
  type const name = MAKE(type, function, ##__VA_ARGS__); \
  FINALLY(destroy(name))

template <typename... Arguments>
void launch(hipStream_t stream, void (*kernel)(Arguments...), Arguments... arguments) {
  void* pointers[] = {&arguments..., nullptr};
  TRY(hipLaunchKernel(reinterpret_cast<const void*>(kernel), 1, 1, pointers, 0, stream));
}
