// An absolute path that is free of symbolic links, as the log needs it.
#pragma once

#include <array>
#include <climits>
#include <cstdint>
#include <string_view>

#include "src/history/recorder/lookup/at.h"

namespace hkc::history {

// The functions that return an int return 0 or an error number. An At's path must be readable memory.
class ResolvedPath {
 public:
  // For a deleted file it ends in " (deleted)", and for a pipe or the like it is not absolute.
  int of_descriptor(int fd);
  // The file that `at` leads to.
  int of_target(At at);
  // The name `at` itself, which may be a symbolic link, or not exist.
  int of_name(At at);
  // The name that open() makes with O_CREAT, which follows a symbolic link that leads nowhere.
  int of_new_file(At at);
  int assign(std::string_view folder, std::string_view name);

  // To be called when a folder may be renamed or deleted.
  void forget_folder() { last_folder_.size = 0; }

  const char* c_str() const { return text_.data(); }
  std::string_view view() const { return {text_.data(), size_}; }
  uint64_t hash() const;

 private:
  int append(std::string_view name);
  int of_folder(int folder, std::string_view path);
  int of_subfolder(At at);

  // Asking /proc is slow, so a burst of changes in one folder asks once.
  struct {
    std::array<char, PATH_MAX> text{};
    size_t size = 0;
    int64_t found_at = 0;
  } last_folder_;
  std::array<char, PATH_MAX> working_folder_{};
  std::array<char, PATH_MAX> text_{};
  size_t size_ = 0;
  std::array<char, 2 * PATH_MAX> link_{};
};

}  // namespace hkc::history
