// An image's process records, read and checked.
#pragma once

#include <string>
#include <vector>

#include "src/host/records/ipc.h"
#include "src/host/records/process.h"
#include "src/image/reader.h"

namespace hkc::restore {

// The end of the address space that a process has unless it asks for more.
inline constexpr uint64_t kAddressSpaceEnd = 0x7ffffffff000;

struct SavedProcess {
  static Result<SavedProcess> read(const image::Reader& reader, size_t member = 0);

  std::string text(host::TextRecord where) const { return texts.substr(where.offset, where.size); }
  // Whether it maps System V memory.
  bool is_segment(const host::MappingRecord& mapping) const {
    return mapping.kind == host::MappingKind::shared_file && host::is_segment_name(text(mapping.name));
  }

  host::ProcessRecord record;
  std::vector<host::MappingRecord> mappings;
  std::string texts;
};

}  // namespace hkc::restore
