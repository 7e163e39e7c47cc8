#include "src/host/stopped/process/saved_ids.h"

#include <sys/ioctl.h>
#include <sys/prctl.h>

#include <cerrno>
#include <utility>

#include "src/history/moves/moves.h"
#include "src/host/records/tree.h"
#include "src/host/stopped/common/refusal.h"
#include "src/ids/locks/glibc.h"
#include "src/ids/program.h"
#include "src/sys/io.h"
#include "src/sys/text.h"

namespace hkc::host {
namespace {

sys::RawFile controlling_terminal() { return sys::RawFile("/dev/tty", O_NONBLOCK); }

// In a pid namespace, hkc-restart's group has the id 0. That one has the terminal already.
void take_terminal() {
  if (const auto group = static_cast<pid_t>(sys::call(SYS_getpgid, 0)))
    sys::call(SYS_ioctl, controlling_terminal().get(), TIOCSPGRP, &group);
}

}  // namespace

void SavedIds::capture() {
  process_ = ids::as_seen(sys::own_pid());
  parent_ = ids::as_seen(sys::call(SYS_getppid));
  group_ = ids::numbering().seen_group(sys::call(SYS_getpgid, 0));
  session_ = ids::numbering().seen_session(sys::call(SYS_getsid, 0));
  pid_t foreground = 0;
  has_terminal_ = sys::call(SYS_ioctl, controlling_terminal().get(), TIOCGPGRP, &foreground) == 0 &&
                  ids::numbering().seen_group(foreground) == group_;
  ids::note_program();
  ids::hide_program_from_others();
}

void SavedIds::enrol(const HandOver& hand_over, const Thread* threads) {
  launchers_ = {{group_, static_cast<pid_t>(sys::call(SYS_getpgid, 0))},
                {session_, static_cast<pid_t>(sys::call(SYS_getsid, 0))}};
  for_each_value(hand_over, [&](std::string_view name, std::string_view value) {
    if (name == ids::kRollKey) roll_ = static_cast<int>(sys::to_number(value));
    if (name != kRootsGroupKey) return;
    for (int32_t* id :
         {&launchers_.group.seen, &launchers_.session.seen, &launchers_.group.real, &launchers_.session.real})
      *id = static_cast<pid_t>(sys::take_number(value));
  });
  if (has_terminal_ && (hand_over.flags & kInForeground) != 0) take_terminal();
  if (roll_ < 0) return adopt({});
  if (ids::has_own_pi_futexes) {
    give_up(
        "the restart failed: the program uses priority-inheriting futexes of its own, which hold thread ids; "
        "restart it where namespaces are allowed");
  }
  sys::MappedVector<ids::IdPair> pairs;
  pairs.push_back({process_, sys::own_pid()});
  for (const Thread* thread = threads; thread; thread = thread->next)
    pairs.push_back({thread->seen_tid, thread->new_tid});
  if ((hand_over.flags & kBelowRoot) == 0) add_launcher(pairs);
  // A container's first process has its job's orphans as children.
  if (process_ == 1) sys::call(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1);
  const auto size = static_cast<long>(pairs.bytes().size());
  if (pairs.failed() || sys::call(SYS_write, roll_, pairs.data(), size) != size)
    abandon_restart("list the threads' new ids", -ENOMEM);
  adopt_roll();
}

// hkc-restart takes the place of the root's parent, and so do its group and session. Orphans still go to 1.
void SavedIds::add_launcher(sys::MappedVector<ids::IdPair>& pairs) const {
  for (const ids::IdPair& pair :
       {{parent_, static_cast<pid_t>(sys::call(SYS_getppid))}, launchers_.group, launchers_.session}) {
    if (pair.seen > 1 && pair.real > 1) pairs.push_back(pair);
  }
}

void SavedIds::settle() {
  ids::show_program_to_others();
  if (roll_ < 0) return;
  adopt_roll();
  sys::call(SYS_close, std::exchange(roll_, -1));
}

void SavedIds::adopt_roll() const {
  sys::MappedVector<ids::IdPair> pairs;
  const long size = sys::call(SYS_lseek, roll_, 0, SEEK_END);
  if (size < 0 || !pairs.resize(size / sizeof(ids::IdPair)) ||
      sys::read_at(roll_, pairs.data(), pairs.bytes().size(), 0) != 0)
    abandon_restart("read the job's new ids", -EIO);
  adopt(pairs);
}

void SavedIds::adopt(std::span<const ids::IdPair> pairs) const {
  const long result = ids::adopt(pairs, launchers_);
  if (result == -E2BIG)
    give_up("the restart failed: the job has too many threads; restart it where namespaces are allowed");
  if (result != 0) abandon_restart("keep the job's new ids", result);
}

void settle_program_link() {
  history::PathBuffer moved;
  ids::settle_program(history::follow_moves(ids::noted_program(), moved));
  ids::show_program_to_others();
}

void give_locks_to_new_id(Thread& thread) {
  if (thread.new_tid == thread.tid) return;
  if (thread.locks.failed()) abandon_restart("find the locks that a thread held", -ENOMEM);
  thread.locks.restore(thread.new_tid);
}

void give_glibcs_locks_to_new_ids(const Thread* threads) {
  sys::MappedVector<ids::IdChange> changes;
  for (const Thread* thread = threads; thread; thread = thread->next) {
    if (thread->new_tid != thread->tid) changes.push_back({thread->tid, thread->new_tid});
  }
  if (changes.failed()) abandon_restart("list the threads' new ids", -ENOMEM);
  if (!changes.empty()) ids::renumber_glibc(changes);
}

}  // namespace hkc::host
