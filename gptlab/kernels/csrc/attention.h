// Causal attention that never stores its scores, after FlashAttention (Dao et al., 2022).
//
// It takes PANEL queries at a time, one in each lane, against KEYS keys at a time. So a block of scores is
// (key, query): softmax runs down its columns, with no work across lanes, and the block is already a panel for the
// next product. Only keys that one of the queries can see are visited.
#pragma once
#include "matmul.h"

constexpr Index KEYS = 96;
constexpr float MASKED = -1e30f;

// in: q (batch, queries, heads, width); k and v (batch, keys, kv_heads, width); each key's document (batch, keys),
// or (batch, 0) for none; dropout's seed. The queries stand at the last positions of the keys. options: window, dropout.
struct Attention {
  const Call& call;
  const Index batch = call.in[0].shape[0], queries = call.in[0].shape[1], heads = call.in[0].shape[2];
  const Index keys = call.in[1].shape[1], kv_heads = call.in[1].shape[2], width = call.in[0].width();
  const Index window = call.options[0] ? Index(call.options[0]) : keys;
  const double dropout = call.options[1];
  const float scale = 1 / __builtin_sqrtf(width);

  // One head of one sequence, as (time, width).
  Matrix head(const Buffer& x, Index sequence, Index number) const {
    return {x.floats() + (sequence * x.shape[1] * x.shape[2] + number) * width, x.shape[2] * width};
  }
};

// Up to PANEL queries of one head.
struct QueryBlock {
  const Attention& all;
  const Index sequence, head, first;
  const Index count = min(PANEL, all.queries - first), position = first + all.keys - all.queries;
  const Index first_key = max(0, position - all.window + 1), end_key = position + count;
  const Index kv_head = head / (all.heads / all.kv_heads), row = (sequence * all.heads + head) * all.queries + first;
  const Matrix k = all.head(all.call.in[1], sequence, kv_head), v = all.head(all.call.in[2], sequence, kv_head);

  Matrix own(const Buffer& x) const { return all.head(x, sequence, head).from(first, 0); }

  LeftFactor left(Matrix a, Index rows, Index depth) const { return {all.call.precision, a, rows, depth}; }

  // Make a (depth, query) block of floats the right factor of a product, in place.
  float* right(float* block, Index depth) const {
    if (all.call.precision == Precision::bfloat16) pair_rows({block, PANEL}, {block, PANEL}, depth, PANEL);
    return block;
  }

  // These queries' rows of x, times `factor`, as a (width, query) panel.
  void read(float* panel, const Buffer& x, float factor) const {
    copy_panel<PANEL>(panel, own(x).transposed(), all.width, count);
    for (Index i = 0; i < all.width * PANEL; i += LANES) store(panel + i, load(panel + i) * factor);
    right(panel, all.width);
  }

  void write(const Buffer& x, float* panel) const { copy_transposed(own(x), Matrix{panel, PANEL}, all.width, count); }

  // The scores of `length` keys from `start`, with MASKED where a query may not look.
  void score(float* scores, float* q, Index start, Index length) const {
    left(k.from(start, 0), length, all.width).multiply({scores, PANEL}, q);
    const int32_t* documents = all.call.in[3].size() ? all.call.in[3].ints() + sequence * all.keys : nullptr;
    const int32_t window = min(all.window, all.keys);
    const bool sees_all_before = !documents && start >= end_key - window;
    const Index first_hidden = sees_all_before ? max(start, position + 1) : start;
    for (int lane = 0; lane < PANEL; lane += LANES) {
      Ints own_document = {};
      if (documents && lane < count) memcpy(&own_document, documents + position + lane, 4 * min(LANES, count - lane));
      for (Index key = first_hidden; key < start + length; key++) {
        if (!documents && key <= position && key >= end_key - window) continue;  // every query sees it
        const Ints distance = lane_numbers() + int32_t(position + lane - key);
        const Ints same = documents ? own_document == documents[key] : ~Ints{};
        float* at = scores + (key - start) * PANEL + lane;
        store(at, (distance >= 0) & (distance < window) & same ? load(at) : splat(MASKED));
      }
    }
  }

  // Dropout's factor for one key: a hash of each weight's place in (batch, heads, queries, keys), as in `ops.dropout`.
  Floats kept(Index key, int lane) const {
    Bits x = ((Bits)lane_numbers() + uint32_t(row + lane)) * uint32_t(all.keys) + uint32_t(key + all.call.in[4].ints()[0]);
    x = (x ^ (x >> 16)) * 0x85EBCA6B;
    x = (x ^ (x >> 13)) * 0xC2B2AE35;
    return (x ^ (x >> 16)) >= uint32_t(all.dropout * 4294967296.) ? splat(1 / (1 - all.dropout)) : Floats{};
  }

  void drop(float* block, Index start, Index length) const {
    if (!all.dropout) return;
    for (Index at = 0; at < length * PANEL; at += LANES) store(block + at, load(block + at) * kept(start + at / PANEL, at % PANEL));
  }
};

INLINE void scale_columns(float* panel, Index rows, const Floats (&factors)[2]) {
  for (Index i = 0; i < rows; i++)
    UNROLL for (int half = 0; half < 2; half++) {
      float* at = panel + i * PANEL + half * LANES;
      store(at, load(at) * factors[half]);
    }
}

// The online softmax: weights are relative to the largest score so far, and what was summed shrinks when that grows.
static void attend(const QueryBlock& block, const Buffer& out, float* logsumexp) {
  const Index width = block.all.width;
  alignas(64) float weights[KEYS * PANEL];
  Scratch q(width * PANEL), mixed(width * PANEL);
  memset(mixed, 0, 4 * width * PANEL);
  Floats top[2] = {splat(MASKED), splat(MASKED)}, total[2] = {};
  block.read(q, block.all.call.in[0], block.all.scale);
  for (Index start = block.first_key; start < block.end_key; start += KEYS) {
    const Index length = min(KEYS, block.end_key - start);
    block.score(weights, q, start, length);
    const Floats before[2] = {top[0], top[1]};
    for (Index i = 0; i < length; i++)
      UNROLL for (int half = 0; half < 2; half++) top[half] = max(load(weights + i * PANEL + half * LANES), top[half]);
    const Floats shrink[2] = {exp(before[0] - top[0]), exp(before[1] - top[1])};
    scale_columns(mixed, width, shrink);
    Floats added[2] = {};
    for (Index i = 0; i < length; i++)
      UNROLL for (int half = 0; half < 2; half++) {
        float* at = weights + i * PANEL + half * LANES;
        const Floats weight = exp(load(at) - top[half]);
        added[half] += weight;
        store(at, weight);
      }
    UNROLL for (int half = 0; half < 2; half++) total[half] = total[half] * shrink[half] + added[half];
    block.drop(weights, start, length);
    block.left(block.v.from(start, 0).transposed(), width, length).multiply({mixed, PANEL}, block.right(weights, length), PANEL, true);
  }
  scale_columns(mixed, width, {1 / total[0], 1 / total[1]});
  block.write(out, mixed);
  UNROLL for (int half = 0; half < 2; half++) {
    Floats logs = total[half];
    for (int lane = 0; lane < LANES; lane++) logs[lane] = __builtin_logf(logs[lane]);
    store(logsumexp + block.row + half * LANES, top[half] + logs, block.count - half * LANES);
  }
}

// out: the result, like q; and each query's log-sum-exp (batch, heads, queries), for the backward pass.
static void attention(const Call& call) {
  const Attention all{call};
  const Index blocks = ceil_div(all.queries, PANEL);
  parallel_for(call.threads, all.batch * all.heads * blocks, [&](Index task) {
    const QueryBlock block{all, task / blocks / all.heads, task / blocks % all.heads, task % blocks * PANEL};
    attend(block, call.out[0], call.out[1].floats());
  });
}

// The weights P come back from the scores and the log-sum-exp. Then dV = P.T dO, dP = dO V.T, and through the softmax
// dS = P (dP - delta), where delta is each query's dO . O. Last, dQ = dS K and dK = dS.T Q.
static void attend_backward(const QueryBlock& block) {
  const Call& call = block.all.call;
  const Index width = block.all.width, count = block.count, panels = ceil_div(width, PANEL);
  alignas(64) float weights[KEYS * PANEL], dscores[KEYS * PANEL];
  Scratch q(width * PANEL), dout(width * PANEL), dq(width * PANEL);             // (width, query)
  Scratch q_rows(panels * PANEL * PANEL), dout_rows(panels * PANEL * PANEL);  // (query, width), in panels
  block.read(q, call.in[0], block.all.scale);
  block.read(dout, call.in[7], 1);
  memset(dq, 0, 4 * width * PANEL);
  for (Index j = 0; j < width; j += PANEL) {
    pack<PANEL>(call.precision, q_rows + j * PANEL, block.own(call.in[0]).from(0, j), count, width - j);
    pack<PANEL>(call.precision, dout_rows + j * PANEL, block.own(call.in[7]).from(0, j), count, width - j);
  }
  float delta[PANEL] = {}, logsumexp[PANEL] = {};
  for (Index i = 0; i < count; i++) {
    const float *y = &block.own(call.in[5])(i, 0), *dy = &block.own(call.in[7])(i, 0);
    Floats products = {};
    for (Index j = 0; j < width; j += LANES) products += load(y + j, width - j) * load(dy + j, width - j);
    delta[i] = sum(products);
    logsumexp[i] = call.in[6].floats()[block.row + i];
  }
  const Matrix dk = block.all.head(call.out[1], block.sequence, block.kv_head);
  const Matrix dv = block.all.head(call.out[2], block.sequence, block.kv_head);
  const float scale = block.all.scale;
  for (Index start = block.first_key; start < block.end_key; start += KEYS) {
    const Index length = min(KEYS, block.end_key - start);
    block.score(weights, q, start, length);
    block.left(block.v.from(start, 0), length, width).multiply({dscores, PANEL}, dout);
    block.drop(dscores, start, length);
    for (Index i = 0; i < length; i++)
      UNROLL for (int lane = 0; lane < PANEL; lane += LANES) {
        const Index at = i * PANEL + lane;
        const Floats weight = exp(load(weights + at) - load(logsumexp + lane));
        store(weights + at, weight);
        store(dscores + at, weight * (load(dscores + at) - load(delta + lane)) * scale);
      }
    block.drop(weights, start, length);
    const LeftFactor by_weights = block.left({weights, PANEL}, length, count);
    const LeftFactor by_dscores = block.left({dscores, PANEL}, length, count);
    for (Index j = 0; j < width; j += PANEL) {
      by_weights.multiply(dv.from(start, j), dout_rows + j * PANEL, width - j, true);
      by_dscores.multiply(dk.from(start, j), q_rows + j * PANEL, width - j, true);
    }
    block.left(block.k.from(start, 0).transposed(), width, length).multiply({dq, PANEL}, block.right(dscores, length), PANEL, true);
  }
  block.write(call.out[0], dq);
}

// in: as for `attention`, then its two results and dO. out: dQ, dK, dV.
// A task is one head of keys with all its queries, because they all add to the same dK and dV.
static void attention_backward(const Call& call) {
  const Attention all{call};
  const Index group = all.heads / all.kv_heads;
  memset(call.out[1].data, 0, 4 * call.out[1].size());
  memset(call.out[2].data, 0, 4 * call.out[2].size());
  parallel_for(call.threads, all.batch * all.kv_heads, [&](Index task) {
    for (Index i = 0; i < group; i++)
      for (Index first = 0; first < all.queries; first += PANEL)
        attend_backward({all, task / all.kv_heads, task % all.kv_heads * group + i, first});
  });
}
