// Muon's iteration, X <- (a + b G + c G^2) X with G = X X.T. G and its square are symmetric, so half of each is enough.
#pragma once
#include "matmul.h"

// c = a @ b, which is (size, size) and known to be symmetric: each panel from the diagonal down, and its mirror image.
static void multiply_symmetric(const Call& call, Matrix c, Matrix a, Matrix b, Index size, Index depth) {
  parallel_for(call.threads, ceil_div(size, WIDE_PANEL), [&](Index task) {
    const Index first = task * WIDE_PANEL, columns = min(WIDE_PANEL, size - first);
    multiply(call.precision, {}, c.from(first, first), a.from(first, 0), b.from(0, first), size - first, depth, columns);
    if (const Index below = first + WIDE_PANEL; below < size)
      copy_transposed(c.from(first, below), c.from(below, first), size - below, WIDE_PANEL);
  });
}

// in: matrices (count, rows, columns), with rows <= columns. options: the number of steps, and a, b and c of each.
// out: the results, and room for one X and two G.
static void newton_schulz(const Call& call) {
  const Index rows = call.in[0].shape[1], columns = call.in[0].width(), size = rows * columns, steps = call.options[0];
  const Matrix spare = rows_of(call.out[1]), gram = rows_of(call.out[2]), factor = rows_of(call.out[3]);
  for (Index number = 0; number < call.in[0].shape[0]; number++) {
    const Matrix result{call.out[0].floats() + number * size, columns};
    Matrix x{call.in[0].floats() + number * size, columns};
    for (Index step = 0; step < steps; step++) {
      const float a = call.options[3 * step + 1], b = call.options[3 * step + 2], c = call.options[3 * step + 3];
      multiply_symmetric(call, gram, x, x.transposed(), rows, columns);
      multiply_symmetric(call, factor, gram, gram, rows, rows);
      for (Index i = 0; i < rows; i++) {
        for (Index j = 0; j < rows; j += LANES)
          store(&factor(i, j), b * load(&gram(i, j), rows - j) + c * load(&factor(i, j), rows - j), rows - j);
        factor(i, i) += a;
      }
      const Matrix next = (steps - step) % 2 ? result : spare;  // in turns, so that the last step writes the result
      multiply(call.precision, call.threads, next, factor, x, rows, rows, columns);
      x = next;
    }
  }
}
