// Starts and steers the recorder (recorder.h): for checkpoints, restarts, and a process's start-up.
//
// Nothing here allocates, throws or sets errno. A `folder` is the absolute path of a history.
#pragma once

#include <poll.h>
#include <sys/stat.h>

#include <cstdint>
#include <span>
#include <string_view>

#include "src/history/recorder/recorder.h"

namespace hkc::history {

struct Options {
  std::string_view places;  // As places.h describes them.
  uint64_t limit = 0;       // In bytes. 0: none.
};
// They are copied, and hold from the next epoch that this process begins.
void set_options(const Options& options) noexcept;
// As the options that are in force give it, which may be those of an earlier program of the job. Or else 0.
int64_t recorded_job_start_ns() noexcept;

// `ask` is called at most once in an epoch, when the history nears its limit or has lost something for want
// of room. It runs on one of the program's threads, perhaps in a signal handler, and must not wait.
void on_checkpoint_wanted(void (*ask)()) noexcept;
// Calls `ask` if other processes of the job have filled the history, and syncs what is left to sync. Call it
// now and then, on hkc's own thread.
void look_at_limit() noexcept;

// Call it in place of poll() where hkc's own thread sleeps, for at most a second. It shows a restart when the
// process died, so that later changes to its mapped files are known to be those of others.
void poll_as_sign_of_life(std::span<pollfd> fds, int64_t timeout_ns) noexcept;
// The same for a process that is about to end.
void note_exit() noexcept;

// At start-up. These return 0 or an error number.

// Begins epoch 0 of a new history, with the id 0. If there is an epoch already, it joins that.
int begin_at_start(std::string_view folder) noexcept;
// Records into another process's history, with its options. Gives ENOENT if that has no epoch.
int join(std::string_view folder) noexcept;
// The same for a child, given the value of its parent's environment_entry().
int join_parent(std::string_view value) noexcept;

// Ends the recording in this process until its next epoch. Others end theirs when they find that the folder
// has been deleted. Any thread may call it at any time.
void stop_recording() noexcept;

// Empty unless this process is recording. The text changes only while threads are stopped, and at start-up.
const char* current_folder() noexcept;
// "_HKC_HISTORY=VALUE", for children. It stays at one address, and its value is empty when the folder is.
const char* environment_entry() noexcept;
// The latest epoch, whoever began it. False if this process is not recording.
bool current_epoch(uint64_t& epoch) noexcept;

// At a checkpoint, with threads stopped, in this order.
//
// In a process tree, each process makes all of these calls itself, for its own descriptors and mappings. All
// must have stopped before the first begins the epoch, and none may go on until the last has. The root comes
// first, since it has the options. No process may be stopped between choosing a child's environment and exec.

// Gives up the recorder's shared mappings and tables. Call it before memory is listed. The image needs none
// that the recorder makes after that. If the checkpoint goes no further, nothing more need be done.
void prepare_for_snapshot() noexcept;

struct Begun {
  int error = 0;  // If it is set, the image has no history, and the last epoch goes on.
  uint64_t epoch = 0;
};
// Makes the folder if it is missing. Ranks that give the same `id` begin one epoch between them.
Begun begin_epoch(std::string_view folder, uint64_t id) noexcept;

// For each of the program's descriptors that is open for writing. All but regular files are ignored. A
// stream is the standard output or error that the launcher gave, which a job script may write as well.
void note_open_for_writing(int fd, bool is_stream = false) noexcept;
// For each shared mapping of a named file that is writable. Unless the image holds it, the range is copied.
void note_shared_mapping(const char* path, uint64_t offset, uint64_t length, bool in_image,
                         uint64_t address = 0) noexcept;
// Syncs those notes. After a restart it also records that the program runs again, so call it last.
void finish_notes() noexcept;

// In a restarted process, in place of begin_epoch(), and followed by the same notes. It goes on in the latest
// epoch of `folder`, or begins one if there is none or that takes much room. With an empty `folder` it
// records nothing. Every restart must call it, before anything in the process changes a file.
int resume_after_restart(std::string_view folder) noexcept;

// For what saves descriptors.

// Whether another process of the job may have run since the last epoch began, or since the start.
bool may_have_had_relatives() noexcept;
bool owns_descriptor(int fd) noexcept;
// Whether all of this file's hard links are the history's, so that to the program it is deleted.
bool keeps_link_to(const struct stat& file) noexcept;
// The file's count of links without the history's. `fd` is -1 if it was found by a name. `file` may have
// been given that count already.
nlink_t programs_link_count(const struct stat& file, int fd) noexcept;
// Whether changes to this absolute path may go unrecorded.
bool is_left_alone(std::string_view path) noexcept;

}  // namespace hkc::history
