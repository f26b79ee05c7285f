// What generation needs: products of a few rows, straight from the stored weights, and attention for one query.
#pragma once
#include "attention.h"

using Bytes = int8_t __attribute__((vector_size(LANES)));

// The first `count` integers at `from`, as floats.
INLINE Floats load(const int8_t* from, Index count = LANES) {
  Ints wide = {};
  if (__builtin_expect(count < LANES, 0)) {
    for (Index lane = 0; lane < count; lane++) wide[lane] = from[lane];
    return __builtin_convertvector(wide, Floats);
  }
#if defined(__AVX2__)  // GCC would widen them one at a time
  asm("vpmovsxbd %1, %0" : "=v"(wide) : "m"(*reinterpret_cast<const int8_t(*)[LANES]>(from)));
#else
  Bytes narrow;
  memcpy(&narrow, from, sizeof narrow);
  wide = __builtin_convertvector(narrow, Ints);
#endif
  return __builtin_convertvector(wide, Floats);
}

// A weight is (outputs, inputs). Each `group` numbers of a row share a scale, unless they are floats.
template <typename Number>
struct Weight {
  const Number* numbers;
  const float* scales;
  Index inputs, group;

  static constexpr bool IS_SCALED = sizeof(Number) == 1;
  Weight from(Index output) const {
    return {numbers + output * inputs, IS_SCALED ? scales + output * (inputs / group) : nullptr, inputs, group};
  }
};

// Memory that will be wanted next. A little of it is fetched at each step of a loop, so that no time goes on waiting.
struct Prefetch {
  const char* next;
  Index step;

  void advance() {
    __builtin_prefetch(next, 0, 2);
    next += step;
  }
};

// ROWS x OUTPUTS dot products, with the inputs across the lanes.
template <int ROWS, int OUTPUTS, typename Number>
INLINE void dot_tile(Matrix y, const float* x, Weight<Number> w, Prefetch& prefetch) {
  Floats sums[ROWS][OUTPUTS] = {};
  for (Index start = 0, group = 0; start < w.inputs; start += w.group, group++) {
    Floats scales[OUTPUTS];
    if constexpr (w.IS_SCALED) UNROLL for (int j = 0; j < OUTPUTS; j++) scales[j] = splat(w.from(j).scales[group]);
    for_each_vector(w.group, [&](Index offset, Index count) __attribute__((always_inline)) {
      const Index k = start + offset;
      UNROLL for (Index bytes = 0; bytes < OUTPUTS * LANES * Index(sizeof(Number)); bytes += 64) prefetch.advance();
      UNROLL for (int j = 0; j < OUTPUTS; j++) {
        Floats weight = load(w.numbers + j * w.inputs + k, count);
        if constexpr (w.IS_SCALED) weight *= scales[j];
        UNROLL for (int i = 0; i < ROWS; i++) sums[i][j] += load(x + i * w.inputs + k, count) * weight;
      }
    });
  }
  UNROLL for (int i = 0; i < ROWS; i++) UNROLL for (int j = 0; j < OUTPUTS; j++) y(i, j) = sum(sums[i][j]);
}

template <int ROWS, int OUTPUTS, typename Number>
static __attribute__((noinline)) void dot_tiles(Matrix y, const float* x, Weight<Number> w, Index outputs, Prefetch prefetch) {
  Index j = 0;
  for (; j + OUTPUTS <= outputs; j += OUTPUTS) dot_tile<ROWS, OUTPUTS>(y.from(0, j), x, w.from(j), prefetch);
  for (; j < outputs; j++) dot_tile<ROWS, 1>(y.from(0, j), x, w.from(j), prefetch);
}

// The same for a panel of x, which has a row in each lane. So no sum crosses the lanes, and the weight is not copied.
template <int OUTPUTS>
INLINE void panel_tile(Matrix y, const float* panel, Weight<float> w, Index rows, Prefetch& prefetch) {
  Floats sums[OUTPUTS][2] = {};
  for (Index k = 0; k < w.inputs; k++) {
    prefetch.advance();
    const Floats low = load(panel + k * PANEL), high = load(panel + k * PANEL + LANES);
    UNROLL for (int j = 0; j < OUTPUTS; j++) {
      sums[j][0] += w.numbers[j * w.inputs + k] * low;
      sums[j][1] += w.numbers[j * w.inputs + k] * high;
    }
  }
  float results[OUTPUTS][PANEL];
  UNROLL for (int j = 0; j < OUTPUTS; j++) UNROLL for (int half = 0; half < 2; half++) store(results[j] + half * LANES, sums[j][half]);
  for (Index i = 0; i < rows; i++) UNROLL for (int j = 0; j < OUTPUTS; j++) y(i, j) = results[j][i];
}

static __attribute__((noinline)) void panel_tiles(Matrix y, const float* panel, Weight<float> w, Index rows, Index outputs, Prefetch prefetch) {
  Index j = 0;
  for (; j + 6 <= outputs; j += 6) panel_tile<6>(y.from(0, j), panel, w.from(j), rows, prefetch);
  for (; j < outputs; j++) panel_tile<1>(y.from(0, j), panel, w.from(j), rows, prefetch);
}

// The rows of x. Those that fill half a panel or more are copied into one, and any others are left for dot products.
struct Rows {
  const float* x;
  const Index count, inputs;
  const Index panels = (count + PANEL / 2) / PANEL;
  const Scratch packed{panels * PANEL * inputs};

  Rows(const float* x, Index count, Index inputs) : x(x), count(count), inputs(inputs) {
    for (Index i = 0; i < panels * PANEL; i += PANEL)
      copy_panel<PANEL>(packed + i * inputs, View<const float>{x + i * inputs, 1, inputs}, inputs, count - i);
  }

  // All of them against a strip of a weight, while the `bytes` from `next` on arrive from memory.
  void multiply(Matrix y, Weight<float> w, Index outputs, const char* next, Index bytes) const {
    Index i = 0;
    for (; i < panels * PANEL; i += PANEL) {
      const Prefetch share{next + i / PANEL * bytes / panels, ceil_div(6 * bytes, panels * outputs * inputs)};
      panel_tiles(y.from(i, 0), packed + i * inputs, w, min(PANEL, count - i), outputs, share);
    }
    const decltype(&dot_tiles<1, 4, float>) by_rows[] = {dot_tiles<1, 4>, dot_tiles<2, 4>, dot_tiles<3, 3>};
    for (; i < count; i += 3)
      by_rows[min(3, count - i) - 1](y.from(i, 0), x + i * inputs, w, outputs, {next, i ? 0 : 16 * bytes / (outputs * inputs)});
  }
};

constexpr Index STRIP = 12;           // rows of a weight, which stay in the cache together
constexpr Index TASK_WORK = 1 << 17;  // products that are worth waking a thread for

// y = x @ weight.T, reading each weight from memory once. One row takes 8-bit weights into registers as they are.
// More rows share the work of turning a strip of them into floats.
template <typename Number>
static void multiply_few_rows(const Threads& threads, float* y, const Rows& rows, Weight<Number> w, Index outputs) {
  const Index least = ceil_div(TASK_WORK, rows.count * w.inputs);
  const Index span = STRIP * ceil_div(max(least, ceil_div(outputs, 4 * threads.count)), STRIP);
  parallel_for(threads, ceil_div(outputs, span), [&](Index task) {
    const Scratch scratch(w.IS_SCALED && rows.count > 1 ? STRIP * w.inputs : 0);
    const Index end = min(outputs, (task + 1) * span);
    for (Index first = task * span; first < end; first += STRIP) {
      const Weight<Number> strip = w.from(first);
      const Index count = min(STRIP, end - first), size = count * w.inputs;
      const char* next = reinterpret_cast<const char*>(strip.numbers + size);
      const Matrix to{y + first, outputs};
      if constexpr (!w.IS_SCALED) {
        rows.multiply(to, strip, count, next, 4 * size);
      } else if (rows.count == 1) {
        dot_tiles<1, 6>(to, rows.x, strip, count, {next, min(64, 6 * LANES)});
      } else {
        float* const restored = scratch;
        for (Index at = 0, group = 0; at < size; at += strip.group, group++) {
          const float scale = strip.scales[group];
          for_each_vector(strip.group, [&](Index k, Index left) { store(restored + at + k, load(strip.numbers + at + k, left) * scale, left); });
        }
        rows.multiply(to, {restored, nullptr, w.inputs, w.inputs}, count, next, size);
      }
    }
  });
}

// One query's attention to `length` keys and values, each (length, width). It sees only keys of the last one's document.
static void attend_once(float* out, const float* q, Matrix k, Matrix v, const int32_t* documents, Index length, Index width) {
  const Scratch weights(length);
  const float scale = 1 / __builtin_sqrtf(width);
  float top = MASKED;
  for (Index key = 0; key < length; key++) {
    Floats products = {};
    for_each_vector(width, [&](Index j, Index count) { products += load(q + j, count) * load(&k(key, j), count); });
    weights[key] = documents && documents[key] != documents[length - 1] ? MASKED : sum(products) * scale;
    top = weights[key] > top ? weights[key] : top;
  }
  Floats total = {};
  for_each_vector(length, [&](Index key, Index count) {
    const Floats weight = exp(load(weights + key, count, MASKED) - top);
    total += weight;
    store(weights + key, weight, count);
  });
  const float factor = 1 / sum(total);
  constexpr int VECTORS = 4;  // sums that are under way at once
  Index j = 0;
  for (; j + VECTORS * LANES <= width; j += VECTORS * LANES) {
    Floats mixed[VECTORS] = {};
    for (Index key = 0; key < length; key++) UNROLL for (int n = 0; n < VECTORS; n++) mixed[n] += weights[key] * load(&v(key, j + n * LANES));
    UNROLL for (int n = 0; n < VECTORS; n++) store(out + j + n * LANES, mixed[n] * factor);
  }
  for (; j < width; j += LANES) {
    Floats mixed = {};
    for (Index key = 0; key < length; key++) mixed += weights[key] * load(&v(key, j), width - j);
    store(out + j, mixed * factor, width - j);
  }
}
