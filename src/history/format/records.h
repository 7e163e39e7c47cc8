// The file history as it lies on disk. Later releases must read it: see src/base/codec.h before changing
// anything.
//
// A run's history is a folder beside its images, with one numbered subfolder for each epoch. An epoch begins
// at a checkpoint. It holds what it takes to undo the changes that the job made until the next one began:
//
//   .UUID.history/lock         Whoever adds to a log, or undoes, holds a lock on this.
//   .UUID.history/N/log        Frames, in the order in which the changes began.
//   .UUID.history/N/kept/NAME  Files that were deleted or replaced, and reflinked copies.
//   .UUID.history/N/tally.ID   One process's Tally array. ID starts with the id of the machine's boot.
//
// A record is written before its change, so the last one of a thread may never have been carried out. Paths
// are absolute, free of symbolic links, and as they were at the time. A file or folder that was made in the
// same epoch needs no records for its contents.
//
// When room is short, kept/ is deleted, and its records stay. A log that can't be added to is emptied, so one
// that doesn't start with `began` has lost its changes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace hkc::history {

// Where an image stands in its history: its files are as they were when this epoch began.
struct Mark {
  std::string folder;  // Empty if the run has no history.
  uint64_t epoch = 0;
  uint64_t id = 0;  // The `number` of the epoch's first record. A history that was made anew has others.

  void fields(auto& io) { io(folder, epoch, id); }
};

enum class Action : uint8_t {
  // The first of each log. `number` is the checkpoint's time, which tells ranks that it is the same one.
  // For children, `other` and `length` are the recorder's places and limit. `before.size` is how long
  // the previous epoch's log was.
  began,
  // The last of a log whose next epoch has begun.
  sealed,
  // Nothing was at `path`. For a file that is made by opening it, `length` has Use bits, and `other` and
  // `number` name a tally as in `tallied`. For a hard link, `other` is the path of the file, if it has one.
  created,
  // What was at `path` had been made in this epoch, and is gone. It was a `before`.
  discarded,
  // `path` was a `before`. A file is now in kept/`other`; a symbolic link led to `other`; a folder was empty.
  // Later records may have a kept hard link as their `path`, if the file is still open.
  removed,
  // `path`, a `before`, is now at `other`, where nothing was, or something whose removal has its own record.
  renamed,
  exchanged,
  // The file was a `before`. This precedes a process's first change to it of each kind in `length`, a set
  // of Use bits. It may be repeated. With no bits, it follows the making of a symbolic link to `other`.
  // `number` is when the job looked at the file, or with kSetsTimes a time in the future that it gives it.
  touched,
  // The data was at offset `number`. With no data, `length` bytes there were a hole, or are at the same
  // offset of kept/`other`. It may cover more than was then written.
  overwritten,
  // Tally `number` of tally.`other` follows a process's writes to the file, from now on.
  tallied,
  // The change whose frame is at offset `number` of this log failed, or was rolled back. A restart may
  // mean the log that is `length` epochs earlier.
  cancelled,
  // Changes to `path` from here on can't be undone, for the reason in `other`. An empty path means all files.
  lost,
  // A restart has begun to go back to epoch `number`, and sets things aside in the folder `other`. It records
  // its own changes as the job does, but keeps old bytes in that folder, and gives their whole path in
  // `other`.
  undo_began,
  // It has finished, at the time `length`: the job's files are as when epoch `number` began. With kNoEpoch it
  // has left them as they were.
  undo_ended,
  // Follows undo_began. What that restart's image calls `path`, and all below it, is called `other` from here
  // on.
  moved,
  // The restarted program runs. Or a rank has joined an epoch that was begun on another machine.
  resumed,
  // A restart cuts `path`, a `before`, back to `number` bytes. The rest is in the file `other`. `length` is
  // kAppends if the job had only appended it.
  cut,
  // A restart deletes `path`, which is one more name of the file `other`.
  unlinked,
  // A restart has made all of its earlier steps. Of those up to the next such record, it may have made any.
  undo_phase,
  // Tally `number` of tally.`other` is a Hold on the file. `length` is kWrites if it is for descriptors, and
  // kMaps if it is for mappings and for setting times.
  held,
  // A program that libhkc can't enter is about to start.
  watched,
  // The job is about to change `path`, the HEAD or a ref of a git repository that is left alone.
  ref_changed,
};
constexpr Action last_value(Action) { return Action::ref_changed; }

inline constexpr uint64_t kNoEpoch = UINT64_MAX;

// What a process does with a file.
enum Use : uint16_t {
  kWrites = 1,  // It has the file open for writing without O_APPEND, or sets its size.
  kAppends = 2,
  kSetsAttributes = 4,
  kMaps = 8,     // Through a shared mapping, so the file changes at times that no tally shows.
  kStream = 16,  // It is the launcher's standard output or error. Writes to it are tallied in runs.
  kUndoes = 32,  // The process is a restart, which gives the file the size `number`. If it only appends,
  // `other` is a copy of those bytes.
  kSetsTimes = 64,  // With kSetsAttributes.
  // These two say something about one `touched`.
  kHeld =
      128,  // A Hold tells when this use has ended. Otherwise the file's time may be the job's at any time.
  kOpens = 256,  // The process is opening the file.
};

// What stat() said.
struct FileState {
  uint32_t mode = 0;  // With the type.
  uint64_t size = 0;
  int64_t modified_ns = 0;
  uint64_t inode = 0;

  void fields(auto& io) { io(mode, size, modified_ns, inode); }
};

// `Text` is a std::string_view for the recorder, which may not allocate.
template <class Text>
struct BasicRecord {
  Action action = Action::began;
  Text path;
  Text other;
  FileState before;
  uint64_t number = 0;
  uint64_t length = 0;
  uint32_t machine = 0;  // The writer's this_machine(), which the Log fills in.

  void fields(auto& io) { io(action, path, other, before, number, length, machine); }
};
using Record = BasicRecord<std::string>;
using RecordView = BasicRecord<std::string_view>;

// Tells the job's writes to a file from those of others. It lies in a shared mapping, so that a write needs
// no record. If the machine fails, it may be out of date.
struct Tally {
  int64_t last_write_ns = 0;  // By the real-time clock, once the call has returned. 0 if there was none.
  // For O_APPEND: a run of bytes that are all this process's, and the size of the write that is under way.
  // Where another writer comes in between, a new tally begins. If threads or processes race on one
  // descriptor, a run may be misplaced, but the runs' lengths still add up.
  uint64_t appended_from = 0;
  uint64_t appended_to = 0;
  uint64_t in_flight = 0;  // Any other change that is under way counts as 1.
  uint64_t inode = 0;      // 0 until the file has been made.
  uint64_t written = 0;    // The bytes of all writes that are in no run.
};

// Tells until when a process could change a file without a write that the hooks see: through a mapping or a
// descriptor, or by setting its time. It lies in a Tally's place.
struct Hold {
  int64_t released_ns = 0;  // When a keeper last went.
  uint64_t keepers = 0;     // Mappings, descriptors and calls under way.
  int64_t lease_ns = 0;  // If there are keepers, the process had died by this time. 0 if that is not known.
  uint64_t has_escaped = 0;  // A child has a keeper too, or the process has lost track of one.
  uint64_t unused[2] = {};

  // INT64_MAX if it is not known.
  int64_t end_ns() const {
    if (has_escaped != 0 || (keepers != 0 && lease_ns == 0)) return INT64_MAX;
    return keepers != 0 && lease_ns > released_ns ? lease_ns : released_ns;
  }
};
static_assert(sizeof(Hold) == sizeof(Tally));

}  // namespace hkc::history
