#include "src/store/recovery/catalog.h"

#include <sys/stat.h>

#include "src/image/reader.h"

namespace hkc::store {

Result<Catalog::Entry> Catalog::describe(const std::string& path) {
  struct stat status{};
  const bool exists = stat(path.c_str(), &status) == 0;
  const Version version{status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
  if (const auto found = known_.find(path); exists && found != known_.end() && found->second.first == version)
    return found->second.second;
  known_.erase(path);
  const Result<image::Reader> reader = image::Reader::open(path, {.any_owner = true, .open_bases = false});
  if (!reader) return reader.error();
  const image::Manifest& manifest = reader->manifest();
  const Entry entry{checkpoint_of(manifest, reader->sequence()), manifest.start_folder,
                    manifest.image_folder};
  known_[path] = {version, entry};
  return entry;
}

}  // namespace hkc::store
