// Usage: memory KIND. Has callgrind count allocating, finding and freeing that kind of memory among
// few and among many live allocations. With "pools", prints the bytes that idle pools reserve.

#include "check.h"

#include <valgrind/callgrind.h>

#include <fstream>
#include <random>
#include <string>
#include <vector>

constexpr size_t REPEATS = 500;

struct Kind {
  std::string name;
  size_t bytes;
  bool is_pooled;

  void allocate(void*& pointer) const {
    CHECK(is_pooled ? hipMallocAsync(&pointer, bytes, nullptr) : hipMalloc(&pointer, bytes));
  }
  void release(void* pointer) const {
    CHECK(is_pooled ? hipFreeAsync(pointer, nullptr) : hipFree(pointer));
  }
};

// Each of some allocations, picked at random, is looked up, freed and replaced.
void measure(const Kind& kind, std::vector<void*>& live) {
  const std::string suffix = "-" + kind.name + "-" + std::to_string(live.size());
  std::mt19937 random;
  for (size_t i = 0; i < REPEATS; i++) std::swap(live[i], live[i + random() % (live.size() - i)]);
  const auto count = [&](const char* name, auto operation) {
    CALLGRIND_TOGGLE_COLLECT;
    for (size_t i = 0; i < REPEATS; i++) operation(live[i]);
    CALLGRIND_TOGGLE_COLLECT;
    const std::string label = std::to_string(REPEATS) + " " + name + suffix;
    CALLGRIND_DUMP_STATS_AT(label.c_str());
  };
  hipPointerAttribute_t attributes;
  CALLGRIND_START_INSTRUMENTATION;
  count("find", [&](void* pointer) { CHECK(hipPointerGetAttributes(&attributes, pointer)); });
  count("free", [&](void* pointer) { kind.release(pointer); });
  count("allocate", [&](void*& pointer) { kind.allocate(pointer); });
  CALLGRIND_STOP_INSTRUMENTATION;
}

// The size of the mappings that cannot be accessed, which is what a reservation is.
size_t reserved_bytes() {
  std::ifstream maps("/proc/self/maps");
  size_t bytes = 0, start, end;
  char access[5];
  for (std::string line; std::getline(maps, line);) {
    const bool is_read = std::sscanf(line.c_str(), "%zx-%zx %4s", &start, &end, access) == 3;
    if (is_read && access[0] == '-') bytes += end - start;
  }
  return bytes;
}

size_t reserved_by_idle_pools() {
  hipMemPoolProps properties{};
  properties.allocType = hipMemAllocationTypePinned;
  properties.location = {hipMemLocationTypeDevice, 0};
  CHECK(hipDeviceSynchronize());
  const size_t before = reserved_bytes();
  std::vector<hipMemPool_t> pools(1000);
  for (auto& pool : pools) CHECK(hipMemPoolCreate(&pool, &properties));
  return reserved_bytes() - before;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const std::string wanted = argv[1];
  if (wanted == "pools") std::printf("%zu\n", reserved_by_idle_pools());
  for (const Kind& kind : {Kind{"256", 256, false}, Kind{"4k", 4 << 10, false},
                           Kind{"33k", 33 << 10, false}, Kind{"pooled", 4 << 10, true}}) {
    if (kind.name != wanted) continue;
    std::vector<void*> live;
    for (size_t count : {1000, 1'000'000}) {
      while (live.size() < count) kind.allocate(live.emplace_back());
      measure(kind, live);
    }
  }
  std::puts("done");
}
