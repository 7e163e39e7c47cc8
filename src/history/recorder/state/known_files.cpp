#include "src/history/recorder/state/known_files.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace hkc::history {

KnownFile& KnownFiles::slot_for(uint64_t device, uint64_t inode) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  for (size_t index = (inode + device) * kGoldenRatio >> 32;; ++index) {
    KnownFile& slot = table()[index & (table().size() - 1)];
    if (slot.serial == 0 || (slot.inode == inode && slot.device == device)) return slot;
  }
}

bool KnownFiles::grow() {
  sys::MappedVector<KnownFile>& old = table();
  if (!tables_[1 - current_].resize(std::max<size_t>(64, old.size() * 2))) return false;
  current_ = 1 - current_;
  for (const KnownFile& file : old) {
    if (file.serial != 0) slot_for(file.device, file.inode) = file;
  }
  std::destroy_at(&old);
  std::construct_at(&old);
  return true;
}

KnownFile* KnownFiles::find(const struct stat& status) {
  if (table().empty()) return nullptr;
  KnownFile& slot = slot_for(status.st_dev, status.st_ino);
  return slot.serial != 0 ? &slot : nullptr;
}

KnownFile* KnownFiles::add(const struct stat& status, uint64_t name) {
  if (used_ * 4 >= table().size() * 3 && !grow()) return nullptr;
  KnownFile& slot = slot_for(status.st_dev, status.st_ino);
  if (slot.serial == 0) ++used_;
  slot = {.device = status.st_dev,
          .inode = status.st_ino,
          .name = name,
          .serial = ++last_serial_,
          .old_end = static_cast<uint64_t>(status.st_size)};
  return &slot;
}

KnownFiles::Extent* KnownFiles::extent_after(const KnownFile& file, uint64_t offset) const {
  return std::ranges::upper_bound(extents_, std::pair(file.serial, offset), {}, [](const Extent& extent) {
    return std::pair(extent.serial, extent.range.to);
  });
}

bool KnownFiles::is_of(const Extent* extent, const KnownFile& file) const {
  return extent != extents_.end() && extent->serial == file.serial;
}

ByteRange KnownFiles::saved_around(const KnownFile& file, uint64_t offset) const {
  const Extent* extent = extent_after(file, offset);
  return is_of(extent, file) && extent->range.from <= offset ? extent->range : ByteRange{};
}

ByteRange KnownFiles::first_unsaved(const KnownFile& file, ByteRange range) const {
  range.from = std::max(range.from, saved_around(file, range.from).to);
  range.to = std::min(range.to, file.old_end);
  if (const Extent* next = extent_after(file, range.from); is_of(next, file))
    range.to = std::min(range.to, next->range.from);
  return range;
}

void KnownFiles::note_saved(KnownFile& file, ByteRange range) {
  Extent* first = extent_after(file, range.from);
  Extent* last = first;
  if (is_of(last, file) && last->range.from == range.to) range.to = last++->range.to;
  if (first != extents_.begin() && first[-1].serial == file.serial && first[-1].range.to == range.from)
    range.from = (--first)->range.from;
  const size_t index = first - extents_.begin();
  extents_.erase_from(std::copy(last, extents_.end(), first));
  if (range.to >= file.old_end) {
    file.old_end = std::min(file.old_end, range.from);
  } else if (extents_.push_back({file.serial, range})) {
    std::rotate(extents_.begin() + index, extents_.end() - 1, extents_.end());
  }
}

}  // namespace hkc::history
