// Prints the sixteen words that a kernel reads of each of a range of texture and surface objects.
// A line is a name, the address of any linear memory that the object reads, and the words.

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#define CHECK(call)                                                                                \
  if (hipError_t error = call) {                                                                   \
    fprintf(stderr, "line %d: %s\n", __LINE__, hipGetErrorName(error));                            \
    exit(1);                                                                                       \
  }

using std::string;
using std::to_string;

static void print(const string& name, const void* memory, const void* object) {
  unsigned words[16];
  CHECK(hipMemcpy(words, object, sizeof words, hipMemcpyDefault));
  printf("%s %zx", name.c_str(), (size_t)memory);
  for (unsigned word : words) printf(" %x", word);
  puts("");
}

static void texture_of(const string& name, const hipResourceDesc& resource,
                       const hipTextureDesc& how, const hipResourceViewDesc* view = nullptr) {
  hipTextureObject_t object;
  CHECK(hipCreateTextureObject(&object, &resource, &how, view));
  bool is_array = resource.resType == hipResourceTypeArray;
  print(name, is_array ? nullptr : resource.res.linear.devPtr, object);
  CHECK(hipDestroyTextureObject(object));
}

static hipResourceDesc array_of(hipChannelFormatDesc format, hipExtent extent, unsigned flags = 0) {
  hipResourceDesc resource = {hipResourceTypeArray};
  CHECK(hipMalloc3DArray(&resource.res.array.array, &format, extent, flags));
  return resource;
}

static void formats(void* memory) {
  for (auto kind :
       {hipChannelFormatKindSigned, hipChannelFormatKindUnsigned, hipChannelFormatKindFloat})
    for (int bits : {8, 16, 32})
      for (int channels : {1, 2, 4}) {
        bool is_float = kind == hipChannelFormatKindFloat;
        if (is_float && bits == 8) continue;
        int second = channels > 1 ? bits : 0, rest = channels > 2 ? bits : 0;
        hipChannelFormatDesc format = {bits, second, rest, rest, kind};
        hipResourceDesc array = array_of(format, {70, 33, 0});
        hipResourceDesc linear = {hipResourceTypeLinear}, pitched = {hipResourceTypePitch2D};
        linear.res.linear = {memory, format, 4000};
        pitched.res.pitch2D = {memory, format, 70, 9, 2048};
        for (auto mode : {hipReadModeElementType, hipReadModeNormalizedFloat}) {
          if (mode == hipReadModeNormalizedFloat && (is_float || bits == 32)) continue;
          hipTextureDesc how = {};
          how.readMode = mode;
          string name = "SUF"[kind] + to_string(bits) + "x" + to_string(channels);
          if (mode == hipReadModeNormalizedFloat) name += "-normalized";
          texture_of("array-" + name, array, how);
          texture_of("linear-" + name, linear, how);
          texture_of("pitched-" + name, pitched, how);
        }
      }
}

static void shapes() {
  struct {
    string name;
    hipExtent extent;
    unsigned flags;
  } all[] = {
      {"1D", {5, 0, 0}},
      {"1D-long", {8990, 0, 0}},
      {"1D-layered", {300, 0, 7}, hipArrayLayered},
      {"2D", {1, 1, 0}},
      {"2D-wide", {9001, 3, 0}},
      {"2D-tall", {3, 9001, 0}},
      {"2D-layered", {30, 20, 7}, hipArrayLayered},
      {"3D", {30, 20, 7}},
  };
  for (auto& [name, extent, flags] : all) {
    auto array = array_of(hipCreateChannelDesc<float>(), extent, flags | hipArraySurfaceLoadStore);
    texture_of("array-" + name, array, {});
    hipSurfaceObject_t surface;
    CHECK(hipCreateSurfaceObject(&surface, &array));
    print("surface-" + name, nullptr, surface);
    CHECK(hipDestroySurfaceObject(surface));
  }
}

static void samplers_and_views() {
  hipResourceDesc array = array_of(hipCreateChannelDesc<uchar4>(), {16, 8, 0});
  hipTextureDesc how = {};
  how.readMode = hipReadModeNormalizedFloat;
  for (auto mode :
       {hipAddressModeWrap, hipAddressModeClamp, hipAddressModeMirror, hipAddressModeBorder})
    for (auto filter : {hipFilterModePoint, hipFilterModeLinear})
      for (int normalized : {0, 1}) {
        for (auto& axis : how.addressMode) axis = mode;
        how.filterMode = filter;
        how.normalizedCoords = normalized;
        texture_of("array-mode" + to_string(mode) + "-filter" + to_string(filter) + "-normalized" +
                       to_string(normalized),
                   array, how);
      }
  how.sRGB = 1;
  texture_of("array-sRGB", array, how);
  hipResourceViewDesc view = {hipResViewFormatHalf2, 16, 8};
  texture_of("array-view", array, {}, &view);
}

int main() {
  char* memory;
  CHECK(hipMalloc(&memory, 1 << 16));
  formats(memory + 256);
  shapes();
  samplers_and_views();
}
