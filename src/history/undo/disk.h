// Small changes to the disk, for undoing and for rolling an undo back. They fail by fail(), naming the file.
#pragma once

#include <set>
#include <string>

#include "src/base/file.h"
#include "src/history/format/records.h"

namespace hkc::history {

// Fails with "can't `doing` `path`" if `result` is negative.
void require(long result, std::string_view doing, const std::string& path);

bool exists(const std::string& path);
FileState state_at(const std::string& path);

// Never replaces what is at `to`.
void move_name(const std::string& from, const std::string& to);
// A folder, symbolic link or special file. A folder is for its owner alone until set_attributes().
void make_name(const std::string& path, uint32_t mode, const std::string& target);
std::string read_target(const std::string& link);
// A new file with the contents of `from`. It shares blocks and keeps holes where it can.
Fd copy_file(const std::string& from, const std::string& to);

// Only a file's owner may do these, and the contents matter more, so they never fail.
void set_time(const std::string& path, int64_t modified_ns);
void set_attributes(const std::string& path, const FileState& state);

// Opens a file that is to be cut or rewritten. Where the kernel allows it, other processes wait in open()
// until it is closed, so that none can append between a look at its size and the cut.
Fd open_exclusively(const std::string& path);

// Files and folders that have changed, and have yet to reach the disk.
class Unsynced {
 public:
  void add_contents(const std::string& path) { paths_.insert(path); }
  void add_name(const std::string& path);
  void sync();

 private:
  std::set<std::string> paths_;
};

}  // namespace hkc::history
