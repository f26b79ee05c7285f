// For each position of a text, the latest earlier place at which the same last few tokens stood, in linear time.
//
// Each run of tokens gets a number, which is the place where it first ends. A run of n tokens is then a pair: the number
// of its first n - 1, and its last token. A hash table from such pairs to places finds the repeats of each length in turn.
#pragma once
#include "call.h"

struct Run {
  int32_t beginning, token;  // its key
  int32_t first, latest;     // where it has ended; -1 in an empty slot
};

// The slot of this run, or the empty one in which it belongs.
INLINE Run& find_run(Run* table, Index bits, int32_t beginning, int32_t token) {
  const uint64_t key = uint64_t(uint32_t(beginning)) << 32 | uint32_t(token);
  for (Index slot = key * 0x9E3779B97F4A7C15 >> (64 - bits);; slot = (slot + 1) % (1 << bits)) {
    Run& run = table[slot];
    if (run.first < 0 || (run.beginning == beginning && run.token == token)) return run;
  }
}

// in: ids (batch, longest + places), whose first few only complete the runs of the first places. options: longest.
// out: for each of the last few places, where its match ends and how long that is (batch, queries).
static void longest_match(const Call& call) {
  const Index size = call.in[0].width(), longest = call.options[0], queries = call.out[0].width();
  const Index bits = 65 - __builtin_clzll(size);  // so that the table is at most half full
  parallel_for(call.threads, call.in[0].shape[0], [&](Index row) {
    const int32_t* ids = call.in[0].ints() + row * size;
    int32_t *places = call.out[0].ints() + row * queries, *lengths = call.out[1].ints() + row * queries;
    auto* table = static_cast<Run*>(malloc(sizeof(Run) << bits));
    auto* numbers = static_cast<int32_t*>(calloc(size, sizeof(int32_t)));  // of the runs that are one token shorter
    if (!table || !numbers) abort();
    memset(places, 0, 4 * queries);
    memset(lengths, 0, 4 * queries);
    for (Index length = 1; length <= min(longest, size); length++) {
      memset(table, -1, sizeof(Run) << bits);
      int32_t beginning = length > 1 ? numbers[length - 2] : 0;
      for (int32_t end = length - 1; end < size; end++) {
        Run& run = find_run(table, bits, beginning, ids[end]);
        if (run.first < 0) run = {beginning, ids[end], end, -1};
        if (const Index query = end - (size - queries); query >= 0 && run.latest >= longest) {
          places[query] = run.latest - longest;
          lengths[query] = length;
        }
        run.latest = end;
        beginning = numbers[end];
        numbers[end] = run.first;
      }
    }
    free(table);
    free(numbers);
  });
}
