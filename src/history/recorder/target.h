// The existing file that a change is about to alter: how to find it, touch it, and save its old bytes.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string_view>

#include "src/history/recorder/change.h"
#include "src/history/recorder/session.h"
#include "src/history/recorder/state/descriptors.h"
#include "src/history/recorder/state/known_files.h"

namespace hkc::history {

// Its path is in the Workspace.
class Target {
 public:
  explicit Target(Session& session) : session_(session) {}

  // Finds the file at `fd` or else `at`, and locks the log. False if its changes are not recorded, or the
  // program's call is bound to fail. Files other than regular ones count only with `sets_attributes`.
  bool find(int fd, At at, bool follows_link = true, bool sets_attributes = false);
  // Makes find() pass over what may have come from shm_open(), unless the program has used it as a file.
  // Writing to one that was open when the epoch began is such a use.
  enum class Occasion : uint8_t { none, epoch_begins, write, other };
  void pass_over_shared_memory(Occasion occasion) { shared_memory_occasion_ = occasion; }
  // In place of find(), for a descriptor that has been through it in this generation. It takes no lock, and
  // only facts(), has_saved() and file() may follow.
  bool recall(int fd);

  // Adds the `touched` and the `tallied` that the file lacks for these Use bits.
  // `remarks` are kHeld and kOpens.
  bool touch(uint8_t uses, uint16_t remarks = 0);
  // Records that the program gives the file this time, which has not come yet.
  void note_future_time(int64_t time_ns);
  // This process's hold of the kind kWrites or kMaps. Null if it can't have one.
  Hold* hold(Use kind);
  // Saves what has yet to be saved of these bytes. For a write, it may take more, to be ahead of the next.
  void save(ByteRange range);
  void save_for_write(ByteRange range);
  bool has_saved(ByteRange range) const { return Session::files().first_unsaved(*file_, range).empty(); }
  // Starts a tally with this run of bytes.
  bool start_tally(ByteRange run);

  KnownFile& file() const { return *file_; }
  const struct stat& status() const { return status_; }
  // For the descriptor cache, after a write at `offset`.
  descriptors::Facts facts(uint64_t offset) const;

 private:
  std::string_view path() const { return Session::work().path.view(); }
  bool find_path(At at, bool follows_link, bool sets_attributes);
  bool passes_as_shared_memory();
  bool find_kept_path();
  bool find_name_beside();
  void change_manner();
  bool was_written_by_another() const;
  ByteRange widened(ByteRange range) const;
  bool save_in_frame(ByteRange range);
  bool save_in_file(ByteRange range);
  template <class Work>
  int read_aside(const Work& work) const;

  Session& session_;
  int fd_ = -1;
  struct stat status_ = {};
  int64_t looked_ns_ = 0;  // Just before `status_` was read.
  Occasion shared_memory_occasion_ = Occasion::none;
  bool is_deleted_ = false;
  KnownFile* file_ = nullptr;
};

// Whether a change to `path`, which was to be resolved with this result, is recorded. If the path can't be
// known, and yet the change may succeed, the history is given up. A change to a git ref that is left alone is
// noted.
bool is_recorded(Session& session, const ResolvedPath& path, int error, const char* as_given);

}  // namespace hkc::history
