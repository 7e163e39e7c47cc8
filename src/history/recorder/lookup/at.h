#pragma once

#include <fcntl.h>

namespace hkc::history {

// A path as the *at() calls take it.
struct At {
  int folder = AT_FDCWD;
  const char* path = nullptr;
};

}  // namespace hkc::history
