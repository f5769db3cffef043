// CHECK(call) ends the program with a message if a HIP call fails.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                                    \
  do {                                                                                 \
    if (hipError_t error = (call); error != hipSuccess) {                              \
      std::fprintf(stderr, "%s:%d: %s: %s\n", __FILE__, __LINE__, #call,               \
                   hipGetErrorString(error));                                          \
      std::exit(1);                                                                    \
    }                                                                                  \
  } while (0)
