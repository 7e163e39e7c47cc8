// The collectives that take more than one round. Each adds its steps to a schedule. None looks at where ranks
// run, so a reduction gives the same bits wherever a job is restarted.
#pragma once

#include "mpi/rank/messages/schedule.h"

namespace hkc::mpi::algorithms {

void barrier(Schedule& schedule, const Team& team);
void broadcast(Schedule& schedule, const Team& team, int root, const Buffer& buffer);
// `blocks` has one for each member, and this one's is filled in.
void gather_to_all(Schedule& schedule, const Team& team, const std::vector<Buffer>& blocks);

// These give the scratch buffer that the result will be in: at `root`, or at all.
Buffer reduce(Schedule& schedule, const Team& team, int root, const Buffer& input, Operation& operation);
Buffer reduce_to_all(Schedule& schedule, const Team& team, const Buffer& input, Operation& operation);
// Member 0 gets nothing from an exclusive one.
Buffer scan(Schedule& schedule, const Team& team, const Buffer& input, Operation& operation, bool exclusive);

// Blocks, and gives what each of `team` gave.
template <class T>
std::vector<T> collect(Communicator& on, const Team& team, const T& mine) {
  std::vector<T> all(team.size(), mine);
  std::vector<Buffer> blocks(all.size());
  for (size_t index = 0; index < all.size(); ++index)
    blocks[index] = Buffer::of_host_bytes(&all[index], sizeof(T));
  const Ref<Schedule> schedule = new Schedule(on);
  gather_to_all(*schedule, team, blocks);
  schedule->run();
  return all;
}

}  // namespace hkc::mpi::algorithms
