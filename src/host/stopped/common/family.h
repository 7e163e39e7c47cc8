// Finding the other processes of a job in /proc. All ids here are the kernel's own.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "src/sys/mapped_vector.h"
#include "src/sys/text.h"

namespace hkc::host {

// From /proc/PID/stat.
struct ProcessFacts {
  sys::FixedText<32> name;
  char state = 0;
  pid_t parent = 0;
  pid_t group = 0;
  pid_t session = 0;
  uint64_t threads = 0;
  uint64_t start_ticks = 0;
  int exit_signal = 0;
  int stop_signal = 0;  // If it is stopped. Once its parent has been told, it shows as SIGSTOP.

  // A main thread that has exited shows as a zombie too.
  bool has_ended() const { return (state == 'Z' || state == 'X') && threads <= 1; }
  bool is_stopped() const { return state == 'T'; }
};

// Nothing if the process is gone.
std::optional<ProcessFacts> facts_of(pid_t pid);

// Appends the children of `parent` that belong to the caller's job. That leaves out hkc's own clones, and
// children that the root had before the job began, as from `> >(tee log)`.
void list_job_children(pid_t parent, sys::MappedVector<pid_t>& children);
// Whether a process has the caller's JobMark, or is such a child.
bool is_of_this_job(pid_t pid);
// Appends every other process with the caller's JobMark, wherever it is in the tree of processes.
void list_marked_processes(sys::MappedVector<pid_t>& found);
// Whether the caller's job has any other process. For a single process it costs a system call for each
// process in sight.
bool has_family();

// Whether it has a handler for that signal.
bool catches_signal(pid_t pid, int number);
bool has_loaded_hkc(pid_t pid);
// For a restarted process, whose libhkc is nameless memory. It maps a page that is only writable, as a sign.
void show_that_hkc_is_loaded();
// Whether it is a helper that may come back as having exited: a request of `hkc`, or a program
// that `names` lists, with commas between them.
bool is_expendable(pid_t pid, const ProcessFacts& facts, std::string_view names);
// The start of its command line, with spaces between the arguments.
sys::FixedText<256> command_of(pid_t pid);

}  // namespace hkc::host
