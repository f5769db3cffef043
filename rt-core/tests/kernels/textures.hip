// Kernels that use textures and surfaces, for the tests that need only Rust. `cargo xtask kernels`
// builds textures.hipfb. Each thread has a point: x, y, a slice or layer, and a level.

#include "freestanding.h"

#define KERNEL extern "C" __global__ void

typedef float Float4 __attribute__((ext_vector_type(4)));
typedef int Int4 __attribute__((ext_vector_type(4)));

// As HIP's headers and device library read a hipTextureObject_t.
struct Object {
    Int4 descriptor, rest_of_an_images;
    u32 channel_type, channel_order, width, unused;
    Int4 sampler;
};

typedef const __attribute__((address_space(4))) Object *Handle;

// SQ_RSRC_IMG_TYPE, less 8.
enum Geometry { D1, D2, D3, CUBE, D1_ARRAY, D2_ARRAY };

static __device__ Geometry geometry(Handle object) { return Geometry(object->descriptor.w >> 28 & 7); }

// The builtins take a descriptor's address, in a type of their own.
static __device__ __amdgpu_texture_t image(Handle object) {
    const union { Handle object; __amdgpu_texture_t image; } both = {object};
    return both.image;
}

constexpr int RGBA = 15;

// gfx90a cannot choose a level.
#ifdef __gfx90a__
#define SAMPLING
#define SAMPLE(dim, ...) \
    __builtin_amdgcn_image_sample_##dim##_v4f32_f32(RGBA, __VA_ARGS__, image(t), t->sampler, 0, 0, 0)
#else
#define SAMPLING __attribute__((target("extended-image-insts")))
#define SAMPLE(dim, ...) \
    __builtin_amdgcn_image_sample_l_##dim##_v4f32_f32(RGBA, __VA_ARGS__, p.w, image(t), t->sampler, 0, 0, 0)
#endif

// Replaces each point with the texture's value there.
KERNEL SAMPLING sample(u64 texture, Float4 *points) {
    const Handle t = (Handle)texture;
    Float4 &p = points[global_id()];
    switch (geometry(t)) {
        case D1: p = SAMPLE(1d, p.x); break;
        case D2: p = SAMPLE(2d, p.x, p.y); break;
        case D3: p = SAMPLE(3d, p.x, p.y, p.z); break;
        // A face spans 1 to 2, and each cube takes eight slices.
        case CUBE: p = SAMPLE(cube, 1 + p.x, 1 + p.y, float(int(p.z) / 6 * 8 + int(p.z) % 6)); break;
        case D1_ARRAY: p = SAMPLE(1darray, p.x, p.z); break;
        case D2_ARRAY: p = SAMPLE(2darray, p.x, p.y, p.z); break;
    }
}

__device__ Float4 load_format(Int4 buffer, int index, int offset, int scalar_offset, int policy)
    __asm("llvm.amdgcn.struct.buffer.load.format.v4f32");

// The same, for a texture over linear memory.
KERNEL fetch(u64 texture, Float4 *points) {
    Float4 &p = points[global_id()];
    p = load_format(((Handle)texture)->descriptor, int(p.x), 0, 0, 0);
}

#define NEGATE(dim, ...)                                                                        \
    __builtin_amdgcn_image_store_##dim##_v4f32_i32(                                             \
        -__builtin_amdgcn_image_load_##dim##_v4f32_i32(RGBA, __VA_ARGS__, image(s), 0, 0), RGBA, \
        __VA_ARGS__, image(s), 0, 0)

// Negates the floats of the surface at each point.
KERNEL negate(u64 surface, const Float4 *points) {
    const Handle s = (Handle)surface;
    const Int4 p = __builtin_convertvector(points[global_id()], Int4);
    switch (geometry(s)) {
        case D1: NEGATE(1d, p.x); break;
        case D2: NEGATE(2d, p.x, p.y); break;
        case D3: NEGATE(3d, p.x, p.y, p.z); break;
        case CUBE: NEGATE(cube, p.x, p.y, p.z); break;
        case D1_ARRAY: NEGATE(1darray, p.x, p.z); break;
        case D2_ARRAY: NEGATE(2darray, p.x, p.y, p.z); break;
    }
}
