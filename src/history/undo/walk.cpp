#include "src/history/undo/walk.h"

#include <algorithm>
#include <bit>

#include "src/history/undo/disk.h"

namespace hkc::history {
namespace {

constexpr int64_t kUnknown = INT64_MAX;

bool has_type(const Entry& entry, const FileState& state) {
  return ((entry.inode->wanted.mode ^ state.mode) & S_IFMT) == 0;
}

// Inode numbers are used again, and change when a folder is copied, so this does not go by them.
bool looks_like(const Entry& entry, const FileState& state) {
  const FileState& wanted = entry.inode->wanted;
  return has_type(entry, state) && wanted.size == state.size && wanted.modified_ns == state.modified_ns;
}

// Of two names that a rename may have swapped or joined, whether `state` is still at the first.
bool is_still_at(const Entry& first, const Entry& second, const FileState& state) {
  if (second.inode->real.st_ino == state.inode) return first.inode == second.inode;
  return looks_like(first, state) ? !looks_like(second, state) || first.inode->real.st_ino == state.inode
                                  : first.is_folder() && first.inode->real.st_ino == state.inode;
}

std::string target_of(const Inode& link) { return link.is_real() ? read_target(link.source) : link.target; }

// A record is written before its change, so each step first finds out whether that was ever made.
class Walker {
 public:
  explicit Walker(Tree& tree) : tree_(tree) {}

  void take_back(const Event& event);
  Walked finish() { return std::move(walked_); }

 private:
  void note_sign_of_life(const Event& event);
  void created(const Event& event);
  void discarded(const Record& record);
  void removed(const Record& record);
  Entry& take_kept(const Record& record);
  void unlinked(const Record& record);
  void renamed(const Record& record);
  void exchanged(const Record& record);
  void touched(const Record& record);
  void overwritten(const Event& event);
  void cut(const Record& record);
  void lost(const Record& record);

  Inode& inode_at(const Record& record);
  void put(Entry& entry, const std::string& path);

  Tree& tree_;
  Walked walked_;
  bool in_last_life_ = true;          // An undo gives files times that no tally explains.
  int64_t undo_ended_ns_ = kUnknown;  // Of the undo whose records are being walked.
};

// A process that began to write earlier may have gone on meanwhile.
void explain_surpluses(Usage& usage, const Writes& writes) {
  const Tally& tally = writes.tally;
  const uint64_t appended = tally.appended_to - tally.appended_from;
  for (Surplus& surplus : usage.surpluses) {
    const bool is_unknown = tally.in_flight != 0 || writes.may_be_stale;
    if (!is_unknown && tally.last_write_ns < surplus.since_ns) continue;
    surplus.bytes -= is_unknown || appended == 0 ? surplus.bytes : std::min(surplus.bytes, appended);
  }
  std::erase_if(usage.surpluses, [](const Surplus& surplus) { return surplus.bytes == 0; });
}

// For a `touched` with which a process began to append.
void note_surplus(Usage& usage, const Record& record) {
  if (!usage.first_rewrite || record.number == 0 || usage.may_be_stale) return;
  const uint64_t explained = record.before.size + usage.first_rewrite->own_bytes_before;
  if (usage.first_rewrite->size_found > explained)
    usage.surpluses.push_back(
        {usage.first_rewrite->size_found - explained, static_cast<int64_t>(record.number)});
}

void add_hold(Usage& usage, uint64_t kind, const Writes& writes) {
  const auto hold = std::bit_cast<Hold>(writes.tally);
  // One that is all zeros has not reached the disk.
  const int64_t end_ns = hold.end_ns() == 0 ? kUnknown : hold.end_ns();
  usage.may_be_stale |= writes.may_be_stale;
  int64_t& until_ns = kind == kWrites ? usage.open_until_ns : usage.held_until_ns;
  until_ns = std::max(until_ns, end_ns);
  if (kind != kWrites && end_ns >= usage.seen_modified_ns - kClockTick) usage.seen_modified_ns = 0;
}

// For a `touched`: the uses whose end no hold tells.
void note_open_ends(Usage& usage, const Record& record) {
  const uint64_t uses = record.length;
  if ((uses & (kSetsTimes | kUndoes)) == kSetsTimes && record.number != 0)
    usage.future_times.push_back(static_cast<int64_t>(record.number));
  if ((uses & kHeld) != 0) return;
  const bool sets_times =
      (uses & kSetsTimes) != 0 || ((uses & kUndoes) != 0 && (uses & kSetsAttributes) != 0);
  if (sets_times || (uses & (kMaps | kUndoes)) == kMaps) usage.held_until_ns = kUnknown;
  if ((uses & kWrites) != 0) usage.open_until_ns = kUnknown;
}

void add_writes(Usage& usage, const Writes& writes) {
  const Tally& tally = writes.tally;
  explain_surpluses(usage, writes);
  usage.tallied = true;
  usage.last_tally_is_idle = tally.last_write_ns == 0 && tally.in_flight == 0;
  if (tally.in_flight != 0 || writes.may_be_stale ||
      tally.last_write_ns + kClockTick >= usage.seen_modified_ns)
    usage.seen_modified_ns = 0;
  // A file that a spawned child opens is recorded some time before it is made.
  if (tally.inode != 0) usage.last_seen_write_ns = std::max(usage.last_seen_write_ns, tally.last_write_ns);
  usage.may_be_stale |= writes.may_be_stale;
  usage.written += tally.written;
  usage.last_write_ns = std::max(usage.last_write_ns, tally.in_flight != 0 ? kUnknown : tally.last_write_ns);
  const uint64_t appended = tally.appended_to - tally.appended_from;
  int64_t& last_ns = appended != 0 ? usage.last_append_ns : usage.last_rewrite_ns;
  last_ns = std::max(last_ns, tally.in_flight != 0 ? kUnknown : tally.last_write_ns);
  if (usage.first_rewrite)
    usage.first_rewrite->own_bytes_before += appended + tally.in_flight + tally.written;
  // What a later restart has cut off is no longer in the file.
  const auto add = [&](std::vector<OwnRun>& runs, uint64_t from, uint64_t to) {
    if (to = std::min(to, usage.cut_to); from < to) runs.push_back({{from, to}, writes.writer});
  };
  add(usage.appended, tally.appended_from, tally.appended_to);
  add(usage.in_flight, tally.appended_to, tally.appended_to + tally.in_flight);
}

// Call it before the file's size is taken back.
void note_rewriting(Inode& inode) {
  Usage& usage = inode.usage;
  if ((usage.uses & kChangesContents) == kAppends) usage.appending_from = inode.wanted.size;
}

// Follows a file back to the first use that was not appending. A restart's own steps end that.
void note_manner(Usage& usage, uint64_t uses, uint64_t size) {
  if ((uses & (kUndoes | kMaps)) != 0) {
    usage.first_rewrite.reset();
  } else if ((uses & kWrites) != 0) {
    usage.first_rewrite = Rewrite{size};
  } else if (usage.first_rewrite) {
    usage.first_rewrite->follows_appends = true;
  }
}

// What a restart has added to a file. One that was killed may have left the place to another process.
void note_regrowth(Inode& inode, const Record& record) {
  Usage& usage = inode.usage;
  const Range added{record.before.size, std::min({record.number, inode.wanted.size, usage.cut_to})};
  if (added.from >= added.to) return;
  if (record.other.empty() || usage.overwritten || is_copy_of_range(record.other, inode.source, added))
    usage.appended.push_back({added});
}

// A process of the job has found the file with this time, before it changed it.
void note_time_found(Usage& usage, int64_t modified_ns, bool at_an_open) {
  if (modified_ns > usage.seen_modified_ns) usage.seen_at_an_open = at_an_open;
  usage.seen_after_a_use = usage.seen_modified_ns > modified_ns + kClockTick;
  usage.seen_modified_ns = std::max(usage.seen_modified_ns, modified_ns);
}

void Walker::note_sign_of_life(const Event& event) {
  int64_t& latest = walked_.last_sign_of_life_ns;
  if (event.record.action < Action::cancelled) latest = std::max(latest, event.written_ns);
  if (event.writes && event.record.action != Action::held && event.writes->tally.last_write_ns < kUnknown / 2)
    latest = std::max(latest, event.writes->tally.last_write_ns);
}

void Walker::take_back(const Event& event) {
  const Record& record = event.record;
  note_sign_of_life(event);
  switch (record.action) {
    case Action::began: walked_.places = record.other; return;
    case Action::created: return created(event);
    case Action::discarded: return discarded(record);
    case Action::removed: return removed(record);
    case Action::unlinked: return unlinked(record);
    case Action::renamed: return renamed(record);
    case Action::exchanged: return exchanged(record);
    case Action::touched: return touched(record);
    case Action::overwritten: return overwritten(event);
    case Action::cut: return cut(record);
    case Action::tallied: return add_writes(inode_at(record).usage, *event.writes);
    case Action::held: return add_hold(inode_at(record).usage, record.length, *event.writes);
    case Action::watched: walked_.had_unseen_child = true; return;
    case Action::ref_changed: walked_.changed_refs.insert(record.path); return;
    case Action::lost: return lost(record);
    case Action::undo_ended: undo_ended_ns_ = static_cast<int64_t>(record.length); return;
    case Action::undo_began:
      undo_ended_ns_ = kUnknown;
      in_last_life_ = false;
      return;
    default: return;
  }
}

Inode& Walker::inode_at(const Record& record) {
  Entry* entry = tree_.find(record.path);
  if (entry == nullptr) tree_.attach(*(entry = &tree_.make_missing({.mode = S_IFREG})), record.path);
  return *entry->inode;
}

void Walker::put(Entry& entry, const std::string& path) {
  if (Entry* occupant = tree_.find(path)) {
    Tree::detach(*occupant);
    if (!occupant->inode->missing) walked_.displaced.push_back(occupant);
  }
  tree_.attach(entry, path);
  entry.wanted = true;
}

void Walker::created(const Event& event) {
  const Record& record = event.record;
  Entry* entry = tree_.find(record.path);
  if (entry == nullptr || entry->parent == nullptr) return;
  if (record.before.mode != 0 && !entry->inode->missing && !has_type(*entry, record.before)) return;
  Tree::detach(*entry);
  entry->doomed = true;
  walked_.doomed.push_back(entry);
  // For a hard link, this lets the Tree see that the file has another name.
  if (record.other.starts_with('/')) tree_.find(record.other);
  if ((record.length & kChangesContents) == 0) return;
  Inode& inode = *entry->inode;
  if ((record.length & kWrites) != 0) note_rewriting(inode);
  inode.usage.may_have_rewritten |= (record.length & kWrites) != 0;
  note_manner(inode.usage, record.length, 0);
  inode.wanted.size = 0;
  inode.usage.uses |= record.length;
  if (!event.writes) return;
  add_writes(inode.usage, *event.writes);
  inode.usage.seen_after_making = event.writes->tally.written != 0;
}

void Walker::discarded(const Record& record) {
  const Entry* present = tree_.find(record.path);
  if (present != nullptr && looks_like(*present, record.before)) return;
  put(tree_.make_missing(record.before), record.path);
}

void Walker::removed(const Record& record) {
  const FileState& before = record.before;
  const Entry* present = tree_.find(record.path);
  if (present != nullptr && !present->inode->missing && has_type(*present, before)) {
    const Entry* kept = S_ISREG(before.mode) ? tree_.find(record.other) : nullptr;
    const bool is_there = S_ISREG(before.mode)   ? looks_like(*present, before) ||
                                                       (kept != nullptr && kept->inode == present->inode)
                          : S_ISLNK(before.mode) ? target_of(*present->inode) == record.other
                                                 : true;
    if (is_there) return;
  }
  Entry& entry = S_ISREG(before.mode) ? take_kept(record) : tree_.make(before);
  if (S_ISLNK(before.mode)) entry.inode->target = record.other;
  put(entry, record.path);
}

Entry& Walker::take_kept(const Record& record) {
  Entry* kept = tree_.find(record.other);
  if (kept == nullptr) {
    Entry& gone = tree_.make_missing(record.before);
    gone.inode->usage.lost = "the history has given up its copy";
    return gone;
  }
  Tree::detach(*kept);
  Inode& inode = *kept->inode;
  if (inode.missing) inode.usage.lost = "the history has given up its copy";
  if (inode.real.st_ino != record.before.inode) {
    // A copy, which has a mode and times of its own.
    inode.wanted = record.before;
    inode.sets_time = true;
    inode.usage.last_write_ns = kUnknown;
  }
  return *kept;
}

void Walker::unlinked(const Record& record) {
  const Entry* present = tree_.find(record.path);
  const Entry* twin = tree_.find(record.other);
  if (present != nullptr && twin != nullptr && present->inode == twin->inode) return;
  put(twin != nullptr ? tree_.make_link(*twin->inode) : tree_.make_missing(record.before), record.path);
}

void Walker::renamed(const Record& record) {
  if (record.path == record.other) {
    walked_.renamed_by_job = record.path;
    return;
  }
  const Entry* from = tree_.find(record.path);
  Entry* to = tree_.find(record.other);
  if (from != nullptr && !from->inode->missing && (to == nullptr || is_still_at(*from, *to, record.before)))
    return;
  if (to == nullptr) to = &tree_.make_missing(record.before);
  if (to->parent == nullptr && to->attached) return;
  Tree::detach(*to);
  if (std::optional<FileState>& seen = to->inode->usage.last_seen; !seen) seen = record.before;
  put(*to, record.path);
}

void Walker::exchanged(const Record& record) {
  Entry* first = tree_.find(record.path);
  Entry* second = tree_.find(record.other);
  if (first != nullptr && second != nullptr && is_still_at(*first, *second, record.before)) return;
  if (first == nullptr) first = &tree_.make_missing({.mode = S_IFREG});
  if (second == nullptr) second = &tree_.make_missing(record.before);
  Tree::detach(*first);
  Tree::detach(*second);
  put(*first, record.other);
  put(*second, record.path);
}

void Walker::touched(const Record& record) {
  const FileState& before = record.before;
  Inode& inode = inode_at(record);
  Usage& usage = inode.usage;
  if (inode.missing) inode.wanted.mode = before.mode;
  if (S_ISLNK(before.mode) && !record.other.empty()) {
    usage.is_anothers_link =
        !inode.missing && (!S_ISLNK(inode.wanted.mode) || target_of(inode) != record.other);
    return;
  }
  if (((inode.wanted.mode ^ before.mode) & S_IFMT) != 0) {
    usage.lost = "another process has replaced it";
    return;
  }
  if ((record.length & kSetsAttributes) != 0) {
    inode.wanted.mode = before.mode;
    // If it has grown since, the time is that of another process's write.
    if (inode.wanted.size == before.size || !S_ISREG(before.mode)) inode.sets_time = true;
    inode.wanted.modified_ns = before.modified_ns;
  }
  if ((record.length & kChangesContents) != 0) {
    if ((record.length & kUndoes) != 0) {
      usage.last_write_ns = std::max(usage.last_write_ns, undo_ended_ns_);
      note_regrowth(inode, record);
    } else if ((record.length & kWrites) != 0) {
      note_rewriting(inode);
      usage.may_have_rewritten |= !usage.last_tally_is_idle;
    }
    if (in_last_life_ && (record.length & (kAppends | kUndoes)) == kAppends) note_surplus(usage, record);
    note_manner(usage, record.length, before.size);
    usage.last_tally_is_idle = false;
    if (in_last_life_ && (record.length & kUndoes) == 0)
      note_time_found(usage, before.modified_ns, (record.length & kOpens) != 0);
    inode.wanted.size = before.size;
    inode.wanted.modified_ns = before.modified_ns;
    usage.last_write_ns = std::max(usage.last_write_ns, before.modified_ns);
  }
  note_open_ends(usage, record);
  if ((record.length & kUndoes) == 0) {
    usage.uses |= record.length & ~uint64_t{kHeld | kOpens};
  } else if ((record.length & kSetsAttributes) != 0) {
    usage.uses |= kSetsAttributes | kSetsTimes;
  }
}

void Walker::overwritten(const Event& event) {
  const Record& record = event.record;
  Inode& inode = inode_at(record);
  note_rewriting(inode);
  inode.usage.uses |= kWrites;
  inode.usage.overwritten = true;
  inode.overlay.lay(record.number, event.data.empty()
                                       ? Piece{record.length, nullptr, record.other, record.number}
                                       : Piece{event.data.size(), event.data.data()});
}

void Walker::cut(const Record& record) {
  Inode& inode = inode_at(record);
  const Range tail{record.number, record.before.size};
  if (inode.wanted.size == tail.to && inode.wanted.modified_ns == record.before.modified_ns &&
      !exists(record.other))
    return;
  if (inode.wanted.size >= tail.to && is_copy_of_range(record.other, inode.source, tail)) return;
  inode.overlay.lay(tail.from, {.length = tail.to - tail.from, .file = record.other});
  inode.wanted.size = tail.to;
  inode.wanted.modified_ns = record.before.modified_ns;
  inode.usage.first_rewrite.reset();
  inode.usage.cut_to = std::min(inode.usage.cut_to, tail.from);
  inode.usage.cut_more_than_appends |= record.length != kAppends;
  inode.usage.last_write_ns = std::max(inode.usage.last_write_ns, undo_ended_ns_);
}

void Walker::lost(const Record& record) {
  if (record.path.empty()) {
    walked_.all_lost = record.other;
    return;
  }
  Inode& inode = inode_at(record);
  // It is written before the change, which may never have come.
  const FileState now = file_state(inode.real);
  if (record.before.mode != 0 && now.size == record.before.size &&
      now.modified_ns == record.before.modified_ns)
    return;
  inode.usage.lost = record.other;
}

}  // namespace

Walked walk_back(std::span<const Event> events, uint64_t epoch, Tree& tree) {
  Walker walker(tree);
  // The events from these on have cancelled out, for shared files and for this machine's own.
  size_t shared_end = events.size();
  size_t local_end = events.size();
  for (size_t index = events.size(); index-- > 0;) {
    const Event& event = events[index];
    const bool is_shared = event.scope != Event::Scope::local && index < shared_end;
    const bool is_local = event.scope != Event::Scope::shared && index < local_end;
    const bool always_counts =
        event.record.action == Action::undo_began || event.record.action == Action::began;
    if (!is_shared && !is_local && !always_counts) continue;
    walker.take_back(event);
    // A restart has already been to that epoch, so nothing in between matters.
    const uint64_t reached = event.record.number;
    if (event.record.action != Action::undo_ended || reached < epoch || reached == kNoEpoch) continue;
    const size_t start = std::ranges::find_if(events.first(index),
                                              [&](const Event& each) { return each.at.epoch >= reached; }) -
                         events.begin();
    if (is_shared) shared_end = start;
    if (is_local) local_end = start;
  }
  return walker.finish();
}

}  // namespace hkc::history
