#include "restore/image/large_files.h"

#include <fcntl.h>

#include <set>
#include <tuple>

#include "src/host/stopped/memory/mapped_file.h"

namespace hkc::restore {
namespace {

Status check_large_file(const SavedProcess& saved, const host::MappingRecord& mapping, PathMaps maps) {
  const auto file = open_large_file(saved, mapping, maps);
  if (!file) return file.error();
  struct stat status = {};
  if (fstat(file->get(), &status) == 0 && host::identity_of(status) == mapping.identity) return {};
  if (host::hash_file_range(file->get(), mapping.offset, mapping.size) == mapping.contents) return {};
  return error("{}, which the program has mapped, has changed since the checkpoint",
               host::files::map_path(maps, saved.text(mapping.name)))
      .advise("put the old file back, or point to a copy of it with --map OLD=NEW");
}

}  // namespace

Result<Fd> open_large_file(const SavedProcess& saved, const host::MappingRecord& mapping, PathMaps maps) {
  auto file = open_file(host::files::map_path(maps, saved.text(mapping.name)), O_RDONLY | O_NONBLOCK);
  if (file) return file;
  return file.error()
      .within("the program has a file mapped")
      .advise("if it has moved, say where with --map OLD=NEW");
}

Status check_large_files(std::span<const SavedProcess> processes, PathMaps maps) {
  // The processes of a job map the same libraries.
  std::set<std::tuple<std::string, uint64_t, uint64_t, Hash>> checked;
  for (const SavedProcess& saved : processes) {
    for (const host::MappingRecord& mapping : saved.mappings) {
      if (mapping.kind != host::MappingKind::private_file ||
          !checked.emplace(saved.text(mapping.name), mapping.offset, mapping.size, mapping.contents).second)
        continue;
      if (const Status same = check_large_file(saved, mapping, maps); !same) return same;
    }
  }
  return {};
}

}  // namespace hkc::restore
