#include "src/store/recovery/recover.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "src/base/directory.h"
#include "src/base/log.h"
#include "src/image/format.h"
#include "src/image/reader.h"
#include "src/store/levels/collective.h"
#include "src/store/recovery/rebuild.h"

namespace hkc::store {
namespace {

struct Target {
  Folders folders;
  std::string only;  // A checkpoint's name, if the target is not a folder.
};

Target read_target(const Settings& settings, const std::string& text) {
  struct stat status{};
  const bool is_image =
      stat(text.c_str(), &status) == 0 ? !S_ISDIR(status.st_mode) : text.ends_with(image::kExtension);
  std::string folder = std::filesystem::absolute(is_image ? home_folder(text) : text);
  while (folder.size() > 1 && (folder.ends_with('/') || folder.ends_with("/."))) folder.pop_back();
  return {Folders::find(folder, settings.local_dir, node_name(settings)),
          is_image ? checkpoint_name(name_of(text)) : ""};
}

struct Candidate {
  std::string name;
  bool was_whole = false;
  bool on_nodes = false;
  const Note* note = nullptr;
};
using Candidates = std::map<Checkpoint, Candidate>;

bool is_wanted(const Checkpoint& checkpoint, const RecoveryOptions& options) {
  return (options.job.empty() || checkpoint.job == options.job) &&
         (!options.accept || options.accept(checkpoint));
}

// Within a run the sequence decides, since a restart may land on a machine whose clock is behind.
std::vector<Candidates::const_pointer> newest_first(const Candidates& candidates, const Target& target,
                                                    const RecoveryOptions& options) {
  std::multimap<uint64_t, Candidates::const_pointer> by_age;
  std::map<std::string, uint64_t> latest;
  for (const auto& entry : candidates) {
    uint64_t& time = latest[entry.first.run];
    time = std::max(time, entry.first.created_ns);
    if ((target.only.empty() || entry.second.name == target.only) && is_wanted(entry.first, options))
      by_age.emplace(time, &entry);
  }
  std::vector<Candidates::const_pointer> sorted;
  for (auto each = by_age.rbegin(); each != by_age.rend(); ++each) sorted.push_back(each->second);
  return sorted;
}

// A checkpoint that was written to HKC_DIR, and of which nothing is left there, was deleted on purpose.
void add_notes(const std::vector<Note>& notes, Candidates& candidates) {
  for (const Note& note : notes) {
    if (!note.nodes.empty() || candidates.contains(note.checkpoint))
      candidates[note.checkpoint] = {note.name, true, !note.nodes.empty(), &note};
  }
}

// Opens one image of each set, since every rank of a large job may do this at once.
void add_from_names(const std::string& folder, const std::vector<std::string>& names, bool on_node,
                    Catalog& catalog, Candidates& candidates) {
  std::map<std::string, std::vector<std::string>> sets;
  for (const std::string& name : names) {
    if (name.ends_with(image::kExtension)) sets[checkpoint_name(name)].push_back(name);
  }
  for (const auto& [set, files] : sets) {
    for (const std::string& file : files) {
      const Result<Catalog::Entry> info = catalog.describe(folder + "/" + file);
      if (!info) continue;
      Candidate& candidate = candidates[info->checkpoint];
      candidate = {set, candidate.was_whole || files.size() >= info->checkpoint.images(),
                   candidate.on_nodes || on_node};
      break;
    }
  }
}

std::string stem_of(const std::string& name) { return name.substr(0, name.rfind('-')); }

// A file of this user's that can't be read just now, or not by this release, may be the checkpoint that is
// wanted.
void refuse_if_unreadable(const std::string& folder, const std::vector<std::string>& names,
                          Catalog& catalog) {
  for (const std::string& name : names) {
    const std::string path = folder + "/" + name;
    if (catalog.knows(path)) continue;
    if (struct stat status{}; stat(path.c_str(), &status) == 0 && status.st_uid != geteuid()) continue;
    Error why;
    if (name.ends_with(kNoteExtension)) why = read_note(path).error();
    if (name.ends_with(image::kExtension)) why = catalog.describe(path).error();
    if (why.os_error != 0 && why.os_error != ENOENT)
      fail(why.within("can't tell whether there is a checkpoint"));
  }
}

Candidates candidates_in(const Survey& survey) {
  Candidates candidates;
  for (const auto& [checkpoint, ranks] : survey.checkpoints()) {
    Candidate& candidate = candidates[checkpoint];
    std::set<std::string> names;
    for (const auto& [rank, images] : ranks) {
      const KnownImage& image = *images[0];
      candidate.name = checkpoint_name(image.info.name);
      names.insert(image.info.name);
      // Only a set that is safe is copied on.
      candidate.was_whole |=
          !image.groups.empty() || std::ranges::count(image.copies, Level::partner, &Place::level) > 0;
      candidate.on_nodes |= image.copies.empty() || image.copies[0].level != Level::shared;
    }
    for (const FileError& fault : survey.damaged()) {
      if (checkpoint_name(fault.place.name) == candidate.name) names.insert(fault.place.name);
    }
    candidate.was_whole |= names.size() >= checkpoint.images();
  }
  add_notes(survey.notes(), candidates);
  return candidates;
}

Error wrong_rank_count(const std::string& name, uint32_t saved, uint32_t started) {
  if (saved == 0)
    return error("{} is of a program without MPI", name).advise("restart it without mpirun or srun");
  const std::string advice =
      fmt::format("restart it with {0} rank{1}, as with mpirun -np {0}", saved, saved == 1 ? "" : "s");
  if (started == 0) return error("{} is of an MPI job", name).advise(advice);
  return error("{} has {} rank{}, but this job has {}", name, saved, saved == 1 ? "" : "s", started)
      .advise(advice);
}

std::string joined(const std::vector<std::string>& parts) {
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : "; ") + part;
  return text;
}

class Search {
 public:
  // `ranks` is as in a Checkpoint.
  Search(Peers& peers, uint32_t ranks, const Target& target, const RecoveryOptions& options)
      : peers_(peers),
        ranks_(ranks),
        target_(target),
        options_(options),
        survey_(peers, target.folders, "") {}

  std::optional<Recovered> run() {
    if (survey_.unlisted()) fail(*survey_.unlisted());
    const Candidates candidates = candidates_in(survey_);
    report_unreadable(candidates);
    for (const auto* entry : newest_first(candidates, target_, options_)) {
      if (std::optional<Recovered> recovered = try_one(entry->first, entry->second)) return recovered;
    }
    if (!first_loss_.empty() && !target_.only.empty()) fail({first_loss_});
    if (!target_.only.empty()) fail(error("{} holds no checkpoint {}", target_.folders.shared, target_.only));
    if (first_loss_.empty()) return std::nullopt;
    fail({fmt::format("{} holds no image that verifies: {}", target_.folders.shared, first_loss_),
          target_.folders.local.empty() ? ""
                                        : "restart on the nodes that hold it, with the same HKC_LOCAL_DIR",
          ENODATA});
  }

 private:
  // A file that does not open may be any job's. Only its name can tell.
  void report_unreadable(const Candidates& candidates) {
    std::set<std::string> known;
    std::set<std::string> own_stems;
    for (const auto& [checkpoint, candidate] : candidates) {
      known.insert(candidate.name);
      if (checkpoint.job == options_.job) own_stems.insert(stem_of(candidate.name));
    }
    for (const FileError& fault : survey_.damaged()) {
      const std::string name = checkpoint_name(image_of(fault.place.name));
      if (known.contains(name) || (!target_.only.empty() && name != target_.only)) continue;
      warn("passing over " + fault.why);
      told_.insert(fault.why);
      if (first_loss_.empty() && (options_.job.empty() || own_stems.contains(stem_of(name))))
        first_loss_ = fault.why;
    }
  }

  std::optional<Recovered> try_one(const Checkpoint& checkpoint, const Candidate& candidate) {
    if (checkpoint.ranks != ranks_) {
      if (candidate.was_whole || candidate.on_nodes)
        fail(wrong_rank_count(candidate.name, checkpoint.ranks, ranks_));
      warn(fmt::format("passing over {}: it lacks the images of some ranks", candidate.name));
      return std::nullopt;
    }
    const size_t damaged_before = survey_.damaged().size();
    Rebuilt rebuilt = rebuild(peers_, target_.folders, survey_, checkpoint,
                              {.any_owner = options_.any_owner, .verify = options_.verify});
    const std::string damage = describe_damage(candidate.name, rebuilt, damaged_before);
    if (!rebuilt.path.empty()) {
      if (!damage.empty()) warn("passing over " + damage);
      if (!rebuilt.report.empty() && peers_.rank() == 0)
        log_info("restarting from {}: {}", printable(candidate.name), joined(rebuilt.report));
      return Recovered{checkpoint, rebuilt.path};
    }
    if (!damage.empty()) rebuilt.report.push_back(damage);
    if (const std::string nodes = absent_nodes(candidate, rebuilt.lost); !nodes.empty())
      rebuilt.report.push_back(fmt::format("it was written on {}, which this job does not have", nodes));
    const std::string loss = fmt::format("{}: {}", candidate.name, joined(rebuilt.report));
    if (target_.only.empty()) warn("passing over " + loss);
    if ((candidate.was_whole || !target_.only.empty()) && !std::exchange(lost_one_, true)) first_loss_ = loss;
    return std::nullopt;
  }

  // What was found from `first_new` on, and the files that do not open: those of a lost checkpoint and its
  // lost bases, or all of a run that is recovered.
  std::string describe_damage(const std::string& name, const Rebuilt& rebuilt, size_t first_new) {
    const auto matters = [&](const std::string& other) {
      if (!rebuilt.path.empty()) return stem_of(other) == stem_of(name);
      return other == name || joined(rebuilt.report).find(other) != std::string::npos;
    };
    std::vector<std::string> reasons;
    for (size_t i = 0; i < survey_.damaged().size(); ++i) {
      const FileError& fault = survey_.damaged()[i];
      if ((i >= first_new || matters(checkpoint_name(image_of(fault.place.name)))) &&
          told_.insert(fault.why).second)
        reasons.push_back(fault.why);
    }
    return list_some(reasons);
  }

  std::string absent_nodes(const Candidate& candidate, const Ranks& lost) const {
    std::set<std::string> nodes;
    for (const uint32_t rank : lost) {
      if (candidate.note && rank < candidate.note->nodes.size()) nodes.insert(candidate.note->nodes[rank]);
    }
    for (const Ranks& node : survey_.nodes().all()) nodes.erase(survey_.nodes().name(node[0]));
    return list_some({nodes.begin(), nodes.end()}, ", ");
  }

  void warn(const std::string& text) const {
    if (peers_.rank() == 0) log_warning("{}", printable(text));
  }

  Peers& peers_;
  const uint32_t ranks_;
  const Target& target_;
  const RecoveryOptions& options_;
  Survey survey_;
  std::set<std::string> told_;
  std::string first_loss_;
  bool lost_one_ = false;
};

}  // namespace

Result<std::optional<Checkpoint>> newest_checkpoint(const Settings& settings, const std::string& target_text,
                                                    const RecoveryOptions& options) {
  return attempt([&]() -> std::optional<Checkpoint> {
    const Target target = read_target(settings, target_text);
    if (!target.only.empty()) {
      const Result<ImageInfo> info = describe_image(target_text);
      if (info) return is_wanted(info->checkpoint, options) ? std::optional(info->checkpoint) : std::nullopt;
    }
    const Folders& folders = target.folders;
    const Result<std::vector<std::string>> names = list_directory(folders.shared);
    if (!names && names.error().os_error == ENOENT) return std::nullopt;
    Candidates candidates;
    Catalog own;
    Catalog& catalog = options.catalog != nullptr ? *options.catalog : own;
    add_from_names(folders.shared, *names, false, catalog, candidates);
    if (options.this_node && folders.has_local())
      add_from_names(folders.local, names_in(folders.local), true, catalog, candidates);
    const std::vector<Note> notes = read_notes(folders.shared, *names);
    add_notes(notes, candidates);
    for (const Note& note : notes) {
      for (const Checkpoint& earlier : note.earlier) candidates[earlier].was_whole = true;
    }
    const auto sorted = newest_first(candidates, target, options);
    auto found = std::ranges::find_if(sorted, [](const auto* entry) { return entry->second.was_whole; });
    // A job may be killed between its first set and the note of it.
    if (found == sorted.end())
      found = std::ranges::find_if(sorted, [](const auto* entry) { return entry->second.on_nodes; });
    if (found != sorted.end()) return (*found)->first;
    if (target.only.empty()) refuse_if_unreadable(folders.shared, *names, catalog);
    return std::nullopt;
  });
}

Result<std::optional<Recovered>> recover(Peers& peers, const Settings& settings, const std::string& target,
                                         const RecoveryOptions& options) {
  return attempt([&] { return Search(peers, peers.size(), read_target(settings, target), options).run(); });
}

Result<std::optional<Recovered>> recover(const Settings& settings, const std::string& target,
                                         const RecoveryOptions& options) {
  SingleProcess alone;
  return attempt([&] { return Search(alone, 0, read_target(settings, target), options).run(); });
}

}  // namespace hkc::store
