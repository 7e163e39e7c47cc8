// A refusal as an Error, and as a vote. Unlike the rest of src/group, this allocates.
#pragma once

#include "src/base/error.h"
#include "src/group/vote.h"

namespace hkc::group {

inline Vote vote_against(uint32_t rank, const Error& why) {
  Vote vote;
  vote.refuse(rank, why.what, why.advice);
  return vote;
}

// For example, "rank 2 and 5 more: the disk is full".
inline Error refusal_in(const Vote& sum) {
  const std::string others = sum.refusals > 1 ? fmt::format(" and {} more", sum.refusals - 1) : "";
  return {fmt::format("rank {}{}: {}", sum.refuser, others, +sum.what), sum.advice};
}

}  // namespace hkc::group
