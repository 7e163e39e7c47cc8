#include "src/checkpoint/sequence.h"

#include <algorithm>

#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/group/refusal.h"

namespace hkc::checkpoint {

// Undoes one phase for the participants that have entered it, last first, on every way out.
class Sequence::Guard {
 public:
  using Step = void (Participant::*)(Draft&);

  Guard(Sequence& sequence, Step undo, Draft& draft) : sequence_(sequence), undo_(undo), draft_(draft) {}
  Guard(Guard&& other) noexcept
      : sequence_(other.sequence_),
        undo_(other.undo_),
        draft_(other.draft_),
        entered_(std::exchange(other.entered_, 0)) {}
  ~Guard() { undo(); }

  void cover_next() { ++entered_; }

  void undo() noexcept {
    while (entered_ != 0) {
      Participant* participant = sequence_.participants_[--entered_];
      if (std::ranges::count(sequence_.lost_, participant) != 0) continue;
      const Status undone = attempt([&] { (participant->*undo_)(draft_); });
      if (undone) continue;
      sequence_.lost_.push_back(participant);
      if (!sequence_.loss_) sequence_.loss_ = undone.error();
    }
  }

 private:
  Sequence& sequence_;
  const Step undo_;
  Draft& draft_;
  size_t entered_ = 0;
};

void Sequence::run_phases(Draft& draft) {
  check(draft);
  agree(draft);
  Guard resume = enter(&Participant::quiesce, &Participant::resume, draft);
  dumper_.open(draft);
  Guard attach = enter(&Participant::detach, &Participant::attach, draft);
  dumper_.capture(draft);
  attach.undo();
  resume.undo();
  if (draft.restart) return;
  const group::Figures figures = commit(draft);
  publish(draft, figures);
}

Sequence::Sequence(std::vector<Participant*> participants, Dumper& dumper)
    : participants_(std::move(participants)), dumper_(dumper) {}

Outcome Sequence::run(Draft& draft) {
  lost_.clear();
  loss_.reset();
  const Status done = attempt([&] { run_phases(draft); });
  if (done) return {.loss = loss_};
  const Error why =
      loss_ ? done.error().advise("the program ends, so restart it from its last image") : done.error();
  return {refuse(draft.group, why, !loss_ && draft.met_obstacle && draft.request.is_patient), loss_};
}

std::vector<Error> Sequence::participants_blockers() const {
  std::vector<Error> all;
  for (const Participant* participant : participants_)
    std::ranges::move(participant->blockers(), back_inserter(all));
  return all;
}

std::vector<Error> Sequence::blockers() const {
  std::vector<Error> all = participants_blockers();
  std::ranges::move(dumper_.blockers(), back_inserter(all));
  return all;
}

// The dumper finds its own obstacles again once the threads are stopped. Until then it may be wrong, as about
// the pipe to a child that is just being started, so a second look could only refuse for nothing.
void Sequence::check(Draft& draft) const {
  const std::vector<Error> found = draft.request.is_unblocked ? participants_blockers() : blockers();
  if (found.empty()) return;
  draft.met_obstacle = found.front().os_error == 0;
  fail(found.front());
}

// From here on, a member may have to wait while another one writes. So the deadline grows by the time that
// the largest image would take at a rate that only broken storage falls below.
void Sequence::agree(Draft& draft) {
  constexpr uint64_t kSlowestBytesPerMicrosecond = 1;
  dumper_.propose(draft);
  group::Vote vote{.sequence = draft.destination.sequence};
  if (draft.group.rank().value_or(0) == 0) vote.created_ns = draft.manifest.created_ns;
  if (draft.group.has_others()) {
    uint64_t bytes = dumper_.likely_bytes();
    for (const Participant* participant : participants_) bytes += participant->likely_bytes();
    vote.figures.stall_us = bytes / kSlowestBytesPerMicrosecond;
  }
  const group::Vote sum = draft.group.agree(group::Phase::plan, vote, short_deadline());
  if (sum.refused()) fail(group::refusal_in(sum));
  draft.destination.sequence = sum.sequence;
  draft.manifest.created_ns = sum.created_ns;
  draft.deadline = short_deadline() + group::Deadline(sum.figures.stall_us / 1000);
}

Sequence::Guard Sequence::enter(Guard::Step step, Guard::Step undo, Draft& draft) {
  Guard guard(*this, undo, draft);
  for (Participant* participant : participants_) {
    guard.cover_next();
    (participant->*step)(draft);
  }
  return guard;
}

// An image that is in doubt must not be announced, nor make older ones expire.
group::Figures Sequence::commit(Draft& draft) {
  if (draft.image_is_damaged) fail(error("the new image can't be read back"));
  return dumper_.commit(draft);
}

// The group has committed, so nothing can refuse the checkpoint any more.
void Sequence::publish(Draft& draft, const group::Figures& figures) {
  const Status published = attempt([&] { dumper_.publish(draft, figures); });
  if (!published) log_warning("the image is safe, but not published: {}", published.error().message());
}

// Between two votes, a healthy member may wait HKC_TIMEOUT for the program to allow the checkpoint or for a
// participant to come to rest, and as long again while that one detaches.
group::Deadline short_deadline() { return 2 * settings().timeout + std::chrono::seconds(5); }

Refusal refuse(group::Group& group, const Error& why, bool may_pass) {
  const std::optional<uint32_t> rank = group.rank();
  if (!rank) return {why, why};
  group::Vote vote = group::vote_against(*rank, why);
  if (may_pass) vote.flags |= group::Vote::kTryAgain;
  const group::Vote sum = group.agree(group::Phase::plan, vote, short_deadline());
  return {why, group::refusal_in(sum), (sum.flags & group::Vote::kTryAgain) != 0};
}

}  // namespace hkc::checkpoint
