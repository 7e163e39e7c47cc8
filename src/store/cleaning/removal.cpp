#include "src/store/cleaning/removal.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "src/store/histories.h"
#include "src/store/levels/parity.h"
#include "src/store/locks.h"
#include "src/store/notes.h"
#include "src/store/publication.h"
#include "src/store/retention.h"

namespace hkc::store {
namespace {

// Images of the first release don't record their stem, which was "<program>-<pid>".
bool is_own_stem(const std::string& stem, const image::Manifest& manifest) {
  if (!manifest.stem.empty() || manifest.arguments.empty()) return stem == manifest.stem;
  const std::string lead = name_of(manifest.arguments[0]) + "-";
  return stem.starts_with(lead) && stem.find_first_not_of("0123456789", lead.size()) == std::string::npos;
}

bool has_its_own_name(const ListedImage& image) {
  const image::Manifest& manifest = image.manifest;
  const std::optional<ImageName> name = ImageName::parse(name_of(image.path));
  return name && name->sequence == image.sequence && is_own_stem(name->stem, manifest) &&
         name->rank == (manifest.in_set() ? std::optional(manifest.rank) : std::nullopt);
}

bool awaits_flush(const Folders& folders, const std::string& run, unsigned every) {
  for (const ListedImage& image : list_folder(folders.local).value()) {
    if (image.manifest.run != run || image.manifest.in_set() || !has_its_own_name(image)) continue;
    const std::string stem = ImageName::parse(name_of(image.path))->stem;
    return is_due(every, last_of_run(folders.shared, stem, run), image.sequence);
  }
  return false;
}

}  // namespace

Removal::Removal(Folders folders, const std::set<std::string>& runs, const Scope& scope)
    : folders_(std::move(folders)), scope_(scope) {
  if (runs.empty()) return;
  if (folders_.has_local()) {
    find_parity(runs);
    find_images(Level::partner, runs);
    find_images(Level::local, runs);
  }
  if (!scope.node_only) find_images(Level::shared, runs);
  find_bookkeeping(runs);
}

void Removal::find_images(Level level, const std::set<std::string>& runs) {
  const Result<std::vector<ListedImage>> images = list_folder(folders_.of(level));
  if (!images && images.error().os_error == ENOENT) return;
  std::set<std::string> needed;  // The bases of what stays. A delta is listed before its base.
  for (const ListedImage& image : *images) {
    if (image.damage) continue;
    if (!runs.contains(image.manifest.run) || !has_its_own_name(image) ||
        needed.contains(name_of(image.path))) {
      if (image.manifest.base) needed.insert(image.manifest.base->name);
      continue;
    }
    found_.paths.push_back(image.path);
    found_.bytes += image.totals.stored;
    if (level == Level::shared) gone_from_shared_.insert(checkpoint_of(image.manifest, image.sequence));
  }
}

void Removal::find_parity(const std::set<std::string>& runs) {
  for (const std::string& name : names_in(folders_.of(Level::parity))) {
    const std::string path = folders_.path({0, Level::parity, name});
    if (!name.ends_with(kParityExtension)) continue;
    const Result<ParityRecord> record = read_parity_trailer(path);
    struct stat status{};
    if (!record || !runs.contains(record->group.checkpoint.run) || stat(path.c_str(), &status) != 0) continue;
    found_.paths.push_back(path);
    found_.bytes += status.st_size;
  }
}

void Removal::find_bookkeeping(const std::set<std::string>& runs) {
  for (const std::string& name : names_in(folders_.shared)) {
    const std::string path = folders_.shared + "/" + name;
    for (const Note& note : read_notes(folders_.shared, {name})) {
      if (!runs.contains(note.checkpoint.run)) continue;
      bookkeeping_.push_back(path);
      gone_from_shared_.insert(note.checkpoint);
    }
    if (!scope_.node_only && runs.contains(run_of_lock(name))) bookkeeping_.push_back(path);
  }
  if (!folders_.has_local()) return;
  for (const std::string& run : runs) bookkeeping_.push_back(flush_lock_path(folders_.local, run));
}

Removed Removal::carry_out() const {
  if (scope_.dry_run) return found_;
  delete_files(found_.paths).value();
  delete_files(bookkeeping_).value();
  remove_histories_of(folders_, gone_from_shared_);
  return found_;
}

// The request is a word in the flush lock. It is written before the look at the images, and read after the
// flush, so one of the two sides always does the clearing.
bool leave_to_flusher(const Folders& folders, const std::string& run, unsigned every) {
  if (every == 0) return false;
  const Fd lock = open_file(flush_lock_path(folders.local, run), O_WRONLY | O_CREAT).value();
  write_all(lock.get(), "finished").value();
  return awaits_flush(folders, run, every);
}

void clear_if_left_to_flusher(const Folders& folders, const std::string& run, unsigned every, int lock) {
  struct stat status{};
  if (fstat(lock, &status) == 0 && status.st_size > 0 && !awaits_flush(folders, run, every))
    Removal(folders, {run}, {.node_only = true}).carry_out();
}

}  // namespace hkc::store
