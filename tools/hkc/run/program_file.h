// What the file of a program says about how it will be loaded.
#pragma once

#include <string>

#include "src/ranks/libraries.h"

namespace hkc::cli {

// A script, or a file that can't be read, is not static and imports nothing.
struct ProgramFile {
  static ProgramFile read(const std::string& path);

  bool is_static = false;
  bool is_go = false;
  ranks::Imports imports;
};

}  // namespace hkc::cli
