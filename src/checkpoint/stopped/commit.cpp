#include "src/checkpoint/stopped/commit.h"

#include <fcntl.h>

#include <climits>

#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::checkpoint {

Flaw find_flaw(const Draft& draft) noexcept {
  if (draft.manifest.base) {
    const sys::FixedText<PATH_MAX> base("{}/{}", draft.destination.folder, draft.manifest.base->name);
    if (sys::call(SYS_access, base.c_str(), F_OK) != 0) return Flaw::base_is_gone;
  }
  const bool renumbered = draft.writer->committed()->sequence != draft.destination.sequence;
  return draft.manifest.in_set() && renumbered ? Flaw::name_is_taken : Flaw::none;
}

group::Vote vote_to_commit(const Draft& draft, group::Waiter* waiter) noexcept {
  const auto& image = *draft.writer->committed();
  group::Figures figures{.stall_us = image.timing.stall_us, .stored_bytes = image.totals.stored};
  for (const image::Launch& launch : draft.manifest.device.launches) {
    figures.ctas_finished += launch.finished;
    figures.ctas_in_flight += launch.in_flight;
    figures.ctas_unstarted += launch.unstarted;
  }
  return draft.group.agree(group::Phase::commit, {.figures = figures}, draft.deadline, waiter);
}

}  // namespace hkc::checkpoint
