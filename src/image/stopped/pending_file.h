// A file that nobody can mistake for an image until it is whole and synced.
#pragma once

#include <array>
#include <climits>
#include <string>

#include "src/base/error.h"
#include "src/base/file.h"

namespace hkc::image {

using FileName = std::array<char, NAME_MAX + 1>;

// It holds no heap memory. open() is ordinary code, in ../open_pending_file.cpp.
class PendingFile {
 public:
  PendingFile() = default;
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile() { discard(); }

  // The file has no name where the file system allows that, and otherwise a hidden one. Hidden files that a
  // killed writer left in `folder` are removed.
  Status open(const std::string& folder);

  // Names the file and syncs the folder. Returns 0 or an errno: EEXIST if the name is taken.
  int publish(const char* name) noexcept;
  void discard() noexcept;

  int fd() const { return file_.get(); }
  int folder_fd() const { return folder_.get(); }

 private:
  Status open_hidden(const std::string& folder);
  int link_as(const char* name) noexcept;

  Fd folder_;
  Fd file_;
  FileName hidden_name_{};
};

}  // namespace hkc::image
