#include "restore/image/large_files.h"

#include <fcntl.h>

#include "src/host/stopped/memory/mapped_file.h"

namespace hkc::restore {

Result<Fd> open_large_file(const SavedProcess& saved, const host::MappingRecord& mapping, PathMaps maps) {
  auto file = open_file(host::files::map_path(maps, saved.text(mapping.name)), O_RDONLY | O_NONBLOCK);
  if (file) return file;
  return file.error()
      .within("the program has a file mapped")
      .advise("if it has moved, say where with --map OLD=NEW");
}

Status check_large_files(const SavedProcess& saved, PathMaps maps) {
  for (const host::MappingRecord& mapping : saved.mappings) {
    if (mapping.kind != host::MappingKind::private_file) continue;
    const auto file = open_large_file(saved, mapping, maps);
    if (!file) return file.error();
    struct stat status = {};
    if (fstat(file->get(), &status) == 0 && host::identity_of(status) == mapping.identity) continue;
    if (host::hash_file_range(file->get(), mapping.offset, mapping.size) == mapping.contents) continue;
    return error("{}, which the program has mapped, has changed since the checkpoint",
                 host::files::map_path(maps, saved.text(mapping.name)))
        .advise("put the old file back, or point to a copy of it with --map OLD=NEW");
  }
  return {};
}

}  // namespace hkc::restore
