#include "src/host/stopped/ipc/usage.h"

#include <array>
#include <atomic>
#include <bit>

#include "src/host/stopped/common/mappings.h"
#include "src/host/stopped/ipc/registry.h"
#include "src/ids/ids.h"
#include "src/sys/proc.h"

namespace hkc::host {
namespace {

// The ids that were last used, so that a call on one costs no look at the registry.
struct KnownId {
  uint32_t seen_plus_one = 0;
  int32_t real = 0;
};
constexpr size_t kKnownIds = 256;
constinit std::array<std::array<std::atomic<uint64_t>, kKnownIds>, 3> known_ids{};

// What the kernel will add to a semaphore when this process ends. Those of one semaphore add up.
struct Adjustment {
  int32_t set = 0;
  uint16_t number = 0;
  int16_t amount = 0;
};
constexpr size_t kAdjustments = 2048;
constinit std::array<std::atomic<uint64_t>, kAdjustments> adjustments{};
// A forked child has none, and tells so by its pid.
constinit std::atomic<pid_t> adjusting_process = 0;

// The last object that the registry did not take, which is in the way only for as long as it lasts. UCX's
// libraries make and remove one as they are loaded, before the job has begun.
struct Unentered {
  int32_t real = 0;
  uint16_t kind = 0;
  uint16_t error = 0;
};
constinit std::atomic<uint64_t> unentered = 0;

constinit std::atomic<int> usage_error = 0;
constinit std::atomic<bool> knows_segments = false;

std::atomic<uint64_t>& known_id(IpcKind kind, int seen) {
  return known_ids[static_cast<size_t>(kind)][static_cast<unsigned>(seen) % kKnownIds];
}

void remember_id(IpcKind kind, int seen, int real) {
  if (kind == IpcKind::memory) knows_segments = true;
  known_id(kind, seen) = std::bit_cast<uint64_t>(KnownId{static_cast<uint32_t>(seen) + 1, real});
}

// A segment that is marked for removal needs no entry, since only a mapping keeps it.
bool lasts(IpcKind kind, int real) {
  const IpcFacts facts = examine_ipc(kind, real);
  return facts.exists() && !facts.is_removed;
}

int error_of(uint64_t word) {
  const auto object = std::bit_cast<Unentered>(word);
  return object.error != 0 && lasts(static_cast<IpcKind>(object.kind), object.real) ? object.error : 0;
}

void enter_if_it_lasts(const IpcRegistry& registry, const IpcRegistry::Entry& entry) {
  const long result = lasts(entry.kind, entry.real) ? registry.enter(entry) : 0;
  if (result == 0) return;
  const auto word = std::bit_cast<uint64_t>(
      Unentered{entry.real, static_cast<uint16_t>(entry.kind), static_cast<uint16_t>(-result)});
  const uint64_t earlier = unentered.exchange(word);
  if (const int error = earlier != word ? error_of(earlier) : 0) usage_error = error;
}

bool has_adjustments() { return adjusting_process != 0 && adjusting_process == ids::as_seen(sys::own_pid()); }

void adjust(const Adjustment& change) {
  constexpr size_t kNearby = 16;
  const size_t first = static_cast<size_t>(change.set) * 61 + change.number;
  // One that it has nearby, or else any that is free.
  for (size_t step = 0; step < kNearby + kAdjustments; ++step) {
    std::atomic<uint64_t>& slot =
        adjustments[(first + (step < kNearby ? step : step - kNearby)) % kAdjustments];
    for (uint64_t word = slot;;) {
      auto sum = std::bit_cast<Adjustment>(word);
      if (word == 0 ? step < kNearby : sum.set != change.set || sum.number != change.number) break;
      sum = {change.set, change.number, static_cast<int16_t>(sum.amount + change.amount)};
      if (slot.compare_exchange_weak(word, sum.amount == 0 ? 0 : std::bit_cast<uint64_t>(sum))) return;
    }
  }
  usage_error = ENOSPC;
}

}  // namespace

int note_ipc_got(IpcKind kind, int real, bool is_made) {
  const IpcRegistry registry = IpcRegistry::of_this_job();
  const int seen = registry.id_for(kind, real);
  enter_if_it_lasts(registry, {kind, seen, real, is_made});
  remember_id(kind, seen, real);
  return seen;
}

int real_ipc_id(IpcKind kind, int seen) {
  if (seen < 0) return seen;
  const auto known = std::bit_cast<KnownId>(known_id(kind, seen).load(std::memory_order_relaxed));
  if (known.seen_plus_one == static_cast<uint32_t>(seen) + 1) return known.real;
  const IpcRegistry registry = IpcRegistry::of_this_job();
  const std::optional<IpcRegistry::Entry> entry = registry.find(kind, seen);
  // The program may have the kernel's id of one of the job's objects, as from ipcs.
  if (!entry && !registry.other_id_of(kind, seen)) enter_if_it_lasts(registry, {kind, seen, seen, false});
  const int real = entry ? entry->real : seen;
  remember_id(kind, seen, real);
  return real;
}

void doubt_ipc_id(IpcKind kind, int seen) { known_id(kind, seen) = 0; }

void note_ipc_removed(IpcKind kind, int seen) {
  const IpcRegistry registry = IpcRegistry::of_this_job();
  const std::optional<IpcRegistry::Entry> entry = registry.find(kind, seen);
  if (entry && (entry->real == seen || !examine_ipc(kind, entry->real).exists())) registry.remove(*entry);
  doubt_ipc_id(kind, seen);
  if (kind == IpcKind::semaphores) note_semaphore_set(seen, -1);
}

void forget_ipc_ids() {
  for (auto& of_kind : known_ids) {
    for (std::atomic<uint64_t>& known : of_kind) {
      if (known != 0) known = 0;
    }
  }
}

void detach_segments() {
  sys::MappedVector<char> maps;
  if (knows_segments) sys::read_proc("/proc/thread-self/maps", maps);
  for (std::string_view text = maps.bytes(); !text.empty();) {
    const Mapping mapping = take_mapping(text);
    if (is_segment_name(mapping.name)) sys::call(SYS_munmap, mapping.start, mapping.size);
  }
}

void note_semaphore_operations(int seen, std::span<const sembuf> operations) {
  for (const sembuf& operation : operations) {
    if ((operation.sem_flg & SEM_UNDO) == 0 || operation.sem_op == 0) continue;
    if (!has_adjustments()) {
      // Only a parent's are cleared, since another thread may be here for the first time too.
      if (adjusting_process != 0) std::ranges::fill(adjustments, 0);
      adjusting_process = ids::as_seen(sys::own_pid());
    }
    adjust({seen, operation.sem_num, static_cast<int16_t>(-operation.sem_op)});
  }
}

void note_semaphore_set(int seen, int number) {
  if (!has_adjustments()) return;
  for (std::atomic<uint64_t>& slot : adjustments) {
    const auto each = std::bit_cast<Adjustment>(slot.load());
    if (each.set == seen && (number < 0 || each.number == number)) slot = 0;
  }
}

long restore_semaphore_adjustments() {
  if (!has_adjustments()) return 0;
  const IpcRegistry registry = IpcRegistry::of_this_job();
  for (std::atomic<uint64_t>& slot : adjustments) {
    const auto [set, number, amount] = std::bit_cast<Adjustment>(slot.load());
    if (amount == 0) continue;
    const std::optional<IpcRegistry::Entry> entry = registry.find(IpcKind::semaphores, set);
    if (!entry) {  // Another process had removed the set.
      slot = 0;
      continue;
    }
    // Two steps at once, of which only one is to be undone. One of their orders stays within the range.
    std::array<sembuf, 2> steps{
        {{number, static_cast<int16_t>(-amount), SEM_UNDO | IPC_NOWAIT}, {number, amount, IPC_NOWAIT}}};
    if (sys::call(SYS_semop, entry->real, steps.data(), steps.size()) == 0) continue;
    std::swap(steps[0], steps[1]);
    if (const long result = sys::call(SYS_semop, entry->real, steps.data(), steps.size())) return result;
  }
  return 0;
}

int ipc_usage_error() {
  uint64_t word = unentered;
  if (const int error = error_of(word)) return error;
  unentered.compare_exchange_strong(word, 0);  // Its id may come to mean another object.
  return usage_error;
}

}  // namespace hkc::host
