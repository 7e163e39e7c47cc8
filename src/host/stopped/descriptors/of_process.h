// Descriptors that stand for a process: pidfds, and files under /proc/PID.
//
// Such a descriptor is tied to a process or thread that a restart makes late. So hkc-restart puts a stand-in
// at its number, and each process that holds it opens it again in a late step.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "src/base/file.h"
#include "src/host/stopped/descriptors/late_steps.h"
#include "src/host/stopped/descriptors/probe.h"

namespace hkc::host::files {

inline constexpr std::string_view kPidfdLink = "anon_inode:[pidfd]";

// Like a pidfd that had `flags`. Empty on a failure, with errno set.
Fd open_pidfd_of(pid_t id, int flags);

struct ProcessReference {
  enum class Standing {
    in_job,
    gone,             // It has ended, and has been waited for.
    outside,          // Or in another pid namespace.
    thread_of_other,  // Of another process of the job, which may make its threads after this one.
  };

  Standing standing = Standing::in_job;
  pid_t process = 0;
  pid_t thread = 0;  // In /proc/PID/task/TID.
  std::string rest;  // Of the path, after those.
};

// By its link in /proc.
bool stands_for_process(std::string_view link);
ProcessReference reference_of(const Probe& probe);
// Refuses what a restart can't open again.
Status check_reference(const Probe& probe, const ProcessReference& reference);

// For a late step: the kernel's id for one that the job has seen, or 0 if that has not come back.
pid_t restored_id(pid_t seen);

// A zombie that lasts as long as this object. What was opened of it then stands for a process that has gone.
class EndedProcess {
 public:
  // `status` is what wait() would give.
  explicit EndedProcess(int status = 0);
  EndedProcess(const EndedProcess&) = delete;
  EndedProcess& operator=(const EndedProcess&) = delete;
  ~EndedProcess();

  pid_t pid() const { return pid_; }

 private:
  pid_t pid_;
};

// To follow the late step that has opened `probe.fd` again.
void copy_late(const Probe& probe, LateSteps& late);

}  // namespace hkc::host::files
