// Vectors of floats, as wide as the processor's registers: AVX-512, AVX2, or NEON.
// GCC and Clang turn arithmetic on these types into single instructions, so a kernel seldom names an instruction set.
#pragma once
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
constexpr int LANES = 16;
#elif defined(__AVX__)
constexpr int LANES = 8;
#else
constexpr int LANES = 4;
#endif

using Index = int64_t;
using Floats = float __attribute__((vector_size(4 * LANES)));
using Ints = int32_t __attribute__((vector_size(4 * LANES)));  // a comparison gives these: -1 or 0 in each lane
using Bits = uint32_t __attribute__((vector_size(4 * LANES)));

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

INLINE Index min(Index a, Index b) { return a < b ? a : b; }
INLINE Index max(Index a, Index b) { return a > b ? a : b; }
INLINE Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

INLINE Floats splat(float x) { return x - Floats{}; }
INLINE Floats max(Floats a, Floats b) { return a > b ? a : b; }

INLINE Ints lane_numbers() {
  Ints numbers = {};
  UNROLL for (int lane = 0; lane < LANES; lane++) numbers[lane] = lane;
  return numbers;
}

// The first `count` floats at `from`, and `fill` in the other lanes. Nothing beyond them is read.
INLINE Floats load(const float* from, Index count = LANES, float fill = 0) {
  if (__builtin_expect(count >= LANES, 1)) {
    Floats whole;
    memcpy(&whole, from, sizeof whole);
    return whole;
  }
  Floats part = splat(fill);
  for (Index lane = 0; lane < count; lane++) part[lane] = from[lane];
  return part;
}

INLINE void store(float* to, Floats x, Index count = LANES) {
  if (__builtin_expect(count >= LANES, 1)) {
    memcpy(to, &x, sizeof x);
    return;
  }
  const Floats part = x;
  for (Index lane = 0; lane < count; lane++) to[lane] = part[lane];
}

// Call use(j, count) for the vector at each j of a row. All but the last have a constant count, which costs no test.
template <typename Use>
INLINE void for_each_vector(Index width, const Use& use) {
  Index j = 0;
  for (; j + LANES <= width; j += LANES) use(j, LANES);
  if (j < width) use(j, width - j);
}

// The sum of the lanes, by adding one half of the vector to the other until two are left.
template <int N = LANES, typename Vector>
INLINE float sum(Vector x) {
  if constexpr (N == 2) {
    return x[0] + x[1];
  } else {
    typedef float Half __attribute__((vector_size(2 * N)));
    Half halves[2];
    memcpy(halves, &x, sizeof x);
    return sum<N / 2>(halves[0] + halves[1]);
  }
}

// The largest of the lanes, in the same way.
template <int N = LANES, typename Vector>
INLINE float largest(Vector x) {
  if constexpr (N == 2) {
    return x[0] > x[1] ? x[0] : x[1];
  } else {
    typedef float Half __attribute__((vector_size(2 * N)));
    Half halves[2];
    memcpy(halves, &x, sizeof x);
    return largest<N / 2>(halves[0] > halves[1] ? halves[0] : halves[1]);
  }
}

// One half of `a` and of `b`, interleaved. The template counts up to LANES, so that the compiler sees one shuffle.
template <int HALF, int... LANE>
INLINE Floats zip(Floats a, Floats b) {
  if constexpr (sizeof...(LANE) < LANES) return zip<HALF, LANE..., sizeof...(LANE)>(a, b);
  else return Floats{(LANE % 2 ? b : a)[(HALF * LANES + LANE) / 2]...};
}

// Zipping the upper rows with the lower ones, log2(LANES) times, transposes a square.
INLINE void transpose(Floats (&square)[LANES]) {
  UNROLL for (int round = 1; round < LANES; round *= 2) {
    Floats zipped[LANES];
    UNROLL for (int i = 0; i < LANES / 2; i++) {
      zipped[2 * i] = zip<0>(square[i], square[i + LANES / 2]);
      zipped[2 * i + 1] = zip<1>(square[i], square[i + LANES / 2]);
    }
    UNROLL for (int i = 0; i < LANES; i++) square[i] = zipped[i];
  }
}

// e^x = 2^n e^r, where n is the whole number nearest to x / ln 2. So r is small, and Taylor's series converges fast.
struct Exponential {
  Floats power;  // 2^n
  Floats rest;   // e^r - 1
};

INLINE Exponential exponential(Floats x) {
  const float ROUND = 12582912;  // 1.5 * 2^23: adding it leaves a whole number in the low bits of a float
  Floats rounded = x * 1.44269504f + ROUND, n = rounded - ROUND;
  Floats r = x - n * 0.693359375f + n * 2.12194440e-4f;  // ln 2 in two parts, of which the first multiplies exactly
  Floats series = ((((r * (1.f / 720) + 1.f / 120) * r + 1.f / 24) * r + 1.f / 6) * r + 0.5f) * r + 1;
  return {(Floats)(((Bits)rounded + 127) << 23), series * r};
}

// For x up to 88. Every comparison with NaN is false, so these are written to let a NaN through.
INLINE Floats exp(Floats x) {
#if defined(__AVX512DQ__)
  // AVX-512 has instructions for the fraction f of x / ln 2, and for its whole power of two. 2^f is a fitted polynomial.
  const Floats exponent = x * 1.44269504f;
  Floats f, result;
  asm("vreduceps $9, %1, %0" : "=v"(f) : "v"(exponent));
  const Floats rest = ((((0.0018671307f * f + 0.00901702896f) * f + 0.0557999141f) * f + 0.24016445f) * f + 0.693151312f) * f + 1;
  asm("vscalefps %2, %1, %0" : "=v"(result) : "v"(rest), "v"(exponent));
  return x < -87 ? Floats{} : result;
#else
  auto [power, rest] = exponential(x);
  return x < -87 ? Floats{} : power * rest + power;
#endif
}

INLINE Floats tanh(Floats x) {
  x = x > 10 ? splat(10) : x;
  x = x < -10 ? splat(-10) : x;
  auto [power, rest] = exponential(2 * x);
  Floats expm1 = power * rest + (power - 1);  // e^2x - 1, which keeps its precision near 0
  return expm1 / (expm1 + 2);
}
