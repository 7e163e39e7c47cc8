#include "src/history/recorder/kept_links.h"

namespace hkc::history {

sys::FixedText<48> new_kept_name(const struct stat& file) {
  return sys::FixedText<48>("{}.{}", file.st_ino, unique_name().view());
}

KeptLinks find_kept_links(int folder, const struct stat& file) {
  const sys::FixedText<24> prefix("{}.", file.st_ino);
  KeptLinks links;
  uint64_t latest_epoch = 0;
  for_each_epoch(folder, [&](uint64_t epoch) {
    for_each_entry(folder, kept_path(epoch).c_str(), [&](int parent, std::string_view name) {
      struct stat kept = {};
      if (!name.starts_with(prefix.view()) ||
          sys::call(SYS_newfstatat, parent, name.data(), &kept, AT_SYMLINK_NOFOLLOW) != 0 ||
          kept.st_ino != file.st_ino || kept.st_dev != file.st_dev)
        return;
      ++links.count;
      if (epoch < latest_epoch) return;
      latest_epoch = epoch;
      links.latest = kept_path(epoch, name);
    });
  });
  return links;
}

}  // namespace hkc::history
