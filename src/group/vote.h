// How the members of a group decide anything: each casts a vote, and all get the same sum of the votes.
//
// A vote is plain data, so it can be cast while threads are stopped and summed in O(log members) steps. The
// ranks in old images send it to today's MPI proxy, so its layout and the numbers of the phases are fixed.
#pragma once

#include <cstdint>
#include <string_view>

namespace hkc::group {

// What a vote is about. The first two form a group, and the others belong to a checkpoint.
enum class Phase : uint32_t {
  join,     // The ranks have started, and take rank 0's names.
  restart,  // Each rank has come this far in its restart.
  open,     // A member wants a checkpoint.
  plan,     // The checkpoint's number and time.
  hold,     // Messages between members are to be held.
  stopped,  // Each member's threads are stopped.
  commit,   // Each member's image is safe. This ends the round.
  prepare,  // Comes just before `commit`, where a group needs it.
};

// The figures of one image, or of all images of a checkpoint.
struct Figures {
  uint64_t stall_us = 0;  // The longest. In the vote on the plan, it is the longest that a member expects.
  uint64_t stored_bytes = 0;
  uint64_t ctas_finished = 0;
  uint64_t ctas_in_flight = 0;
  uint64_t ctas_unstarted = 0;
};

struct Vote {
  enum Flag : uint32_t {
    kAsked = 1U << 0U,      // For a checkpoint.
    kSignalled = 1U << 1U,  // By the checkpoint signal.
    kExit = 1U << 2U,
    kUrgent = 1U << 3U,
    kLeaving = 1U << 4U,   // The member is leaving the group, so this is the last round.
    kLost = 1U << 5U,      // A restart is refused since an image can't be had.
    kTryAgain = 1U << 6U,  // With a refusal: all members open another round for the same request.
  };

  Phase phase = Phase::join;
  uint32_t flags = 0;  // The sum has every member's.

  // The sum has the highest.
  uint64_t sequence = 0;
  uint64_t created_ns = 0;

  Figures figures;

  // Only rank 0 gives these.
  char run[48] = {};
  char stem[96] = {};

  // How many members refuse, which of them has the lowest rank, and its reason.
  uint32_t refusals = 0;
  uint32_t refuser = 0;
  char what[768] = {};
  char advice[256] = {};

  bool refused() const { return refusals != 0; }
  void refuse(uint32_t rank, std::string_view reason, std::string_view remedy);
  // Refuses in the name of a member that has missed a deadline.
  void refuse_as_late(uint32_t rank);
  // The order in which votes are added makes no difference.
  void add(const Vote& other);
};
static_assert(sizeof(Vote) == 1240);

// Cuts off what does not fit.
template <size_t kSize>
void copy_text(char (&to)[kSize], std::string_view text) {
  size_t length = 0;
  for (; length < text.size() && length < kSize - 1; ++length) to[length] = text[length];
  to[length] = '\0';
}

}  // namespace hkc::group
