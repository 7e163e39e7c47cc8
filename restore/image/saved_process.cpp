#include "restore/image/saved_process.h"

#include <cstring>

#include "src/host/records/tree.h"
#include "src/sys/syscall.h"

namespace hkc::restore {
namespace {

using host::MappingRecord;

bool is_sound(const SavedProcess& saved) {
  const auto fits = [&](host::TextRecord text) {
    return uint64_t{text.offset} + text.size <= saved.texts.size();
  };
  uint64_t end = 0;
  for (const MappingRecord& mapping : saved.mappings) {
    const bool placed = mapping.start >= end && mapping.start < kAddressSpaceEnd && mapping.size != 0 &&
                        mapping.size <= kAddressSpaceEnd - mapping.start &&
                        (mapping.start | mapping.size) % sys::kPageSize == 0;
    if (!placed || mapping.kind > host::MappingKind::vdso || !fits(mapping.name)) return false;
    end = mapping.start + mapping.size;
  }
  return end != 0 && saved.record.pid > 0 && fits(saved.record.auxv) && fits(saved.record.program);
}

}  // namespace

Result<SavedProcess> SavedProcess::read(const image::Reader& reader, size_t member) {
  const auto blob = reader.blob(host::section_of_member(host::kProcessSection, member).view());
  if (!blob) return blob.error();
  const Error malformed = error("{}: its description of the process is malformed", reader.path());
  std::string_view bytes = *blob;
  SavedProcess saved;
  if (bytes.size() < sizeof saved.record) return malformed;
  std::memcpy(&saved.record, bytes.data(), sizeof saved.record);
  bytes.remove_prefix(sizeof saved.record);
  if (saved.record.version != host::kRecordsVersion) {
    return error("{}: it describes the process in version {}, which this hkc does not know", reader.path(),
                 saved.record.version)
        .advise("use the hkc-restart of hkc " + reader.manifest().version + " or later");
  }
  const size_t size = saved.record.mapping_count * sizeof(MappingRecord);
  if (size == 0 || size > bytes.size()) return malformed;
  saved.mappings.resize(saved.record.mapping_count);
  std::memcpy(saved.mappings.data(), bytes.data(), size);
  saved.texts = bytes.substr(size);
  if (!is_sound(saved)) return malformed;
  return saved;
}

}  // namespace hkc::restore
