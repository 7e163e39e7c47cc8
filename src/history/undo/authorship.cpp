#include "src/history/undo/authorship.h"

#include <algorithm>

#include "src/history/undo/machines.h"
#include "src/sys/time.h"

namespace hkc::history {
namespace {

uint64_t total(const std::vector<OwnRun>& runs) {
  uint64_t sum = 0;
  for (const OwnRun& run : runs) sum += run.range.to - run.range.from;
  return sum;
}

uint64_t own_bytes(const Usage& usage) { return usage.written + total(usage.appended); }

// Whether the file's time `time_ns` is too late for a change that was made by `last_ns`.
bool is_later(const Inode& file, int64_t time_ns, int64_t last_ns) {
  // A file server has a clock of its own, and sets the time when the data reaches it.
  constexpr int64_t kDoubt = 600 * sys::kSecond;
  const int64_t late_ns = time_ns - std::min(time_ns, last_ns);
  return late_ns > kDoubt ||
         (late_ns > kClockTick && !file.usage.may_be_stale && is_on_local_disk(file.source));
}

bool was_changed_only_by_restarts(const Usage& usage) {
  return (usage.uses & kChangesContents) == 0 && usage.cut_to != UINT64_MAX;
}

// A file system may round times down, by as much as two seconds.
bool has_time_from_job(const Inode& file) {
  return std::ranges::any_of(file.usage.future_times, [&](int64_t given_ns) {
    const int64_t time_ns = sys::to_nanoseconds(file.real.st_mtim);
    return time_ns <= given_ns && given_ns - time_ns < 2 * sys::kSecond;
  });
}

// Even a reader of an SQLite or LMDB database enters itself in these, and they hold nobody's data.
bool is_table_of_readers(const Inode& file) {
  return (file.usage.uses & kMaps) != 0 &&
         (file.source.ends_with("-shm") || file.source.ends_with("/lock.mdb") ||
          file.source.ends_with("-lock"));
}

}  // namespace

bool only_appended(const Inode& file) {
  const Usage& usage = file.usage;
  if ((usage.uses & kMaps) != 0 || usage.overwritten || usage.written != 0) return false;
  if (was_changed_only_by_restarts(usage)) return !usage.cut_more_than_appends;
  // `touch` opens a file for writing, and only sets its time.
  if (!usage.may_have_rewritten)
    return (usage.uses & kAppends) != 0 ||
           (usage.uses & (kWrites | kSetsAttributes)) == (kWrites | kSetsAttributes);
  // After an earlier restart has cut the file, the same size shows that the rerun has made it grow again.
  return usage.cut_to >= file.wanted.size && usage.appending_from == file.wanted.size &&
         file.real_size() >= file.wanted.size + own_bytes(usage);
}

bool is_all_own_growth(const Inode& file) {
  const Usage& usage = file.usage;
  const uint64_t explained = std::min(file.wanted.size, usage.cut_to) + own_bytes(usage);
  if (file.real_size() <= explained) return file.real_size() == explained;
  // A write that a kill interrupts is either complete, or ends with a page.
  const uint64_t rest = file.real_size() - explained;
  const uint64_t in_flight = total(usage.in_flight);
  if (rest < in_flight && file.real_size() % sys::kPageSize == 0) return true;
  // The job may have died just before a write, and another process may have appended as many bytes. So the
  // rest counts as the job's only if it came right after the job's last write.
  constexpr int64_t kRightAfter = 20 * sys::kMillisecond;
  if (sys::to_nanoseconds(file.real.st_mtim) - usage.last_seen_write_ns > kRightAfter) return false;
  const auto is_rest = [&](const OwnRun& run) { return run.range.to - run.range.from == rest; };
  return rest == in_flight || std::ranges::any_of(usage.in_flight, is_rest);
}

std::vector<OwnRun> own_runs(const Inode& file, uint64_t start) {
  std::vector<OwnRun> runs = file.usage.appended;
  for (const OwnRun& run : file.usage.in_flight) runs.push_back({run.range, run.writer, true});
  if (file.usage.may_be_stale) {
    const auto last = std::ranges::max_element(runs, {}, [](const OwnRun& run) { return run.range.to; });
    runs.push_back(last == runs.end() ? OwnRun{{0, UINT64_MAX}}
                                      : OwnRun{{last->range.to, UINT64_MAX}, last->writer});
  }
  for (OwnRun& run : runs)
    run.range = {std::max(run.range.from, start), std::min(run.range.to, file.real_size())};
  std::erase_if(runs, [](const OwnRun& run) { return run.range.from >= run.range.to; });
  std::ranges::sort(runs, {}, [](const OwnRun& run) { return std::pair(run.range.from, run.was_in_flight); });
  return runs;
}

bool has_foreign_appends(const Inode& file, bool had_unseen_child) {
  const Usage& usage = file.usage;
  if (usage.may_be_stale) return false;
  if (!usage.surpluses.empty() && !had_unseen_child) return true;
  if (was_changed_only_by_restarts(usage) && file.real_size() > usage.cut_to + own_bytes(usage)) return true;
  if (usage.first_rewrite && usage.first_rewrite->follows_appends &&
      usage.first_rewrite->size_found > file.wanted.size + usage.first_rewrite->own_bytes_before)
    return true;
  // A process that had the file open all along may have written past its end after the appends.
  return usage.appending_from && usage.last_append_ns >= usage.last_rewrite_ns &&
         file.real_size() > *usage.appending_from + own_bytes(usage) + total(usage.in_flight);
}

bool was_changed_later(const Inode& file, bool is_verified, int64_t last_sign_of_life_ns) {
  const Usage& usage = file.usage;
  if (usage.last_write_ns == 0 || has_time_from_job(file) || is_table_of_readers(file)) return false;
  if (usage.last_write_ns == INT64_MAX || file.real_size() == 0) return false;
  if (!usage.tallied && (usage.overwritten || file.real_size() != file.wanted.size)) return false;
  const auto is_late = [&](int64_t time_ns) {
    return is_later(file, time_ns, std::max(usage.last_write_ns, usage.held_until_ns));
  };
  if (!is_late(sys::to_nanoseconds(file.real.st_mtim))) return false;
  // SQLite's writes pass the hooks, and what its log has gained besides are the commits of others.
  if (file.source.ends_with("-wal")) return true;
  // A file is made larger before it is mapped, and no tally counts that.
  if ((usage.uses & kMaps) != 0) return true;
  const bool grew_unseen = (usage.uses & (kWrites | kAppends)) == kWrites &&
                           file.real_size() > file.wanted.size + own_bytes(usage);
  // Only a hash can show that whoever made it grow has left its old bytes alone. And once the hooks have seen
  // the job write a file, later growth is more likely another's.
  const bool may_be_own = own_bytes(usage) == 0
                              ? file.wanted.size == 0 || usage.overwritten
                              : sys::to_nanoseconds(file.real.st_mtim) <= last_sign_of_life_ns;
  if (!is_verified && !may_be_own) return true;
  // A larger file that has taken its place is no growth.
  return !grew_unseen || (usage.last_seen_write_ns != 0 && is_late(birth_of(file.source)));
}

bool was_changed_in_between(const Inode& file, bool had_unseen_child) {
  const Usage& usage = file.usage;
  if (usage.seen_modified_ns == 0 || usage.held_until_ns == INT64_MAX || !usage.future_times.empty() ||
      (usage.uses & (kAppends | kStream)) != 0 || is_table_of_readers(file))
    return false;
  // While a new file stays open, it may grow by calls that pass no hook.
  const bool is_new_and_reopened = usage.seen_after_making && usage.seen_at_an_open && !had_unseen_child;
  return ((usage.seen_after_a_use && usage.overwritten) || is_new_and_reopened) &&
         is_on_local_disk(file.source);
}

bool was_changed_only_by_others(const Inode& file) {
  const Usage& usage = file.usage;
  if ((usage.uses & (kWrites | kSetsTimes)) == 0 || (usage.uses & (kAppends | kMaps)) != 0 ||
      usage.may_have_rewritten || usage.overwritten || usage.last_seen_write_ns != 0 ||
      usage.cut_to != UINT64_MAX || has_time_from_job(file))
    return false;
  return is_later(file, sys::to_nanoseconds(file.real.st_mtim),
                  std::max({usage.last_write_ns, usage.held_until_ns, usage.open_until_ns}));
}

bool is_newcomer(const Inode& file, int64_t last_sign_of_life_ns) {
  return file.usage.uses == kSetsAttributes && birth_of(file.source) > last_sign_of_life_ns &&
         sys::to_nanoseconds(file.real.st_mtim) != file.wanted.modified_ns;
}

bool was_replaced(const Inode& file) {
  const Usage& usage = file.usage;
  return usage.last_seen && usage.uses == 0 && usage.last_write_ns == 0 &&
         usage.last_seen->inode != file.real.st_ino &&
         usage.last_seen->modified_ns != sys::to_nanoseconds(file.real.st_mtim);
}

}  // namespace hkc::history
