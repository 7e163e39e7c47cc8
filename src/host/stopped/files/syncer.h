// Puts what the app has written on the disk. An image must not outlive, in a crash, output that it takes for
// written.
#pragma once

#include <sys/stat.h>

#include <set>
#include <string>

namespace hkc::host::files {

// Use it under run_aside(). It syncs the first few files one by one, and after that whole file systems, which
// is far quicker for many.
class Syncer {
 public:
  // An open file and its name, which is in `folder`.
  void sync_file(int fd, const struct stat& status, const std::string& folder);
  // The names in a folder, unless they have not changed since an earlier checkpoint synced them.
  void sync_folder(const std::string& path);
  // For writes to unknown files: the file systems of the working directory, and of all that was named above.
  void sync_file_systems();

  // The first errno with which something failed to reach its disk, or 0.
  int error() const { return error_; }

 private:
  void sync(int fd, const struct stat& status, bool whole);

  std::set<std::string> folders_;
  std::set<dev_t> whole_devices_;
  unsigned singly_ = 0;
  int error_ = 0;
};

}  // namespace hkc::host::files
