// Views of matrices, and the copies that put the factors of a product in the order in which it reads them.
#pragma once
#include "bfloat16.h"

template <typename Number>
struct View {  // its transpose and its parts copy nothing
  Number* data;
  Index row_stride, column_stride = 1;

  Number& operator()(Index row, Index column) const { return data[row * row_stride + column * column_stride]; }
  View from(Index row, Index column) const { return {&(*this)(row, column), row_stride, column_stride}; }
  View transposed() const { return {data, column_stride, row_stride}; }
};
using Matrix = View<float>;

// to = from.T, where `from` is (rows, columns), a square of vectors at a time.
template <typename Number>
static void copy_transposed(Matrix to, View<Number> from, Index rows, Index columns) {
  for (Index i = 0; i < rows; i += LANES)
    for (Index j = 0; j < columns; j += LANES) {
      if (i + LANES <= rows && j + LANES <= columns) {
        Floats square[LANES];
        UNROLL for (int n = 0; n < LANES; n++) square[n] = load(&from(i + n, j));
        transpose(square);
        UNROLL for (int n = 0; n < LANES; n++) store(&to(j + n, i), square[n]);
        continue;
      }
      for (Index row = i; row < min(rows, i + LANES); row++)
        for (Index column = j; column < min(columns, j + LANES); column++) to(column, row) = from(row, column);
    }
}

// Round `from`, which is (rows, columns), and join each two of its columns. An odd one is paired with zeros.
static void pair_columns(Matrix to, Matrix from, Index rows, Index columns) {
  const Index whole = columns / (2 * LANES) * LANES, rest = columns - 2 * whole;
  for (Index i = 0; i < rows; i++) {
    const float* row = from.data + i * from.row_stride;
    float* pairs = to.data + i * to.row_stride;
    for (Index j = 0; j < whole; j += LANES) store(pairs + j, paired(load(row + 2 * j), load(row + 2 * j + LANES)));
    if (rest) store(pairs + whole, paired(load(row + 2 * whole, rest), load(row + 2 * whole + LANES, rest - LANES)), (rest + 1) / 2);
  }
}

// The same for each two rows. `to` may be `from`.
INLINE void pair_rows(Matrix to, Matrix from, Index rows, Index columns) {
  const auto joined = [](Floats upper, Floats lower) { return paired(zip<0>(upper, lower), zip<1>(upper, lower)); };
  for (Index i = 0; i < rows; i += 2) {
    const float *upper = from.data + i * from.row_stride, *lower = upper + from.row_stride;
    float* pairs = to.data + i / 2 * to.row_stride;
    Index j = 0;
    if (i + 1 < rows)
      for (; j + LANES <= columns; j += LANES) store(pairs + j, joined(load(upper + j), load(lower + j)));
    for (; j < columns; j += LANES) {
      const Index count = columns - j;
      store(pairs + j, joined(load(upper + j, count), load(lower + j, i + 1 < rows ? count : 0)), count);
    }
  }
}

// Copy up to WIDTH columns of `b` into a panel: `depth` rows of WIDTH floats, end to end, padded with zeros.
template <int WIDTH, typename Number>
static void copy_panel(float* panel, View<Number> b, Index depth, Index columns) {
  if (b.column_stride == 1) {
    for (Index k = 0; k < depth; k++)
      UNROLL for (int j = 0; j < WIDTH; j += LANES) store(panel + k * WIDTH + j, load(&b(k, 0) + j, columns - j));
    return;
  }
  if (columns < WIDTH) memset(panel, 0, 4 * depth * WIDTH);
  copy_transposed({panel, WIDTH}, b.transposed(), min(columns, WIDTH), depth);
}

// The same, as a product in this precision reads it: in bfloat16, a row of the panel has two rows of `b`.
template <int WIDTH, typename Number>
static void pack(Precision precision, float* panel, View<Number> b, Index depth, Index columns) {
  if (precision == Precision::float32) return copy_panel<WIDTH>(panel, b, depth, columns);
  constexpr Index SLICE = 32;
  for (Index k = 0; k < depth; k += SLICE) {
    alignas(64) float slice[SLICE * WIDTH];
    const Index rows = min(SLICE, depth - k);
    copy_panel<WIDTH>(slice, b.from(k, 0), rows, columns);
    pair_rows({panel + k / 2 * WIDTH, WIDTH}, {slice, WIDTH}, rows, WIDTH);
  }
}
