#include "src/group/vote.h"

#include <algorithm>

namespace hkc::group {

void Vote::refuse(uint32_t rank, std::string_view reason, std::string_view remedy) {
  refusals = 1;
  refuser = rank;
  copy_text(what, reason);
  copy_text(advice, remedy);
}

void Vote::refuse_as_late(uint32_t rank) {
  refuse(rank, "it did not answer in time, and may be stopped or hung",
         "ask again once it runs, or raise HKC_TIMEOUT");
}

void Vote::add(const Vote& other) {
  flags |= other.flags;
  sequence = std::max(sequence, other.sequence);
  created_ns = std::max(created_ns, other.created_ns);
  figures.stall_us = std::max(figures.stall_us, other.figures.stall_us);
  figures.stored_bytes += other.figures.stored_bytes;
  figures.ctas_finished += other.figures.ctas_finished;
  figures.ctas_in_flight += other.figures.ctas_in_flight;
  figures.ctas_unstarted += other.figures.ctas_unstarted;
  if (other.run[0] != '\0') copy_text(run, other.run);
  if (other.stem[0] != '\0') copy_text(stem, other.stem);
  if (other.refused() && (!refused() || other.refuser < refuser)) {
    refuser = other.refuser;
    copy_text(what, other.what);
    copy_text(advice, other.advice);
  }
  refusals += other.refusals;
  if (phase != other.phase && !refused())
    refuse(0, "some ranks were started afresh and others restarted", "start all in one way");
}

}  // namespace hkc::group
