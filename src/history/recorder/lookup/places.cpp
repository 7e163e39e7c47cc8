#include "src/history/recorder/lookup/places.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bitset>

#include "src/sys/syscall.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::history {
namespace {

// Removes the front of `path` up to a slash, and that slash too.
std::string_view take_name(std::string_view& path) {
  const std::string_view name = path.substr(0, path.find('/'));
  path.remove_prefix(std::min(name.size() + 1, path.size()));
  return name;
}

bool matches_name(std::string_view pattern, std::string_view name) {
  size_t at = 0;
  // After a mismatch, the last star takes one more character.
  size_t after_star = 0;
  size_t star_end = 0;
  for (size_t index = 0; index < name.size();) {
    if (at < pattern.size() && pattern[at] == '*') {
      after_star = ++at;
      star_end = index;
    } else if (at < pattern.size() && (pattern[at] == '?' || pattern[at] == name[index])) {
      ++at;
      ++index;
    } else if (after_star != 0) {
      at = after_star;
      index = ++star_end;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', at) == std::string_view::npos;
}

// Matches `pattern` with the names from `start` on. Returns where the match ends, or 0 if there is none.
size_t end_of_match(std::string_view pattern, std::string_view path, size_t start) {
  std::string_view rest = path.substr(start);
  while (!pattern.empty()) {
    if (rest.empty() || !matches_name(take_name(pattern), take_name(rest))) return 0;
  }
  return path.size() - rest.size();
}

enum class Maker : uint8_t { nobody, job, other };

// Where the file system has no birth times, all that exists is another's.
[[gnu::noinline]] Maker maker_of(std::string_view folder, const char* name, int64_t job_start_ns) {
  const sys::FixedText<1024> path("{}{}", folder, name);
  struct statx status = {};
  if (sys::call(SYS_statx, AT_FDCWD, path.c_str(), 0, STATX_BTIME | STATX_UID, &status) != 0)
    return sys::call(SYS_access, path.c_str(), F_OK) == 0 ? Maker::other : Maker::nobody;
  const bool is_new =
      job_start_ns != 0 && (status.stx_mask & STATX_BTIME) != 0 &&
      sys::to_nanoseconds({status.stx_btime.tv_sec, status.stx_btime.tv_nsec}) >= job_start_ns;
  return is_new && status.stx_uid == sys::call(SYS_geteuid) ? Maker::job : Maker::other;
}

// Whether the match of `path` from `start` to `end` meets the condition of its sign.
bool meets_condition(char sign, std::string_view path, size_t start, size_t end, int64_t job_start_ns) {
  const auto is_anothers = [&](size_t size, const char* name) {
    return maker_of(path.substr(0, size), name, job_start_ns) == Maker::other;
  };
  if (sign == '~') return job_start_ns == 0 || is_anothers(end, "");
  return sign != '=' || is_anothers(start, "pyvenv.cfg") || is_anothers(start, "conda-meta");
}

size_t end_of_deepest_match(char sign, std::string_view pattern, std::string_view path,
                            int64_t job_start_ns) {
  if (pattern.starts_with('/')) return end_of_match(pattern.substr(1), path, 1);
  for (size_t start = path.size(); start > 0; --start) {
    if (path[start - 1] != '/') continue;
    const size_t end = end_of_match(pattern, path, start);
    if (end != 0 && meets_condition(sign, path, start, end, job_start_ns)) return end;
  }
  return 0;
}

// The characters with which the names in `path` start, and the wildcards.
std::bitset<256> initials_of(std::string_view path) {
  std::bitset<256> initials;
  initials['*'] = initials['?'] = true;
  for (size_t at = 1; at < path.size(); ++at) {
    if (path[at - 1] == '/') initials[static_cast<uint8_t>(path[at])] = true;
  }
  return initials;
}

}  // namespace

void Places::assign(std::string_view lines) {
  if (lines.size() > text_.size()) lines = lines.substr(0, lines.rfind('\n', text_.size()));
  size_ = lines.copy(text_.data(), text_.size());
  job_start_ns_ = text().starts_with('@') ? static_cast<int64_t>(sys::to_number(text().substr(1))) : 0;
}

bool Places::leave_alone(std::string_view path) const {
  if (!path.starts_with('/')) return true;
  const std::bitset<256> initials = initials_of(path);
  size_t deepest = 1;
  bool left_alone = false;
  for (std::string_view lines = text(); !lines.empty();) {
    const std::string_view line = sys::take_line(lines);
    // Most patterns fail by their first letter.
    const size_t first = line.find_first_not_of('/', 1);
    if (line.size() < 2 || line[0] == '@' ||
        (first != std::string_view::npos && !initials[static_cast<uint8_t>(line[first])]))
      continue;
    if (const size_t end = end_of_deepest_match(line[0], line.substr(1), path, job_start_ns_);
        end >= deepest) {
      deepest = end;
      left_alone = line[0] != '-';
    }
  }
  return left_alone;
}

}  // namespace hkc::history
