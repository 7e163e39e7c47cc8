#include "src/host/stopped/files/past.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "src/history/format/frames.h"
#include "src/history/format/layout.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/files/contents.h"
#include "src/sys/io.h"
#include "src/sys/time.h"

namespace hkc::host::files {
namespace {

using history::Action;

Fd open_if_same(const std::string& path, const struct stat& status) {
  Fd fd = names_inode(path, status) ? open_aside(path.c_str()) : Fd();
  struct stat opened{};
  return fd && fstat(fd.get(), &opened) == 0 && same_inode(opened, status) ? std::move(fd) : Fd();
}

// The first offset from `offset` on that lies in no hole, or else the file's size if that is larger.
uint64_t end_of_hole_in(int fd, uint64_t offset) {
  long end = sys::call(SYS_lseek, fd, offset, SEEK_DATA);
  if (end == -ENXIO) end = sys::call(SYS_lseek, fd, 0, SEEK_END);
  return end < 0 ? offset : std::max<uint64_t>(end, offset);
}

}  // namespace

Past::Past(const history::Mark& mark) {
  if (mark.folder.empty()) return;
  kept_folder_ = compose("{}/{}", mark.folder, history::kept_path(mark.epoch).view());
  log_ = open_aside(compose("{}/{}", mark.folder, history::log_path(mark.epoch).view()).c_str());
  complete_ = static_cast<bool>(log_);
}

// A frame that is not all there yet is left for the next time. Its change has not begun.
void Past::catch_up() {
  struct stat status{};
  if (!log_ || fstat(log_.get(), &status) != 0) return;
  const auto size = static_cast<uint64_t>(status.st_size);
  if (size < log_read_) complete_ = false;
  std::array<char, 3 * PATH_MAX> bytes;
  for (history::FrameHeader header; log_read_ + sizeof header <= size;) {
    if (sys::read_at(log_.get(), &header, sizeof header, log_read_) != 0) return;
    const uint64_t data = log_read_ + sizeof header + header.record_bytes;
    const uint64_t next = data + header.data_bytes + sizeof(history::FrameEnd);
    if (next > size || header.record_bytes > bytes.size() ||
        sys::read_at(log_.get(), bytes.data(), header.record_bytes, log_read_ + sizeof header) != 0)
      return;
    const auto record = history::view_record({bytes.data(), header.record_bytes});
    if (!record) return;
    take(*record, data, header.data_bytes);
    log_read_ = next;
  }
}

void Past::take(const history::RecordView& record, uint64_t data_offset, uint64_t data_bytes) {
  const auto kept = [&] { return compose("{}{}", kept_folder_, record.other); };
  switch (record.action) {
    case Action::overwritten: {
      Extent extent{record.number + (data_bytes != 0 ? data_bytes : record.length)};
      if (data_bytes != 0) extent.in_log = data_offset;
      if (data_bytes == 0 && !record.other.empty()) extent.kept = kept();
      return add_where_missing(overwritten_[record.before.inode], record.number, extent);
    }
    case Action::removed:
      if (S_ISREG(record.before.mode)) moves_.push_back({std::string(record.path), kept()});
      break;
    case Action::renamed:
    case Action::exchanged:
      moves_.push_back(
          {std::string(record.path), std::string(record.other), record.action == Action::exchanged});
      changed_paths_.emplace(record.other);
      break;
    case Action::touched: changed_inodes_.insert(record.before.inode); break;
    case Action::lost: complete_ = false; break;
    case Action::created: break;
    default: return;
  }
  if (!changed_paths_.contains(record.path)) changed_paths_.emplace(record.path);
}

// The oldest record of a byte is the one that counts.
void Past::add_where_missing(Extents& extents, uint64_t start, const Extent& extent) {
  auto next = extents.upper_bound(start);
  uint64_t at = next == extents.begin() ? start : std::max(start, std::prev(next)->second.end);
  while (at < extent.end) {
    const uint64_t gap_end = next == extents.end() ? extent.end : std::min(extent.end, next->first);
    if (at < gap_end) {
      const uint64_t in_log = extent.in_log == 0 ? 0 : extent.in_log + (at - start);
      extents.emplace_hint(next, at, Extent{gap_end, in_log, extent.kept});
    }
    if (next == extents.end()) return;
    at = (next++)->second.end;
  }
}

Fd Past::open(const SeenFile& file) {
  // The app may move it again between our look at the log and our open.
  constexpr int kTries = 8;
  if (Fd fd = open_if_same(file.path, file.status)) return fd;
  // A recorded move may have failed, so the file may be at any of the places that it has been.
  std::vector<std::string> places{file.path};
  const auto follow = [&](const std::string& from, const std::string& to, size_t count) {
    for (size_t index = 0; index < count; ++index) {
      if (!lies_in(places[index], from)) continue;
      std::string place = to + places[index].substr(from.size());
      if (std::ranges::count(places, place) == 0) places.push_back(std::move(place));
    }
  };
  size_t followed = 0;
  for (int tries = 0; log_ && tries < kTries; ++tries) {
    catch_up();
    for (; followed < moves_.size(); ++followed) {
      const Move& move = moves_[followed];
      const size_t count = places.size();
      follow(move.from, move.to, count);
      if (move.exchanged) follow(move.to, move.from, count);
    }
    for (const std::string& place : places) {
      if (Fd fd = open_if_same(place, file.status)) return fd;
    }
    if (places.size() == 1) break;
  }
  return {};
}

bool Past::read_extent(const Extent& extent, uint64_t start, uint64_t offset, std::span<char> part) const {
  if (extent.in_log != 0)
    return sys::read_at(log_.get(), part.data(), part.size(), extent.in_log + (offset - start)) == 0;
  if (!extent.kept.empty())
    return sys::read_at(open_aside(extent.kept.c_str()).get(), part.data(), part.size(), offset) == 0;
  std::ranges::fill(part, '\0');
  return true;
}

bool Past::read(const SeenFile& file, int fd, uint64_t offset, std::span<char> piece) {
  const uint64_t end = offset + piece.size();
  uint64_t filled = offset + read_up_to(fd, piece.data(), piece.size(), offset);
  catch_up();
  const auto found = overwritten_.find(file.status.st_ino);
  if (found == overwritten_.end()) return filled == end;
  const Extents& extents = found->second;
  auto next = extents.upper_bound(offset);
  if (next != extents.begin()) --next;
  for (; next != extents.end() && next->first < end; ++next) {
    const uint64_t from = std::max(offset, next->first);
    const uint64_t to = std::min(end, next->second.end);
    if (from >= to) continue;
    if (!read_extent(next->second, next->first, from, piece.subspan(from - offset, to - from))) return false;
    if (from <= filled) filled = std::max(filled, to);
  }
  return filled == end;
}

uint64_t Past::end_of_hole(const SeenFile& file, int fd, uint64_t offset) {
  const uint64_t end = std::min(end_of_hole_in(fd, offset), file.size());
  catch_up();
  const auto found = overwritten_.find(file.status.st_ino);
  if (found == overwritten_.end()) return end;
  const Extents& extents = found->second;
  const auto next = extents.upper_bound(offset);
  if (next == extents.begin() || std::prev(next)->second.end <= offset)
    return next == extents.end() ? end : std::min(end, next->first);
  const Extent& extent = std::prev(next)->second;
  if (extent.kept.empty()) return offset;
  return std::min({end_of_hole_in(open_aside(extent.kept.c_str()).get(), offset), extent.end, file.size()});
}

bool Past::explains(const SeenFile& file, int fd) {
  struct stat now{};
  if (fstat(fd, &now) != 0) return false;
  catch_up();
  if (has_overwritten(file)) return complete_;
  if (now.st_size > file.status.st_size) return complete_ || !file.in_place;
  return now.st_size == file.status.st_size &&
         sys::to_nanoseconds(now.st_mtim) == sys::to_nanoseconds(file.status.st_mtim);
}

bool Past::has_changed(const SeenFile& file) {
  catch_up();
  if (changed_inodes_.contains(file.status.st_ino)) return true;
  for (std::string_view path = file.path; !path.empty(); path = path.substr(0, path.rfind('/'))) {
    if (changed_paths_.contains(path)) return true;
  }
  return false;
}

}  // namespace hkc::host::files
