#include "mpi/rank/messages/algorithms.h"

#include <bit>
#include <cstring>

#include "mpi/rank/messages/short_steps.h"

namespace hkc::mpi::algorithms {
namespace {

// From here on, moving each byte twice beats moving it log(ranks) times.
constexpr size_t kLongMessage = 256 << 10;
// From here on, a message for each member's block beats copying the blocks together.
constexpr size_t kLongBlock = 16 << 10;

bool suits_a_ring(const Team& team, const Buffer& buffer) {
  return team.size() > 1 && buffer.bytes() >= kLongMessage &&
         buffer.count >= 16 * static_cast<size_t>(team.size());
}

// Part `place` of `whole`, counted round and round.
Buffer part_of(const Buffer& whole, const Team& team, int place) {
  const size_t index = (place % team.size() + team.size()) % team.size();
  const size_t first = whole.count * index / team.size();
  return whole.slice(first, whole.count * (index + 1) / team.size() - first);
}

// Each member has part `own` and passes it on, until all have all.
void share_round_ring(Schedule& schedule, const Team& team, const Buffer& whole, int own) {
  for (int round = 0; round < team.size() - 1; ++round) {
    schedule.receive(team.at(team.me - 1), part_of(whole, team, own - round - 1));
    schedule.send(team.at(team.me + 1), part_of(whole, team, own - round));
    schedule.await();
  }
}

void gather_round_ring(Schedule& schedule, const Team& team, const std::vector<Buffer>& blocks) {
  for (int round = 0, size = team.size(); round < size - 1; ++round) {
    schedule.receive(team.at(team.me - 1), blocks[(team.me + size - round - 1) % size]);
    schedule.send(team.at(team.me + 1), blocks[(team.me + size - round) % size]);
    schedule.await();
  }
}

// `input` is on the host, and may be `result` itself. Each lap takes a segment whose parts stay in the cache.
void reduce_round_ring(Schedule& schedule, const Team& team, const Buffer& input, const Buffer& result,
                       Operation& operation) {
  const size_t part_count = std::max<size_t>(kLongMessage / input.type->layout.size, 16);
  const size_t laps = (input.count - 1) / (part_count * team.size()) + 1;
  const bool in_place = input.base == result.base;
  const Buffer room = in_place ? schedule.scratch(part_count, *input.type) : Buffer{};
  for (size_t lap = 0; lap < laps; ++lap) {
    const size_t first = input.count * lap / laps;
    const Buffer own = input.slice(first, input.count * (lap + 1) / laps - first);
    const Buffer sums = result.slice(first, own.count);
    for (int round = 0; round < team.size() - 1; ++round) {
      const Buffer sum = part_of(sums, team, team.me - round - 1);
      const Buffer theirs = in_place ? room.slice(0, sum.count) : sum;
      schedule.receive(team.at(team.me - 1), theirs);
      schedule.send(team.at(team.me + 1), part_of(round == 0 ? own : sums, team, team.me - round));
      schedule.combine(operation, in_place ? theirs : part_of(own, team, team.me - round - 1), sum);
    }
    share_round_ring(schedule, team, sums, team.me + 1);
  }
}

Buffer scratch_copy(Schedule& schedule, const Buffer& input) {
  Buffer copy = schedule.scratch_like(input);
  schedule.copy(input, copy);
  return copy;
}

// Recursive doubling. Members beyond a power of two first hand their part to a neighbour. Gives the buffer
// that the result is in, which may be `mine`.
template <class Steps>
Buffer reduce_by_doubling(Steps& schedule, const Team& team, Buffer mine, Operation& operation) {
  const int active = static_cast<int>(std::bit_floor<unsigned>(team.size()));
  const int extra = team.size() - active;
  const bool paired = team.me < 2 * extra;
  if (paired && team.me % 2 == 0) {
    schedule.send(team.at(team.me + 1), mine);
    schedule.await();
    schedule.receive(team.at(team.me + 1), mine);
    schedule.await();
    return mine;
  }
  Buffer other = schedule.scratch_like(mine);
  if (paired) {
    schedule.receive(team.at(team.me - 1), other);
    schedule.combine(operation, other, mine);
  }
  const int place = paired ? team.me / 2 : team.me - extra;
  for (int distance = 1; distance < active; distance *= 2) {
    const int partners_place = place ^ distance;
    const int partner = team.at(partners_place < extra ? 2 * partners_place + 1 : partners_place + extra);
    schedule.receive(partner, other);
    schedule.send(partner, mine);
    if (partners_place > place) std::swap(mine, other);
    schedule.combine(operation, other, mine);
  }
  if (paired) schedule.send(team.at(team.me - 1), mine);
  return mine;
}

void broadcast_packed(Schedule& schedule, const Team& team, int root, const Buffer& bytes) {
  const int place = (team.me - root + team.size()) % team.size();
  if (team.size() > 2 && suits_a_ring(team, bytes)) {
    for (int other = 1; other < team.size() && place == 0; ++other)
      schedule.send(team.at(root + other), part_of(bytes, team, other));
    if (place != 0) schedule.receive(team.at(root), part_of(bytes, team, place));
    schedule.await();
    // The root's buffer is the app's, and may be read-only.
    for (int round = 0; round < team.size() - 1; ++round) {
      if (place != 0) schedule.receive(team.at(team.me - 1), part_of(bytes, team, place - round - 1));
      if (place != team.size() - 1) schedule.send(team.at(team.me + 1), part_of(bytes, team, place - round));
      schedule.await();
    }
    return;
  }
  const int span = place == 0 ? static_cast<int>(std::bit_ceil<unsigned>(team.size())) : place & -place;
  if (place != 0) schedule.receive(team.at(team.me - span), bytes);
  schedule.await();
  for (int distance = span / 2; distance > 0; distance /= 2) {
    if (place + distance < team.size()) schedule.send(team.at(team.me + distance), bytes);
  }
}

}  // namespace

void barrier(Schedule& schedule, const Team& team) {
  static constexpr char kToken = 0;
  const Buffer heard = schedule.scratch_bytes(1);
  for (int distance = 1; distance < team.size(); distance *= 2) {
    schedule.receive(team.at(team.me - distance), heard);
    schedule.send(team.at(team.me + distance), Buffer::of_host_bytes(&kToken, 1));
    schedule.await();
  }
}

// Members may give different types, so it is cut up as bytes.
void broadcast(Schedule& schedule, const Team& team, int root, const Buffer& buffer) {
  if (team.size() == 1) return;
  if (char* bytes = buffer.packed())
    return broadcast_packed(schedule, team, root, Buffer::of_host_bytes(bytes, buffer.bytes()));
  const Buffer staged = schedule.scratch_bytes(buffer.bytes());
  if (team.me == root) schedule.copy(buffer, staged);
  broadcast_packed(schedule, team, root, staged);
  if (team.me != root) schedule.copy(staged, buffer);
}

// Bruck's: each holds the blocks from its own on, and doubles their number in each round.
void gather_to_all(Schedule& schedule, const Team& team, const std::vector<Buffer>& blocks) {
  const int size = team.size();
  std::vector<size_t> starts{0};
  for (int offset = 0; offset < size; ++offset)
    starts.push_back(starts.back() + blocks[(team.me + offset) % size].bytes());
  if (starts.back() / size >= kLongBlock) return gather_round_ring(schedule, team, blocks);
  const Buffer all = schedule.scratch_bytes(starts.back());
  const auto range = [&](int first, int count) {
    return all.slice(starts[first], starts[first + count] - starts[first]);
  };
  schedule.copy(blocks[team.me], range(0, 1));
  for (int distance = 1; distance < size; distance *= 2) {
    const int count = std::min(distance, size - distance);
    schedule.receive(team.at(team.me + distance), range(distance, count));
    schedule.send(team.at(team.me - distance), range(0, count));
    schedule.await();
  }
  for (int offset = 1; offset < size; ++offset)
    schedule.copy(range(offset, 1), blocks[(team.me + offset) % size]);
}

// A binomial tree. Where order matters it has member 0 at its top, which then sends the result on.
Buffer reduce(Schedule& schedule, const Team& team, int root, const Buffer& input, Operation& operation) {
  const int top = operation.commutative ? root : 0;
  const int place = (team.me - top + team.size()) % team.size();
  // The program's input is only read, and so is never `other`.
  const bool reads_input = input.packed() != nullptr && place != 0 && team.me != root;
  Buffer mine = reads_input ? input : scratch_copy(schedule, input);
  Buffer other;
  for (int distance = 1; distance < team.size(); distance *= 2) {
    if ((place & distance) != 0) {
      schedule.send(team.at(team.me - distance), mine);
      break;
    }
    if (place + distance >= team.size()) continue;
    if (!other.type || (reads_input && other.base == input.base)) other = schedule.scratch_like(input);
    schedule.receive(team.at(team.me + distance), other);
    schedule.combine(operation, mine, other);
    std::swap(mine, other);
  }
  schedule.await();
  if (top != root && team.me == top) schedule.send(team.at(root), mine);
  if (top != root && team.me == root) schedule.receive(team.at(top), mine);
  schedule.await();
  return mine;
}

// It works in the program's own buffers if they are dense and on the host.
void reduce_to_all(Schedule& schedule, const Team& team, const Buffer& input, const Buffer& output,
                   Operation& operation) {
  Buffer result = output.packed() != nullptr ? output : schedule.scratch_like(input);
  const bool by_ring = operation.commutative && suits_a_ring(team, input);
  const bool reads_input = by_ring && input.packed() != nullptr;
  if (!reads_input && input.base != result.base) schedule.copy(input, result);
  if (by_ring) {
    reduce_round_ring(schedule, team, reads_input ? input : result, result, operation);
  } else {
    result = reduce_by_doubling(schedule, team, std::move(result), operation);
  }
  if (result.base != output.base) schedule.copy(result, output);
}

bool reduce_to_all_if_short(Communicator& on, const Buffer& input, const Buffer& output,
                            Operation& operation) {
  const size_t bytes = input.bytes();
  if (bytes == 0 || bytes > ShortSteps::kMostBytes || operation.which == Operation::Which::user ||
      input.packed() == nullptr || output.packed() == nullptr ||
      input.type->layout.extent() * input.count != bytes)
    return false;
  std::memmove(output.base, input.base, bytes);
  ShortSteps steps(on);
  const Buffer result = reduce_by_doubling(steps, on.team(), output, operation);
  steps.finish();
  std::memmove(output.base, result.base, bytes);
  return true;
}

bool suits_pairs(const Team& team, size_t bytes, const Operation& operation) {
  return operation.commutative && bytes / team.size() >= kLongBlock;
}

Buffer reduce_in_pairs(Schedule& schedule, const Team& team, const std::vector<Buffer>& blocks,
                       Operation& operation) {
  Buffer sum = scratch_copy(schedule, blocks[team.me]);
  const Buffer theirs = schedule.scratch_like(sum);
  for (int distance = 1; distance < team.size(); ++distance) {
    schedule.receive(team.at(team.me - distance), theirs);
    schedule.send(team.at(team.me + distance), blocks[(team.me + distance) % team.size()]);
    schedule.combine(operation, theirs, sum);
  }
  return sum;
}

Buffer scan(Schedule& schedule, const Team& team, const Buffer& input, Operation& operation, bool exclusive) {
  Buffer through_mine = scratch_copy(schedule, input);
  Buffer before_mine = exclusive ? schedule.scratch_like(input) : Buffer{};
  const Buffer other = schedule.scratch_like(input);
  for (int distance = 1; distance < team.size(); distance *= 2) {
    if (team.me + distance < team.size()) schedule.send(team.at(team.me + distance), through_mine);
    if (team.me < distance) continue;
    schedule.receive(team.at(team.me - distance), other);
    schedule.combine(operation, other, through_mine);
    if (!exclusive) continue;
    distance == 1 ? schedule.copy(other, before_mine) : schedule.combine(operation, other, before_mine);
  }
  return exclusive ? before_mine : through_mine;
}

}  // namespace hkc::mpi::algorithms
