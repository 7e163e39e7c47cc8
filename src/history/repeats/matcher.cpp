#include "src/history/repeats/matcher.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "src/history/recorder/recorder.h"
#include "src/sys/messages/launchers_stderr.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::history::repeats {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

bool is_surely_left(const Range& range) { return range.left() != 0 && range.in_flight == 0; }

bool has_at_start_of_line(std::string_view text, std::string_view data) {
  size_t at = text.find(data);
  while (at != kNotFound && at != 0 && text[at - 1] != '\n') at = text.find(data, at + 1);
  return at != kNotFound;
}

}  // namespace

uint64_t Matcher::take(std::string_view data) {
  uint64_t taken = 0;
  while (taken < data.size()) {
    Range* range = find(data.substr(taken));
    if (range == nullptr) break;
    const std::string_view same = data.substr(taken, range->left());
    const size_t newline = same.rfind('\n');
    if (range != last_range()) position_ = {.range = static_cast<uint64_t>(range - all_ranges())};
    position_.open_line =
        newline == kNotFound ? position_.open_line + same.size() : same.size() - newline - 1;
    range->from += same.size();
    taken += same.size();
    pass_messages(*range);
  }
  if (taken < data.size() && take_last_write(data.substr(taken))) taken = data.size();
  pass_empty_ranges();
  return taken;
}

void Matcher::diverge(int fd) {
  if (last_range() != nullptr) give_up_last_write(last_range()->writer);
  pass_empty_ranges();
  if (!has_more_to_repeat()) return;
  begin_line_again(fd);
  if (std::exchange(file_.has_diverged, 1) != 0) return;
  const sys::FixedText<PATH_MAX + 256> line(
      "hkc: warning: {} keeps what the job appended after its checkpoint, since others append to it too; "
      "the job now appends something else, so it may hold both\n",
      table_.at(file_.path));
  sys::write_message(line.view());
}

Range* Matcher::last_range() const {
  return position_.range == Position::kNowhere ? nullptr : all_ranges() + position_.range;
}

// The next range of the process that this one has turned out to be.
Range* Matcher::own_next() const {
  if (last_range() == nullptr) return nullptr;
  for (Range* range = last_range(); range < all_ranges() + file_.end; ++range) {
    if (range->writer == last_range()->writer && is_surely_left(*range)) return range;
  }
  return nullptr;
}

std::string_view Matcher::bytes_of(const Range& range) const {
  return {table_.at(range.copy_end - range.left()), range.left()};
}

bool Matcher::begins_alike(const Range& range, std::string_view data) const {
  return is_surely_left(range) && bytes_of(range).substr(0, data.size()) == data.substr(0, range.left());
}

Range* Matcher::find(std::string_view data) {
  if (Range* own = own_next(); own != nullptr && begins_alike(*own, data)) return own;
  for (Range& range : pending()) {
    if (range.in_flight == 0) pass_messages(range);
    if (begins_alike(range, data)) return &range;
  }
  return is_used_up() ? nullptr : past_heading(pending().front(), data);
}

// A program may write a heading only to an empty file, which this one no longer is.
Range* Matcher::past_heading(Range& range, std::string_view data) const {
  const size_t newline = range.from == 0 ? bytes_of(range).find('\n') : kNotFound;
  if (newline == kNotFound) return nullptr;
  Range rest = range;
  rest.from = newline + 1;
  if (!begins_alike(rest, data)) return nullptr;
  range = rest;
  return &range;
}

// Looks for the write during which a process died.
bool Matcher::take_last_write(std::string_view data) {
  for (const Range& range : pending()) {
    if (range.in_flight < data.size() || !has_at_start_of_line(bytes_of(range), data)) continue;
    give_up_last_write(range.writer);
    position_.open_line = 0;
    return true;
  }
  return false;
}

void Matcher::give_up_last_write(uint64_t writer) {
  for (Range& range : pending()) {
    if (range.in_flight != 0 && range.writer == writer) range.from = range.to;
  }
}

// hkc's own lines on standard error are not repeated.
void Matcher::pass_messages(Range& range) {
  while (bytes_of(range).starts_with("hkc: ") && bytes_of(range).find('\n') != kNotFound) {
    range.from += bytes_of(range).find('\n') + 1;
    if (&range == last_range()) position_.open_line = 0;
  }
}

void Matcher::pass_empty_ranges() {
  while (!is_used_up() && pending().front().left() == 0) ++file_.first;
}

// What is left may all belong to a rank that wrote beside this one, and has yet to catch up. A writer that
// only came afterwards is rather this process itself, in a later life.
bool Matcher::has_more_to_repeat() const {
  const std::span<Range> left = pending();
  const auto last = std::find_if(left.rbegin(), left.rend(), is_surely_left);
  if (last == left.rend()) return false;
  if (last_range() == nullptr || own_next() != nullptr) return true;
  Range* const first = all_ranges() + (&file_ == table_.files().data() ? 0 : (&file_ - 1)->end);
  return std::none_of(first, last_range(), [&](const Range& range) { return range.writer == last->writer; });
}

// The start of a line of text may have been left out before its end proved to differ.
void Matcher::begin_line_again(int fd) const {
  if (position_.open_line == 0) return;
  const std::string_view start(bytes_of(*last_range()).data() - position_.open_line, position_.open_line);
  if (start.find('\0') != kNotFound) return;
  begin({.kind = Change::Kind::write, .fd = fd, .length = start.size()});
  end(std::max(sys::call(SYS_write, fd, start.data(), start.size()), -1L));
}

}  // namespace hkc::history::repeats
