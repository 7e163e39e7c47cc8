#include "src/history/undo/steps/carry_out.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <functional>

#include "src/base/fault.h"
#include "src/base/log.h"
#include "src/history/undo/authorship.h"
#include "src/history/undo/paths.h"
#include "src/history/undo/steps/aside.h"

namespace hkc::history {
namespace {

void require_unchanged(const Inode& file, const std::string& path) {
  if (state_at(path).size == file.real_size()) return;
  fail({fmt::format("another process is writing {}", printable(path)), "try again", EAGAIN});
}

// The pieces of `file` that lie beyond `start`, less the holes.
void write_pieces(const Inode& file, uint64_t start, int out) {
  for (const auto& [offset, piece] : file.overlay.pieces()) {
    const Range range{std::max(offset, start), offset + piece.length};
    if (!piece.is_hole()) write_range(file.overlay, -1, range, {out, range.from});
  }
}

void write_edit(const Edit& edit) {
  const Inode& file = edit.file();
  const std::string& path = edit.real_path();
  const Fd out = open_exclusively(path);
  require_unchanged(file, path);
  for (const Range& range : edit.differing)
    write_range(file.overlay, -1, range, {out.get(), range.from, UINT64_MAX});
  write_pieces(file, file.real_size(), out.get());
  require(ftruncate(out.get(), static_cast<off_t>(file.wanted.size)), "set the size of", path);
  set_time(path, file.wanted.modified_ns);
}

// Others may have the file open, so this can't write at an offset.
void append_edit(const Edit& edit) {
  const Inode& file = edit.file();
  const std::string& path = edit.real_path();
  const Fd out = open_exclusively(path);
  require(fcntl(out.get(), F_SETFL, O_APPEND), "append to", path);
  require_unchanged(file, path);
  write_range(file.overlay, -1, {file.real_size(), file.wanted.size}, {out.get(), 0, UINT64_MAX});
  if (!file.is_rejoined) set_time(path, file.wanted.modified_ns);
}

void write_copy(const Inode& file, const std::string& path) {
  const Fd out =
      file.is_real() ? copy_file(file.source, path) : open_file(path, O_WRONLY | O_CREAT | O_EXCL).value();
  for (const auto& [offset, piece] : file.overlay.pieces())
    write_range(file.overlay, -1, {offset, offset + piece.length}, {out.get(), offset, file.real_size()});
  require(ftruncate(out.get(), static_cast<off_t>(file.wanted.size)), "set the size of", path);
  set_attributes(path, file.wanted);
}

// The work comes in phases, whose records reach the disk together before the first of their steps. After a
// crash, any number of them may not have been carried out. So that a walk can tell which, names never go
// straight from one place to another: they first move to a staging name that nothing else has.
class Executor {
 public:
  Executor(const Changes& changes, Turn& turn, const std::string& aside_folder)
      : changes_(changes), turn_(turn), aside_folder_(aside_folder), aside_(aside_folder, unsynced_) {}

  void run() {
    for (const auto phase :
         {&Executor::gain_access, &Executor::edit_files, &Executor::stage_new_files, &Executor::drop_links,
          &Executor::take_names_out, &Executor::put_names_in, &Executor::set_modes}) {
      (this->*phase)();
      run_steps();
    }
    unsynced_.sync();
  }

 private:
  struct Step {
    std::vector<Record> records;
    std::function<void()> act;
  };

  void gain_access();
  void edit_files();
  void stage_new_files();
  void drop_links();
  void take_names_out();
  void put_names_in();
  void set_modes();

  void open_up(const Entry* entry);
  void set_aside(const Entry& entry);
  void add_move(const std::string& from, const std::string& to, const FileState& state);
  const std::string& stage(const Placement& placement);
  void add(Record record, std::function<void()> act) {
    steps_.push_back({{std::move(record)}, std::move(act)});
  }
  void run_steps();

  const Changes& changes_;
  Turn& turn_;
  const std::string& aside_folder_;
  Unsynced unsynced_;
  Aside aside_;
  std::vector<Step> steps_;
  std::map<const Entry*, std::string> staged_;
  std::set<const Entry*> opened_up_;
  std::set<const Inode*> edited_;
  const std::string staging_tag_{unique_name().view()};
  uint64_t steps_taken_ = 0;
};

void Executor::run_steps() {
  if (steps_.empty()) return;
  // What the records speak of must be on the disk before they are: the copies, and the earlier phases.
  unsynced_.sync();
  std::vector<std::vector<Position>> frames;
  size_t done = 0;
  const Status status = attempt([&] {
    turn_.append({.action = Action::undo_phase});
    for (const Step& step : steps_) {
      frames.emplace_back();
      for (const Record& record : step.records) frames.back().push_back(turn_.append(record));
    }
    turn_.sync();
    for (; done < steps_.size(); ++done) {
      fault_point(fmt::format("undo-step-{}", ++steps_taken_)).value();
      steps_[done].act();
    }
  });
  // The step that failed may be half done, so its records stand.
  for (size_t index = done + 1; index < frames.size(); ++index) {
    for (const Position frame : frames[index]) static_cast<void>(attempt([&] { turn_.cancel(frame); }));
  }
  status.value();
  for (const Step& step : steps_) {
    const Record& record = step.records.front();
    if (record.action == Action::renamed) unsynced_.add_name(record.other);
    if (record.action != Action::touched && record.action != Action::cut) unsynced_.add_name(record.path);
    if (S_ISREG(record.before.mode)) unsynced_.add_contents(record.path);
  }
  steps_.clear();
}

// The job may have made a file or folder read-only after changing it.
void Executor::open_up(const Entry* entry) {
  if (entry == nullptr || entry->origin.empty() || opened_up_.contains(entry)) return;
  const std::string& path = entry->origin;
  if (access(path.c_str(), R_OK | W_OK) == 0 || entry->inode->real.st_uid != geteuid()) return;
  opened_up_.insert(entry);
  const FileState state = file_state(entry->inode->real);
  add({Action::touched, path, "", state, 0, kUndoes | kSetsAttributes}, [path, state] {
    require(chmod(path.c_str(), (state.mode & ALLPERMS) | S_IRUSR | S_IWUSR), "change the mode of", path);
  });
}

void Executor::gain_access() {
  for (const Edit& edit : changes_.edits) open_up(edit.entry);
  for (const Entry* entry : changes_.leaving) open_up(entry->home);
  for (const auto& [entry, twin] : changes_.spare_links) open_up(entry->home);
  for (const Placement& placement : changes_.arriving) {
    const Entry* entry = placement.entry;
    if (!placement.is_copy) open_up(entry->home);
    if (entry->is_folder()) open_up(entry);
    for (const Entry* folder = entry->parent; folder != nullptr; folder = folder->parent) {
      open_up(folder);
      if (folder->origin == placement.staging_folder) break;
    }
  }
}

void Executor::edit_files() {
  for (const Edit& edit : changes_.edits) {
    const Inode& file = edit.file();
    const std::string& path = edit.real_path();
    const FileState before = file_state(file.real);
    edited_.insert(&file);
    const auto act = [&edit] { write_edit(edit); };
    if (edit.only_cuts()) {
      const uint64_t uses = only_appended(file) ? kAppends : 0;
      add({Action::cut, path, aside_.keep_tail(edit), before, file.wanted.size, uses}, act);
      continue;
    }
    if (edit.differing.empty() && only_appended(file)) {
      add({Action::touched, path, aside_.keep_added(edit), before, file.wanted.size, kUndoes | kWrites},
          [&edit] { append_edit(edit); });
      continue;
    }
    add({Action::touched, path, "", before, file.wanted.size, kUndoes | kWrites}, act);
    std::vector<Range> ranges = edit.differing;
    if (file.wanted.size < before.size) ranges.push_back({file.wanted.size, before.size});
    const std::string copy = ranges.empty() ? "" : aside_.keep_ranges(edit, ranges);
    for (const Range& range : ranges)
      steps_.back().records.push_back(
          {Action::overwritten, path, copy, {}, range.from, range.to - range.from});
  }
}

const std::string& Executor::stage(const Placement& placement) {
  const std::string name = fmt::format(".hkc-{}-{}", staging_tag_, staged_.size());
  return staged_[placement.entry] = path_in(placement.staging_folder, name);
}

void Executor::stage_new_files() {
  std::map<const Inode*, std::string> copies;
  for (const Placement& placement : changes_.arriving) {
    const Inode& file = *placement.entry->inode;
    if (!placement.is_copy && !(file.is_real() && placement.entry->origin.empty())) continue;
    const std::string& path = stage(placement);
    // The names of one file share one copy.
    std::string twin = placement.is_copy ? copies.try_emplace(&file, path).first->second : file.source;
    add({Action::created, path, twin == path ? "" : twin, {.mode = S_IFREG}}, [&file, path, twin] {
      if (twin == path || link(twin.c_str(), path.c_str()) != 0) write_copy(file, path);
    });
  }
}

void Executor::drop_links() {
  for (const auto& [entry, twin] : changes_.spare_links) {
    const std::string& path = entry->origin;
    add({Action::unlinked, path, twin->origin, state_at(path)},
        [&path] { require(unlink(path.c_str()), "remove", path); });
  }
}

void Executor::add_move(const std::string& from, const std::string& to, const FileState& state) {
  add({Action::renamed, from, to, state}, [from, to] { move_name(from, to); });
}

void Executor::set_aside(const Entry& entry) {
  const std::string& path = entry.origin;
  const Inode& inode = *entry.inode;
  const FileState state = state_at(path);
  if (S_ISDIR(state.mode)) {
    aside_.make_folders(aside_folder_ + path);
    // Another process may have put something in it just now.
    return add({Action::removed, path, "", state}, [path] {
      if (rmdir(path.c_str()) != 0 && errno != ENOTEMPTY) require(-1, "remove", path);
    });
  }
  aside_.make_folders(aside_folder_);
  if (share_a_mount(parent_of(path), aside_folder_)) {
    add_move(path, aside_.reserve(path), state);
  } else {
    const std::string other = S_ISREG(state.mode) ? aside_.keep_whole(path) : read_target(path);
    if (S_ISLNK(state.mode)) make_name(aside_.reserve(path), state.mode, other);
    add({Action::removed, path, other, state}, [path] { require(unlink(path.c_str()), "remove", path); });
  }
  // Others may append to it up to the last moment. One that has been edited has another name that stays.
  if ((inode.usage.uses & kAppends) == 0 || edited_.contains(&inode)) return;
  steps_.back().act = [&inode, path, act = std::move(steps_.back().act)] {
    const Result<Fd> held = attempt([&] { return open_exclusively(path); });
    require_unchanged(inode, path);
    act();
  };
}

void Executor::take_names_out() {
  // By real path, backwards, so that what a folder holds leaves before the folder does.
  std::map<std::string, std::function<void()>, std::greater<>> takers;
  for (const Entry* entry : changes_.leaving) takers[entry->origin] = [this, entry] { set_aside(*entry); };
  for (const Placement& placement : changes_.arriving) {
    const std::string& origin = placement.entry->origin;
    if (placement.is_copy || origin.empty()) continue;
    takers[origin] = [&] { add_move(origin, stage(placement), state_at(origin)); };
  }
  for (const auto& [path, take] : takers) take();
}

void Executor::put_names_in() {
  for (const Placement& placement : changes_.arriving) {
    const std::string& path = placement.path;
    const Inode& inode = *placement.entry->inode;
    if (const auto staged = staged_.find(placement.entry); staged != staged_.end()) {
      add_move(staged->second, path, state_at(staged->second));
    } else {
      add({Action::created, path, "", {.mode = inode.wanted.mode}},
          [&] { make_name(path, inode.wanted.mode, inode.target); });
    }
  }
}

void Executor::set_modes() {
  std::map<std::string, const Inode*, std::greater<>> inodes;
  for (const Entry* entry : changes_.with_new_attributes) inodes[entry->path()] = entry->inode;
  for (const Entry* entry : opened_up_) {
    if (entry->is_reachable()) inodes[entry->path()] = entry->inode;
  }
  for (const auto& [path, inode] : inodes) {
    const FileState now = state_at(path);
    FileState wanted = inode->wanted;
    if (inode->is_real() && !inode->sets_time && inode->overlay.empty()) wanted.modified_ns = now.modified_ns;
    add({Action::touched, path, "", now, 0, kUndoes | kSetsAttributes},
        [path, wanted] { set_attributes(path, wanted); });
  }
}

}  // namespace

void carry_out(const Changes& changes, Turn& turn, const std::string& aside_folder) {
  Executor(changes, turn, aside_folder).run();
}

}  // namespace hkc::history
