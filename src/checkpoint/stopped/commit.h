// The steps of a commit that are the same whether or not the program's threads are stopped.
#pragma once

#include <optional>

#include "src/checkpoint/participant.h"

namespace hkc::checkpoint {

// Why an image that was written whole can't be used.
enum class Flaw {
  none,
  base_is_gone,   // It is a delta, and its base was deleted meanwhile.
  name_is_taken,  // It is one of a set, and did not get the set's number.
};

// The draft's writer must have committed, for both of these.
Flaw find_flaw(const Draft& draft) noexcept;
// Returns the sum. It has the figures of all members' images, unless a member refuses.
group::Vote vote_to_commit(const Draft& draft, group::Waiter* waiter) noexcept;

}  // namespace hkc::checkpoint
