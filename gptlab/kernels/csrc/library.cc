// The library has two doors: one for programs that XLA has compiled, and one for NumPy arrays.
#include "numpy.h"
#include "xla.h"
