// Runs one call of a kernel, without XLA: native.ipynb builds this for other processors and under sanitizers.
// Standard input has the counts of inputs, outputs and options; the options; and each array's bytes to a number, rank
// and shape, and an input's data. The outputs go to standard output. Every array has exactly its own memory.
#include <pthread.h>
#include <stdio.h>

#include "kernels.h"

template <typename T>
static T* take(Index count) {
  T* items = static_cast<T*>(malloc(count * sizeof(T)));
  if (fread(items, sizeof(T), count, stdin) != size_t(count)) abort();
  return items;
}

struct Work {
  void (*function)(void*), *data;
};

static void start_thread(void*, void (*function)(void*), void* data) {
  pthread_t thread;
  auto run = [](void* given) -> void* {
    static_cast<Work*>(given)->function(static_cast<Work*>(given)->data);
    return nullptr;
  };
  Work* work = static_cast<Work*>(malloc(sizeof(Work)));
  *work = {function, data};
  if (pthread_create(&thread, nullptr, run, work)) abort();
  pthread_detach(thread);
}

int main(int, char** arguments) {
  const Index* counts = take<Index>(3);
  Call call = {{}, {}, take<double>(counts[2]), {2, start_thread}};
  call.precision = strcmp(arguments[2], "bfloat16") ? Precision::float32 : Precision::bfloat16;
  for (Index i = 0; i < counts[0] + counts[1]; i++) {
    Buffer& x = i < counts[0] ? call.in[i] : call.out[i - counts[0]];
    const Index bytes = *take<Index>(1);
    x.is_bfloat16 = bytes == 2;
    x.rank = *take<Index>(1);
    x.shape = take<Index>(x.rank);
    x.data = i < counts[0] ? take<char>(bytes * x.size()) : malloc(4 * x.size());
  }
  find_kernel(arguments[1], strlen(arguments[1]))->run(call);
  for (Index i = 0; i < counts[1]; i++) fwrite(call.out[i].data, 4, call.out[i].size(), stdout);
}
