// Reads files as they were at the snapshot, while the app runs on and changes them.
//
// The recorder puts old bytes into the epoch's log before the app may overwrite them. So a piece of a file
// that is read first, and then has the log's bytes laid over it, is what the file held when the epoch began.
// The log also tells where a file has gone that was renamed or deleted.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "src/base/file.h"
#include "src/history/format/records.h"

namespace hkc::host::files {

// A regular file, as it was while the threads were stopped.
struct SeenFile {
  std::string path;
  struct stat status{};
  bool in_place = false;  // The app's next write to it may be elsewhere than at its end.

  uint64_t size() const { return status.st_size; }
};

// Use it under run_aside(). With an empty mark it reads files as they are.
class Past {
 public:
  explicit Past(const history::Mark& mark);

  // Wherever the file is now. Empty if it can't be found.
  Fd open(const SeenFile& file);
  // Fills all of `piece`, or returns false.
  bool read(const SeenFile& file, int fd, uint64_t offset, std::span<char> piece);
  // Up to where the file held only zeros from `offset` on, as far as can be told without reading it.
  uint64_t end_of_hole(const SeenFile& file, int fd, uint64_t offset);
  // After reading: false if the file shows a change that the log does not explain, so that the reads may be
  // wrong.
  bool explains(const SeenFile& file, int fd);

  // Whether the log had old bytes of the file when it was last read.
  bool has_overwritten(const SeenFile& file) const { return overwritten_.contains(file.status.st_ino); }
  // Whether the job has changed the file at `path` since the snapshot, or moved it or a folder above it.
  bool has_changed(const SeenFile& file);

 private:
  // Old bytes that end at `end`. They are in the log, in a kept file, or else zeros.
  struct Extent {
    uint64_t end = 0;
    uint64_t in_log = 0;
    std::string kept;
  };
  using Extents = std::map<uint64_t, Extent>;  // By their start. They don't overlap.
  struct Move {
    std::string from;
    std::string to;
    bool exchanged = false;
  };

  void catch_up();
  void take(const history::RecordView& record, uint64_t data_offset, uint64_t data_bytes);
  static void add_where_missing(Extents& extents, uint64_t start, const Extent& extent);
  bool read_extent(const Extent& extent, uint64_t start, uint64_t offset, std::span<char> part) const;

  std::string kept_folder_;  // With a slash at its end.
  Fd log_;
  uint64_t log_read_ = 0;
  bool complete_ = false;                    // There is a log, and nothing has been lost.
  std::map<uint64_t, Extents> overwritten_;  // By inode.
  std::vector<Move> moves_;
  std::set<std::string, std::less<>> changed_paths_;
  std::set<uint64_t> changed_inodes_;
};

}  // namespace hkc::host::files
