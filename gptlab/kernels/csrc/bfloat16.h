// A bfloat16 is the top half of a float. Two of them fit in the place of one, and some processors multiply two such
// pairs, and add both products to a float, in the time of one product of floats. Any other gets the same sums slowly.
#pragma once
#include "simd.h"

enum class Precision { float32, bfloat16 };  // of the factors of a product. Its sums are always float32

using Halves = uint16_t __attribute__((vector_size(2 * LANES)));

struct BFloat16 {
  uint16_t bits;

  operator float() const {
    const uint32_t wide = uint32_t(bits) << 16;
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
  }
};

INLINE Floats load(const BFloat16* from, Index count = LANES) {
  Halves halves = {};
  if (__builtin_expect(count >= LANES, 1)) {
    memcpy(&halves, from, sizeof halves);
  } else {
    for (Index lane = 0; lane < count; lane++) halves[lane] = from[lane].bits;
  }
  return (Floats)(__builtin_convertvector(halves, Bits) << 16);
}

// To the nearest bfloat16, and in a tie to the even one. The carry could turn a NaN into a number, so it is set apart.
INLINE Halves rounded(Floats x) {
  const Bits bits = (Bits)x;
  const Bits nearest = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  return __builtin_convertvector(x == x ? nearest : Bits{} + 0x7FC0, Halves);
}

// The numbers of `first` and then of `second`, rounded, with two neighbours in each lane.
INLINE Floats paired(Floats first, Floats second) {
  Floats pairs;
#if defined(__AVX512BF16__)
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs) : "v"(first), "v"(second));
#else
  const Halves halves[2] = {rounded(first), rounded(second)};
  memcpy(&pairs, halves, sizeof pairs);
#endif
  return pairs;
}

// To each lane of `sums`, add the dot product of the pair at `pair` with that lane's pair.
INLINE Floats add_dot(Floats sums, const float* pair, Floats pairs) {
  uint32_t bits;
  memcpy(&bits, pair, sizeof bits);
  const Bits a = bits + Bits{}, b = (Bits)pairs;
#if defined(__AVX512BF16__)
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#elif defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
  asm("bfdot %0.4s, %1.8h, %2.8h" : "+w"(sums) : "w"(a), "w"(b));
#else
  sums += (Floats)(a & 0xFFFF0000) * (Floats)(b & 0xFFFF0000);
  sums += (Floats)(a << 16) * (Floats)(b << 16);
#endif
  return sums;
}
