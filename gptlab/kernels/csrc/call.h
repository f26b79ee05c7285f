// What a kernel is given: its arrays, its options, and some threads.
#pragma once
#include <sched.h>
#include <stdlib.h>

#include "bfloat16.h"

struct Buffer {  // dense, in row-major order
  void* data;
  Index rank;
  const Index* shape;
  bool is_bfloat16 = false;  // which only a weight may be

  float* floats() const { return static_cast<float*>(data); }
  int32_t* ints() const { return static_cast<int32_t*>(data); }
  Index width() const { return shape[rank - 1]; }
  Index rows() const { return size() / width(); }
  Index size() const {
    Index count = 1;
    for (Index axis = 0; axis < rank; axis++) count *= shape[axis];
    return count;
  }
};

struct Threads {
  Index count = 1;                                                  // the caller's included
  void (*schedule)(void* pool, void (*work)(void*), void*) = nullptr;  // has another thread call `work`, some time
  void* pool = nullptr;
};

struct Call {
  Buffer in[12], out[12];
  const double* options;
  Threads threads;
  Precision precision;
};

// Memory for as long as the object lives.
struct Scratch {
  float* const memory;
  explicit Scratch(Index count) : memory(count ? static_cast<float*>(malloc(4 * count + 64)) : nullptr) {
    if (count && !memory) abort();
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() { free(memory); }
  operator float*() const { return reinterpret_cast<float*>((uintptr_t(memory) + 63) / 64 * 64); }  // at a cache line
};

// Call task(0), ..., task(count - 1), each on whichever thread is free. No two tasks write to one place, so the
// result is the same bit for bit on any number of threads. The caller works too, and waits only for tasks that have
// begun: a helper that the pool starts late finds nothing left to do.
template <typename Task>
static void parallel_for(const Threads& threads, Index count, const Task& task) {
  const Index workers = min(threads.count, count);
  if (workers <= 1) {
    for (Index i = 0; i < count; i++) task(i);
    return;
  }
  struct Queue {
    const Task* task;
    Index count, next, done, holders;

    void work() {
      for (Index i; (i = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED)) < count;) {
        (*task)(i);
        __atomic_fetch_add(&done, 1, __ATOMIC_RELEASE);
      }
    }
    void release() {
      if (__atomic_sub_fetch(&holders, 1, __ATOMIC_ACQ_REL) == 0) free(this);
    }
  };
  auto* queue = static_cast<Queue*>(malloc(sizeof(Queue)));
  if (!queue) abort();
  *queue = {&task, count, 0, 0, workers};
  auto help = [](void* shared) {
    static_cast<Queue*>(shared)->work();
    static_cast<Queue*>(shared)->release();
  };
  for (Index i = 1; i < workers; i++) threads.schedule(threads.pool, help, queue);
  queue->work();
  while (__atomic_load_n(&queue->done, __ATOMIC_ACQUIRE) < count) sched_yield();
  queue->release();
}

// Call task(row) for each row, in batches that are large enough to be worth waking a thread for.
template <typename Task>
static void for_each_row(const Threads& threads, Index rows, Index width, const Task& task) {
  const Index batch = ceil_div(1 << 15, width);
  parallel_for(threads, ceil_div(rows, batch), [&](Index i) __attribute__((flatten)) {
    for (Index row = i * batch; row < min(rows, (i + 1) * batch); row++) task(row);
  });
}
