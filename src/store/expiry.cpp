#include "src/store/expiry.h"

#include <unistd.h>

#include "src/base/fault.h"
#include "src/store/levels/collective.h"
#include "src/store/levels/protection.h"
#include "src/store/retention.h"

namespace hkc::store {
namespace {

// The checkpoints of one run in one storage: the shared folder, or all nodes together.
class Holdings {
 public:
  Holdings(const Survey& survey, const Checkpoint& current, Level level) : survey_(survey), level_(level) {
    for (auto each = survey.checkpoints.rbegin(); each != survey.checkpoints.rend(); ++each) {
      if (each->first.run == current.run) newest_first_.push_back(each->first);
    }
  }

  const std::vector<Checkpoint>& newest_first() const { return newest_first_; }

  // A file that can't be opened just now may be a delta, whose base would seem to be needed by none.
  bool is_in_doubt() const {
    return std::ranges::any_of(survey_.damaged,
                               [&](const Fault& fault) { return holds(fault.place) && fault.os_error != 0; });
  }

  // What the limits keep of the whole checkpoints, the origin, and all that is newer than the newest whole
  // one.
  void keep_by_limits(unsigned count, const Handed& settings, const std::set<Checkpoint>& abandoned) {
    const std::string origin = checkpoint_name(settings.origin);
    std::vector<Checkpoint> whole;
    std::vector<Held> held;
    for (const Checkpoint& checkpoint : newest_first_) {
      Held set = as_held(checkpoint);
      const bool is_whole = is_whole_at(survey_, checkpoint, level_);
      if (set.name == origin || (!is_whole && whole.empty() && !abandoned.contains(checkpoint)))
        keep(checkpoint);
      if (!is_whole || set.bytes == 0) continue;
      whole.push_back(checkpoint);
      held.push_back(std::move(set));
    }
    const Verdict verdict = apply_retention(held, {count, settings.max_bytes, origin});
    kept_bytes_ = verdict.kept_bytes;
    for (size_t i = 0; i < whole.size(); ++i) {
      if (std::ranges::count(verdict.expired, held[i].name) == 0) keep(whole[i]);
    }
  }

  // Ranks may have different bases.
  void keep(const Checkpoint& checkpoint) {
    if (!kept_.insert(checkpoint).second) return;
    for (const KnownImage* image : images_of(checkpoint)) {
      if (const KnownImage* base = survey_.find(image->info.base_name, image->info.base_id))
        keep(base->info.checkpoint);
    }
  }

  bool has_files_at(const Checkpoint& checkpoint, Level level) const {
    return std::ranges::count(files_of(checkpoint), level, &Place::level) > 0;
  }

  Expiry expiry(const Checkpoint& current) {
    for (const Checkpoint& checkpoint : newest_first_) {
      if (checkpoint.sequence >= current.sequence) keep(checkpoint);
    }
    Expiry expiry{.kept_bytes = kept_bytes_};
    for (const Checkpoint& checkpoint : newest_first_) {
      if (!kept_.contains(checkpoint)) std::ranges::move(files_of(checkpoint), back_inserter(expiry.files));
    }
    return expiry;
  }

 private:
  bool holds(const Place& place) const { return (place.level == Level::shared) == (level_ == Level::shared); }

  // A copy that the user made, under another name, is the user's.
  std::vector<const KnownImage*> images_of(const Checkpoint& checkpoint) const {
    std::vector<const KnownImage*> found;
    for (const auto& [rank, images] : survey_.checkpoints.at(checkpoint)) {
      std::ranges::copy_if(images, back_inserter(found), [&](const KnownImage* image) {
        const std::optional<ImageName> name = ImageName::parse(image->info.name);
        return name && name->sequence == checkpoint.sequence;
      });
    }
    return found;
  }

  Held as_held(const Checkpoint& checkpoint) const {
    Held held;
    for (const KnownImage* image : images_of(checkpoint)) {
      held.name = checkpoint_name(image->info.name);
      held.base = std::max(held.base, checkpoint_name(image->info.base_name));
      held.bytes += image->info.size;
    }
    return held;
  }

  std::vector<Place> files_of(const Checkpoint& checkpoint) const {
    std::vector<Place> files;
    for (const KnownImage* image : images_of(checkpoint))
      std::ranges::copy_if(image->copies, back_inserter(files),
                           [&](const Place& copy) { return holds(copy); });
    const std::string name = as_held(checkpoint).name;
    std::ranges::copy_if(survey_.tails, back_inserter(files), [&](const Place& tail) {
      return holds(tail) && checkpoint_name(tail.name.substr(0, tail.name.rfind(".tail-"))) == name;
    });
    for (const auto& [id, known] : survey_.groups) {
      for (const std::optional<KnownGroup::File>& file : known.files) {
        if (file && holds(file->place) && known.group.checkpoint == checkpoint) files.push_back(file->place);
      }
    }
    return files;
  }

  const Survey& survey_;
  const Level level_;
  std::vector<Checkpoint> newest_first_;
  std::set<Checkpoint> kept_;
  uint64_t kept_bytes_ = 0;
};

}  // namespace

Expiry expired_on_nodes(const Survey& survey, const Checkpoint& current, const Handed& settings) {
  Holdings holdings(survey, current, Level::local);
  if ((settings.local_keep == 0 && settings.max_bytes == 0) || holdings.is_in_doubt()) return {};
  holdings.keep_by_limits(settings.local_keep, settings, {});
  // A level that has lost a node may still hold the only checkpoint that survives the next loss.
  for (const Level level : {Level::partner, Level::parity}) {
    const std::vector<Checkpoint>& all = holdings.newest_first();
    const auto has_files = [&](const Checkpoint& each) { return holdings.has_files_at(each, level); };
    if (const Checkpoint* whole = newest_at(survey, current.run, level)) {
      holdings.keep(*whole);
    } else if (const auto oldest = std::find_if(all.rbegin(), all.rend(), has_files); oldest != all.rend()) {
      holdings.keep(*oldest);
      holdings.keep(*std::ranges::find_if(all, has_files));
    }
  }
  return holdings.expiry(current);
}

Expiry expired_in_shared(const Survey& survey, const Checkpoint& current, const Handed& settings,
                         const std::set<Checkpoint>& abandoned) {
  Holdings holdings(survey, current, Level::shared);
  if ((settings.keep == 0 && settings.max_bytes == 0) || holdings.is_in_doubt()) return {};
  holdings.keep_by_limits(settings.keep, settings, abandoned);
  return holdings.expiry(current);
}

std::vector<Fault> delete_files(Peers& peers, const Folders& folders, const std::vector<Place>& files) {
  if (files.empty()) return {};
  std::vector<Fault> faults;
  for (const Place& place : files) {
    if (place.rank != peers.rank() || fault_at("checkpoint.retention")) continue;
    const std::string path = folders.path(place);
    if (unlink(path.c_str()) != 0 && errno != ENOENT)
      faults.push_back({place, os_error("can't delete {}", path).what});
  }
  return gather_lists(peers, faults);
}

}  // namespace hkc::store
