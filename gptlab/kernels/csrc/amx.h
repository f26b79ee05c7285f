// Intel's AMX has eight registers that each hold a matrix of 16 by 16 floats, or pairs of bfloat16. One instruction
// multiplies two of them into a third. Linux must first be asked for the right to use them.
#pragma once
#include "matrix.h"

#if defined(__AMX_BF16__) && defined(__AVX512BF16__) && defined(__linux__)
#include <sys/syscall.h>
#include <unistd.h>

constexpr int ARCH_REQ_XCOMP_PERM = 0x1023, XFEATURE_XTILEDATA = 18;
static const bool HAS_AMX = syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) == 0;

#define TILE_CONFIGURE(config) asm volatile("ldtilecfg (%0)" ::"r"(config) : "memory")
#define TILE_RELEASE() asm volatile("tilerelease")
#define TILE_ZERO(t) asm volatile("tilezero %tmm" #t)
#define TILE_LOAD(t, from, stride) asm volatile("tileloadd (%0,%1,1), %%tmm" #t ::"r"(from), "r"(stride) : "memory")
#define TILE_STORE(t, to, stride) asm volatile("tilestored %%tmm" #t ", (%0,%1,1)" ::"r"(to), "r"(stride) : "memory")
#define TILE_MULTIPLY(c, a, b) asm volatile("tdpbf16ps %tmm" #b ", %tmm" #a ", %tmm" #c)
#endif

constexpr Index SIDE = 16;

#ifdef TILE_MULTIPLY  // the tests define these too, in plain C++
struct TileConfig {
  uint8_t palette, start_row, reserved[14];
  uint16_t row_bytes[16];
  uint8_t rows[16];
};
alignas(64) static const TileConfig SQUARES = {1, 0, {}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};

// c += a @ b, or without `add`, c = a @ b. The rows and the depth are multiples of SIDE, and the columns of twice that.
// Registers 0 to 3 have two by two squares of c, 4 and 5 have two of `a`, and 6 and 7 two of `b`.
static void multiply_by_amx(Matrix c, Matrix a, Matrix b, Index rows, Index depth, Index columns, bool add) {
  const Index c_stride = 4 * c.row_stride, a_stride = 4 * a.row_stride, b_stride = 4 * b.row_stride;
  TILE_CONFIGURE(&SQUARES);
  for (Index i = 0; i < rows; i += 2 * SIDE)
    for (Index j = 0; j < columns; j += 2 * SIDE) {
      const Index below = min(i + SIDE, rows - SIDE);  // a last, single row of squares is computed twice
      if (add) {
        TILE_LOAD(0, &c(i, j), c_stride);
        TILE_LOAD(1, &c(i, j + SIDE), c_stride);
        TILE_LOAD(2, &c(below, j), c_stride);
        TILE_LOAD(3, &c(below, j + SIDE), c_stride);
      } else {
        TILE_ZERO(0);
        TILE_ZERO(1);
        TILE_ZERO(2);
        TILE_ZERO(3);
      }
      for (Index k = 0; k < depth; k += SIDE) {
        TILE_LOAD(4, &a(i, k), a_stride);
        TILE_LOAD(6, &b(k, j), b_stride);
        TILE_MULTIPLY(0, 4, 6);
        TILE_LOAD(7, &b(k, j + SIDE), b_stride);
        TILE_MULTIPLY(1, 4, 7);
        TILE_LOAD(5, &a(below, k), a_stride);
        TILE_MULTIPLY(2, 5, 6);
        TILE_MULTIPLY(3, 5, 7);
      }
      TILE_STORE(0, &c(i, j), c_stride);
      TILE_STORE(1, &c(i, j + SIDE), c_stride);
      TILE_STORE(2, &c(below, j), c_stride);
      TILE_STORE(3, &c(below, j + SIDE), c_stride);
    }
  TILE_RELEASE();
}
#else
constexpr bool HAS_AMX = false;
static void multiply_by_amx(Matrix, Matrix, Matrix, Index, Index, Index, bool) {}
#endif
