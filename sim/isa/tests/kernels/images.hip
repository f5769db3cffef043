// One kernel for each image function of HIP's device library, and for the instructions beyond it.

typedef int int2 __attribute__((ext_vector_type(2)));
typedef int int4 __attribute__((ext_vector_type(4)));
typedef int int8 __attribute__((ext_vector_type(8)));
typedef float float2 __attribute__((ext_vector_type(2)));
typedef float float4 __attribute__((ext_vector_type(4)));
typedef _Float16 half4 __attribute__((ext_vector_type(4)));
typedef const __attribute__((address_space(4))) unsigned* Words;

#define DEVICE extern "C" __attribute__((device))
#define AS(type, value) __builtin_bit_cast(type, value)

// `at` and `extra` are a point and a level, or `extra` and `value` are gradients.
#define KERNEL(name, ...)                                                                          \
  extern "C" __attribute__((global)) void name(const unsigned* object, float4 (*lanes)[3]) {       \
    auto& [at, extra, value] = lanes[__builtin_amdgcn_workitem_id_x()];                            \
    Words i = (Words)object, s = i + 12;                                                           \
    int4 texel = AS(int4, at), level = AS(int4, extra);                                            \
    __VA_ARGS__;                                                                                   \
  }
#define READ(name, parameters, ...)                                                                \
  DEVICE float4 __ockl_image_##name parameters;                                                    \
  KERNEL(name, value = __ockl_image_##name(__VA_ARGS__))
#define WRITE(name, parameters, ...)                                                               \
  DEVICE void __ockl_image_##name parameters;                                                      \
  KERNEL(name, __ockl_image_##name(__VA_ARGS__))

READ(load_1D, (Words, int), i, texel.x)
READ(load_1Db, (Words, int), i, texel.x)
READ(load_1Da, (Words, int2), i, texel.xz)
READ(load_2D, (Words, int2), i, texel.xy)
READ(load_2Da, (Words, int4), i, texel)
READ(load_3D, (Words, int4), i, texel)
READ(load_CM, (Words, int2, int), i, texel.xy, texel.z)
READ(load_lod_2Da, (Words, int4, int), i, texel, level.x)
READ(load_lod_3D, (Words, int4, int), i, texel, level.x)
WRITE(store_1Db, (Words, int, float4), i, texel.x, value)
WRITE(store_2D, (Words, int2, float4), i, texel.xy, value)
WRITE(store_lod_2Da, (Words, int4, int, float4), i, texel, level.x, value)
READ(sample_1D, (Words, Words, float), i, s, at.x)
READ(sample_1Da, (Words, Words, float2), i, s, at.xz)
READ(sample_2D, (Words, Words, float2), i, s, at.xy)
READ(sample_2Da, (Words, Words, float4), i, s, at)
READ(sample_3D, (Words, Words, float4), i, s, at)
READ(sample_CMa, (Words, Words, float4), i, s, at)

// The compiler drops the components that these do not need.
KERNEL(load_two, float4 all = __ockl_image_load_2D(i, texel.xy); value = {all.y, all.w, 0, 0})
KERNEL(store_zeros, __ockl_image_store_2D(i, texel.xy, float4{value.x, 0, 0, 0}))
KERNEL(store_copies, __ockl_image_store_2D(i, texel.xy, value.xxxx))

#define HALVES(shape, type, point)                                                                 \
  DEVICE half4 __ockl_image_loadh_##shape(Words, type);                                            \
  DEVICE void __ockl_image_storeh_##shape(Words, type, half4);                                     \
  KERNEL(loadh_##shape,                                                                            \
         value = __builtin_convertvector(__ockl_image_loadh_##shape(i, point), float4))            \
  KERNEL(storeh_##shape,                                                                           \
         __ockl_image_storeh_##shape(i, point, __builtin_convertvector(value, half4)))
HALVES(1Db, int, texel.x)
HALVES(2D, int2, texel.xy)

#define DESCRIPTOR(type, words) (*(const __attribute__((address_space(4))) type*)words)

DEVICE float4 query_2Da(int, int, int8, int, int) __asm(
    "llvm.amdgcn.image.getresinfo.2darray.v4f32.i32");
KERNEL(query, value = query_2Da(15, level.x, DESCRIPTOR(int8, i), 0, 0))

#ifndef __gfx90a__
READ(sample_lod_2D, (Words, Words, float2, float), i, s, at.xy, extra.x)
READ(sample_grad_2D, (Words, Words, float2, float2, float2), i, s, at.xy, extra.xy, value.xy)
READ(sample_grad_3D, (Words, Words, float4, float4, float4), i, s, at, extra, value)
READ(gather4g_2D, (Words, Words, float2), i, s, at.xy)

DEVICE float4 implicit_2D(int, float, float, int8, int4, bool, int, int) __asm(
    "llvm.amdgcn.image.sample.2d.v4f32.f32");
KERNEL(sample_by_neighbours,
       value = implicit_2D(15, at.x, at.y, DESCRIPTOR(int8, i), DESCRIPTOR(int4, s), false, 0, 0))
#endif
