// Reads programs, libraries, objects and archives for the host, through libelf. fatbin/cubin.h reads cubins.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "src/base/error.h"

namespace hkc::ptx {

struct DataSection {
  std::string name;
  std::string_view bytes;  // A view of the file.
};

struct HostObject {
  bool linked = false;  // A program or a shared library, rather than an object that awaits the linker.
  std::vector<DataSection> sections;
};

bool is_archive(std::string_view bytes);

// The one object that an ELF file is, or those in an archive.
Result<std::vector<HostObject>> read_host_objects(std::string_view file);

}  // namespace hkc::ptx
