#include "src/history/recorder/contents.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "src/history/recorder/state/holds.h"
#include "src/history/recorder/state/status.h"
#include "src/history/recorder/state/tallies.h"
#include "src/history/recorder/target.h"
#include "src/sys/time.h"

namespace hkc::history {
namespace {

using Kind = Change::Kind;

ByteRange range_at(uint64_t offset, uint64_t length) {
  return {offset, offset + std::min(length, UINT64_MAX - offset)};
}

// A copy often asks for far more than there is.
uint64_t expected_bytes(const Change& change) { return change.length <= 1 << 30 ? change.length : 0; }

// With O_APPEND, Linux ignores a write's offset.
bool is_append(const Change& change, const descriptors::Facts& facts) {
  return (facts.appends || (change.flags & O_APPEND) != 0) && change.length != 0;
}

void hold_for_write(Pending& pending, const descriptors::Facts& facts) {
  const Change& change = pending.change;
  const bool at_own_offset = change.offset == Change::kAtFileOffset;
  pending.joins_run = is_append(change, facts) || (facts.is_stream && at_own_offset);
  pending.ends_at_size = !at_own_offset;
  hold_tally(pending, *facts.tally, pending.joins_run ? std::max<uint64_t>(expected_bytes(change), 1) : 1);
}

// False once it is time to look at the disk's free room. Threads may miss each other's counts.
bool spend_disk_budget(uint64_t bytes) {
  const int64_t left =
      recorder_status.bytes_to_next_look.load(std::memory_order_relaxed) - static_cast<int64_t>(bytes);
  recorder_status.bytes_to_next_look.store(left, std::memory_order_relaxed);
  return left >= 0;
}

void look_at_disk(Session& session, uint64_t bytes) {
  if (std::cmp_greater_equal(recorder_status.bytes_to_next_look.load(), bytes)) return;
  recorder_status.bytes_to_next_look =
      INT64_MAX;  // Until the next epoch, if nothing is recorded in this one.
  if (session.lock_log()) Room::leave_disk_for(session.log(), bytes);
}

// Threads that write at one descriptor's offset push each other along. So before a write asks where that is,
// it learns the length of all such writes that are under way, and protects that much.
constinit std::atomic<uint64_t> bytes_at_own_offsets{0};

uint64_t reach_of(Pending& pending) {
  constexpr uint64_t kLongestWrite = uint64_t{1} << 31;
  pending.pushes_by = std::min(pending.change.length, kLongestWrite);
  return std::max(pending.change.length, bytes_at_own_offsets += pending.pushes_by);
}

bool destroys_nothing(Pending& pending, const descriptors::Facts& facts) {
  const Change& change = pending.change;
  if (change.offset != Change::kAtFileOffset) return facts.may_write(change.offset, change.length);
  return facts.appends || descriptors::is_past_old_end(change.fd, facts) ||
         descriptors::may_write_at_offset(change.fd, facts, reach_of(pending));
}

// What is said to go to an offset may be a hole, which O_APPEND does not move to the end.
ByteRange destroyed_by_write(Pending& pending, bool appends) {
  const Change& change = pending.change;
  if ((change.flags & O_APPEND) != 0) return {};
  if (change.offset != Change::kAtFileOffset) return range_at(change.offset, change.length);
  if (appends) return {};
  const uint64_t reach = reach_of(pending);
  const long offset = sys::call(SYS_lseek, change.fd, 0, SEEK_CUR);
  return offset < 0 ? ByteRange{} : range_at(offset, reach);
}

uint8_t stream_bit(const struct stat& status) {
  return std::ranges::find(stream_inodes, status.st_ino) != stream_inodes.end() ? kStream : 0;
}

bool sets_future_time(const Change& change) {
  return change.new_time_ns != 0 && change.new_time_ns > sys::time_of_day();
}

// A file that was made in this epoch has no attributes to go back to. Setting its time counts as a write.
bool passes_as_new(Pending& pending, bool follows_link) {
  const At at = pending.change.at;
  if (sets_future_time(pending.change)) return false;
  struct stat status = {};
  if (sys::call(SYS_newfstatat, at.folder, at.path, &status, follows_link ? 0 : AT_SYMLINK_NOFOLLOW) != 0)
    return false;
  const KnownFile* file = Session::files().find(status);
  if (file == nullptr || !file->is_new || file->name == 0) return false;
  if (pending.change.sets_times && file->tally != nullptr) hold_tally(pending, *file->tally);
  return true;
}

// For a use after which the file's time may change although the hooks see no write.
void take_hold(Target& target, Pending& pending, uint8_t uses, bool by_guest) {
  const Change& change = pending.change;
  if (!S_ISREG(target.status().st_mode)) return;
  if (change.kind == Kind::map || change.sets_times) {
    pending.hold = target.hold(kMaps);
  } else if (change.kind == Kind::open && uses == kWrites && (change.flags & O_TRUNC) == 0 &&
             !target.file().is_new) {
    pending.hold = target.hold(kWrites);
    pending.modified_ns = sys::to_nanoseconds(target.status().st_mtim);
  }
  if (pending.hold == nullptr) return;
  holds::take(*pending.hold);
  if (by_guest && !change.sets_times) pending.hold->has_escaped = 1;
  if (change.sets_times && target.file().open_hold != nullptr)
    holds::note_setting_time(*target.file().open_hold);
}

void add_run(Pending& pending, ByteRange run) {
  Session session;
  Target target(session);
  if (!session.has_turn() || !target.find(pending.change.fd, {}) ||
      pending.generation != recorder_status.generation)
    return;
  Tally* tally = target.file().tally;
  if (tally == nullptr || !extend_run(*tally, run.from, run.to)) target.start_tally(run);
  stamp(*target.file().tally);
  if (descriptors::Facts facts;
      !session.is_guest() && descriptors::load(pending.change.fd, pending.generation, facts)) {
    facts.tally = target.file().tally;
    descriptors::store(pending.change.fd, pending.generation, facts);
  }
}

void tally_run(Pending& pending, uint64_t count) {
  struct stat status = {};
  const int fd = pending.change.fd;
  const long end = !pending.ends_at_size                    ? sys::call(SYS_lseek, fd, 0, SEEK_CUR)
                   : sys::call(SYS_fstat, fd, &status) == 0 ? status.st_size
                                                            : 0;
  if (std::cmp_less(end, count)) return;
  const ByteRange run{std::max(end - count, pending.run_floor), static_cast<uint64_t>(end)};
  if (!run.empty() && !extend_run(*pending.tally, run.from, run.to)) add_run(pending, run);
}

}  // namespace

uint8_t use_of(int flags) {
  if ((flags & O_ACCMODE) == O_RDONLY) return 0;
  return (flags & O_APPEND) != 0 ? kAppends : kWrites;
}

void hold_tally(Pending& pending, Tally& tally, uint64_t in_flight) {
  pending.tally = &tally;
  pending.in_flight = in_flight;
  add_to(tally.in_flight, in_flight);
}

void pass_hold_on(Pending& pending, long result) {
  const Change& change = pending.change;
  if (result < 0 || change.sets_times || pending.generation != recorder_status.generation) return;
  Hold& hold = *std::exchange(pending.hold, nullptr);
  if (change.kind == Kind::map) {
    holds::keep_for_mapping(hold, change.address != 0 ? change.address : result, change.length);
  } else if (result == Change::kNoOwnDescriptor) {
    hold.has_escaped = 1;
  } else {
    holds::keep_for_descriptor(hold, static_cast<int>(result), (change.flags & O_CLOEXEC) == 0,
                               pending.modified_ns);
  }
}

void release(Pending& pending) {
  if (Hold* hold = std::exchange(pending.hold, nullptr)) holds::release(*hold);
  if (pending.pushes_by != 0) bytes_at_own_offsets -= std::exchange(pending.pushes_by, 0);
  if (Tally* tally = std::exchange(pending.tally, nullptr)) add_to(tally->in_flight, -pending.in_flight);
}

bool protect_from_cache(Pending& pending) {
  const Change& change = pending.change;
  descriptors::Facts facts;
  if (!descriptors::load(change.fd, pending.generation, facts)) return false;
  if (facts.tally == nullptr) return change.kind == Kind::write;
  if (change.kind == Kind::attributes && facts.is_new && !sets_future_time(change)) {
    if (change.sets_times) hold_tally(pending, *facts.tally);
    return true;
  }
  if (change.kind != Kind::write || (change.flags & O_APPEND) != 0 || !destroys_nothing(pending, facts))
    return false;
  if (!facts.appends && !facts.is_stream && has_paused(*facts.tally)) return false;
  if (facts.shares_disk && !spend_disk_budget(expected_bytes(change))) return false;
  hold_for_write(pending, facts);
  return true;
}

void protect_write(Session& session, Pending& pending) {
  const Change& change = pending.change;
  const long flags = sys::call(SYS_fcntl, change.fd, F_GETFL);
  if (flags < 0) return;
  // This comes first, since it may find a new epoch.
  descriptors::Facts facts;
  bool is_cached = descriptors::load(change.fd, recorder_status.generation, facts);
  if (is_cached && facts.shares_disk) look_at_disk(session, expected_bytes(change));
  is_cached = is_cached && descriptors::load(change.fd, recorder_status.generation, facts);

  const ByteRange range = destroyed_by_write(pending, (flags & O_APPEND) != 0);
  const uint8_t use = use_of(static_cast<int>(flags) | (change.flags & O_APPEND));
  Target target(session);
  // These are the flags that shm_open() gives.
  if ((flags & (O_ACCMODE | O_APPEND | O_NOFOLLOW)) == (O_RDWR | O_NOFOLLOW))
    target.pass_over_shared_memory(Target::Occasion::write);
  const bool needs_no_record =
      is_cached && target.recall(change.fd) && (target.file().uses & use) != 0 && target.has_saved(range);
  facts = {};
  if (needs_no_record ||
      (use != 0 && target.find(change.fd, {}) && target.touch(use | stream_bit(target.status())))) {
    target.save_for_write(range);
    facts = target.facts(range.from);
    facts.appends = (flags & O_APPEND) != 0;
    if (!needs_no_record && facts.shares_disk) look_at_disk(session, expected_bytes(change));
    hold_for_write(pending, facts);
  }
  if (!session.is_guest()) descriptors::store(change.fd, recorder_status.generation, facts);
}

void protect_contents(Session& session, Pending& pending) {
  const Change& change = pending.change;
  Target target(session);
  const bool sets_attributes = change.kind == Kind::attributes;
  const bool follows_link = !sets_attributes || (change.flags & AT_SYMLINK_NOFOLLOW) == 0;
  if (sets_attributes && change.fd < 0 && passes_as_new(pending, follows_link)) return;
  if (change.fd >= 0 || change.kind == Kind::map) target.pass_over_shared_memory(Target::Occasion::other);
  if (!target.find(change.fd, change.at, follows_link, sets_attributes)) return;

  uint8_t uses = kWrites;
  ByteRange destroyed;
  if (change.kind == Kind::open) {
    uses = use_of(change.flags);
    if ((change.flags & O_TRUNC) != 0 && target.status().st_size != 0) {
      uses = kWrites;
      destroyed = {0, UINT64_MAX};
    }
  } else if (change.kind == Kind::resize) {
    destroyed = {change.length, UINT64_MAX};
  } else if (change.kind == Kind::map) {
    uses = kMaps;
    destroyed = range_at(change.offset, sys::round_up(change.length));
  } else {
    uses = change.sets_times ? kSetsAttributes | kSetsTimes : kSetsAttributes;
  }
  take_hold(target, pending, uses, session.is_guest());
  const uint16_t remarks = (pending.hold != nullptr ? kHeld : 0) | (change.kind == Kind::open ? kOpens : 0);
  if (!target.touch(uses | (sets_attributes ? 0 : stream_bit(target.status())), remarks)) return;
  if (sets_future_time(change)) target.note_future_time(change.new_time_ns);
  target.save(destroyed);
  const bool moves_time =
      change.kind == Kind::resize || (change.kind == Kind::open && (change.flags & O_TRUNC) != 0);
  if (moves_time && target.file().tally != nullptr) hold_tally(pending, *target.file().tally);
}

void tally_result(Pending& pending, long result) {
  Tally& tally = *pending.tally;
  stamp(tally);
  if (pending.change.kind == Kind::write && result > 0) {
    if (pending.joins_run) {
      tally_run(pending, result);
    } else {
      add_to(tally.written, result);
    }
  }
}

}  // namespace hkc::history
