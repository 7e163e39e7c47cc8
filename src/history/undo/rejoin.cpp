#include "src/history/undo/rejoin.h"

#include <fcntl.h>

#include <algorithm>

#include "src/base/file.h"
#include "src/history/undo/authorship.h"

namespace hkc::history {
namespace {

std::string read_range(const Overlay& overlay, int base, Range range) {
  std::string bytes(range.to - range.from, '\0');
  overlay.read(base, range.from, bytes);
  return bytes;
}

// Whether `range` of the file holds what `old` has from `offset` on.
bool repeats_old(int file, Range range, const Overlay& old, uint64_t offset) {
  for (uint64_t at = range.from; at < range.to; at += kBlock, offset += kBlock) {
    const uint64_t length = std::min(kBlock, range.to - at);
    if (read_range({}, file, {at, at + length}) != read_range(old, -1, {offset, offset + length}))
      return false;
  }
  return true;
}

// A write during which its process died lies before the job's next run, if it was made. Empty if it was not.
Range find_last_write(const Inode& file, int fd, uint64_t from, std::string_view bytes) {
  constexpr uint64_t kReach = 1 << 20;
  uint64_t to = std::min(file.real_size(), from + bytes.size() + kReach);
  for (const OwnRun& run : file.usage.appended) {
    if (run.range.to > from) to = std::min(to, run.range.from);
  }
  const size_t at = read_range({}, fd, {from, std::max(from, to)}).find(bytes);
  return at == std::string::npos ? Range{} : Range{from + at, from + at + bytes.size()};
}

}  // namespace

Rejoined rejoin(Inode& file) {
  const Fd fd = open_file(file.source, O_RDONLY).value();
  Rejoined result{.may_hold_both = file.usage.may_be_stale};
  Range missing{file.usage.cut_to, file.wanted.size};
  uint64_t passed = missing.from;
  for (OwnRun run : own_runs(file, missing.from)) {
    Range& range = run.range;
    uint64_t length = std::min(range.to - range.from, missing.to - missing.from);
    if (length != 0 && run.was_in_flight) {
      range = find_last_write(file, fd.get(), std::max(range.from, passed),
                              read_range(file.overlay, -1, {missing.from, missing.from + length}));
      length = range.to - range.from;
    }
    if (!repeats_old(fd.get(), {range.from, range.from + length}, file.overlay, missing.from)) {
      result.may_hold_both = true;
      continue;
    }
    missing.from += length;
    range.from += length;
    passed = std::max(passed, range.from);
    if (range.from < range.to) result.ahead.push_back(run);
  }

  Overlay old = std::move(file.overlay);
  file.leave_as_it_is();
  file.is_rejoined = true;
  old.split_at(missing.from);
  for (const auto& [offset, piece] : old.pieces()) {
    if (offset < missing.from) continue;
    file.overlay.lay(file.wanted.size, piece);
    file.wanted.size += piece.length;
  }
  return result;
}

}  // namespace hkc::history
