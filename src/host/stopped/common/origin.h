// Where a claimed signal comes from. The sender may be gone and reaped by the time that is asked, so a
// process of the job labels what it sends. Everything here is safe in a signal handler, and all pids are the
// kernel's.
#pragma once

#include <csignal>
#include <cstdint>

namespace hkc::host {

enum class Origin : uint8_t {
  outside,
  self,
  job,        // Another of the job's processes, or this one to its whole group.
  passed_on,  // From outside, by way of another process of the job. `si_pid` is that one.
  given,      // From outside, and hkc has no use for it.
};

Origin origin_of(const siginfo_t& info);
// The details with which to queue the signal so that origin_of() gives `origin`, whoever receives it and
// when.
siginfo_t labelled(const siginfo_t& info, Origin origin);
// What the program would have seen without hkc.
siginfo_t unlabelled(const siginfo_t& info);

// What kill() gives a receiver.
siginfo_t as_from_kill(int number, pid_t sender);
// Sends `info`, with a label, if `target` is a process of the job. Otherwise the caller sends it as usual,
// and a `target` that stands for many processes will know it for the job's.
bool send_within_job(pid_t target, const siginfo_t& info);

}  // namespace hkc::host
