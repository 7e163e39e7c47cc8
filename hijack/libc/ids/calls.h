// Handlers for calls that take or give ids (src/ids/ids.h). They make the system call themselves.
#pragma once

#include <sys/socket.h>

#include <optional>

#include "hijack/libc/hook.h"
#include "src/ids/system_call.h"

namespace hkc::hijack {

using ids::Numbering;

// `prepare(ids, words)` puts real ids in the arguments, and returns 0 or minus an error number.
// `finish(ids, result)` follows a success, and returns the program's result.
template <class Prepare, class Finish>
long call_with_ids(const Call& call, const Prepare& prepare, const Finish& finish) {
  if (!call.is_apps()) return call();
  for (;;) {
    const Numbering& ids = ids::numbering();
    Words words = call.words();
    long result = prepare(ids, words);
    if (result == 0) result = ids::hkc_call_under(&ids, call.number(), words.data());
    if (result >= 0) return finish(ids, result);
    // A restart may also have come during `prepare`, or during a handler that had interrupted the call.
    const bool may_be_stale = result == -ESRCH || result == -ECHILD;
    if (result != ids::kRenumbered && (!may_be_stale || &ids == &ids::numbering())) return from_raw(result);
  }
}

// Turns `word` into a real id of something that the job may act on. Returns 0 or -ESRCH.
long aim(const Numbering& ids, long& word);

// For the hooks on fcntl and ioctl. Nothing if the command has nothing to do with ids.
std::optional<long> control_descriptor_with_ids(const Call& call);
std::optional<long> control_device_with_ids(const Call& call);

// For SCM_CREDENTIALS. The second returns `message`, or a copy in `room`.
struct Credentials {
  msghdr message;
  alignas(cmsghdr) std::array<char, 128> control;
};
void show_credentials(msghdr& message);
const msghdr* with_real_credentials(const msghdr* message, Credentials& room);

// The id of a CPU clock holds that of its process or thread.
clockid_t real_cpu_clock(const Numbering& ids, clockid_t clock);
int read_cpu_clock(clockid_t clock, timespec* time);
inline clockid_t real_clock(clockid_t clock) {
  return clock >= 0 ? clock : real_cpu_clock(ids::numbering(), clock);
}

}  // namespace hkc::hijack
