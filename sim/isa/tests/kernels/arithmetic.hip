// Arithmetic that must give the same bits on a GPU and on the CPU.
//
// As HIP, each operation is a kernel over an array of operand triples. As plain C++, the file is a
// program that reads those triples and prints a line for each operation: its name, the type of its
// result, how many units in the last place it may be off, and the results.

#ifdef __HIP__
#define SHARED_CODE static __device__ inline
#else
#include <cfenv>
#include <cstdio>
#include <vector>
#define SHARED_CODE static inline
#endif
#include <math.h>

#pragma clang fp contract(off)

using u8 = unsigned char;
using i8 = signed char;
using u16 = unsigned short;
using i16 = short;
using u32 = unsigned;
using i32 = int;
using u64 = unsigned long;
using i64 = long;
using f16 = _Float16;
using f32 = float;
using f64 = double;
using f16x2 = f16 __attribute__((ext_vector_type(2)));
using f32x2 = f32 __attribute__((ext_vector_type(2)));
using u16x2 = u16 __attribute__((ext_vector_type(2)));
using i16x2 = i16 __attribute__((ext_vector_type(2)));
using u8x4 = u8 __attribute__((ext_vector_type(4)));
using i8x4 = i8 __attribute__((ext_vector_type(4)));

struct Triple {
  u64 a, b, c;
};

template <class To, class From> SHARED_CODE To as(From from) {
  To to{};
  __builtin_memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
  return to;
}

#define FUNCTION(name, R, T, ...)                                      \
  SHARED_CODE u64 name##_of(Triple in) {                               \
    [[maybe_unused]] T a = as<T>(in.a), b = as<T>(in.b), c = as<T>(in.c); \
    return as<u64>(R(__VA_ARGS__));                                    \
  }

#ifdef __HIP__
// Each operation runs twice: a triple for each lane, then one for each workgroup, which the
// compiler gives to the scalar unit wherever that has the instructions.
#define NEAR(ulps, name, R, T, ...)                                                   \
  FUNCTION(name, R, T, __VA_ARGS__)                                                   \
  extern "C" __global__ void op_##name(const Triple* __restrict in, u64* __restrict lanes, \
                                       u64* __restrict groups) {                      \
    u32 group = __builtin_amdgcn_workgroup_id_x();                                    \
    u32 i = group * 64 + __builtin_amdgcn_workitem_id_x();                            \
    lanes[i] = name##_of(in[i]);                                                      \
    groups[group] = name##_of(in[group * 65]);                                        \
  }
#define EITHER(gpu, cpu) gpu
#else
static const std::vector<Triple>& triples() {
  static std::vector<Triple> all;
  for (Triple next; std::fread(&next, sizeof next, 1, stdin);) all.push_back(next);
  return all;
}

static int print(const char* header, u64 (*function)(Triple)) {
  std::printf("%s", header);
  for (Triple triple : triples()) std::printf(" %lx", function(triple));
  return std::puts("");
}

#define NEAR(ulps, name, R, T, ...) \
  FUNCTION(name, R, T, __VA_ARGS__) \
  static int name##_printed = print("op_" #name " " #R " " #ulps, name##_of);
#define EITHER(gpu, cpu) cpu
int main() {}
#endif

#define EXACT(...) NEAR(0, __VA_ARGS__)
#define SAME(name, T, ...) EXACT(name##_##T, T, T, __VA_ARGS__)
#define MIN __builtin_elementwise_min
#define MAX __builtin_elementwise_max

// Integers. U is the unsigned type in which T's arithmetic wraps.

// As vectors, because releases of clang differ on whether a narrow scalar is promoted first.
template <class T> SHARED_CODE T saturate(T a, T b, T c) {
  using V = T __attribute__((ext_vector_type(1)));
  return (__builtin_elementwise_add_sat(V{a}, V{b}) ^ __builtin_elementwise_sub_sat(V{a}, V{c})).x;
}

#define INTEGER(T, U)                                                                         \
  SAME(add, T, U(a) + U(b))                                                                   \
  SAME(sub, T, U(a) - U(b))                                                                   \
  SAME(mad, T, U(a) * U(b) + U(c))                                                            \
  SAME(div, T, b == 0 || b == T(-1) ? 0 : a / b)                                              \
  SAME(rem, T, b == 0 || b == T(-1) ? 0 : a % b)                                              \
  SAME(div_by_7, T, a / 7)                                                                    \
  SAME(shl, T, U(a) << (b & (8 * sizeof a - 1)))                                              \
  SAME(shr, T, a >> (b & (8 * sizeof a - 1)))                                                 \
  SAME(min, T, MIN(a, b))                                                                     \
  SAME(max3, T, MAX(MAX(a, b), c))                                                            \
  SAME(min3, T, MIN(MIN(a, b), c))                                                            \
  SAME(median, T, MAX(MIN(a, b), MIN(MAX(a, b), c)))                                          \
  SAME(min_max, T, MAX(MIN(a, b), c) ^ MIN(MAX(a, c), b))                                     \
  SAME(saturate, T, saturate(a, b, c))                                                        \
  SAME(overflow, T, __builtin_add_overflow(a, b, &c) | __builtin_sub_overflow(a, b, &c) << 1 | \
                        __builtin_mul_overflow(a, b, &c) << 2)                                \
  SAME(compare, T, (a < b) | (a <= c) << 1 | (b == c) << 2 | (a > c) << 3 | (b >= c) << 4 |   \
                       (a != b) << 5 | (a < 100) << 6)                                        \
  SAME(select, T, a < b ? c : a)                                                              \
  EXACT(to_f32_##T, f32, T, a)                                                                \
  EXACT(to_f64_##T, f64, T, a)                                                                \
  EXACT(to_f16_##T, f16, T, f32(a))                                                           \
  EXACT(widen_##T, i64, T, a)

INTEGER(u16, u32)
INTEGER(i16, u32)
INTEGER(u32, u32)
INTEGER(i32, u32)
INTEGER(u64, u64)
INTEGER(i64, u64)

#define BITS(T, WIDTH)                                                            \
  SAME(logic, T, (a & b | c) + (a | b | c) * 3 + (a ^ b ^ c) * 5 + ~(a ^ c) * 7)  \
  SAME(inverted, T, (a & ~b) + (a | ~c) * 3 + ~(b & c) * 5 + ~(a | b) * 7)        \
  SAME(insert, T, a & b | ~a & c)                                                 \
  SAME(fused_shifts, T, ((a << 3) + b) ^ ((a + c) << (b & 15)) ^ (b << 9 | c))    \
  SAME(xor_add, T, (a ^ b) + c)                                                   \
  SAME(field, T, a >> (b & 15) & ((T(1) << (c & 15)) - 1))                        \
  SAME(fixed_field, T, a >> 5 & 0x7ff)                                            \
  SAME(mask, T, ((T(1) << (a & 15)) - 1) << (b & 15))                             \
  SAME(set_bits, T, (a | T(1) << 20) & ~(T(1) << 25))                             \
  SAME(test_bit, T, a >> (b & (WIDTH - 1)) & 1 ? b : c)                           \
  SAME(rotate, T, __builtin_rotateright##WIDTH(a, b))                             \
  SAME(reverse, T, __builtin_bitreverse##WIDTH(a))                                \
  SAME(swap_bytes, T, __builtin_bswap##WIDTH(a))                                  \
  SAME(population, T, __builtin_popcountg(a) + b)                                 \
  SAME(leading, T, __builtin_clzg(a, -1))                                         \
  SAME(trailing, T, __builtin_ctzg(a, -1))

BITS(u32, 32)
BITS(u64, 64)

SAME(abs, i32, a < 0 ? -u32(a) : a)
SAME(signed_field, i32, i32(u32(a) << 7) >> 19)
SAME(signed_field, i64, i64(u64(a) << 41) >> 52)
SAME(extend, i32, i8(a) + i16(b) * 3 + u8(c >> 8))
SAME(mul_high, u32, u64(a) * b >> 32)
SAME(mul_high, i32, i64(a) * b >> 32)
SAME(mul_high, u64, __uint128_t(a) * b >> 64)
SAME(mad_wide, u64, u64(u32(a)) * u32(b) + c)
SAME(mad_wide, i64, u64(i64(i32(a)) * i32(b)) + c)
SAME(mad_24, u32, (a & 0xffffff) * (b & 0xffffff) + c)
SAME(mad_24, i32, u32(i32(u32(a) << 8) >> 8) * u32(i32(u32(b) << 8) >> 8) + c)
SAME(mul_24, u64, (a & 0xffffff) * (b & 0xffffff))
SAME(mul_24, i64, (i64(u64(a) << 40) >> 40) * (i64(u64(b) << 40) >> 40))
SAME(pack, u32, (a & 0xffff | b << 16) ^ (b >> 16 | c & 0xffff0000) * 3 ^ (a >> 16 | c << 16) * 5)
SAME(distance, u32, MAX(a, b) - MIN(a, b) + c)
EXACT(bytes_to_f32, f32, u8x4, f32(a.x) + f32(a.y) * 3 + f32(a.z) * 5 + f32(a.w) * 7)
EXACT(dot4_u8, u32, u8x4, a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w + as<u32>(c))
EXACT(dot4_i8, u32, i8x4, a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w + as<u32>(c))
SAME(arithmetic, u8x4, (a + b) * c.wzyx)
SAME(select, i8x4, MAX(a >> 2, b.yxwz))

#define PACKED(T)                                                                              \
  SAME(shift, T, a >> (b & 15))                                                                \
  SAME(select, T, MIN(a, b.yx) ^ MAX(a.xx, c))                                                 \
  SAME(saturate, T, __builtin_elementwise_add_sat(a, b) ^ __builtin_elementwise_sub_sat(a, c.yy))

PACKED(u16x2)
PACKED(i16x2)
SAME(arithmetic, u16x2, a * b.yx + c - (a << (b & 15)) + u16x2{3, 0x3c00} * c + 7)

// Floats. W is a type in which the CPU computes T's fused multiply-add with one rounding that counts.

#define FLOAT(T, W)                                                                              \
  SAME(add, T, a + b)                                                                            \
  SAME(sub, T, a - b)                                                                            \
  SAME(mul, T, a * b)                                                                            \
  SAME(div, T, a / b)                                                                            \
  SAME(fma, T, EITHER(__builtin_elementwise_fma(a, b, c), fma(W(a), W(b), W(c))))                \
  SAME(modifiers, T, -__builtin_elementwise_abs(a) * -b)                                         \
  SAME(constants, T, T(T(T(a * T(0.5)) - T(4)) * T(0.15915494309189532)) + T(1234.5))            \
  SAME(floor, T, __builtin_elementwise_floor(a))                                                 \
  SAME(ceil, T, __builtin_elementwise_ceil(a))                                                   \
  SAME(trunc, T, __builtin_elementwise_trunc(a))                                                 \
  SAME(rint, T, __builtin_elementwise_rint(a))                                                   \
  SAME(round, T, __builtin_elementwise_round(a))                                                 \
  SAME(copysign, T, __builtin_elementwise_copysign(a, b))                                        \
  SAME(sqrt, T, __builtin_elementwise_sqrt(a))                                                   \
  /* Adding zero hides which zero was chosen, which C leaves open. */                            \
  SAME(min, T, T(MIN(quiet(a), quiet(b))) + T(0))                                                \
  SAME(max3, T, T(MAX(MAX(quiet(a), quiet(b)), quiet(c))) + T(0))                                \
  SAME(min_max, T, T(MAX(MIN(quiet(a), quiet(b)), quiet(c))) + T(0))                             \
  SAME(clamp, T, T(MIN(MAX(quiet(T(a * b)), T(0)), T(1))) + T(0))                                \
  SAME(bound, T, T(MIN(MAX(quiet(a), T(-2)), T(4))) + T(0))                                      \
  SAME(select, T, a < b ? -c : __builtin_elementwise_abs(a))                                     \
  EXACT(compare_##T, u32, T, (a < b) | (a <= c) << 1 | (b == c) << 2 | (a > c) << 3 |            \
            (b >= c) << 4 | (a != b) << 5 | __builtin_islessgreater(a, c) << 6 |                 \
            __builtin_isunordered(a, b) << 7 | !(b < a) << 8 | !(c >= a) << 9)                   \
  EXACT(classify_##T, u32, T, __builtin_isfpclass(a, 0x155) | __builtin_isfpclass(a, 0x0cc) << 1 | \
            __builtin_isfpclass(a, 0x2f0) << 2 | __builtin_isfpclass(a, 0x303) << 3)             \
  EXACT(to_i32_##T, i32, T, fabs(f64(a)) < 0x1p31 ? i32(a) : 0)                                  \
  EXACT(to_u32_##T, u32, T, a > -1 && f64(a) < 0x1p32 ? u32(a) : 0)                              \
  EXACT(to_i64_##T, i64, T, fabs(f64(a)) < 0x1p63 ? i64(a) : 0)                                  \
  EXACT(to_i16_##T, i16, T, fabs(f64(a)) < 0x1p15 ? i16(a) : 0)                                  \
  EXACT(to_f16_##T, f16, T, a)                                                                   \
  EXACT(to_f32_##T, f32, T, a)                                                                   \
  EXACT(to_f64_##T, f64, T, a)

// C leaves open what a signalling NaN does to a minimum or a power.
template <class T> SHARED_CODE T quiet(T value) { return value == value ? value : T(NAN); }

FLOAT(f16, f64)
FLOAT(f32, f32)
FLOAT(f64, f64)

SAME(arithmetic, f16x2, f16x2(f16x2(a * -b.yx) + c.xx) * f16x2{2, 0.3})
SAME(constant, f16x2, f16x2(a + 1) - b.yy)
SAME(arithmetic, f32x2, (a * -b.yx + c.xx) * 2 + f32x2{1, 0})
SAME(fma, f32x2, __builtin_elementwise_fma(a, b.yy, -c))
EXACT(mixed_fma, f32, f16x2, fmaf(a.y, -b.x, fabsf(c.y)))
EXACT(mixed_constant, f32, f16x2, fmaf(a.y, 2, as<f32>(b)))
EXACT(mixed_halves, f16x2, f16x2, f16x2{f16(fmaf(a.x, b.y, as<f32>(c))), f16(fmaf(a.y, as<f32>(b), c.x))})

// The device library, which leans on the approximations, frexp, ldexp, fract and trig_preop.

#define LIBRARY(T, F)                                             \
  SAME(ldexp, T, ldexp##F(a, as<i32>(b) % 1200))                  \
  SAME(frexp, T, frexp##F(a, (int*)&c))                           \
  EXACT(ilogb_##T, i32, T, isfinite(a) && a != 0 ? ilogb##F(a) : 0) \
  SAME(fmod, T, fmod##F(a, b))                                    \
  SAME(nextafter, T, nextafter##F(a, b))                          \
  NEAR(2, exp_##T, T, T, exp##F(a))                               \
  NEAR(2, exp2_##T, T, T, exp2##F(a))                             \
  NEAR(3, log_##T, T, T, log##F(a))                               \
  NEAR(2, sin_##T, T, T, sin##F(a))                               \
  NEAR(2, cos_##T, T, T, cos##F(a))                               \
  NEAR(3, tan_##T, T, T, tan##F(a))                               \
  NEAR(2, pow_##T, T, T, pow##F(quiet(a), quiet(b)))              \
  NEAR(3, atan2_##T, T, T, atan2##F(a, b))                        \
  NEAR(3, tanh_##T, T, T, tanh##F(a))                             \
  NEAR(4, cbrt_##T, T, T, cbrt##F(a))                             \
  NEAR(2, rsqrt_##T, T, T, EITHER(rsqrt##F(a), 1 / sqrtl(a)))

LIBRARY(f32, f)
LIBRARY(f64, )

// Directed rounding. The GPU's modes are numbered nearest, up, down, toward zero.

#ifdef __HIP__
#define ROUNDED(R, mode, instruction, cpu)                                      \
  ({                                                                            \
    R r;                                                                        \
    asm("s_setreg_imm32_b32 hwreg(1, 0, 4), 5 * " #mode "\n s_nop 2\n" instruction \
        "\n s_setreg_imm32_b32 hwreg(1, 0, 4), 0"                               \
        : "=&v"(r) : "v"(a), "v"(b), "v"(c));                                   \
    r;                                                                          \
  })
#else
#define ROUNDED(R, mode, instruction, cpu)                                      \
  ({                                                                            \
    std::fesetround((int[]){FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}[mode]); \
    R r = cpu;                                                                  \
    std::fesetround(FE_TONEAREST);                                              \
    r;                                                                          \
  })
#endif

#define DIRECTED(mode)                                                                    \
  SAME(add_##mode, f32, ROUNDED(f32, mode, "v_add_f32 %0, %1, %2", a + b))                \
  SAME(mul_##mode, f32, ROUNDED(f32, mode, "v_mul_f32 %0, %1, %2", a * b))                \
  SAME(fma_##mode, f32, ROUNDED(f32, mode, "v_fma_f32 %0, %1, %2, %3", fmaf(a, b, c)))    \
  SAME(add_##mode, f64, ROUNDED(f64, mode, "v_add_f64 %0, %1, -%2", a - b))               \
  SAME(fma_##mode, f64, ROUNDED(f64, mode, "v_fma_f64 %0, %1, %2, %3", fma(a, b, c)))     \
  EXACT(narrow_##mode, f32, f64, ROUNDED(f32, mode, "v_cvt_f32_f64 %0, %1", f32(a)))      \
  EXACT(from_u32_##mode, f32, u32, ROUNDED(f32, mode, "v_cvt_f32_u32 %0, %1", f32(f64(a))))

DIRECTED(1)
DIRECTED(2)
DIRECTED(3)
