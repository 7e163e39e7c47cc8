// The collectives that take more than one round. Each adds its steps to a schedule. None looks at where ranks
// run, so a reduction gives the same bits wherever a job is restarted.
#pragma once

#include "mpi/rank/messages/schedule.h"

namespace hkc::mpi::algorithms {

void barrier(Schedule& schedule, const Team& team);
void broadcast(Schedule& schedule, const Team& team, int root, const Buffer& buffer);
// `blocks` has one for each member, and this one's is filled in.
void gather_to_all(Schedule& schedule, const Team& team, const std::vector<Buffer>& blocks);

// `input` may be `output` itself.
void reduce_to_all(Schedule& schedule, const Team& team, const Buffer& input, const Buffer& output,
                   Operation& operation);
// The same at once, if it is short and plain. Otherwise it does nothing, and returns false.
bool reduce_to_all_if_short(Communicator& on, const Buffer& input, const Buffer& output,
                            Operation& operation);

// The next ones give the scratch buffer that the result will be in. This one's is at `root`.
Buffer reduce(Schedule& schedule, const Team& team, int root, const Buffer& input, Operation& operation);
// Each member gets the result for its own place in `blocks`, which have `bytes` in all.
bool suits_pairs(const Team& team, size_t bytes, const Operation& operation);
Buffer reduce_in_pairs(Schedule& schedule, const Team& team, const std::vector<Buffer>& blocks,
                       Operation& operation);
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
