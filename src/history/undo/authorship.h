// Whether all changes to a file were the job's, judged by its size and times against the job's tallies.
#pragma once

#include "src/history/undo/tree.h"

namespace hkc::history {

// Whether the job did nothing to the file's contents but append.
bool only_appended(const Inode& file);

// For such a file: whether the job's appends account for all of its growth.
bool is_all_own_growth(const Inode& file);
// The bytes beyond `start` that the job appended, or may have.
std::vector<OwnRun> own_runs(const Inode& file, uint64_t start);

// For a file that the job has both rewritten and appended to: whether it grew by more than the job wrote,
// while the job appended.
bool has_foreign_appends(const Inode& file, bool had_unseen_child);

// Whether it was modified after the job's last write. Growth may be the work of calls that passed no hook, if
// the job had the file open for writing.
bool was_changed_later(const Inode& file, bool is_verified, int64_t last_sign_of_life_ns);
// Whether it was modified between two of the job's writes.
bool was_changed_in_between(const Inode& file, bool had_unseen_child);
// Whether the job only opened it or set its time, and it was modified after that was over.
bool was_changed_only_by_others(const Inode& file);

// Whether a file whose mode the job only set has given way to another.
bool is_newcomer(const Inode& file, int64_t last_sign_of_life_ns);
// Whether a file that the job only renamed has given way to another.
bool was_replaced(const Inode& file);

}  // namespace hkc::history
