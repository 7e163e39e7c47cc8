#include "src/history/undo/steps/aside.h"

#include <fcntl.h>
#include <unistd.h>

#include <climits>

#include "src/base/log.h"
#include "src/history/undo/paths.h"

namespace hkc::history {

void Aside::make_folders(const std::string& folder) {
  if (!made_.insert(folder).second || exists(folder)) return;
  make_folders(parent_of(folder));
  make_name(folder, S_IFDIR, "");
  unsynced_.add_name(folder);
}

std::string Aside::reserve(const std::string& path) {
  constexpr size_t kRoomForSerial = 16;
  const std::string folder = folder_ + (parent_of(path) == "/" ? "" : parent_of(path));
  make_folders(folder);
  const std::string name = name_of(path);
  for (int serial = 1;; ++serial) {
    const bool as_it_is = serial == 1 && name.size() <= NAME_MAX;
    std::string place = path_in(
        folder, as_it_is ? name : fmt::format("{}.{}", name.substr(0, NAME_MAX - kRoomForSerial), serial));
    if (exists(place) || !reserved_.insert(place).second) continue;
    unsynced_.add_name(place);
    return place;
  }
}

std::string Aside::keep_whole(const std::string& path) {
  std::string copy = reserve(path);
  copy_file(path, copy);
  set_attributes(copy, state_at(path));
  unsynced_.add_contents(copy);
  return copy;
}

std::string Aside::keep_tail(const Edit& edit) {
  const Range tail{edit.file().wanted.size, edit.file().real_size()};
  return keep_part(edit, ".tail", {tail}, tail.from);
}

std::string Aside::keep_added(const Edit& edit) {
  const Range added{edit.file().real_size(), edit.file().wanted.size};
  return keep_part(edit, ".added", {added}, added.from);
}

std::string Aside::keep_ranges(const Edit& edit, const std::vector<Range>& ranges) {
  constexpr uint64_t kLargestWhole = 1 << 30;
  if (edit.file().real_size() <= kLargestWhole) return keep_whole(edit.real_path());
  return keep_part(edit, ".changes", ranges, 0);
}

std::string Aside::keep_part(const Edit& edit, const char* extension, const std::vector<Range>& ranges,
                             uint64_t start) {
  std::string path = reserve(edit.real_path() + extension);
  const Fd source = open_file(edit.real_path(), O_RDONLY).value();
  const Fd copy = open_file(path, O_WRONLY | O_CREAT | O_EXCL).value();
  const Status written = attempt([&] {
    require(ftruncate(copy.get(), static_cast<off_t>(ranges.back().to - start)), "write", path);
    const Overlay none;
    const Overlay& overlay = start < edit.file().real_size() ? none : edit.file().overlay;
    for (const Range& range : ranges)
      write_range(overlay, source.get(), range, {copy.get(), range.from - start});
  });
  if (!written) {
    unlink(path.c_str());
    fail(written.error().within("can't keep what was written to " + printable(edit.real_path())));
  }
  unsynced_.add_contents(path);
  return path;
}

}  // namespace hkc::history
