#include "src/history/undo/contents.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "src/base/file.h"
#include "src/sys/io.h"

namespace hkc::history {
namespace {

void read_piece(const Piece& piece, uint64_t skip, std::span<char> out) {
  if (piece.bytes != nullptr) {
    std::memcpy(out.data(), piece.bytes + skip, out.size());
  } else if (piece.is_hole()) {
    std::ranges::fill(out, 0);
  } else {
    read_padded(open_file(piece.file, O_RDONLY).value().get(), piece.offset_in_file + skip, out);
  }
}

// For a file that is padded with zeros.
uint64_t next_data(int fd, uint64_t offset) {
  if (fd < 0) return UINT64_MAX;
  const off_t data = lseek(fd, static_cast<off_t>(offset), SEEK_DATA);
  return data >= 0 ? data : errno == ENXIO ? UINT64_MAX : offset;
}

// How many bytes of a piece are in a hole, after the first `skip`.
uint64_t hole_in_piece(const Piece& piece, uint64_t skip) {
  if (piece.bytes != nullptr) return 0;
  const Fd file = piece.is_hole() ? Fd() : open_file(piece.file, O_RDONLY).value();
  const uint64_t start = piece.offset_in_file + skip;
  return std::min(next_data(file.get(), start) - start, piece.length - skip);
}

}  // namespace

void Overlay::split_at(uint64_t offset) {
  const auto after = pieces_.lower_bound(offset);
  if (after == pieces_.begin()) return;
  auto& [start, head] = *std::prev(after);
  const uint64_t kept = offset - start;
  if (head.length <= kept) return;
  Piece rest = head;
  rest.length -= kept;
  rest.offset_in_file += kept;
  if (rest.bytes != nullptr) rest.bytes += kept;
  head.length = kept;
  pieces_.emplace_hint(after, offset, std::move(rest));
}

void Overlay::lay(uint64_t offset, Piece piece) {
  if (piece.length == 0) return;
  const uint64_t end = offset + piece.length;
  split_at(offset);
  split_at(end);
  pieces_.erase(pieces_.lower_bound(offset), pieces_.lower_bound(end));
  pieces_.emplace(offset, std::move(piece));
}

void Overlay::clip(uint64_t size) {
  split_at(size);
  pieces_.erase(pieces_.lower_bound(size), pieces_.end());
}

bool Overlay::covers(Range range) const {
  for (const auto& [start, piece] : pieces_) {
    if (start <= range.from) range.from = std::max(range.from, start + piece.length);
  }
  return range.from >= range.to;
}

std::string Overlay::missing_file() const {
  for (const auto& [start, piece] : pieces_) {
    if (!piece.file.empty() && access(piece.file.c_str(), R_OK) != 0) return piece.file;
  }
  return "";
}

void Overlay::read(int base, uint64_t offset, std::span<char> out) const {
  read_padded(base, offset, out);
  const uint64_t end = offset + out.size();
  auto each = pieces_.upper_bound(offset);
  if (each != pieces_.begin()) --each;
  for (; each != pieces_.end() && each->first < end; ++each) {
    const auto& [start, piece] = *each;
    const uint64_t from = std::max(start, offset);
    const uint64_t to = std::min(start + piece.length, end);
    if (from < to) read_piece(piece, from - start, out.subspan(from - offset, to - from));
  }
}

uint64_t Overlay::end_of_hole(int base, Range range) const {
  const auto next = pieces_.upper_bound(range.from);
  if (next != pieces_.begin()) {
    const auto& [start, piece] = *std::prev(next);
    if (const uint64_t skip = range.from - start; skip < piece.length)
      return std::min(range.to, range.from + hole_in_piece(piece, skip));
  }
  return std::min({range.to, next_data(base, range.from), next == pieces_.end() ? UINT64_MAX : next->first});
}

std::vector<Range> Overlay::differences(int base, uint64_t size) const {
  std::vector<Range> found;
  std::string old_bytes;
  std::string new_bytes;
  for (const auto& [start, piece] : pieces_) {
    const uint64_t end = std::min(start + piece.length, size);
    for (uint64_t at = start; at < end; at += kBlock) {
      at = std::min(at + hole_in_piece(piece, at - start), next_data(base, at));
      if (at >= end) break;
      old_bytes.resize(std::min(kBlock, end - at));
      new_bytes.resize(old_bytes.size());
      read_piece(piece, at - start, old_bytes);
      read_padded(base, at, new_bytes);
      if (old_bytes == new_bytes) continue;
      if (found.empty() || found.back().to != at) found.push_back({at, at});
      found.back().to = at + old_bytes.size();
    }
  }
  return found;
}

void read_padded(int fd, uint64_t offset, std::span<char> out) {
  while (fd >= 0 && !out.empty()) {
    const ssize_t got = TEMP_FAILURE_RETRY(pread(fd, out.data(), out.size(), static_cast<off_t>(offset)));
    if (got < 0) fail(os_error("can't read"));
    if (got == 0) break;
    out = out.subspan(got);
    offset += got;
  }
  std::ranges::fill(out, 0);
}

void write_range(const Overlay& overlay, int base, Range range, Destination out) {
  std::string block;
  for (uint64_t at = range.from; at < range.to; at += kBlock, out.offset += kBlock) {
    const bool skips_zeros = out.offset >= out.zeros_from;
    if (skips_zeros) {
      const uint64_t hole = overlay.end_of_hole(base, {at, range.to}) - at;
      at += hole;
      out.offset += hole;
    }
    block.resize(std::min(kBlock, range.to - at));
    overlay.read(base, at, block);
    if (skips_zeros && sys::is_zero(block.data(), block.size())) continue;
    // The rest of the block may be a hole too.
    if (skips_zeros) block.resize(block.find_last_not_of('\0') + 1);
    if (const int code = sys::write_at(out.fd, block.data(), block.size(), out.offset))
      fail(with_os_error("can't write", code));
  }
}

bool is_copy_of_range(const std::string& file, const std::string& path, Range range) {
  const Result<Fd> base = open_file(path, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (!base || fstat(base->get(), &status) != 0 || static_cast<uint64_t>(status.st_size) < range.to)
    return false;
  Overlay copy;
  copy.lay(range.from, {.length = range.to - range.from, .file = file});
  return copy.missing_file().empty() && copy.differences(base->get(), range.to).empty();
}

}  // namespace hkc::history
