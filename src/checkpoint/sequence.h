// The phases of one checkpoint, in their order.
//
//   check    Look for blockers. Nothing has been touched yet.
//   agree    The group settles the checkpoint's number, its time and the deadline for its votes.
//   quiesce  Each participant comes to rest.
//   detach   Each participant moves its state to where an image can hold it.
//   capture  The threads stop for the snapshot. A restarted process joins here.
//   attach   Undoes detach, in reverse order.
//   resume   Undoes quiesce, in reverse order. The program runs again, and a restarted process is done.
//   commit   The image becomes safe, and the group agrees that all its images are.
//   publish  Old images go, and the user is told.
//
// A failure in any phase before `publish` refuses the checkpoint: guards attach and resume whatever had begun
// to detach or quiesce, and then the group is told. A participant that fails to attach is never resumed,
// since the program would run on without its state. The image is still finished if it can be.
//
// docs/internals/checkpoint-sequence.md also covers exits, deadlines and the checkpoint thread.
#pragma once

#include <optional>
#include <vector>

#include "src/checkpoint/participant.h"

namespace hkc::checkpoint {

struct Refusal {
  Error own;                    // What went wrong in this process.
  Error agreed;                 // What every member of the group reports.
  bool is_tried_again = false;  // The same for every member.
};

struct Outcome {
  std::optional<Refusal> refusal;
  // Why the program can't run on. The caller must end the process.
  std::optional<Error> loss;
};

class Sequence {
 public:
  // Participants quiesce and detach in this order.
  Sequence(std::vector<Participant*> participants, Dumper& dumper);

  // Why a checkpoint would be refused now.
  std::vector<Error> blockers() const;
  // Takes a checkpoint in a round that the draft's group has opened.
  Outcome run(Draft& draft);

 private:
  class Guard;

  void run_phases(Draft& draft);
  std::vector<Error> participants_blockers() const;
  void check(Draft& draft) const;
  void agree(Draft& draft);
  Guard enter(void (Participant::*step)(Draft&), void (Participant::*undo)(Draft&), Draft& draft);
  group::Figures commit(Draft& draft);
  void publish(Draft& draft, const group::Figures& figures);

  const std::vector<Participant*> participants_;
  Dumper& dumper_;
  // Of the checkpoint in progress.
  std::vector<const Participant*> lost_;
  std::optional<Error> loss_;
};

// The deadline of a vote before which no member writes an image.
group::Deadline short_deadline();

// Ends the group's round with a refusal, unless another member's has ended it already.
Refusal refuse(group::Group& group, const Error& why, bool may_pass = false);

}  // namespace hkc::checkpoint
