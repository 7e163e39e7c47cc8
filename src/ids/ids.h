// The ids of processes, threads, groups and sessions, as a job sees them.
//
// A restart without namespaces can't have the old ids back, so the hooks translate between the *seen* ids of
// the job and the *real* ones of the kernel. Images record seen ids. hkc's own code, and the driver, work
// with real ones. docs/internals/ids.md has the design. All here is safe in a signal handler and a vfork
// child.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <span>
#include <string_view>

#include "src/ids/roll.h"

namespace hkc::ids {

// The group and the session that the root was in, and hkc-restart's, which stand for them. These need not fit
// a permutation: the root may have led the old ones, and in a pid namespace the new ones have the id 0. A
// seen id of 0 means that there is no such pair.
struct LaunchersIds {
  IdPair group = {};
  IdPair session = {};
};

// A permutation of all ids, fixed from one restart to the next. Each id that was restored is paired with its
// new one, and most others stand for themselves. The exception is a real id that the job knows as somebody
// else's: it shows as one of the real ids that the pairs hide. So a new process needs no entry, and none
// collides.
//
// A numbering is never changed or freed, so a thread that a restart has interrupted can go on reading the old
// one.
class Numbering {
 public:
  // Of two pairs with an id in common, the first counts. Null if there is no memory.
  static const Numbering* make(std::span<const IdPair> pairs, const LaunchersIds& launchers = {});

  // False for the numbering of a job that has its real ids.
  bool is_virtual() const { return !by_seen_.empty(); }
  // As in kill(), a number below -1 is minus a group's id. 0 and -1 stay as they are.
  pid_t seen(pid_t real) const;
  pid_t real(pid_t seen) const;
  // For a positive number that names a group or a session.
  pid_t seen_group(pid_t real) const;
  pid_t real_group(pid_t seen) const;
  pid_t seen_session(pid_t real) const;

  const LaunchersIds& launchers() const { return launchers_; }
  // Whether hkc-restart's group stands for this one at present.
  bool is_launchers_group(pid_t seen) const;

 private:
  std::span<const IdPair> by_seen_;
  std::span<const IdPair> by_real_;
  LaunchersIds launchers_;
};

const Numbering& numbering();
// Whether the job has been restarted, so that some id may differ.
bool are_translated();
inline bool are_virtual() { return numbering().is_virtual(); }
inline pid_t as_seen(pid_t real) { return numbering().seen(real); }
inline pid_t as_real(pid_t seen) { return numbering().real(seen); }
// The real id now of what had the real id `old_id` under `then`.
inline pid_t carried_over(const Numbering& then, pid_t old_id) { return as_real(then.seen(old_id)); }

// Whether `si_pid` holds an id.
bool has_sender(int signal, int code);
void show_sender(siginfo_t& info, const Numbering& ids = numbering());

// For a restarted process whose threads stand still. No pairs mean real ids. Returns 0, or minus an error
// number.
long adopt(std::span<const IdPair> pairs, const LaunchersIds& launchers = {});

// The variable by which the numbering outlives exec. A new process reads it when it first needs to.
inline constexpr const char* kIdsVariable = "_HKC_IDS";
// NAME=VALUE. It always has the same address.
const char* environment_entry();

}  // namespace hkc::ids
