#include "src/checkpoint/mpi/messages.h"

#include "src/base/fault.h"
#include "src/group/refusal.h"

namespace hkc::checkpoint {

std::vector<Error> MpiMessages::blockers() const {
  std::vector<Error> found;
  if (std::optional<Error> blocker = rank_.blocker()) found.push_back(std::move(*blocker));
  if (const Status usable = store::check_levels_alone(settings()); !usable && !rank_.involved())
    found.push_back(usable.error());
  return found;
}

void MpiMessages::quiesce(Draft& draft) {
  if (!rank_.involved()) return;
  // MPI_Init may have begun since the blockers were looked for.
  if (rank_.round() == nullptr) fail(error("the program is starting or ending MPI"));
  fault_point("checkpoint.hold").value();
  rank_.close_rings();
  closed_ = true;
  group::MpiGroup& ranks = rank_.group();
  const group::Vote sum = ranks.agree(group::Phase::hold, {}, draft.deadline);
  if (sum.refused()) fail(group::refusal_in(sum));
  held_ = true;
  backlog_.resize(ranks.backlog_size());
  ranks.read_backlog(backlog_);
  rank_.joining().stand_in->clear_wire();
}

void MpiMessages::attach(Draft& draft) {
  if (draft.restart && std::exchange(held_, false)) rank_.reconnect(*draft.restart, backlog_);
}

void MpiMessages::resume(Draft&) {
  if (std::exchange(held_, false)) rank_.group().tell_proxy(ranks::Verb::release);
  std::string().swap(backlog_);
  if (std::exchange(closed_, false)) rank_.reopen_rings();
}

}  // namespace hkc::checkpoint
