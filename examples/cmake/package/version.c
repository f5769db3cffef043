// Plain C, which calls HIP and has no kernel.

#include <hip/hip_runtime_api.h>
#include <stdio.h>

int main(void) {
  int version;
  if (hipRuntimeGetVersion(&version) != hipSuccess) return 1;
  printf("headers of HIP %d, library of HIP %d\n", HIP_VERSION_MAJOR, version / 10000000);
  return 0;
}
