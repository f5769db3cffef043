// The functions that need no device. Usage: plain_values print|headers|unsupported

#include "test.h"

#include <cmath>
#include <cstring>

#define USE_PROF_API 1
#include <hip/amd_detail/hip_prof_str.h>

extern "C" {
const char* hipGetCmdName(unsigned kind);
float __gnu_h2f_ieee(uint16_t bits);
uint16_t __gnu_f2h_ieee(float value);
}

// For comparison with another library.
void print() {
  for (int code = 0; code < 1100; code++) {
    const auto error = hipError_t(code);
    const char* name;
    const int known = hipDrvGetErrorName(error, &name);
    std::printf("%s %s %d %s\n", hipGetErrorName(error), name, known, hipGetErrorString(error));
  }
  for (unsigned kind = 0; kind < 0x4600; kind++) std::printf("%s\n", hipGetCmdName(kind));
  for (unsigned bits = 0; bits < 0x10000; bits++) {
    const float value = __gnu_h2f_ieee(bits);
    if (std::isnan(value)) continue;
    const float halfway = (value + __gnu_h2f_ieee(bits & 0x3ff ? bits - 1 : bits)) / 2;
    std::printf("%a %x %x\n", value, __gnu_f2h_ieee(halfway), __gnu_f2h_ieee(value * 1.0003f));
  }
  const auto channels = hipCreateChannelDesc(8, 16, 32, 0, hipChannelFormatKindFloat);
  std::printf("%d %d %d %d %d\n", channels.x, channels.y, channels.z, channels.w, channels.f);
}

void compare_with_the_headers() {
  int version;
  CHECK(hipDriverGetVersion(&version));
  EXPECT_EQ(version / 10000000, HIP_VERSION_MAJOR);
  EXPECT_EQ(hipRuntimeGetVersion(nullptr), hipErrorInvalidValue);
  // A number that a later release retires keeps its name in ours.
  for (unsigned id = HIP_API_ID_FIRST; id <= HIP_API_ID_LAST; id++) {
    const std::string name = hip_api_name(id);
    EXPECT(name == "unknown" || name == hipApiName(id));
  }
  EXPECT(std::strcmp(hipApiName(-1), "unknown") == 0);
}

void call_what_is_unsupported() {
  for (int i = 0; i < 3; i++) {
    EXPECT_EQ(hipGraphicsUnregisterResource(nullptr), hipErrorNotSupported);
    EXPECT_EQ(hipGetLastError(), hipErrorNotSupported);
  }
}

int main(int argc, char** argv) {
  const std::string topic = argc > 1 ? argv[1] : "";
  if (topic == "print") print();
  else if (topic == "headers") compare_with_the_headers();
  else if (topic == "unsupported") call_what_is_unsupported();
  else return 2;
}
