#include "src/history/recorder/lookup/places.h"

#include <unistd.h>

#include <bitset>

#include "src/sys/syscall.h"
#include "src/sys/text.h"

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

[[gnu::noinline]] bool is_environment(std::string_view folder) {
  const auto has = [&](const char* name) {
    return sys::call(SYS_access, sys::FixedText<1024>("{}{}", folder, name).c_str(), F_OK) == 0;
  };
  return has("pyvenv.cfg") || has("conda-meta");
}

size_t end_of_deepest_match(char sign, std::string_view pattern, std::string_view path) {
  if (pattern.starts_with('/')) return end_of_match(pattern.substr(1), path, 1);
  for (size_t start = path.size(); start > 0; --start) {
    if (path[start - 1] != '/') continue;
    const size_t end = end_of_match(pattern, path, start);
    if (end != 0 && (sign != '=' || is_environment(path.substr(0, start)))) return end;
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
    if (line.size() < 2 || (first != std::string_view::npos && !initials[static_cast<uint8_t>(line[first])]))
      continue;
    if (const size_t end = end_of_deepest_match(line[0], line.substr(1), path); end >= deepest) {
      deepest = end;
      left_alone = line[0] != '-';
    }
  }
  return left_alone;
}

}  // namespace hkc::history
