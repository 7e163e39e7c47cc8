#include "tests/stopped/project/ordinary/ordinary.h"

#include <cstdlib>

namespace {

// It runs before main(), and so does not count.
const void* const at_start = std::malloc(1);

}  // namespace

int doubled(int number) { return 2 * number; }

int checked(int number) {
  if (number < 0) throw -number;
  return number;
}

void* allocated() { return std::malloc(1); }
