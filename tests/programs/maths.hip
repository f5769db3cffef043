// The maths library in single and double precision, and arithmetic in half precision.

#include "test.h"

#include <hip/hip_fp16.h>

#include <cmath>
#include <limits>

constexpr int n = 64, functions = 16;

template <typename T>
__host__ __device__ void evaluate(T x, T y, T* out) {
  const T results[functions] = {
      x / y,           std::sqrt(y),     std::fma(x, y, y), std::floor(x),
      std::rint(x),    std::fmin(x, y),  std::fmod(x, y),   std::ldexp(x, int(y)),
      std::exp(x),     std::log(y),      std::sin(x),       std::cos(x),
      std::tanh(x),    std::atan2(x, y), std::pow(y, x),    std::erf(x),
  };
  for (int i = 0; i < functions; i++) out[i] = results[i];
}

// IEEE 754 fixes the results of the functions before this one.
constexpr int first_approximate = 8;

template <typename T>
__global__ void evaluate_all(const T* x, const T* y, T* out) {
  evaluate(x[threadIdx.x], y[threadIdx.x], out + threadIdx.x * functions);
}

template <typename T>
void compare_with_the_cpu() {
  const auto x = tabulate(n, [](int i) { return T(scramble(i) % 20001) / 1000 - 10; });
  const auto y = tabulate(n, [](int i) { return T(scramble(n + i) % 9000 + 1) / 997; });
  DeviceArray<T> device_x(x), device_y(y), out(n * functions);
  evaluate_all<T><<<1, n>>>(device_x, device_y, out);
  const auto results = out.read();
  for (int i = 0; i < n; i++) {
    T expected[functions];
    evaluate(x[i], y[i], expected);
    for (int f = 0; f < functions; f++) {
      const T got = results[i * functions + f];
      const T allowed = f < first_approximate ? 0 : 4 * std::numeric_limits<T>::epsilon();
      if (std::abs(got - expected[f]) <= allowed * std::abs(expected[f])) continue;
      std::fprintf(stderr, "function %d of (%.17g, %.17g) in %zu bytes is %.17g, not %.17g\n", f,
                   x[i], y[i], sizeof(T), got, expected[f]);
      std::exit(1);
    }
  }
}

constexpr int half_results = 6;

__global__ void in_half(const float* x, const float* y, float* out) {
  __half a = __float2half(x[threadIdx.x]), b = __float2half(y[threadIdx.x]);
  __half2 pair = __hfma2(__halves2half2(a, b), __halves2half2(b, b), __halves2half2(b, a));
  out += threadIdx.x * half_results;
  out[0] = __half2float(a);
  out[1] = __half2float(__hadd(a, b));
  out[2] = __half2float(__hmul(a, b));
  out[3] = __hlt(a, b);
  out[4] = __low2float(pair);
  out[5] = __high2float(pair);
}

// To the nearest number of 11 significant bits, for results in half precision's normal range.
float to_half(double value) {
  int exponent;
  double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::rint(std::ldexp(fraction, 11)), exponent - 11);
}

void compare_halves_with_the_cpu() {
  const auto x = tabulate(n, [](int i) { return (scramble(i) % 9000 + 100) / -701.0f; });
  const auto y = tabulate(n, [](int i) { return (int(scramble(n + i) % 40) - 19.5f) / 1.3f; });
  DeviceArray<float> device_x(x), device_y(y), out(n * half_results);
  in_half<<<1, n>>>(device_x, device_y, out);
  std::vector<float> expected;
  for (int i = 0; i < n; i++) {
    const double a = to_half(x[i]), b = to_half(y[i]);
    for (double exact : {a, a + b, a * b, double(a < b), a * b + b, b * b + a}) {
      expected.push_back(to_half(exact));
    }
  }
  EXPECT_EQ(out.read(), expected);
}

int main() {
  compare_with_the_cpu<float>();
  compare_with_the_cpu<double>();
  compare_halves_with_the_cpu();
  std::printf("maths: ok\n");
}
