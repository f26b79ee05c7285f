// AMX's instructions in plain C++, as Intel's manual describes them, so that amx.h can be tested on a processor without them.
#include <stdlib.h>

#include "bfloat16.h"

constexpr bool HAS_AMX = true;
static thread_local float tile_registers[8][16][16];
static thread_local bool is_configured;

// Palette 1, with eight registers of 16 rows of 64 bytes, and zeros everywhere else.
static void configure_tiles(const void* config) {
  uint8_t expected[64] = {1};
  for (int t = 0; t < 8; t++) {
    expected[16 + 2 * t] = 64;
    expected[48 + t] = 16;
  }
  if (memcmp(config, expected, 64)) abort();
  is_configured = true;
}

static auto& tile_register(int t) {
  if (!is_configured) abort();
  return tile_registers[t];
}

static void multiply_tiles(int c, int a, int b) {
  for (int m = 0; m < 16; m++)
    for (int k = 0; k < 16; k++)
      for (int n = 0; n < 16; n++) {
        BFloat16 left[2], right[2];
        memcpy(left, &tile_register(a)[m][k], 4);
        memcpy(right, &tile_register(b)[k][n], 4);
        tile_register(c)[m][n] += float(left[0]) * float(right[0]) + float(left[1]) * float(right[1]);
      }
}

#define TILE_CONFIGURE(config) configure_tiles(config)
#define TILE_RELEASE() is_configured = false
#define TILE_ZERO(t) memset(tile_register(t), 0, 1024)
#define TILE_LOAD(t, from, stride) for (int r = 0; r < 16; r++) memcpy(tile_register(t)[r], (char*)(from) + r * (stride), 64)
#define TILE_STORE(t, to, stride) for (int r = 0; r < 16; r++) memcpy((char*)(to) + r * (stride), tile_register(t)[r], 64)
#define TILE_MULTIPLY(c, a, b) multiply_tiles(c, a, b)
