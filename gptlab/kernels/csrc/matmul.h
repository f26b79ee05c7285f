// The matrix product, from which the other kernels are built.
#pragma once
#include "amx.h"
#include "call.h"

// A tile of the result stays in registers. AVX2 has 16 of those, which hold 6 rows of two vectors. The others have 32.
constexpr int PANEL = 2 * LANES;
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int WIDE_PANEL = 4 * LANES, TILE = 24 * LANES;
#else
constexpr int WIDE_PANEL = PANEL, TILE = 12 * LANES;
#endif

// ROWS rows of a @ panel. Each step reads ROWS numbers and a few vectors, and multiplies each number by each vector.
// In bfloat16 each of those numbers is a pair.
template <Precision PRECISION, int ROWS, int WIDTH>
INLINE void tile(Matrix c, Matrix a, const float* panel, Index depth, Index columns, bool add) {
  constexpr int VECTORS = WIDTH / LANES;
  Floats sums[ROWS][VECTORS] = {};
  for (Index k = 0; k < depth; k++) {
    Floats b[VECTORS];
    UNROLL for (int j = 0; j < VECTORS; j++) b[j] = load(panel + k * WIDTH + j * LANES);
    UNROLL for (int i = 0; i < ROWS; i++) UNROLL for (int j = 0; j < VECTORS; j++) {
      if constexpr (PRECISION == Precision::float32) sums[i][j] += a(i, k) * b[j];
      else sums[i][j] = add_dot(sums[i][j], &a(i, k), b[j]);
    }
  }
  UNROLL for (int i = 0; i < ROWS; i++) UNROLL for (int j = 0; j < VECTORS; j++) {
    float* to = c.data + i * c.row_stride + j * LANES;
    const Index count = columns - j * LANES;
    store(to, add ? sums[i][j] + load(to, count) : sums[i][j], count);
  }
}

// All the rows. The last few take smaller tiles.
template <Precision PRECISION, int WIDTH>
static __attribute__((noinline)) void tiles(Matrix c, Matrix a, const float* panel, Index rows, Index depth,
                                            Index columns, bool add) {
  constexpr int ROWS = TILE / WIDTH > 8 ? 8 : TILE / WIDTH;
  Index i = 0;
  if (columns >= WIDTH)
    for (; i + ROWS <= rows; i += ROWS) tile<PRECISION, ROWS, WIDTH>(c.from(i, 0), a.from(i, 0), panel, depth, WIDTH, add);
  for (; i + 4 <= rows; i += 4) tile<PRECISION, 4, WIDTH>(c.from(i, 0), a.from(i, 0), panel, depth, columns, add);
  for (; i < rows; i++) tile<PRECISION, 1, WIDTH>(c.from(i, 0), a.from(i, 0), panel, depth, columns, add);
}

// The left factor of some products, which is (rows, depth). In bfloat16 it is a rounded copy.
struct LeftFactor {
  const Precision precision;
  const Index rows, depth;  // the depth counts pairs, if there are any
  const Scratch copy;
  Matrix a;

  LeftFactor(Precision precision, Matrix given, Index rows, Index numbers)
      : precision(precision),
        rows(rows),
        depth(precision == Precision::float32 ? numbers : ceil_div(numbers, 2)),
        copy(precision == Precision::float32 ? 0 : 2 * rows * depth),
        a(given) {
    if (precision == Precision::float32) return;
    a = {copy, depth};
    if (given.column_stride == 1) {
      pair_columns(a, given, rows, numbers);
      return;
    }
    const Matrix by_columns{copy + rows * depth, rows};
    pair_rows(by_columns, given.transposed(), numbers, rows);
    if (HAS_AMX) copy_transposed(a, by_columns, depth, rows);  // it reads only whole rows
    else a = by_columns.transposed();
  }

  // c = a @ panel, or with `add`, c += a @ panel. AMX takes the whole squares, and leaves their edges to the vectors.
  template <int WIDTH = PANEL>
  void multiply(Matrix c, float* panel, Index columns = WIDTH, bool add = false) const {
    if (precision == Precision::float32) return tiles<Precision::float32, WIDTH>(c, a, panel, rows, depth, columns, add);
    constexpr auto by_vectors = tiles<Precision::bfloat16, WIDTH>;
    const Index down = rows / SIDE * SIDE, deep = depth / SIDE * SIDE;
    if (!HAS_AMX || columns < WIDTH || !down || !deep) return by_vectors(c, a, panel, rows, depth, columns, add);
    multiply_by_amx(c, a, {panel, WIDTH}, down, deep, WIDTH, add);
    if (deep < depth) by_vectors(c, a.from(0, deep), panel + deep * WIDTH, down, depth - deep, WIDTH, true);
    if (down < rows) by_vectors(c.from(down, 0), a.from(down, 0), panel, rows - down, depth, WIDTH, add);
  }
};

// A panel of DEPTH rows stays in the first-level cache, and BLOCK rows of `a` in the second. A task has SPAN columns.
constexpr Index DEPTH = 128, BLOCK = 528, SPAN = 256;
constexpr Index WHOLE_TILES = 48;  // rows, whatever the shape of a tile

// c = a @ b, or with `add`, c += a @ b, where a is (rows, depth) and b is (depth, columns).
template <typename Number>
static void multiply(Precision precision, const Threads& threads, Matrix c, Matrix a, View<Number> b, Index rows,
                     Index depth, Index columns, bool add = false) {
  const Index packed = precision == Precision::float32 ? 1 : 2;  // numbers in the place of a float
  const Index step = packed * LANES * ceil_div(depth, packed * LANES * ceil_div(depth, packed * DEPTH));
  const Index across = ceil_div(columns, SPAN);
  const bool is_worth_sharing = rows * depth * columns > 1 << 22;
  const Index tasks = threads.count * ceil_div(ceil_div(rows, BLOCK) * across, threads.count);  // the same for each thread
  const Index down = is_worth_sharing && across < 4 * threads.count ? ceil_div(tasks, across) : ceil_div(rows, BLOCK);
  const Index height = WHOLE_TILES * ceil_div(rows, WHOLE_TILES * down);
  parallel_for(threads, ceil_div(rows, height) * across, [&](Index task) {
    alignas(64) float panel[DEPTH * WIDE_PANEL];
    const Index i = task / across * height;
    const Index first = task % across * SPAN, end = min(columns, first + SPAN);
    for (Index k = 0; k < depth; k += step) {
      const Index length = min(step, depth - k);
      const LeftFactor left(precision, a.from(i, k), min(height, rows - i), length);
      Index j = first;
      for (; j + WIDE_PANEL <= end; j += WIDE_PANEL) {
        pack<WIDE_PANEL>(precision, panel, b.from(k, j), length, WIDE_PANEL);
        left.multiply<WIDE_PANEL>(c.from(i, j), panel, WIDE_PANEL, add || k);
      }
      for (; j < end; j += PANEL) {
        pack<PANEL>(precision, panel, b.from(k, j), length, end - j);
        left.multiply(c.from(i, j), panel, end - j, add || k);
      }
    }
  });
}

static Matrix rows_of(const Buffer& x) { return {x.floats(), x.width()}; }

// Call `use` with a view of a weight, which is read in the type in which it is stored.
template <typename Use>
static void with_weight(const Buffer& weight, const Use& use) {
  if (weight.is_bfloat16) use(View<BFloat16>{static_cast<BFloat16*>(weight.data), weight.width()});
  else use(rows_of(weight));
}

// in: x (..., inputs), weight (outputs, inputs). out: x @ weight.T
static void linear(const Call& call) {
  const Buffer &x = call.in[0], &y = call.out[0];
  with_weight(call.in[1], [&](auto weight) {
    multiply(call.precision, call.threads, rows_of(y), rows_of(x), weight.transposed(), x.rows(), x.width(), y.width());
  });
}

// in: dy, weight. out: dx = dy @ weight
static void linear_input_gradient(const Call& call) {
  const Buffer &dy = call.in[0], &dx = call.out[0];
  with_weight(call.in[1], [&](auto weight) {
    multiply(call.precision, call.threads, rows_of(dx), rows_of(dy), weight, dy.rows(), dy.width(), dx.width());
  });
}

// in: dy, x. out: dweight = dy.T @ x
static void linear_weight_gradient(const Call& call) {
  const Buffer &dy = call.in[0], &x = call.in[1], &dweight = call.out[0];
  multiply(call.precision, call.threads, rows_of(dweight), rows_of(dy).transposed(), rows_of(x), dy.width(), x.rows(), x.width());
}
