// Arrays with known contents, and what sampling them should give, worked out on the CPU.
#pragma once

#include "case.h"

#include <algorithm>
#include <cmath>
#include <cstring>

// gfx942 has no image instructions, and gfx90a none that choose a level or gather.
#if __HIP_NO_IMAGE_SUPPORT
#define WITH_IMAGES(...)
#else
#define WITH_IMAGES(...) __VA_ARGS__
#endif
#ifdef __GFX9__
#define WITH_LEVELS(...)
#else
#define WITH_LEVELS(...) __VA_ARGS__
#endif

const hipChannelFormatDesc floats = {32, 0, 0, 0, hipChannelFormatKindFloat};

inline hipArray_t new_array(hipExtent extent, unsigned flags = 0,
                            hipChannelFormatDesc format = floats) {
  return RESULT(hipArray_t, hipMalloc3DArray, &format, extent, flags);
}

inline hipExtent extent_of(hipArray_t array) {
  hipExtent extent;
  CHECK(hipArrayGetInfo(nullptr, &extent, nullptr, array));
  return extent;
}

inline Ints sizes(hipExtent extent) {
  return {int(extent.width), int(extent.height), int(extent.depth)};
}

// With 1 for each dimension that it lacks.
inline hipExtent solid(hipExtent extent) {
  return {extent.width, std::max<size_t>(extent.height, 1), std::max<size_t>(extent.depth, 1)};
}

inline size_t volume(hipExtent extent) {
  return extent.width * solid(extent).height * solid(extent).depth;
}

template <typename T>
hipPitchedPtr packed(const std::vector<T>& values, hipExtent extent) {
  return {const_cast<T*>(values.data()), extent.width * sizeof(T), extent.width, extent.height};
}

template <typename T>
hipArray_t filled(hipArray_t array, const std::vector<T>& values) {
  const hipExtent all = solid(extent_of(array));
  const hipMemcpy3DParms copy = {{}, {},  packed(values, all),  array, {},
                                 {}, all, hipMemcpyHostToDevice};
  CHECK(hipMemcpy3D(&copy));
  return array;
}

template <typename T = float>
std::vector<T> contents(hipArray_t array) {
  const hipExtent all = solid(extent_of(array));
  std::vector<T> values(volume(all));
  const hipMemcpy3DParms copy = {
      array, {}, {}, {}, {}, packed(values, all), all, hipMemcpyDeviceToHost};
  CHECK(hipMemcpy3D(&copy));
  return values;
}

inline hipResourceDesc resource(hipArray_t array) {
  hipResourceDesc resource = {hipResourceTypeArray};
  resource.res.array.array = array;
  return resource;
}

inline hipResourceDesc resource(hipMipmappedArray_t mipmap) {
  hipResourceDesc resource = {hipResourceTypeMipmappedArray};
  resource.res.mipmap.mipmap = mipmap;
  return resource;
}

inline hipResourceDesc linear(void* start, size_t bytes, hipChannelFormatDesc format = floats) {
  hipResourceDesc resource = {hipResourceTypeLinear};
  resource.res.linear = {start, format, bytes};
  return resource;
}

inline hipResourceDesc pitched(void* start, size_t width, size_t height, size_t pitch) {
  hipResourceDesc resource = {hipResourceTypePitch2D};
  resource.res.pitch2D = {start, floats, width, height, pitch};
  return resource;
}

inline hipTextureDesc sampling(hipTextureFilterMode filter = hipFilterModePoint,
                               bool normalized = false,
                               hipTextureAddressMode mode = hipAddressModeClamp) {
  hipTextureDesc description = {{mode, mode, mode}, filter};
  description.normalizedCoords = normalized;
  return description;
}

inline hipTextureObject_t new_texture(hipResourceDesc resource, hipTextureDesc how = sampling(),
                                      const hipResourceViewDesc* view = nullptr) {
  return RESULT(hipTextureObject_t, hipCreateTextureObject, &resource, &how, view);
}

inline hipError_t creating(hipResourceDesc resource, hipTextureDesc how = sampling(),
                           const hipResourceViewDesc* view = nullptr) {
  hipTextureObject_t texture;
  return hipCreateTextureObject(&texture, &resource, &how, view);
}

// ---- Sampling on the GPU.

using Floats = std::vector<float>;
// The fourth coordinate is a layer or a level.
using Points = std::vector<float4>;

template <typename Read>
__global__ void read_each(float* out, const float4* points, Read read) {
  out[blockIdx.x * blockDim.x + threadIdx.x] = read(points[blockIdx.x * blockDim.x + threadIdx.x]);
}

template <typename Read>
Floats on_gpu(const Points& points, Read read) {
  (void)hipGetLastError();
  DeviceArray<float4> in(points);
  DeviceArray<float> out(points.size());
  read_each<<<1, points.size()>>>(out, in, read);
  return out.read();
}

// The value of an expression in `p` for each point, on GPUs that `WITH` allows.
#define READ_WITH(WITH, points, ...) \
  on_gpu(points, [=] __device__(float4 p) -> float { WITH(return __VA_ARGS__;) return NAN; })
#define READ(points, ...) READ_WITH(WITH_IMAGES, points, __VA_ARGS__)

// ---- Sampling on the CPU.

// Floats from 0 to 255, with no pattern.
struct Picture {
  hipExtent extent;
  Floats values;

  explicit Picture(hipExtent extent, uint32_t seed = 0)
      : extent(extent), values(tabulate(volume(extent), [&](uint32_t i) {
          return float(scramble(i + (seed << 20)) & 255);
        })) {}

  hipArray_t array(unsigned flags = 0) const { return filled(new_array(extent, flags), values); }

  float at(int x, int y = 0, int z = 0) const {
    return values.at((z * solid(extent).height + y) * extent.width + x);
  }

  // Over the first `axes` coordinates. The last axis, if it is not among them, is at `slice`.
  float sample(const hipTextureDesc& how, float4 point, int axes, int slice = 0) const {
    const Ints size = sizes(solid(extent));
    const float coordinates[] = {point.x, point.y, point.z};
    float sum = 0;
    for (int corner = 0; corner < 1 << axes; corner++) {
      int index[] = {0, 0, slice};
      float weight = 1;
      for (int axis = 0; axis < axes; axis++) {
        const bool blends = how.filterMode == hipFilterModeLinear, is_far = corner >> axis & 1;
        const float at =
            coordinates[axis] * (how.normalizedCoords ? size[axis] : 1) - 0.5f * blends;
        const float fraction = blends ? at - std::floor(at) : 0;
        weight *= is_far ? fraction : 1 - fraction;
        index[axis] = inside(how.addressMode[axis], int(std::floor(at)) + is_far, size[axis]);
      }
      const bool is_border = *std::min_element(index, index + 3) < 0;
      sum += weight * (is_border ? how.borderColor[0] : at(index[0], index[1], index[2]));
    }
    return sum;
  }

  // Odd eighths of an element, over the picture and as much again on each side.
  Points points(bool normalized) const {
    const Ints size = sizes(solid(extent));
    return tabulate(64, [&](uint32_t i) {
      const auto along = [&](int axis) {
        // Half of them are kept inside, or few would be inside on every axis.
        const int span = i % 2 ? size[axis] : 3 * size[axis], start = i % 2 ? 0 : -size[axis];
        const float at = start + scramble(3 * i + axis) % (4 * span) / 4.f + 0.125f;
        return normalized ? at / size[axis] : at;
      };
      return float4(along(0), along(1), along(2), i % size[2]);
    });
  }

 private:
  // -1 is the border.
  static int inside(hipTextureAddressMode mode, int index, int size) {
    const int cycle = (index % (2 * size) + 2 * size) % (2 * size);
    switch (mode) {
      case hipAddressModeWrap:
        return cycle % size;
      case hipAddressModeMirror:
        return cycle < size ? cycle : 2 * size - 1 - cycle;
      case hipAddressModeClamp:
        return std::clamp(index, 0, size - 1);
      default:
        return index >= 0 && index < size ? index : -1;
    }
  }
};

// How many values are not what `expected` gives for their points. Hardware blends in 256ths.
template <typename F>
int wrong(const Floats& values, const Points& points, F expected, float tolerance = 1) {
  int count = 0;
  for (size_t i = 0; i < points.size(); i++) {
    if (std::fabs(values.at(i) - expected(points[i])) <= tolerance) continue;
    if (count++ == 0) {
      const float4 p = points[i];
      std::printf("at %g %g %g %g: %g, not %g\n", p.x, p.y, p.z, p.w, values[i],
                  float(expected(p)));
    }
  }
  return count;
}
