#include "src/host/stopped/tree/roll_call.h"

#include <linux/kcmp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <set>

#include "src/host/stopped/process/invitation.h"
#include "src/host/stopped/process/signals.h"
#include "src/host/stopped/self/outset.h"
#include "src/sys/job_mark.h"
#include "src/sys/proc.h"
#include "src/sys/time.h"

namespace hkc::host::tree {
namespace {

// For a program to get from exec to libhkc's constructor. The job stands still meanwhile.
constexpr int64_t kTimeToLoad = 500 * sys::kMillisecond;
// A member has 20 seconds to stop its own threads, and then says which one it missed.
constexpr int64_t kTimeToGreet = 25 * sys::kSecond;

int64_t time_now() { return sys::kernel_clock(CLOCK_MONOTONIC); }

bool has_own_filter(pid_t pid) {
  sys::MappedVector<char> status;
  sys::read_proc(sys::FixedText<32>("/proc/{}/status", pid).c_str(), status);
  return filters_in(status.bytes()) > outset().filters;
}

// That one would take the invitation for a signal of the program's, and no restart could have it trace again.
bool is_traced_within_job(pid_t pid) {
  char status[512];
  const auto tracer = static_cast<pid_t>(sys::number_after(
      sys::read_proc(sys::FixedText<32>("/proc/{}/status", pid).c_str(), status), "\nTracerPid:"));
  return tracer != 0 && sys::JobMark::of(tracer) == sys::JobMark::own();
}

}  // namespace

bool refuse_stranger(pid_t pid, const ProcessFacts& facts, Refusal& refusal) {
  return refusal.because(
      sys::FixedText<256>("ask again when it has ended; or, if the job can do without it, start the job with "
                          "HKC_EXPENDABLE={}",
                          facts.name.view())
          .view(),
      "process {} ({}) does not run under hkc, as no static or set-user-ID program can", pid,
      facts.name.view());
}

bool RollCall::call(pid_t root, Fd roots_socket, std::vector<Attendee>& attendees) {
  sys::call(SYS_getrandom, &address_, sizeof address_, 0);
  listener_ = Link::listen(address_);
  if (!listener_) return refusal_.because("", "cannot make a socket for the job's processes");
  Entry& first = entries_[root];
  first.attendee.pid = root;
  if (!greet(first, std::move(roots_socket))) return false;
  for (;;) {
    if (!await_all() || !add_orphans()) return false;
    if (!awaited_.empty()) continue;
    if (stopped_.empty()) break;
    awaited_.push_back(stopped_.front());
    awaited_.back()->since = time_now();
    stopped_.pop_front();
  }
  listener_.reset();
  hand_over(root, attendees);
  return true;
}

bool RollCall::add(pid_t pid) {
  const auto [place, is_new] = entries_.try_emplace(pid);
  if (!is_new) return true;
  place->second.attendee.pid = pid;
  place->second.since = time_now();
  awaited_.push_back(&place->second);
  return entries_.size() <= kMostMembers ||
         refusal_.because("", "the job has more than {} processes", kMostMembers);
}

bool RollCall::greet(Entry& entry, Fd socket) {
  entry.attendee.link = Link(std::move(socket), refusal_, entry.attendee.pid);
  entry.is_settled = true;
  Message greeting;
  return entry.attendee.link.receive(Step::greeting, greeting) &&
         std::ranges::all_of(greeting.list<pid_t>(), [&](pid_t child) { return add(child); });
}

bool RollCall::await_all() {
  while (!awaited_.empty()) {
    for (Entry* entry : std::exchange(awaited_, {})) {
      if (!entry->is_settled && !examine(*entry)) return false;
    }
    if (!awaited_.empty() && !accept_greetings()) return false;
  }
  return true;
}

// Settles the entry, or leaves it among the awaited or the stopped.
bool RollCall::examine(Entry& entry) {
  Attendee& attendee = entry.attendee;
  if (time_now() < entry.due) return awaited_.push_back(&entry), true;
  const std::optional<ProcessFacts> facts = facts_of(attendee.pid);
  const bool has_ended = !facts || facts->has_ended();
  if (has_ended || is_expendable(attendee.pid, *facts, expendable_)) {
    attendee.state = has_ended ? Member::State::ended : Member::State::left_out;
    return entry.is_settled = true;
  }
  attendee.facts = *facts;
  if (const sys::JobMark mark = sys::JobMark::of(attendee.pid);
      mark != sys::JobMark::own() && mark.live_root() != 0)
    return refusal_.because("ask that one instead", "process {} ({}) is a job of its own", attendee.pid,
                            facts->name.view());
  if (facts->exit_signal != SIGCHLD)
    return refusal_.because("ask again when it has ended", "process {} ({}) is a clone with no SIGCHLD",
                            attendee.pid, facts->name.view());
  if (sys::call(SYS_kcmp, attendee.pid, facts->parent, KCMP_FILES, 0, 0) == 0)
    return refusal_.because("ask again when it has ended",
                            "process {} ({}) has one table of descriptors with its parent", attendee.pid,
                            facts->name.view());
  if (is_traced_within_job(attendee.pid))
    return refusal_.because("ask again when it has ended",
                            "process {} ({}) is traced by another process of the job", attendee.pid,
                            facts->name.view());
  if (facts->is_stopped() && attendee.state != Member::State::stopped) {
    attendee.state = Member::State::stopped;
    attendee.stop_signal = facts->stop_signal;
    stopped_.push_back(&entry);
    sys::MappedVector<pid_t> children;
    list_job_children(attendee.pid, children);
    return std::ranges::all_of(children, [&](pid_t child) { return add(child); });
  }
  awaited_.push_back(&entry);
  return send_invitation(entry);
}

bool RollCall::send_invitation(Entry& entry) {
  const Attendee& attendee = entry.attendee;
  const int64_t waited = time_now() - entry.since;
  entry.due = time_now() + std::clamp(waited / 2, 2 * sys::kMillisecond, 50 * sys::kMillisecond);
  if (!has_loaded_hkc(attendee.pid) || !catches_signal(attendee.pid, kStopSignal))
    return waited < kTimeToLoad || refuse_stranger(attendee.pid, attendee.facts, refusal_);
  const bool was_stopped = attendee.state == Member::State::stopped;
  const long sent = invite(attendee.pid, {address_, attendee.stop_signal});
  if (sent == 0 && was_stopped) sys::call(SYS_kill, attendee.pid, SIGCONT);
  if (waited > kTimeToLoad && has_own_filter(attendee.pid))
    return refusal_.because("have it fail calls with SECCOMP_RET_ERRNO instead",
                            "process {} ({}) has a seccomp filter, and does not answer", attendee.pid,
                            attendee.facts.name.view());
  if (sent != -EPERM && waited < kTimeToGreet) return true;
  return refusal_.because(
      "it is stuck in the kernel, traced, another user's, or in another network namespace",
      "process {} ({}) did not stop", attendee.pid, attendee.facts.name.view());
}

bool RollCall::accept_greetings() {
  pollfd waiting{listener_.get(), POLLIN, 0};
  for (int milliseconds = 1; sys::call(SYS_poll, &waiting, 1, milliseconds) > 0; milliseconds = 0) {
    Fd socket(static_cast<int>(sys::call(SYS_accept4, listener_.get(), 0, 0, SOCK_CLOEXEC)));
    if (!socket) return refusal_.failed_to("connect to the job's processes", socket.get());
    ucred peer{};
    socklen_t size = sizeof peer;
    sys::call(SYS_getsockopt, socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
    // Anybody can connect.
    const auto found = entries_.find(peer.pid);
    if (found != entries_.end() && !found->second.is_settled && !greet(found->second, std::move(socket)))
      return false;
  }
  return true;
}

// One whose parent is marked and has not greeted is not an orphan: it comes with that parent, or is left out
// with it.
bool RollCall::add_orphans() {
  sys::MappedVector<pid_t> found;
  list_marked_processes(found);
  const std::set<pid_t> marked(found.begin(), found.end());
  return std::ranges::all_of(marked, [&](pid_t pid) {
    const std::optional<ProcessFacts> facts = entries_.contains(pid) ? std::nullopt : facts_of(pid);
    if (!facts) return true;
    const auto parent = entries_.find(facts->parent);
    const bool is_adopted = parent != entries_.end() && parent->second.attendee.link;
    return (!is_adopted && marked.contains(facts->parent)) || add(pid);
  });
}

// Parents, groups and sessions are read only now, when they can't change any more.
void RollCall::hand_over(pid_t root, std::vector<Attendee>& attendees) {
  std::multimap<pid_t, pid_t> children;
  std::vector<pid_t> tops;
  for (auto& [pid, entry] : entries_) {
    const std::optional<ProcessFacts> facts = facts_of(pid);
    if (facts) entry.attendee.facts = *facts;
    const auto parent = facts ? entries_.find(facts->parent) : entries_.end();
    if (pid != root && parent != entries_.end() && parent->second.attendee.link) {
      children.emplace(facts->parent, pid);
    } else if (entry.attendee.link) {
      entry.attendee.facts.parent = 0;
      if (pid != root) tops.push_back(pid);
    }
  }
  std::ranges::reverse(tops);
  for (tops.push_back(root); !tops.empty();) {
    const pid_t pid = tops.back();
    tops.pop_back();
    attendees.push_back(std::move(entries_[pid].attendee));
    for (auto [first, child] = children.equal_range(pid); child != first;) tops.push_back((--child)->second);
  }
}

}  // namespace hkc::host::tree
