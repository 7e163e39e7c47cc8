#include "mpi/rank/messages/hand_over.h"

#include <cstring>

#include "mpi/rank/entry.h"
#include "mpi/rank/messages/algorithms.h"

namespace hkc::mpi {
namespace {

// What any member knows that bears on the choice.
enum Fact : uint32_t {
  kCrossesHosts = 1,
  kHasThreads = 2,
  kKeepsAll = 4,
  kKeepsRounding = 8,
  kKeepsWhatIsFaster = 16,
};

// A restart may change the facts between one member's call and another's, so none may act on its own view.
// They pool their views at the first candidate of a communicator, and again after this many.
constexpr uint32_t kCandidatesBetweenPools = 256;

// A collective with a root is no candidate below this size. Under Open MPI some members would return before
// the others have called, and programs come to count on that.
constexpr size_t kLeastWithRoot = 256 << 10;
// The rendezvous costs more than Open MPI saves, unless there are this many bytes or members.
constexpr size_t kLargeCollective = 256 << 10;
constexpr int kManyMembers = 16;

uint32_t own_facts(const Communicator& on) {
  Conduit& conduit = transport->conduit();
  const Collectives setting = conduit.collectives_setting();
  uint32_t facts = 0;
  if (Turn::needed) facts |= kHasThreads;
  if (!std::ranges::all_of(*on.local, [&](int member) { return conduit.is_on_this_host(member); }))
    facts |= kCrossesHosts;
  if (setting == Collectives::own || !conduit.wire().has_stage) facts |= kKeepsAll;
  if (setting == Collectives::automatic) facts |= kKeepsRounding;
  if (setting != Collectives::open_mpi) facts |= kKeepsWhatIsFaster;
  return facts;
}

uint32_t pool(Communicator& on, uint32_t bits) {
  const Buffer buffer{reinterpret_cast<char*>(&bits), 1, &object(MPI_UINT32_T)};
  const Ref<Schedule> schedule = new Schedule(on);
  algorithms::reduce_to_all(*schedule, on.team(), buffer, buffer, object(MPI_BOR));
  schedule->run();
  return bits;
}

// Shorter integers stay here, since Open MPI's vector code saturates their sums.
std::optional<Stage::Item> item_for(Element element) {
  switch (element) {
    case Element::int32: return Stage::Item::int32;
    case Element::int64: return Stage::Item::int64;
    case Element::uint32: return Stage::Item::uint32;
    case Element::uint64: return Stage::Item::uint64;
    case Element::real4: return Stage::Item::real4;
    case Element::real8: return Stage::Item::real8;
    case Element::complex8: return Stage::Item::complex8;
    case Element::complex16: return Stage::Item::complex16;
    default: return std::nullopt;
  }
}

Stage::Combiner combiner_for(Operation::Which which) {
  switch (which) {
    case Operation::Which::max: return Stage::Combiner::max;
    case Operation::Which::min: return Stage::Combiner::min;
    case Operation::Which::sum: return Stage::Combiner::sum;
    case Operation::Which::product: return Stage::Combiner::product;
    case Operation::Which::land: return Stage::Combiner::land;
    case Operation::Which::lor: return Stage::Combiner::lor;
    case Operation::Which::lxor: return Stage::Combiner::lxor;
    case Operation::Which::band: return Stage::Combiner::band;
    case Operation::Which::bor: return Stage::Combiner::bor;
    case Operation::Which::bxor: return Stage::Combiner::bxor;
    default: return Stage::Combiner::none;
  }
}

size_t size_of(Stage::Item item) {
  using enum Stage::Item;
  if (item == byte) return 1;
  if (item == int32 || item == uint32 || item == real4) return 4;
  return item == complex16 ? 16 : 8;
}

// Moves blocks between the program's buffers and the stage, a slice of each in each round.
class Slicer {
 public:
  Slicer(const std::vector<Buffer>& blocks, size_t slice)
      : blocks_(blocks), slice_(slice), packed_(blocks.size()) {}

  void pack(size_t offset, char* to) {
    for_each_slice(offset, [&](size_t index, const Buffer& block, size_t size) {
      if (size == block.bytes()) {
        block.pack(to);
      } else {
        if (offset == 0 && block.packed() == nullptr) block.pack(bytes_of(index));
        std::memcpy(to, bytes_of(index) + offset, size);
      }
      to += size;
    });
  }

  void unpack(size_t offset, const char* from) {
    for_each_slice(offset, [&](size_t index, const Buffer& block, size_t size) {
      if (size == block.bytes()) {
        block.unpack(from, size);
      } else {
        std::memcpy(bytes_of(index) + offset, from, size);
        if (offset + size == block.bytes() && block.packed() == nullptr)
          block.unpack(bytes_of(index), block.bytes());
      }
      from += size;
    });
  }

 private:
  template <class Move>
  void for_each_slice(size_t offset, const Move& move) const {
    for (size_t index = 0; index < blocks_.size(); ++index) {
      if (offset < blocks_[index].bytes())
        move(index, blocks_[index], std::min(slice_, blocks_[index].bytes() - offset));
    }
  }

  char* bytes_of(size_t index) {
    if (char* own = blocks_[index].packed()) return own;
    if (!packed_[index]) packed_[index] = uninitialised(blocks_[index].bytes());
    return packed_[index].get();
  }

  const std::vector<Buffer>& blocks_;
  const size_t slice_;
  std::vector<Storage> packed_;
};

// What does not fit on the stage takes several collectives. That also bounds how long a checkpoint waits for
// one.
void run_in_rounds(const HandOver& what, Stage& stage) {
  constexpr size_t kLargestItem = 16;
  Conduit& conduit = transport->conduit();
  const size_t slice = Stage::kBytes / what.sizes.size() / kLargestItem * kLargestItem;
  Slicer input(what.input, slice);
  Slicer output(what.output, slice);
  stage.call = what.call;
  std::ranges::copy(*what.on.local, stage.members);
  for (size_t offset = 0, longest = std::ranges::max(what.sizes); offset < longest; offset += slice) {
    std::ranges::transform(what.sizes, stage.counts, [&](size_t size) {
      return static_cast<int32_t>(std::min(slice, size - std::min(size, offset)) / size_of(what.call.item));
    });
    input.pack(offset, stage.input);
    conduit.submit_stage();
    transport->wait_until([&] { return !conduit.wire().staged; });
    output.unpack(offset, stage.output);
  }
}

}  // namespace

bool HandOver::is_chosen(Stage::Kind kind, size_t bytes, const Operation* operation, const Datatype* type) {
  const bool has_root = kind == Stage::Kind::broadcast || kind == Stage::Kind::reduce;
  if (on.size() == 1 || static_cast<size_t>(on.size()) > Stage::kMostMembers ||
      bytes < (has_root ? kLeastWithRoot : 1))
    return false;
  call = {.kind = kind, .members = on.size(), .own_place = on.rank};
  if (operation != nullptr) {
    const std::optional<Stage::Item> item = item_for(type->element);
    call.combiner = combiner_for(operation->which);
    if (!item || call.combiner == Stage::Combiner::none) return false;
    call.item = *item;
  }

  if (on.hand_over.candidates++ % kCandidatesBetweenPools == 0) on.hand_over.facts = pool(on, own_facts(on));
  const uint32_t facts = on.hand_over.facts;
  // Even a maximum depends on the order, where there are NaNs or zeros of both signs.
  const bool rounds = call.item >= Stage::Item::real4;
  if ((facts & kKeepsAll) != 0 || (rounds && (facts & kKeepsRounding) != 0)) return false;
  if ((facts & kKeepsWhatIsFaster) == 0) return true;
  // Two members leave Open MPI no better algorithm to choose.
  return (facts & kCrossesHosts) != 0 && on.size() > 2 &&
         (bytes >= kLargeCollective || on.size() >= kManyMembers);
}

bool HandOver::run() {
  Conduit& conduit = transport->conduit();
  Stage* stage = conduit.take_stage();
  const bool all_have_one = (on.hand_over.facts & kHasThreads) == 0 || pool(on, stage == nullptr) == 0;
  try {
    if (all_have_one) run_in_rounds(*this, *stage);
  } catch (const Fault& failure) {
    // The others would wait for ever.
    end_job(failure.code, "in a collective: " + failure.detail);
  }
  if (stage != nullptr) conduit.give_back_stage();
  return all_have_one;
}

}  // namespace hkc::mpi
