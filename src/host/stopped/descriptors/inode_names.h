// Finding a name for the inode of an inotify watch.
#pragma once

#include <sys/stat.h>

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "src/host/stopped/descriptors/probe.h"

namespace hkc::host::files {

class InodeNames {
 public:
  struct Name {
    std::string path;
    bool is_link = false;    // The inode is the symbolic link's own.
    bool was_given = false;  // By this process, to libc.
  };

  // It tries the paths that the program has watched, and then the files that it has `open`. For a file that
  // was renamed, or watched without libc, it searches a limited number of folders around those.
  explicit InodeNames(std::span<const Probe> open);

  std::optional<Name> find(dev_t device, ino_t inode);

 private:
  void add(const std::string& path, bool was_given);
  bool search_one_folder();

  std::multimap<ino_t, std::pair<dev_t, Name>> known_;
  std::deque<std::string> folders_;
  std::set<std::pair<dev_t, ino_t>> searched_;
  size_t names_searched_ = 0;
};

}  // namespace hkc::host::files
