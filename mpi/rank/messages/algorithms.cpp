#include "mpi/rank/messages/algorithms.h"

#include <bit>

namespace hkc::mpi::algorithms {
namespace {

// From here on, moving each byte twice beats moving it log(ranks) times.
constexpr size_t kLongMessage = 256 << 10;

bool suits_a_ring(const Team& team, const Buffer& buffer) {
  return team.size() > 2 && buffer.bytes() >= kLongMessage &&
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

void reduce_round_ring(Schedule& schedule, const Team& team, const Buffer& mine, Operation& operation) {
  const Buffer room = schedule.scratch(mine.count / team.size() + 1, *mine.type);
  for (int round = 0; round < team.size() - 1; ++round) {
    const Buffer sum = part_of(mine, team, team.me - round - 1);
    schedule.receive(team.at(team.me - 1), room.slice(0, sum.count));
    schedule.send(team.at(team.me + 1), part_of(mine, team, team.me - round));
    schedule.combine(operation, room.slice(0, sum.count), sum);
  }
  share_round_ring(schedule, team, mine, team.me + 1);
}

Buffer scratch_copy(Schedule& schedule, const Buffer& input) {
  Buffer copy = schedule.scratch_like(input);
  schedule.copy(input, copy);
  return copy;
}

void broadcast_packed(Schedule& schedule, const Team& team, int root, const Buffer& bytes) {
  const int place = (team.me - root + team.size()) % team.size();
  if (suits_a_ring(team, bytes)) {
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
  Buffer mine = scratch_copy(schedule, input);
  Buffer other;
  for (int distance = 1; distance < team.size(); distance *= 2) {
    if ((place & distance) != 0) {
      schedule.send(team.at(team.me - distance), mine);
      break;
    }
    if (place + distance >= team.size()) continue;
    if (!other.type) other = schedule.scratch_like(input);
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

// Recursive doubling. Members beyond a power of two first hand their part to a neighbour.
Buffer reduce_to_all(Schedule& schedule, const Team& team, const Buffer& input, Operation& operation) {
  Buffer mine = scratch_copy(schedule, input);
  if (operation.commutative && suits_a_ring(team, input)) {
    reduce_round_ring(schedule, team, mine, operation);
    return mine;
  }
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
  Buffer other = schedule.scratch_like(input);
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
