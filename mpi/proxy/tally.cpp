#include "mpi/proxy/tally.h"

#include "src/base/log.h"
#include "src/group/refusal.h"

namespace hkc::mpi::proxy {
namespace {

void add_votes(void* others, void* sums, int* count, MPI_Datatype*) {
  for (int index = 0; index < *count; ++index)
    static_cast<group::Vote*>(sums)[index].add(static_cast<const group::Vote*>(others)[index]);
}

}  // namespace

Tally::Tally(Pump& pump)
    : pump_(pump), overdue_(pump.host(), kOverdueTag, [this](uint64_t number) { refuse_if_late(number); }) {
  MPI_Comm_dup(MPI_COMM_WORLD, &communicator_);
  MPI_Type_contiguous(sizeof(group::Vote), MPI_BYTE, &vote_type_);
  MPI_Type_commit(&vote_type_);
  MPI_Op_create(add_votes, 1, &vote_sum_);
}

Tally::Count Tally::count(const group::Vote& vote, group::Deadline deadline) {
  const auto cast = std::chrono::steady_clock::now();
  Count count;
  pump_.repeat([&] {
    Ballot& ballot = unclaimed_.empty() ? start(vote) : unclaimed_.front();
    if (!all_complete({&ballot.request, 1})) {
      const auto waited = std::chrono::floor<group::Deadline>(std::chrono::steady_clock::now() - cast);
      if (deadline != group::kNoDeadline && waited > deadline) overdue_.spread(ballot.number);
      return false;
    }
    count = ballot.count;
    unclaimed_.pop_front();
    return true;
  });
  return count;
}

Tally::Ballot& Tally::start(const group::Vote& vote) {
  Ballot& ballot = unclaimed_.emplace_back(Ballot{.number = ++started_, .own = vote});
  MPI_Iallreduce(&ballot.own, &ballot.count.sum, 1, vote_type_, vote_sum_, communicator_, &ballot.request);
  return ballot;
}

// Whoever waits for vote `number` has the sum of the one before, so every proxy has started that one.
void Tally::refuse_if_late(uint64_t number) {
  if (number <= started_) return;
  int rank = 0;
  MPI_Comm_rank(communicator_, &rank);
  group::Vote refusal;
  refusal.refuse_as_late(rank);
  start(refusal).count.missed = true;
  // Rank 0 reports for the job, and is in no state to.
  if (rank == 0) log_error("checkpoint refused: {}", group::refusal_in(refusal).message());
}

}  // namespace hkc::mpi::proxy
