#include "src/history/undo/review.h"

#include <algorithm>
#include <set>

#include "src/base/directory.h"
#include "src/base/log.h"
#include "src/history/recorder/lookup/places.h"
#include "src/history/undo/authorship.h"
#include "src/history/undo/paths.h"
#include "src/history/undo/rejoin.h"

namespace hkc::history {
namespace {

using Stream = Circumstances::Stream;

constexpr const char* kUseCopies =
    "put it back as the program left it, or use a good copy with --map OLD=NEW";

bool has_new_contents(const Inode& file) {
  return file.wanted.size != file.real_size() || !file.overlay.empty();
}

class Reviewer {
 public:
  Reviewer(Tree& tree, const Circumstances& circumstances) : tree_(tree), circumstances_(circumstances) {}

  Verdict run(const Walked& walked);

 private:
  void review_files();
  // These return false if the file must stay as it is.
  bool review_file(Inode& file, const std::string& path, bool is_doomed);
  bool review_stream(Inode& file, const std::string& path, Stream stream);
  bool review_appended(Inode& file, const std::string& path, bool is_doomed);
  bool has_old_bytes(const Inode& file, const std::string& path);
  // A hash covers the old bytes, and says nothing of who has appended to them.
  bool hash_settles(const Inode& file, const std::string& path) const {
    return circumstances_.is_verified(path) && (!only_appended(file) || is_all_own_growth(file));
  }
  void check_authorship(const Inode& file, const std::string& path);
  bool append_again(Inode& file, const std::string& path);
  void share(const Inode& file, const std::string& path);

  void doom_what_is_left_alone(Entry& folder);
  void doom_whole(Entry& entry);
  std::vector<Entry*> list(Entry& folder);
  void settle_doomed(Entry& entry);
  bool can_stand_in(Entry& folder, const Entry& rival);
  void stand_in(Entry& folder, Entry& rival);
  bool holds_foreign_names(const Entry& folder);
  void keep_in_place(Entry& entry);
  void settle_missing(Entry& entry);

  void object(const std::string& path, Error error) {
    verdict_.obstacles.push_back({path, std::move(error)});
  }
  void object_as_lost(const std::string& path, std::string_view why);

  Tree& tree_;
  const Circumstances& circumstances_;
  std::set<const Inode*> staying_;
  int64_t last_sign_of_life_ns_ = 0;
  bool had_unseen_child_ = false;
  Places places_;
  Verdict verdict_;
};

Verdict Reviewer::run(const Walked& walked) {
  last_sign_of_life_ns_ = walked.last_sign_of_life_ns;
  had_unseen_child_ = walked.had_unseen_child;
  places_.assign(walked.places);
  if (!walked.renamed_by_job.empty())
    object_as_lost(walked.renamed_by_job,
                   "the program itself has given it that name, and this restart would go on there");
  for (Entry* entry : walked.displaced) keep_in_place(*entry);
  review_files();
  for (Entry* entry : walked.doomed) settle_doomed(*entry);
  // Backwards, so that a folder comes after most of what it holds.
  for (auto entry = tree_.entries().rbegin(); entry != tree_.entries().rend(); ++entry)
    settle_missing(*entry);
  review_repositories(tree_, walked, places_, circumstances_, verdict_);
  if (walked.all_lost) {
    object("", error("the program's changes to files since the checkpoint can't be undone: {}",
                     printable(*walked.all_lost))
                   .advise("restart from a later checkpoint, or run the job afresh"));
  }
  return std::move(verdict_);
}

void Reviewer::object_as_lost(const std::string& path, std::string_view why) {
  object(path,
         error("the changes to {} since the checkpoint can't be undone: {}", printable(path), printable(why))
             .advise("restart from a later checkpoint, or run the job afresh"));
}

// Each file once, by a name that it keeps if it has one.
void Reviewer::review_files() {
  std::set<const Inode*> seen;
  for (const bool doomed : {false, true}) {
    for (Entry& entry : tree_.entries()) {
      Inode& inode = *entry.inode;
      if (!inode.is_real() || entry.doomed != doomed || !entry.parent) continue;
      if (!doomed && !entry.attached) continue;
      if (!seen.insert(&inode).second) continue;
      const std::string path = doomed ? entry.origin : entry.path();
      if (!doomed && !inode.usage.lost.empty() && !hash_settles(inode, path) &&
          circumstances_.as_stream(path, inode, (inode.usage.uses & kStream) != 0) == Stream::no)
        object_as_lost(path, inode.usage.lost);
      if (inode.usage.is_anothers_link) {
        object(path, error("another process has replaced the program's link {}", printable(path))
                         .advise("move it elsewhere"));
      }
      if (!doomed && S_ISREG(inode.real.st_mode) && is_newcomer(inode, last_sign_of_life_ns_) &&
          !circumstances_.may_be_a_copy(path, last_sign_of_life_ns_))
        inode.leave_as_it_is();
      if (!S_ISREG(inode.real.st_mode) || review_file(inode, path, doomed)) continue;
      const FileState wanted = inode.wanted;
      inode.leave_as_it_is();
      inode.wanted.mode = wanted.mode;
      if (doomed) staying_.insert(&inode);
    }
  }
}

bool Reviewer::review_file(Inode& file, const std::string& path, bool is_doomed) {
  file.overlay.clip(file.wanted.size);
  // Its time goes back even if its contents have ended as they began, or a later restart would find it too
  // new.
  file.sets_time |= file.usage.last_seen_write_ns != 0 || file.usage.overwritten;
  const Stream stream = circumstances_.as_stream(path, file, (file.usage.uses & kStream) != 0);
  if (stream != Stream::no) return !is_doomed && review_stream(file, path, stream);
  if (!is_doomed && was_changed_only_by_others(file)) return false;
  if (only_appended(file)) return review_appended(file, path, is_doomed);

  if (is_doomed ? file.usage.uses != 0 : has_new_contents(file)) {
    if (const std::optional<std::string> writer = circumstances_.find_writer(file.real)) {
      // An empty file that others have open is their lock.
      if (is_doomed && file.real_size() == 0) return false;
      object(path, {fmt::format("{} is still writing the output file {}", *writer, printable(file.source)),
                    "end it first", EBUSY});
    }
  }
  if (has_foreign_appends(file, had_unseen_child_)) {
    object(path, error("another process has appended to {}, which the program has also rewritten since the "
                       "checkpoint",
                       printable(file.source))
                     .advise(kUseCopies));
  }
  // The image itself puts a mapped file back, whatever it holds now.
  if (is_doomed || has_new_contents(file) || (file.usage.uses & kMaps) != 0 ||
      !circumstances_.is_verified(path))
    check_authorship(file, path);
  return is_doomed || has_old_bytes(file, path);
}

bool Reviewer::review_stream(Inode& file, const std::string& path, Stream stream) {
  if (file.real_size() < file.wanted.size || !has_new_contents(file) || stream == Stream::to_leave)
    return false;
  const bool is_own = is_all_own_growth(file) || (file.usage.uses & kWrites) != 0;
  if (is_own && !circumstances_.find_writer(file.real) && file.overlay.missing_file().empty()) return true;
  share(file, path);
  if (!file.usage.lost.empty()) {
    verdict_.warnings.push_back(fmt::format("{} keeps what was printed after the checkpoint: {}",
                                            printable(path), printable(file.usage.lost)));
  } else if (verdict_.shared.back().own.empty() && file.usage.written != 0) {
    verdict_.warnings.push_back(
        fmt::format("{} may have other writers, so it keeps what the program printed after the checkpoint",
                    printable(path)));
  }
  return false;
}

bool Reviewer::review_appended(Inode& file, const std::string& path, bool is_doomed) {
  const bool changes = is_doomed || has_new_contents(file);
  if (is_all_own_growth(file) && !(changes && circumstances_.find_writer(file.real))) {
    if (changes || !circumstances_.is_verified(path)) check_authorship(file, path);
    return is_doomed || has_old_bytes(file, path);
  }
  if (file.wanted.size > file.usage.cut_to && file.real_size() >= file.usage.cut_to)
    return has_old_bytes(file, path) && append_again(file, path);
  if (file.real_size() < file.wanted.size) {
    verdict_.warnings.push_back(fmt::format(
        "{}, which the program had appended to, has been rewritten; it stays as it is", printable(path)));
  } else {
    share(file, path);
  }
  return false;
}

bool Reviewer::append_again(Inode& file, const std::string& path) {
  Rejoined rejoined = rejoin(file);
  verdict_.shared.push_back({path, false, std::move(rejoined.ahead)});
  verdict_.is_exact = false;
  if (rejoined.may_hold_both) {
    verdict_.warnings.push_back(
        fmt::format("{} may hold what two runs of the job have appended, since others append to it too",
                    printable(path)));
  }
  return true;
}

void Reviewer::share(const Inode& file, const std::string& path) {
  verdict_.shared.push_back({path, false, own_runs(file, file.wanted.size)});
}

bool Reviewer::has_old_bytes(const Inode& file, const std::string& path) {
  if (const std::string gone = file.overlay.missing_file(); !gone.empty()) {
    if (!circumstances_.is_verified(path))
      object_as_lost(path, fmt::format("its old contents were in {}, which is gone", gone));
    return false;
  }
  if (file.overlay.covers({file.real_size(), file.wanted.size})) return true;
  if (circumstances_.is_verified(path)) return false;
  object(path,
         error("the output file {} is shorter than the program left it", printable(path)).advise(kUseCopies));
  return false;
}

void Reviewer::check_authorship(const Inode& file, const std::string& path) {
  // A file that was deleted before the checkpoint may still have been written through a mapping.
  if (circumstances_.is_in_history(path)) return;
  if (was_changed_in_between(file, had_unseen_child_)) {
    return object(path, error("another process has changed {} between the program's writes to it",
                              printable(file.source))
                            .advise("restart from a later checkpoint, or run the job afresh"));
  }
  if (!was_changed_later(file, circumstances_.is_verified(path), last_sign_of_life_ns_) &&
      !was_replaced(file))
    return;
  const int64_t last_known =
      file.usage.last_write_ns ? file.usage.last_write_ns : file.usage.last_seen->modified_ns;
  if (birth_of(file.source) > last_known && circumstances_.may_be_a_copy(file.source, last_known)) return;
  if (file.usage.uses == kWrites && !file.usage.may_have_rewritten && !file.usage.overwritten) {
    return object(path,
                  error("{} has changed since the program opened it for writing, and hkc can't tell by whom",
                        printable(file.source))
                      .advise("restart from a later checkpoint, or run the job afresh"));
  }
  object(path, error("the output file {} has changed since the program last wrote it", printable(file.source))
                   .advise(kUseCopies));
}

// All that the folder holds in the view.
std::vector<Entry*> Reviewer::list(Entry& folder) {
  if (!folder.origin.empty()) {
    for (const std::string& name : list_directory(folder.origin).value()) tree_.child(folder, name);
  }
  std::vector<Entry*> entries;
  for (const auto& [name, entry] : folder.children) {
    if (entry != nullptr && !entry->inode->missing) entries.push_back(entry);
  }
  return entries;
}

void Reviewer::doom_whole(Entry& entry) {
  if (entry.is_folder()) {
    for (Entry* each : list(entry)) doom_whole(*each);
  }
  Tree::detach(entry);
  entry.doomed = true;
}

// Such places as __pycache__ have no records. If a folder that the job made holds nothing else, they go with
// it.
void Reviewer::doom_what_is_left_alone(Entry& folder) {
  const std::vector<Entry*> entries = list(folder);
  const auto goes_along = [&](const Entry* entry) {
    const std::string& name = entry->name;
    const bool is_hkcs =
        name.ends_with(kHistoryExtension) || name.ends_with(".hkc") || name.starts_with(".hkc");
    return !is_hkcs && places_.leave_alone(entry->has_moved() ? entry->path() : entry->origin);
  };
  if (!std::ranges::all_of(entries, goes_along)) return;
  for (Entry* entry : entries) doom_whole(*entry);
}

void Reviewer::settle_doomed(Entry& entry) {
  if (entry.is_folder()) doom_what_is_left_alone(entry);
  const bool holds_foreign = entry.is_folder() && holds_foreign_names(entry);
  const bool holds_survivors = std::ranges::any_of(entry.children, [](const auto& each) {
    return each.second != nullptr && !each.second->inode->missing;
  });
  if (!holds_foreign && !holds_survivors && !staying_.contains(entry.inode)) return;
  entry.doomed = false;
  if (entry.origin.empty() && !entry.inode->is_real()) {
    // The job has removed this folder again, but a file that is not the job's goes back into it.
    entry.inode->missing = false;
    entry.inode->wanted.mode = S_IFDIR | (entry.inode->wanted.mode & ALLPERMS) | S_IRWXU;
  } else if (entry.has_moved() && (entry.is_folder() || !circumstances_.is_in_history(entry.origin))) {
    object(entry.origin,
           error("{}, which the program made and renamed after the checkpoint, holds what another "
                 "process has written",
                 printable(entry.origin))
               .advise("move that elsewhere"));
    return keep_in_place(entry);
  } else if (entry.is_folder()) {
    verdict_.shared.push_back({entry.origin, true});
  } else if (entry.has_moved()) {
    // The job had deleted it. The rerun will look for its repeats under the name that it gets back.
    for (Shared& shared : verdict_.shared) {
      if (shared.path == entry.origin) shared.path = entry.path();
    }
  }
  Entry* rival = tree_.child(*entry.parent, entry.name);
  if (rival != nullptr && !can_stand_in(entry, *rival)) return keep_in_place(entry);
  if (rival != nullptr) stand_in(entry, *rival);
  Tree::attach(entry, *entry.parent, entry.name);
}

// Whether a folder that stays will do for one of the same name that would have to be made.
bool Reviewer::can_stand_in(Entry& folder, const Entry& rival) {
  if (!folder.is_folder() || !rival.is_folder() || rival.inode->is_real() || rival.inode->missing)
    return false;
  return std::ranges::all_of(rival.children, [&](const auto& each) {
    Entry* own = each.second == nullptr ? nullptr : tree_.child(folder, each.first);
    return own == nullptr || can_stand_in(*own, *each.second);
  });
}

void Reviewer::stand_in(Entry& folder, Entry& rival) {
  Tree::detach(rival);
  folder.inode->wanted.mode = rival.inode->wanted.mode;
  std::erase_if(verdict_.shared, [&](const Shared& shared) { return shared.path == folder.origin; });
  for (const auto& [name, entry] : rival.children) {
    if (entry == nullptr) continue;
    Entry* own = tree_.child(folder, name);
    own != nullptr ? stand_in(*own, *entry) : Tree::attach(*entry, folder, name);
  }
}

bool Reviewer::holds_foreign_names(const Entry& folder) {
  if (folder.origin.empty()) return false;
  return std::ranges::any_of(list_directory(folder.origin).value(),
                             [&](const std::string& name) { return !folder.children.contains(name); });
}

// It is, or holds, the work of another process, so it stays where it really is.
void Reviewer::keep_in_place(Entry& entry) {
  if (entry.home == nullptr) return;
  const std::string name = name_of(entry.origin);
  const bool job_moved_it = entry.has_moved();
  if (Entry* rival = tree_.child(*entry.home, name)) {
    Tree::detach(*rival);
    const std::string path = rival->path();
    if (!rival->inode->missing) {
      object(path, error("another process has written {}, where the program had a file of its own at the "
                         "checkpoint",
                         printable(entry.origin))
                       .advise("move it elsewhere"));
      keep_in_place(*rival);
    }
  } else if (job_moved_it && !entry.doomed && !circumstances_.is_in_history(entry.origin)) {
    object_as_lost(entry.origin, "another process has made or moved it");
  }
  Tree::attach(entry, *entry.home, name);
}

void Reviewer::settle_missing(Entry& entry) {
  if (!entry.is_reachable() || entry.parent == nullptr) return;
  const Inode& inode = *entry.inode;
  const std::string path = entry.path();
  if (!inode.missing) {
    const Entry* folder = entry.parent;
    while (folder != nullptr && !folder->inode->missing) folder = folder->parent;
    if (folder == nullptr) return;
    if (circumstances_.is_in_history(path)) {
      // It would go back into a part of the history that has since been deleted.
      Tree::detach(entry);
      entry.doomed = true;
    } else if (!circumstances_.may_be_missing(path)) {
      object(path, error("can't put {} back, since the folder {} is gone", printable(path),
                         printable(folder->path()))
                       .advise("say where it is now with --map OLD=NEW"));
    }
    return;
  }
  const Usage& usage = inode.usage;
  if (circumstances_.is_in_history(path) || circumstances_.may_be_missing(path) ||
      (usage.uses & kStream) != 0)
    return;
  if (!usage.lost.empty()) return object_as_lost(path, usage.lost);
  if (circumstances_.is_verified(path)) return;
  if (entry.wanted ||
      (!only_appended(inode) && inode.wanted.size > 0 && (usage.uses & (kWrites | kMaps)) != 0)) {
    object(path, error("the output file {} is gone", printable(path))
                     .advise("put it back, or say where it is now with --map OLD=NEW"));
  } else if (only_appended(inode) && inode.wanted.size > 0) {
    verdict_.warnings.push_back(
        fmt::format("{}, which the program had appended to, is gone", printable(path)));
  }
}

}  // namespace

Verdict review(Tree& tree, const Walked& walked, const Circumstances& circumstances) {
  Verdict verdict = Reviewer(tree, circumstances).run(walked);
  for (Entry& entry : tree.entries()) {
    if (entry.inode->missing) Tree::detach(entry);
  }
  return verdict;
}

}  // namespace hkc::history
