// Choices that a seed decides.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

#define REQUIRE(condition, ...)                                \
  do {                                                         \
    if (condition) break;                                      \
    std::fprintf(stderr, "line %d: %s: ", __LINE__, #condition); \
    std::fprintf(stderr, __VA_ARGS__);                         \
    std::fputc('\n', stderr);                                  \
    std::_Exit(1);                                             \
  } while (0)

inline uint64_t random_state;

// SplitMix64.
inline uint64_t bits() {
  uint64_t x = random_state += 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

inline size_t below(size_t limit) { return bits() % limit; }
inline bool chance(unsigned percent) { return below(100) < percent; }

template <typename T>
T pick(std::initializer_list<T> values) {
  return values.begin()[below(values.size())];
}
inline uint64_t one_of(std::initializer_list<uint64_t> numbers) { return pick(numbers); }

// A number at or beside a power of two, from 2^least up.
inline uint64_t edge(int least, int width) {
  const int power = least + below(width - least + 1);
  return (power == 64 ? 0 : 1ull << power) - below(power == width ? 9 : 2) - (power == width);
}
