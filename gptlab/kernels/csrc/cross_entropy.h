// The output layer, its soft cap and the cross-entropy loss, with the logits of only a few tokens alive at a time.
#pragma once
#include "matmul.h"

constexpr float INFINITE = __builtin_inff();

// Cap one token's logits in place, and return the largest.
static float cap_logits(float* logits, Index vocab, float cap) {
  Floats top = splat(-INFINITE);
  if (cap)
    for_each_vector(vocab, [=](Index j, Index count) { store(logits + j, cap * tanh(load(logits + j, count) * (1 / cap)), count); });
  for_each_vector(vocab, [&](Index j, Index count) { top = max(load(logits + j, count, -INFINITE), top); });
  return largest(top);
}

struct Prediction {
  float loss, logsumexp;
  int32_t best;  // the first of the largest logits
};

static Prediction predict(float* logits, Index vocab, Index target, float cap) {
  const float top = cap_logits(logits, vocab, cap);
  Floats total = {}, best = splat(1 - vocab);  // minus its place, so that the first is the largest
  for_each_vector(vocab, [&](Index j, Index count) {
    const Floats z = load(logits + j, count, -INFINITE);
    const Floats places = __builtin_convertvector(lane_numbers() + int32_t(j), Floats);
    best = z == top ? max(-places, best) : best;
    total += exp(z - top);
  });
  const float logsumexp = top + __builtin_logf(sum(total));
  return {logsumexp - (0 <= target && target < vocab ? logits[target] : 0), logsumexp, int32_t(-largest(best))};
}

// Overwrite one token's logits with the gradient of weight * (loss + z_loss * logsumexp^2), and return its loss.
static float differentiate(float* logits, Index vocab, Index target, float cap, float weight, float z_loss) {
  const float top = cap_logits(logits, vocab, cap), inverse_cap = cap ? 1 / cap : 0;
  const auto slope_of_cap = [=](auto z) { return 1 - (z * inverse_cap) * (z * inverse_cap); };
  const bool has_target = 0 <= target && target < vocab;
  const float chosen = has_target ? logits[target] : 0;
  Floats totals = {};
  for_each_vector(vocab, [&](Index j, Index count) {
    const Floats z = load(logits + j, count, -INFINITE), mass = exp(z - top);
    totals += mass;
    store(logits + j, mass * slope_of_cap(z), count);
  });
  const float total = sum(totals), logsumexp = top + __builtin_logf(total);
  const float factor = weight * (1 + 2 * z_loss * logsumexp) / total;
  for_each_vector(vocab, [=](Index j, Index count) { store(logits + j, factor * load(logits + j, count), count); });
  if (has_target) logits[target] -= weight * slope_of_cap(chosen);
  return logsumexp - chosen;
}

// The logits of `count` tokens from `first`, in the first output.
static Matrix make_logits(const Call& call, Index first, Index count) {
  const Matrix x = rows_of(call.in[0]).from(first, 0), logits = rows_of(call.out[0]);
  const Index vocab = call.in[1].shape[0], dim = call.in[1].shape[1];
  with_weight(call.in[1], [&](auto weight) {
    multiply(call.precision, call.threads, logits, x, weight.transposed(), count, dim, vocab);
  });
  return logits;
}

// in: x (..., dim), weight (vocab, dim), targets (...). options: cap.
// out: room for a block of logits (tokens, vocab); and for each token its loss, log-sum-exp and best guess.
static void cross_entropy(const Call& call) {
  const Index tokens = call.in[2].size(), vocab = call.in[1].shape[0];
  for (Index first = 0; first < tokens; first += call.out[0].shape[0]) {
    const Index count = min(call.out[0].shape[0], tokens - first);
    const Matrix logits = make_logits(call, first, count);
    for_each_row(call.threads, count, vocab, [&](Index i) {
      const Prediction found = predict(&logits(i, 0), vocab, call.in[2].ints()[first + i], call.options[0]);
      call.out[1].floats()[first + i] = found.loss;
      call.out[2].floats()[first + i] = found.logsumexp;
      call.out[3].ints()[first + i] = found.best;
    });
  }
}

// The weight of each token's loss is known beforehand, so the gradients are taken while its logits are in the cache.
// in: x, weight, targets, and each token's weight in the loss. options: cap, z_loss.
// out: room for a block of logits; each token's loss; the gradients of x and of the weight, with no rows if it is frozen.
static void cross_entropy_with_gradients(const Call& call) {
  const Index tokens = call.in[2].size(), vocab = call.in[1].shape[0], dim = call.in[1].shape[1];
  const float cap = call.options[0], z_loss = call.options[1];
  for (Index first = 0; first < tokens; first += call.out[0].shape[0]) {
    const Index count = min(call.out[0].shape[0], tokens - first);
    const Matrix x = rows_of(call.in[0]).from(first, 0), dx = rows_of(call.out[2]).from(first, 0);
    const Matrix logits = make_logits(call, first, count);
    for_each_row(call.threads, count, vocab, [&](Index i) {
      const Index target = call.in[2].ints()[first + i];
      const float weight = call.in[3].floats()[first + i];
      call.out[1].floats()[first + i] = differentiate(&logits(i, 0), vocab, target, cap, weight, z_loss);
    });
    with_weight(call.in[1], [&](auto weight) { multiply(call.precision, call.threads, dx, logits, weight, count, vocab, dim); });
    if (call.out[3].size())
      multiply(call.precision, call.threads, rows_of(call.out[3]), logits.transposed(), x, vocab, count, dim, first > 0);
  }
}
