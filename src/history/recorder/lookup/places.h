// Which files the history leaves alone.
//
// The places are lines of text, each a sign and a pattern. A pattern is one or more names with slashes
// between them, in which `*` and `?` stand for any characters and any one. With a slash in front it starts at
// the root, and otherwise in any folder. It covers what it matches, and everything below that.
//
//   +PATTERN  is left alone.
//   ~PATTERN  is left alone, unless the job has made what it matches.
//   =PATTERN  is left alone if it lies at the top of a Python or conda environment that the job has not made.
//   -PATTERN  is recorded.
//   @NUMBER   comes first, and says when the job began. The job counts as the maker of what this user has
//   made
//             since, and of what is not there yet. Without this line, it has made nothing.
//
// The match that ends deepest in a path decides, and among equals the last one. So with "+/usr" and
// "-/usr/src", the file /usr/src/a is recorded, and with "+.git" as well, /usr/src/.git/index is not.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace hkc::history {

// Whether shm_open() could have made this file. An image holds those that are in use.
inline bool may_be_shared_memory(std::string_view path) {
  constexpr std::string_view kFolder = "/dev/shm/";
  return path.starts_with(kFolder) && path.find('/', kFolder.size()) == std::string_view::npos;
}

class Places {
 public:
  // Whole lines that don't fit are dropped.
  static constexpr size_t kMostBytes = 12000;

  void assign(std::string_view lines);
  std::string_view text() const { return {text_.data(), size_}; }
  bool leave_alone(std::string_view path) const;
  // 0 if no line says.
  int64_t job_start_ns() const { return job_start_ns_; }

 private:
  std::array<char, kMostBytes> text_{};
  size_t size_ = 0;
  int64_t job_start_ns_ = 0;
};

}  // namespace hkc::history
