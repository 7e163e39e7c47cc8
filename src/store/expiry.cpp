#include "src/store/expiry.h"

#include "src/base/log.h"
#include "src/store/levels/collective.h"
#include "src/store/levels/protection.h"

namespace hkc::store {
namespace {

bool is_in(Level storage, const Place& place) {
  return (place.level == Level::shared) == (storage == Level::shared);
}

// A delta is lost with its base. So if a job ends on one, a second full image stays to fall back on.
void keep_two_full_images(std::vector<StoredCheckpoint>& newest_first) {
  if (newest_first.empty() || newest_first.front().bases.empty()) return;
  int wanted = 2;
  for (StoredCheckpoint& each : newest_first) {
    if (each.complete && each.bases.empty() && wanted-- > 0) each.required = true;
  }
}

}  // namespace

Expiry::Expiry(Peers& peers, const Folders& folders, const Survey& survey, const Publication& publication,
               const Checkpoint& current)
    : peers_(peers),
      folders_(folders),
      survey_(survey),
      publication_(publication),
      current_(current),
      stem_(publication.stem()) {
  for (auto each = survey.checkpoints().rbegin(); each != survey.checkpoints().rend(); ++each) {
    if (each->first.run == current.run && !images_of(each->first).empty())
      newest_first_.push_back(each->first);
  }
}

uint64_t Expiry::delete_on_nodes() const {
  std::set<Checkpoint> required = best_protected(Level::partner);
  required.merge(best_protected(Level::parity));
  return apply(Level::local, publication_.local_keep, required, {});
}

uint64_t Expiry::delete_in_shared(const std::set<Checkpoint>& abandoned,
                                  const std::set<Checkpoint>& required) const {
  return apply(Level::shared, publication_.keep, required, abandoned);
}

uint64_t Expiry::apply(Level storage, unsigned keep, const std::set<Checkpoint>& required,
                       const std::set<Checkpoint>& abandoned) const {
  if (const FileError* unreadable = find_unreadable(storage)) {
    if (peers_.rank() == 0 && (keep != 0 || publication_.max_bytes != 0))
      log_warning("old images stay, since one may be the base of this one: {}", printable(unreadable->why));
    return 0;
  }
  std::vector<StoredCheckpoint> stored;
  bool superseded = false;
  for (const Checkpoint& checkpoint : newest_first_) {
    StoredCheckpoint& each = stored.emplace_back(describe(checkpoint, storage));
    superseded |= each.complete;
    each.required = checkpoint.sequence >= current_.sequence || required.contains(checkpoint) ||
                    (!superseded && !abandoned.contains(checkpoint));
  }
  if (publication_.exiting && keep > 1 && publication_.max_bytes == 0) keep_two_full_images(stored);
  const Result<uint64_t> kept_bytes =
      apply_retention(stored, {keep, publication_.max_bytes, checkpoint_name(publication_.origin)});
  std::vector<std::string> errors;
  if (!kept_bytes) errors.push_back(fmt::format("on {}, {}", folders_.node, kept_bytes.error().what));
  errors = gather_lists(peers_, errors);
  if (!errors.empty() && peers_.rank() == 0) log_warning("{}", printable(list_some(errors)));
  return kept_bytes ? *kept_bytes : 0;
}

// A file of the run's that can't be opened just now may be a delta, whose base would seem to be unused.
const FileError* Expiry::find_unreadable(Level storage) const {
  const auto found = std::ranges::find_if(survey_.damaged(), [&](const FileError& file) {
    const std::optional<ImageName> name = ImageName::parse(image_of(file.place.name));
    return is_in(storage, file.place) && file.os_error != 0 && !file.another_users && name &&
           name->stem == stem_;
  });
  return found == survey_.damaged().end() ? nullptr : &*found;
}

StoredCheckpoint Expiry::describe(const Checkpoint& checkpoint, Level storage) const {
  StoredCheckpoint stored{.complete = is_whole_at(survey_, checkpoint, storage)};
  for (const KnownImage* image : images_of(checkpoint)) {
    stored.name = checkpoint_name(image->info.name);
    stored.bytes += image->info.size;
    const std::string base = checkpoint_name(image->info.base_name);
    if (!base.empty() && std::ranges::count(stored.bases, base) == 0) stored.bases.push_back(base);
  }
  for (const Place& file : files_of(checkpoint)) {
    if (is_in(storage, file) && file.rank == peers_.rank()) stored.files.push_back(folders_.path(file));
  }
  return stored;
}

// Only those under the names that hkc gave them. A copy under another name is the user's.
std::vector<const KnownImage*> Expiry::images_of(const Checkpoint& checkpoint) const {
  std::vector<const KnownImage*> found;
  for (const auto& [rank, images] : survey_.checkpoints().at(checkpoint)) {
    const ImageName own{stem_, checkpoint.is_set() ? std::optional(rank) : std::nullopt, checkpoint.sequence};
    std::ranges::copy_if(images, back_inserter(found),
                         [&](const KnownImage* image) { return image->info.name == own.text(); });
  }
  return found;
}

// The images come first, so that the other files stay for as long as they do.
std::vector<Place> Expiry::files_of(const Checkpoint& checkpoint) const {
  const std::vector<const KnownImage*> images = images_of(checkpoint);
  const std::string name = checkpoint_name(images.front()->info.name);
  std::vector<Place> files;
  for (const KnownImage* image : images) std::ranges::copy(image->copies, back_inserter(files));
  std::ranges::copy_if(survey_.tails(), back_inserter(files),
                       [&](const Place& tail) { return checkpoint_name(image_of(tail.name)) == name; });
  for (const auto& [id, known] : survey_.groups()) {
    for (const std::optional<KnownGroup::File>& file : known.files) {
      if (file && known.group.checkpoint == checkpoint) files.push_back(file->place);
    }
  }
  return files;
}

// The newest checkpoint that is whole at `level`. If the level has lost a node and has none, its oldest and
// its newest, since one of them may still be the only checkpoint that survives the next loss.
std::set<Checkpoint> Expiry::best_protected(Level level) const {
  if (const Checkpoint* whole = newest_at(survey_, current_.run, level)) return {*whole};
  std::vector<Checkpoint> partial;
  std::ranges::copy_if(newest_first_, back_inserter(partial), [&](const Checkpoint& each) {
    return std::ranges::count(files_of(each), level, &Place::level) > 0;
  });
  if (partial.empty()) return {};
  return {partial.front(), partial.back()};
}

void RoomWarning::check(uint64_t kept_bytes, const Publication& publication) {
  if (publication.max_bytes == 0 || kept_bytes <= publication.max_bytes || std::exchange(given_, true))
    return;
  log_warning("the images that must stay take {}, more than HKC_MAX_BYTES ({})", format_bytes(kept_bytes),
              format_bytes(publication.max_bytes));
}

}  // namespace hkc::store
