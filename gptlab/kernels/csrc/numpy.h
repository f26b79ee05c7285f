// The functions that Python calls on NumPy arrays, and the threads that help them. Python checks the arrays' shapes.
#pragma once
#include <pthread.h>
#include <time.h>

#include "decoding.h"
#include "rowwise.h"

// A token takes hundreds of products, each of some microseconds, which is less than it takes to wake a thread.
// So a helper keeps looking for work for a while, and only then sleeps.
constexpr int MOST_HELPERS = 15;
constexpr Index WATCH_NANOSECONDS = 1000000;

struct alignas(128) Helper {
  enum State { ABSENT, WATCHING, ASLEEP, CLAIMED, BUSY } state = ABSENT;
  void (*work)(void*) = nullptr;
  void* data = nullptr;
  pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t woken = PTHREAD_COND_INITIALIZER;

  State now() { return State(__atomic_load_n(reinterpret_cast<int*>(&state), __ATOMIC_ACQUIRE)); }
  bool change(State from, State to) { return __sync_bool_compare_and_swap(reinterpret_cast<int*>(&state), from, to); }

  static Index clock() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * Index(1000000000) + time.tv_nsec;
  }

  void wait_for_work() {
    const Index limit = clock() + WATCH_NANOSECONDS;
    while (now() != BUSY && clock() < limit) sched_yield();
    pthread_mutex_lock(&lock);
    change(WATCHING, ASLEEP);
    while (now() != BUSY) pthread_cond_wait(&woken, &lock);
    pthread_mutex_unlock(&lock);
  }

  static void* run(void* self) {
    for (auto* helper = static_cast<Helper*>(self);; helper->change(BUSY, WATCHING)) {
      helper->wait_for_work();
      helper->work(helper->data);
    }
  }

  // Hand over a piece of work, unless this helper has one.
  bool take(void (*new_work)(void*), void* new_data) {
    if (change(ABSENT, CLAIMED)) {
      pthread_t thread;
      if (pthread_create(&thread, nullptr, run, this)) return false;
      pthread_detach(thread);
    } else if (!change(WATCHING, CLAIMED) && !change(ASLEEP, CLAIMED)) {
      return false;
    }
    work = new_work;
    data = new_data;
    pthread_mutex_lock(&lock);
    change(CLAIMED, BUSY);
    pthread_cond_signal(&woken);
    pthread_mutex_unlock(&lock);
    return true;
  }
};

static Helper helpers[MOST_HELPERS];

static void ask_a_helper(void* count, void (*work)(void*), void* data) {
  for (Index i = 0; i < min(reinterpret_cast<intptr_t>(count), MOST_HELPERS); i++)
    if (helpers[i].take(work, data)) return;
  work(data);
}

static Threads own_threads(Index count) {
  count = min(count, MOST_HELPERS + 1);
  return {count, ask_a_helper, reinterpret_cast<void*>(intptr_t(count - 1))};
}

// Python passes the arrays themselves, since asking one for its address takes longer than a small kernel does. In NumPy's
// PyArrayObject that address is the first field after the header of every Python object, whose size Python sets here.
extern "C" {
Index gptlab_object_header = 0;
}

struct Array {
  const char* object;

  template <typename Number>
  operator Number*() const { return *reinterpret_cast<Number* const*>(object + gptlab_object_header); }
};

// y = x @ weight.T. The weight is 8-bit integers with `groups` scales a row, or with no groups, floats.
static void linear_of_arrays(float* y, const float* x, const void* weight, const float* scales, Index rows, Index inputs,
                             Index outputs, Index groups, Index threads) {
  const Threads team = own_threads(threads);
  const Index block = PANEL * ceil_div(1 << 16, inputs * PANEL);  // rows that stay in the cache
  for (Index i = 0; i < rows; i += block) {
    const Rows some(x + i * inputs, min(block, rows - i), inputs);
    float* const to = y + i * outputs;
    if (groups) multiply_few_rows<int8_t>(team, to, some, {static_cast<const int8_t*>(weight), scales, inputs, inputs / groups}, outputs);
    else multiply_few_rows<float>(team, to, some, {static_cast<const float*>(weight), nullptr, inputs, inputs}, outputs);
  }
}

// Attention of q (rows, queries, heads, width) to a cache of k and v, each (slots, capacity, kv_heads, width).
// Row i has the slot slots[i], in which its first query is at positions[i]. `documents` is (slots, capacity), or null.
static void attention_to_cache(float* out, float* q, float* k, float* v, int32_t* documents, const int32_t* slots,
                               const int32_t* positions, Index rows, Index queries, Index heads, Index kv_heads,
                               Index width, Index capacity, Index threads) {
  const Index stride = kv_heads * width, group = heads / kv_heads;
  const auto documents_of = [&](Index row) { return documents ? documents + slots[row] * capacity : nullptr; };
  if (queries == 1) {
    const bool is_worth_sharing = rows * positions[0] * heads * width > TASK_WORK / 8;
    parallel_for(own_threads(is_worth_sharing ? threads : 1), rows * kv_heads, [&](Index task) {
      const Index row = task / kv_heads, start = slots[row] * capacity * stride + task % kv_heads * width;
      for (Index head = task * group; head < (task + 1) * group; head++)
        attend_once(out + head * width, q + head * width, {k + start, stride}, {v + start, stride}, documents_of(row), positions[row] + 1, width);
    });
    return;
  }
  const Scratch logsumexp(heads * queries);
  const double no_window_or_dropout[] = {0, 0};
  for (Index row = 0; row < rows; row++) {
    const Index keys = positions[row] + queries, start = slots[row] * capacity * stride, own = row * queries * heads * width;
    const Index q_shape[] = {1, queries, heads, width}, k_shape[] = {1, keys, kv_heads, width}, marks[] = {1, documents ? keys : 0};
    attention({{{q + own, 4, q_shape}, {k + start, 4, k_shape}, {v + start, 4, k_shape}, {documents_of(row), 2, marks}},
               {{out + own, 4, q_shape}, {static_cast<float*>(logsumexp), 0, nullptr}},
               no_window_or_dropout,
               own_threads(queries * keys * heads * width > TASK_WORK ? threads : 1),
               Precision::float32});
  }
}

// Rotary positions for x (rows, time, heads, width), whose row i begins at starts[i]. `speeds` is (width / 2).
static void rope_of_arrays(float* y, const float* x, const float* speeds, const int32_t* starts, Index rows, Index time,
                           Index heads, Index width) {
  const Index half = width / 2;
  for (Index token = 0; token < rows * time; token++)
    for (Index j = 0; j < half; j++) {
      const float angle = float(starts[token / time] + token % time) * speeds[j];
      const float cos = __builtin_cosf(angle), sin = __builtin_sinf(angle);
      for (Index at = token * heads * width + j; at < (token + 1) * heads * width; at += width) {
        y[at] = x[at] * cos - x[at + half] * sin;
        y[at + half] = x[at] * sin + x[at + half] * cos;
      }
    }
}

extern "C" {
void gptlab_linear(Array y, Array x, Array weight, Array scales, Index rows, Index inputs, Index outputs, Index groups, Index threads) {
  linear_of_arrays(y, x, weight, scales, rows, inputs, outputs, groups, threads);
}

void gptlab_attention(Array out, Array q, Array k, Array v, Array documents, Array slots, Array positions, Index rows,
                      Index queries, Index heads, Index kv_heads, Index width, Index capacity, Index has_documents, Index threads) {
  int32_t* const numbers = has_documents ? static_cast<int32_t*>(documents) : nullptr;
  attention_to_cache(out, q, k, v, numbers, slots, positions, rows, queries, heads, kv_heads, width, capacity, threads);
}

void gptlab_rope(Array y, Array x, Array speeds, Array starts, Index rows, Index time, Index heads, Index width) {
  rope_of_arrays(y, x, speeds, starts, rows, time, heads, width);
}

void gptlab_rms_norm(Array y, Array x, Index rows, Index width, double epsilon) {
  const Scratch factors(rows);
  const double options[] = {epsilon, 0};
  norm({{{x, 1, &width}}, {{y, 1, &width}, {static_cast<float*>(factors), 1, &rows}}, options, {}, Precision::float32});
}
}
