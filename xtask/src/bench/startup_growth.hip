// Usage: startup_growth BUNDLE BUNDLES KERNELS, where the bundle is this file's device code.
// Registers that many bundles with that many kernels each, as a library's constructors would, and
// then uses the kernels of the last. Has callgrind count each step.

#ifdef __HIP_DEVICE_COMPILE__

#include <hip/hip_runtime.h>

extern "C" __global__ void store(int* out) { *out = 1; }

#else

#include "check.h"

#include <sys/mman.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

#include <fstream>
#include <iterator>
#include <random>
#include <string>
#include <vector>

struct Wrapper {
  unsigned magic = 0x48495046, version = 1;
  const void* image;
};
extern "C" void* __hipRegisterFatBinary(const Wrapper*);
extern "C" void __hipRegisterFunction(void* binary, const void* stub, const char*, const char* name);

// The device catches up after each hundred, uncounted.
template <typename Operation>
void count(const char* name, size_t repeats, bool launches, Operation operation) {
  for (size_t i = 0; i < repeats;) {
    CALLGRIND_TOGGLE_COLLECT;
    do operation(i++);
    while (i < repeats && i % 100 != 0);
    CALLGRIND_TOGGLE_COLLECT;
    if (launches) CHECK(hipDeviceSynchronize());
  }
  const std::string label = std::to_string(repeats) + " " + name;
  CALLGRIND_DUMP_STATS_AT(label.c_str());
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  std::ifstream file(argv[1], std::ios::binary);
  const std::vector<char> image(std::istreambuf_iterator<char>(file), {});
  const size_t bundles = std::stoul(argv[2]), kernels = std::stoul(argv[3]);

  // A look at an unused bundle, or at one of its names, ends the program.
  const auto unreadable =
      static_cast<const char*>(mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  // Evenly spaced stubs would flatter a hash table.
  std::mt19937 random;
  std::vector<const char*> stubs{reinterpret_cast<const char*>(0x7000'0000'0000)};
  while (stubs.size() < bundles * kernels) stubs.push_back(stubs.back() + 8 * (1 + random() % 64));
  const auto used = stubs.end() - kernels;

  CALLGRIND_START_INSTRUMENTATION;
  void* binary;
  count("register", stubs.size(), false, [&](size_t i) {
    const bool is_used = i >= stubs.size() - kernels;
    const Wrapper wrapper{.image = is_used ? image.data() : unreadable};
    if (i % kernels == 0) binary = __hipRegisterFatBinary(&wrapper);
    __hipRegisterFunction(binary, stubs[i], nullptr, is_used ? "store" : unreadable);
  });

  int* out;
  void* arguments[] = {&out};
  const auto launch = [&](size_t i) {
    CHECK(hipLaunchKernel(used[i % kernels], 1, 1, arguments, 0, nullptr));
  };
  count("start", 1, true, [&](size_t) {
    CHECK(hipMalloc(&out, sizeof *out));
    launch(0);
  });
  count("first-launch", kernels - 1, true, [&](size_t i) { launch(i + 1); });
  count("launch", 10'000, true, launch);
  std::puts("done");
  std::fflush(stdout);
  _exit(0);
}

#endif
