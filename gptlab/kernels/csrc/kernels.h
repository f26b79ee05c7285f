// Every kernel, by name, with the arrays that it takes.
#pragma once
#include "attention.h"
#include "cross_entropy.h"
#include "longest_match.h"
#include "newton_schulz.h"
#include "rowwise.h"

// A signature has a word for each input, a colon, and a word for each output. As in einsum, each letter is an axis,
// and equal letters are equal sizes. A star is any number of leading axes, and stands for the product of their sizes.
// An array holds float32, or 32-bit integers if its word begins with '#'. With '~' it may be float32 or bfloat16.
using Sizes = Index[128];  // by letter

struct Kernel {
  const char* name;
  void (*run)(const Call&);
  const char* signature;
  bool (*allows)(const Sizes&) = nullptr;  // what a signature cannot say
};

static bool attention_allows(const Sizes& size) {
  const bool has_whole_groups = size['g'] && size['h'] % size['g'] == 0;
  return has_whole_groups && size['q'] <= size['k'] && (size['d'] == 0 || size['d'] == size['k']) && size['s'] == 1;
}

static bool has_room_for_logits(const Sizes& size) { return size['r'] > 0; }
static bool has_room_for_gradients(const Sizes& size) { return size['r'] > 0 && (size['u'] == 0 || size['u'] == size['v']); }
static bool has_text(const Sizes& size) { return size['t'] > 0; }
static bool has_pairs(const Sizes& size) { return size['w'] == 2 * size['p']; }

static const Kernel KERNELS[] = {
    {"linear", linear, "*i ~oi : *o"},
    {"linear_input_gradient", linear_input_gradient, "*o ~oi : *i"},
    {"linear_weight_gradient", linear_weight_gradient, "*o *i : oi"},
    {"attention", attention, "bqhw bkgw bkgw #bd #s : bqhw bhq", attention_allows},
    {"attention_backward", attention_backward, "bqhw bkgw bkgw #bd #s bqhw bhq bqhw : bqhw bkgw bkgw", attention_allows},
    {"cross_entropy", cross_entropy, "*d ~vd #* : rv * * #*", has_room_for_logits},
    {"cross_entropy_with_gradients", cross_entropy_with_gradients, "*d ~vd #* * : rv * *d ud", has_room_for_gradients},
    {"norm", norm, "*w : *w *"},
    {"norm_backward", norm_backward, "*w * *w : *w"},
    {"rope", rope, "bthw tp tp : bthw", has_pairs},
    {"gelu", gelu, "*w : *w *w"},
    {"longest_match", longest_match, "#bt : #bq #bq", has_text},
    {"newton_schulz", newton_schulz, "*rc : *rc rc rr rr"},
};

static const Kernel* find_kernel(const char* name, size_t length) {
  for (const Kernel& kernel : KERNELS)
    if (length == strlen(kernel.name) && !memcmp(name, kernel.name, length)) return &kernel;
  return nullptr;
}
