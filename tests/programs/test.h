// What the test programs share. Each ends by printing "NAME: ok", or exits 1 at its first failure.
#pragma once

#include "check.h"

#include <cstdint>
#include <string>
#include <vector>

#define EXPECT(condition)                                                             \
  do {                                                                                \
    if (!(condition)) {                                                               \
      std::fprintf(stderr, "%s:%d: expected %s\n", __FILE__, __LINE__, #condition);   \
      std::exit(1);                                                                   \
    }                                                                                 \
  } while (0)

// Compares two numbers, or two vectors of them.
#define EXPECT_EQ(got, expected) expect_equal(got, expected, #got, __FILE__, __LINE__)

template <typename A, typename B>
void expect_equal(A got, B expected, const std::string& what, const char* file, int line) {
  if (got == expected) return;
  std::fprintf(stderr, "%s:%d: %s is %.20Lg, not %.20Lg\n", file, line, what.c_str(),
               (long double)got, (long double)expected);
  std::exit(1);
}

template <typename T>
void expect_equal(const std::vector<T>& got, const std::vector<T>& expected,
                  const std::string& what, const char* file, int line) {
  expect_equal(got.size(), expected.size(), what + ".size()", file, line);
  for (size_t i = 0; i < got.size(); i++) {
    if (got[i] == expected[i]) continue;
    expect_equal(got[i], expected[i], what + "[" + std::to_string(i) + "]", file, line);
  }
}

// {f(0), f(1), ..., f(n - 1)}
template <typename F>
auto tabulate(size_t n, F f) {
  std::vector<decltype(f(0))> values(n);
  for (size_t i = 0; i < n; i++) values[i] = f(i);
  return values;
}

// Well-mixed bits for each number.
__host__ __device__ inline uint32_t scramble(uint32_t x) {
  x = (x ^ x >> 16 ^ 0x5bd1e995) * 0x9e3779b1;
  x = (x ^ x >> 15) * 0x85ebca6b;
  return x ^ x >> 13;
}

// An array in device memory, which passes for a pointer.
template <typename T>
class DeviceArray {
 public:
  explicit DeviceArray(size_t n) : n_(n) {
    CHECK(hipMalloc(&data_, bytes()));
    CHECK(hipMemset(data_, 0, bytes()));
    // A fill may return before it is done, and non-blocking streams would not wait for it.
    CHECK(hipStreamSynchronize(nullptr));
  }
  explicit DeviceArray(const std::vector<T>& values) : n_(values.size()) {
    CHECK(hipMalloc(&data_, bytes()));
    CHECK(hipMemcpy(data_, values.data(), bytes(), hipMemcpyHostToDevice));
  }
  DeviceArray(const DeviceArray&) = delete;
  ~DeviceArray() { CHECK(hipFree(data_)); }

  operator T*() const { return data_; }
  size_t bytes() const { return n_ * sizeof(T); }

  // Also fails if the launch before it did.
  std::vector<T> read() const {
    CHECK(hipGetLastError());
    std::vector<T> values(n_);
    CHECK(hipMemcpy(values.data(), data_, bytes(), hipMemcpyDeviceToHost));
    return values;
  }

 private:
  T* data_;
  size_t n_;
};
