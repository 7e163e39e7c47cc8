#include "src/history/recorder/kept_links.h"

#include <unistd.h>

namespace hkc::history {
namespace {

// Less than PATH_MAX, since stat() may be called on a very small stack.
constexpr size_t kLongestMark = 1024;

InnerPath mark_path(const struct stat& file, unsigned index) {
  return InnerPath("links/{}.{}", file.st_ino, index);
}

}  // namespace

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

void mark_kept_link(int folder, const struct stat& file, const InnerPath& kept) {
  unsigned index = 0;
  while (sys::call(SYS_faccessat, folder, mark_path(file, index).c_str(), F_OK) == 0) ++index;
  const InnerPath mark = mark_path(file, index);
  sys::call(SYS_mkdirat, folder, "links", 0700);
  sys::call(SYS_unlinkat, folder, mark.c_str(), 0);
  sys::call(SYS_symlinkat, InnerPath("../{}", kept.view()).c_str(), folder, mark.c_str());
}

nlink_t count_marked_links(std::string_view folder, const struct stat& file, nlink_t* all) {
  nlink_t count = 0;
  for (unsigned index = 0;; ++index) {
    const sys::FixedText<kLongestMark> mark("{}/{}", folder, mark_path(file, index).view());
    struct stat found = {};
    if (sys::call(SYS_lstat, mark.c_str(), &found) != 0 || !S_ISLNK(found.st_mode)) return count;
    if (sys::call(SYS_stat, mark.c_str(), &found) != 0 || found.st_ino != file.st_ino) continue;
    ++count;
    if (all != nullptr) *all = found.st_nlink;
  }
}

}  // namespace hkc::history
