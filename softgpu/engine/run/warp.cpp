#include "softgpu/engine/run/warp.h"

#include <emmintrin.h>

#include <algorithm>

#include "softgpu/engine/fault.h"
#include "softgpu/engine/program.h"

namespace softgpu {
namespace {

// In warp instructions: how long runnable lanes are passed over, and what one poll counts for.
constexpr u32 kPatience = 8192;
constexpr u32 kPollCost = 1024;
constexpr u32 kNoRank = ~u32{0};

template <class T>
[[gnu::always_inline]] inline void blend_cells(T* __restrict to, const T* __restrict from, Mask lanes) {
  for (u32 lane = 0; lane < kLanes; ++lane) {
    const T kept = (kLaneBits<T>[lane] & lanes) == 0 ? ~T{0} : 0;
    to[lane] = (to[lane] & kept) | (from[lane] & ~kept);
  }
}

[[gnu::always_inline]] inline void blend(void* to, const void* from, Mask lanes, bool wide) {
  if (wide) {
    blend_cells(static_cast<u64*>(to), static_cast<const u64*>(from), lanes);
  } else {
    blend_cells(static_cast<u32*>(to), static_cast<const u32*>(from), lanes);
  }
}

void blend_portable(void* to, const void* from, Mask lanes, bool wide) { blend(to, from, lanes, wide); }

[[gnu::target("avx2")]] void blend_avx2(void* to, const void* from, Mask lanes, bool wide) {
  blend(to, from, lanes, wide);
}

// Lanes in a callee go before those in its caller, which they will join.
bool goes_before(const Path& a, const Path& b) {
  return a.frame->depth != b.frame->depth ? a.frame->depth > b.frame->depth : a.rank < b.rank;
}

}  // namespace

Warp::Warp(Grid& owner, Cta& block, u32 position)
    : grid(owner),
      cta(block),
      index(position),
      blend_(owner.program.uses_avx2() ? blend_avx2 : blend_portable) {
  banks_[static_cast<size_t>(Row::Bank::kWarp)] = reinterpret_cast<std::byte*>(rows_.data());
  for (u32 lane = 0; lane < kLanes; ++lane) {
    const Dim3 tid = thread(lane);
    set_cell(warp_rows::at(warp_rows::kThreadIndex), lane, tid.x);
    set_cell(warp_rows::at(warp_rows::kThreadIndex + 1), lane, tid.y);
    set_cell(warp_rows::at(warp_rows::kThreadIndex + 2), lane, tid.z);
    set_cell(warp_rows::at(warp_rows::kLaneIndex), lane, lane);
  }
}

Mask Warp::truth(Row r) const {
  // Packing saturates, so it keeps each cell's sign.
  const auto sixteen = [](const __m128i* cells) -> Mask {
    return _mm_movemask_epi8(
        _mm_packs_epi16(_mm_packs_epi32(cells[0], cells[1]), _mm_packs_epi32(cells[2], cells[3])));
  };
  const auto* cells = reinterpret_cast<const __m128i*>(row<u32>(r));
  return sixteen(cells) | sixteen(cells + 4) << 16;
}

void Warp::begin_turn(u32 length) {
  turn_left_ = length;
  if (live_ == 0) enter_kernel();
  if (favoured_ == 0 && others_waited_ < kPatience) return;
  if (std::exchange(favoured_, 0) == 0) favour_a_starved_path();
  others_waited_ = 0;
  park(std::exchange(current_, {}));
}

void Warp::enter_kernel() {
  const u64 threads = std::min<u64>(kLanes, grid.config.block.volume() - index * kLanes);
  live_ = kAllLanes >> (kLanes - threads);
  grid.random.poison(row<u32>(warp_rows::at(warp_rows::kCarry)), sizeof(RowUnit));
  const Code& code = grid.program.code(grid.kernel.function);
  Frame& frame = stack.push(code, nullptr, nullptr, live_, grid.random);
  park({code.ops.data(), &frame, live_, code.ops[0].rank});
}

void Warp::favour_a_starved_path() {
  u32 seen = 0;
  for (const Path& path : parked()) {
    if (path.wait == Path::Wait::kNone && grid.random.below(++seen) == 0) favoured_ = path.lanes;
  }
}

bool Warp::run(u64 end) {
  while (current_.lanes != 0 || pick_path()) {
    if (turn_left_ == 0 && current_.op->weight != 0) return true;
    const u64 budget = end - std::min(end, grid.counters.instructions);
    if (budget == 0 && current_.op->weight != 0) return false;
    u32 fuel = turn_left_;
    if (budget < u64{fuel} * kLanes) {
      const u32 width = count_lanes(current_.lanes);
      fuel = std::min<u32>(fuel, (budget + width - 1) / width);
    }
    run_path(fuel);
  }
  return true;
}

void Warp::park(const Path& path) {
  if (path.lanes == 0) return;
  for (Path& other : parked()) {
    if (other.op != path.op || other.frame != path.frame || other.wait != path.wait) continue;
    other.lanes |= path.lanes;
    other.rank = std::min(other.rank, path.rank);
    return;
  }
  parked_[parked_count_++] = path;
}

void Warp::use_frame(Frame& frame) {
  banks_[static_cast<size_t>(Row::Bank::kFrame)] = reinterpret_cast<std::byte*>(frame.rows.data());
  banks_[static_cast<size_t>(Row::Bank::kConstants)] =
      reinterpret_cast<std::byte*>(const_cast<RowUnit*>(frame.code->constants.data()));
}

bool Warp::pick_path() {
  if (select_runnable()) return true;
  if (live_ == 0) {
    cta.leave(*this);
    return false;
  }
  arrive_at_barrier();
  return select_runnable();
}

bool Warp::select_runnable() {
  Path* best = nullptr;
  for (Path& path : parked()) {
    if (path.wait != Path::Wait::kNone) continue;
    const bool favoured = (path.lanes & favoured_) != 0;
    const bool best_favoured = best && (best->lanes & favoured_) != 0;
    if (!best || (favoured != best_favoured ? favoured : goes_before(path, *best))) best = &path;
  }
  if (!best) return false;
  current_ = std::exchange(*best, parked_[--parked_count_]);
  use_frame(*current_.frame);

  stop_rank_ = kNoRank;
  others_runnable_ = false;
  for (const Path& path : parked()) {
    if (path.wait != Path::Wait::kNone) continue;
    others_runnable_ = true;
    if (path.frame == current_.frame && path.rank >= current_.rank)
      stop_rank_ = std::min(stop_rank_, path.rank);
  }
  if (!others_runnable_) others_waited_ = 0;
  return true;
}

// The registers of lanes that have exited, or never existed, are free to overwrite.
inline void Warp::run_map(const Op& op, Mask active) {
  if (active == live_) {
    op.run(*this, op, active, row<void>(op.out[0]));
    return;
  }
  void* unblended = row<void>(warp_rows::at(warp_rows::kUnblended));
  op.run(*this, op, active, unblended);
  blend_(row<void>(op.out[0]), unblended, active, op.out[0].wide);
}

// The hot loop. It ends when the fuel does, or at an op where the path splits, waits or meets another.
void Warp::run_path(u32 fuel) {
  const Op* const ops = current_.frame->code->ops.data();
  const Op* op = current_.op;
  const Mask lanes = current_.lanes;
  const u32 stop_rank = stop_rank_;
  u32 used = 0;
  const auto account = [&] {
    grid.counters.instructions += u64{used} * count_lanes(lanes);
    grid.clock += used;
    turn_left_ -= used;
    if (others_runnable_) others_waited_ += used;
    used = 0;
    current_ = current_.continued(op, lanes);
  };
  try {
    while (op->rank < stop_rank && used + op->weight <= fuel) {
      used += op->weight;
      const Mask active =
          !op->guard ? lanes : lanes & (op->guard_negated ? ~truth(op->guard) : truth(op->guard));
      if (active == 0) {
        ++op;
      } else if (op->kind == Op::Kind::kMap) {
        run_map(*op++, active);
      } else if (op->kind == Op::Kind::kEffect) {
        op->run(*this, *op, active, nullptr);
        ++op;
      } else if (op->kind == Op::Kind::kBranch && active == lanes && op->target_rank < stop_rank) {
        op = ops + op->target;
      } else {
        account();
        leave_path(*op, active);
        return;
      }
    }
  } catch (Fault& fault) {
    if (current_.lanes != 0) account();
    if (fault.line == 0) fault.line = op->line;
    throw;
  }
  account();
  if (op->rank >= stop_rank) park(std::exchange(current_, {}));
}

// The input of such an op, if it has one, says where its lanes go.
void Warp::check_uniform(const Op& op, Mask active) const {
  Mask others = current_.lanes & ~active;
  if (op.in[0]) {
    const u64 target = cell(op.in[0], first_lane(active));
    for_lanes(active, [&](u32 lane) { others |= Mask{cell(op.in[0], lane) != target} << lane; });
  }
  if (others == 0) return;
  fault(Trap::Kind::kDivergence, first_lane(others),
        "divergence at a .uni instruction: lanes {:#010x} go another way than lanes {:#010x}", others,
        current_.lanes & ~others);
}

void Warp::leave_path(const Op& op, Mask active) {
  if (op.uniform) check_uniform(op, active);
  if (active != current_.lanes) park(current_.continued(&op + 1, current_.lanes & ~active));
  current_.lanes = active;
  if (op.kind == Op::Kind::kBranch) {
    park({&frame().code->ops[op.target], current_.frame, active, op.target_rank});
  } else {
    op.run(*this, op, active, nullptr);
  }
  current_.lanes = 0;
}

void Warp::yield() {
  turn_left_ /= 2;
  if (others_runnable_) others_waited_ += kPollCost;
  park(current_.continued(current_.op + 1, current_.lanes));
}

}  // namespace softgpu
