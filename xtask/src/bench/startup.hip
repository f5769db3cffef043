// With -DLIBRARY, a library that runs one kernel. Without, a program that links no HIP.
// Usage: startup LIBRARY. Prints the microseconds from loading that to the kernel's end, and then
// what Linux says of the process.

#include "check.h"

#ifdef LIBRARY

__global__ void store(int* out) { *out = 1; }

extern "C" void run_first_kernel() {
  int* out;
  CHECK(hipMalloc(&out, sizeof *out));
  store<<<1, 1>>>(out);
  CHECK(hipGetLastError());
  CHECK(hipDeviceSynchronize());
}

#else

#include <dlfcn.h>
#include <time.h>
#include <unistd.h>

long microseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000 + now.tv_nsec / 1000;
}

void print_file(const char* path) {
  FILE* file = std::fopen(path, "r");
  for (int byte; (byte = std::fgetc(file)) != EOF;) std::putchar(byte);
}

int main(int argc, char** argv) {
  if (argc != 2 || dlsym(RTLD_DEFAULT, "hipInit")) return 2;
  const long start = microseconds();
  void* library = dlopen(argv[1], RTLD_LAZY);
  if (!library) return std::fprintf(stderr, "%s\n", dlerror()), 1;
  reinterpret_cast<void (*)()>(dlsym(library, "run_first_kernel"))();
  std::printf("Microseconds: %ld\n", microseconds() - start);

  print_file("/proc/self/status");
  print_file("/proc/self/maps");
  std::puts("done");
  std::fflush(stdout);
  // What a runtime does at exit is no part of its start.
  _exit(0);
}

#endif
