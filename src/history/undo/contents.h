// What a file will hold: the bytes that it has now, with older ones laid over them.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hkc::history {

struct Range {
  uint64_t from = 0;
  uint64_t to = 0;
};

// Bytes in memory, or in a file, or else a hole.
struct Piece {
  uint64_t length = 0;
  const char* bytes = nullptr;
  std::string file;
  uint64_t offset_in_file = 0;

  bool is_hole() const { return bytes == nullptr && file.empty(); }
};

// The functions that read fail by fail().
class Overlay {
 public:
  // It hides any pieces that were there.
  void lay(uint64_t offset, Piece piece);
  // Drops all from `size` on.
  void clip(uint64_t size);
  // Afterwards no piece reaches across `offset`.
  void split_at(uint64_t offset);

  bool empty() const { return pieces_.empty(); }
  const std::map<uint64_t, Piece>& pieces() const { return pieces_; }
  bool covers(Range range) const;
  // The first file that a piece needs and that is gone, or "".
  std::string missing_file() const;

  // Fills `out` from `offset`, with the bytes of `base` where there is no piece. `base` may be -1.
  void read(int base, uint64_t offset, std::span<char> out) const;
  // How far into `range` read() is known to give only zeros, without reading.
  uint64_t end_of_hole(int base, Range range) const;
  // The blocks below `size` in which the pieces differ from `base`.
  std::vector<Range> differences(int base, uint64_t size) const;

 private:
  std::map<uint64_t, Piece> pieces_;  // By offset. They don't overlap.
};

// How much is read or written at a time.
inline constexpr uint64_t kBlock = 256 << 10;

// What lies beyond the file's end reads as zeros.
void read_padded(int fd, uint64_t offset, std::span<char> out);

struct Destination {
  int fd = -1;
  uint64_t offset = 0;
  uint64_t zeros_from = 0;  // The file holds only zeros from here on, so none need be written.
};
// Copies `range` of `base`, as it is under `overlay`.
void write_range(const Overlay& overlay, int base, Range range, Destination out);

// Whether `file` holds exactly what `path` has in `range`.
bool is_copy_of_range(const std::string& file, const std::string& path, Range range);

}  // namespace hkc::history
