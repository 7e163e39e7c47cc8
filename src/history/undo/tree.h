// A view of the file system that can be changed without touching it. It starts as the real one, of which it
// reads only the parts that are asked for. Each name remembers where it really is, so the difference between
// the view and the disk is a list of things to do.
#pragma once

#include <sys/stat.h>

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "src/history/format/records.h"
#include "src/history/undo/contents.h"

namespace hkc::history {

// File times and the clock may differ by this much.
inline constexpr int64_t kClockTick = 10'000'000;

inline constexpr uint64_t kChangesContents = kWrites | kAppends | kMaps;

// A run of bytes that one of the job's processes appended.
struct OwnRun {
  Range range;
  uint64_t writer = 0;
  bool was_in_flight = false;
};

// The moment at which the job began to rewrite a file.
struct Rewrite {
  uint64_t size_found = 0;
  uint64_t own_bytes_before = 0;
  bool follows_appends = false;
};

// The file grew by more than the job is known to have appended, before the job rewrote it.
struct Surplus {
  uint64_t bytes = 0;
  int64_t since_ns = 0;
};

// What the logs say of the job's use of a file. It tells the job's changes from those of others.
struct Usage {
  uint64_t uses = 0;  // Use bits.
  bool overwritten = false;
  bool tallied = false;
  int64_t last_seen_write_ns = 0;   // Of a call that a hook saw to its end. 0 if there was none.
  bool may_have_rewritten = false;  // It has done more than open the file for writing.
  bool last_tally_is_idle = false;  // The one that the walk has just passed.
  int64_t seen_modified_ns =
      0;  // The latest time that a process found on it, and that no tally explains yet.
  bool seen_after_a_use = false;  // The job had used it before that time.
  bool seen_at_an_open = false;
  bool seen_after_making = false;  // The job had made and written it before that time.
  // Until when mappings and the setting of times could give it a new time, and until when it was open for
  // writing. INT64_MAX if that is not known.
  int64_t held_until_ns = 0;
  int64_t open_until_ns = 0;
  std::vector<int64_t> future_times;  // That the job gave it.
  std::vector<Surplus> surpluses;
  bool may_be_stale = false;
  bool is_anothers_link = false;  // The job made a symbolic link here, and this is not it.
  int64_t last_write_ns = 0;      // No change of the job's is later. INT64_MAX if that is not known.
  uint64_t written = 0;           // Bytes, other than by appending.
  std::vector<OwnRun> appended;
  std::vector<OwnRun> in_flight;  // Appends that were under way when their process died.
  uint64_t cut_to = UINT64_MAX;   // The smallest size to which a restart has cut it.
  bool cut_more_than_appends = false;
  std::optional<uint64_t> appending_from;  // Its size when the job turned from rewriting it to appending.
  std::optional<Rewrite> first_rewrite;
  int64_t last_append_ns = 0;
  int64_t last_rewrite_ns = 0;
  std::optional<FileState> last_seen;  // At its latest rename.
  std::string lost;                    // Why some change can't be undone.
};

// A file, folder or link, whatever its names.
struct Inode {
  std::string source;  // A real path that leads to it. Empty if it is not on the disk.
  struct stat real{};

  FileState wanted;
  bool sets_time = false;  // Its modification time goes back even if its contents don't change.
  Overlay overlay;
  std::string target;    // Of a symbolic link that is not on the disk.
  bool missing = false;  // The logs speak of it, but it is not there, and nothing says what it held.

  // What was cut off it comes back at its end (rejoin.h), so it is not byte for byte as at the checkpoint.
  bool is_rejoined = false;

  Usage usage;

  bool is_real() const { return !source.empty(); }
  uint64_t real_size() const { return static_cast<uint64_t>(real.st_size); }
  // Gives up all changes to it.
  void leave_as_it_is();
};

// A name in a folder.
struct Entry {
  Inode* inode = nullptr;
  std::string origin;     // Its real path. Empty if it has none.
  Entry* home = nullptr;  // The folder that really holds it.

  // Its place in the view, or its last one.
  Entry* parent = nullptr;
  std::string name;
  bool attached = true;
  bool doomed = false;  // The job made it, so it is taken off the disk.
  bool wanted = false;  // The logs have put it where it is, so it must not be missing.

  std::map<std::string, Entry*, std::less<>> children;  // Null stands for a name that is known to be free.

  // Its path in the view.
  std::string path() const;
  // Whether path() leads to it.
  bool is_reachable() const;
  bool has_moved() const { return parent != home || (home != nullptr && !origin.ends_with("/" + name)); }
  // A path that leads to its inode now, if that is on the disk.
  const std::string& real_path() const { return origin.empty() ? inode->source : origin; }
  bool is_folder() const { return S_ISDIR(inode->wanted.mode); }
};

FileState file_state(const struct stat& status);
// When the file was made. 0 if its file system does not say.
int64_t birth_of(const std::string& path);

// Paths are absolute. A folder that can't be read makes any of these fail().
class Tree {
 public:
  Tree();
  Tree(const Tree&) = delete;
  Tree& operator=(const Tree&) = delete;

  // Null if nothing has that name.
  Entry* find(std::string_view path);
  Entry* child(Entry& folder, std::string_view name);

  // A detached name for something that is not on the disk.
  Entry& make(const FileState& state);
  Entry& make_missing(const FileState& state);
  // One more name for a file.
  Entry& make_link(Inode& inode);

  // The name must be free. Folders on the way that are not there are added as missing.
  void attach(Entry& entry, std::string_view path);
  static void attach(Entry& entry, Entry& folder, const std::string& name);
  static void detach(Entry& entry);

  // All that have been read or made, folders before what was found in them.
  std::deque<Entry>& entries() { return entries_; }

 private:
  Entry* load(Entry& folder, std::string_view name);

  std::deque<Entry> entries_;
  std::deque<Inode> inodes_;
  std::map<std::pair<dev_t, ino_t>, Inode*> files_;  // So that hard links share their inode.
};

}  // namespace hkc::history
