// Compares a process's appends with the ranges of one file (table.h), and uses up those that they repeat.
// The caller holds the table's lock.
#pragma once

#include <string_view>

#include "src/history/repeats/table.h"

namespace hkc::history::repeats {

// How far one process has come.
struct Position {
  static constexpr uint64_t kNowhere = UINT64_MAX;

  uint64_t range = kNowhere;  // The one that it last repeated from.
  uint64_t open_line = 0;     // How many bytes of that it has left out since the last newline.
};

class Matcher {
 public:
  Matcher(Table& table, File& file, Position& position) : table_(table), file_(file), position_(position) {}

  // Returns how much of `data` repeats the ranges.
  uint64_t take(std::string_view data);
  // The process is about to append something else to `fd`.
  void diverge(int fd);
  bool is_used_up() const { return file_.first == file_.end; }

 private:
  std::span<Range> pending() const { return table_.ranges_of(file_); }
  Range* all_ranges() const { return pending().data() - file_.first; }
  Range* last_range() const;
  Range* own_next() const;
  std::string_view bytes_of(const Range& range) const;
  bool begins_alike(const Range& range, std::string_view data) const;

  Range* find(std::string_view data);
  Range* past_heading(Range& range, std::string_view data) const;
  bool take_last_write(std::string_view data);
  void give_up_last_write(uint64_t writer);
  void pass_messages(Range& range);
  void pass_empty_ranges();

  bool has_more_to_repeat() const;
  void begin_line_again(int fd) const;

  Table& table_;
  File& file_;
  Position& position_;
};

}  // namespace hkc::history::repeats
