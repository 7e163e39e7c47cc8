#include "src/store/histories.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>

#include "src/base/directory.h"
#include "src/base/log.h"
#include "src/history/format/frames.h"
#include "src/history/format/log.h"
#include "src/image/format.h"
#include "src/store/levels/survey.h"
#include "src/store/locks.h"

namespace hkc::store {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHistoryExtension = ".history";

// By number, the time of the checkpoint that began each. An epoch that ran out of room may have lost it.
using Epochs = std::map<uint64_t, std::optional<uint64_t>>;

std::optional<uint64_t> time_of_epoch(const std::string& log) {
  constexpr size_t kLongestFirstFrame = 16 << 10;
  std::string bytes(kLongestFirstFrame, '\0');
  const Result<Fd> file = open_file(log, O_RDONLY | O_NOFOLLOW);
  bytes.resize(file ? std::max<ssize_t>(read(file->get(), bytes.data(), bytes.size()), 0) : 0);
  const std::optional<history::Frame> frame = history::frame_at(bytes, 0);
  const std::optional<history::RecordView> record =
      frame ? history::view_record(frame->record) : std::nullopt;
  return record && record->action == history::Action::began ? std::optional(record->number) : std::nullopt;
}

Epochs list_epochs(const std::string& folder) {
  Epochs epochs;
  for (const std::string& name : names_in(folder)) {
    const uint64_t number = sys::to_number(name);
    if (std::to_string(number) == name)
      epochs[number] = time_of_epoch(fmt::format("{}/{}/log", folder, name));
  }
  return epochs;
}

// This user's. A symbolic link is not followed.
std::vector<std::string> list_histories(const std::string& shared) {
  std::vector<std::string> names = names_in(shared);
  std::erase_if(names, [&](const std::string& name) {
    struct stat status{};
    return !name.starts_with('.') || !name.ends_with(kHistoryExtension) ||
           lstat((shared + "/" + name).c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
           status.st_uid != geteuid();
  });
  return names;
}

bool has_epoch_of(const Epochs& epochs, const Checkpoint& checkpoint) {
  return std::ranges::any_of(epochs,
                             [&](const auto& epoch) { return epoch.second == checkpoint.created_ns; });
}

bool is_needed(const Epochs& epochs, const std::set<Checkpoint>& kept) {
  return std::ranges::any_of(epochs, [](const auto& epoch) { return !epoch.second; }) ||
         std::ranges::any_of(kept, [&](const Checkpoint& each) { return has_epoch_of(epochs, each); });
}

void remove_tree(const std::string& folder) {
  std::error_code failed;
  fs::remove_all(folder, failed);
  if (failed && failed.value() != ENOENT) fail(with_os_error("can't delete " + folder, failed.value()));
}

void add_images_in(const std::string& folder, const std::vector<std::string>& names,
                   std::set<Checkpoint>& known) {
  std::set<std::string> seen;  // One image tells of its whole set.
  for (const std::string& name : names) {
    if (!name.ends_with(image::kExtension) || seen.contains(checkpoint_name(name))) continue;
    const std::string path = fmt::format("{}/{}", folder, name);
    if (const Result<ImageInfo> info = describe_image(path)) {
      known.insert(info->checkpoint);
      seen.insert(checkpoint_name(name));
    } else if (struct stat status{}; info.error().os_error != 0 && stat(path.c_str(), &status) == 0 &&
                                     S_ISREG(status.st_mode) && status.st_uid == geteuid()) {
      fail(info.error());
    }
  }
}

void trim(const std::string& folder, const Epochs& epochs, const Checkpoint& current,
          const std::set<Checkpoint>& kept) {
  std::set<uint64_t> times{current.created_ns};
  bool all_found = true;
  for (const Checkpoint& each : kept) {
    times.insert(each.created_ns);
    all_found &= each.run != current.run || has_epoch_of(epochs, each);
  }
  for (const auto& [number, time] : epochs) {
    if (time ? times.contains(*time) : !all_found) return;
    remove_tree(fmt::format("{}/{}", folder, number));
  }
}

void trim_history(const std::string& shared, const Checkpoint& current, const std::set<Checkpoint>& kept) {
  std::vector<std::string> names = list_histories(shared);
  // A history is usually named after its run.
  std::ranges::partition(names, [&](const std::string& name) { return name.starts_with("." + current.run); });
  for (const std::string& name : names) {
    const std::string folder = fmt::format("{}/{}", shared, name);
    if (const Epochs epochs = list_epochs(folder); has_epoch_of(epochs, current))
      return trim(folder, epochs, current, kept);
  }
}

// The first image of a run may still be on its way, long after its epoch began.
bool is_idle(const std::string& folder) {
  std::error_code failed;
  return fs::last_write_time(folder, failed) < fs::file_time_type::clock::now() - std::chrono::days(1) &&
         !failed;
}

}  // namespace

std::set<Checkpoint> known_checkpoints(const Folders& folders) {
  std::set<Checkpoint> known;
  const std::vector<std::string> names = list_directory(folders.shared).value();
  add_images_in(folders.shared, names, known);
  if (folders.has_local()) add_images_in(folders.local, names_in(folders.local), known);
  for (const Note& note : read_notes(folders.shared, names)) {
    if (!note.nodes.empty()) known.insert(note.checkpoint);
    known.insert(note.earlier.begin(), note.earlier.end());
  }
  return known;
}

bool may_expire_histories(const Publication& publication) {
  return publication.first || publication.keep != 0 || publication.local_keep != 0 ||
         publication.max_bytes != 0;
}

void expire_histories(const Publication& publication, const Checkpoint& current,
                      std::set<Checkpoint> elsewhere) {
  if (!may_expire_histories(publication)) return;
  std::set<Checkpoint> kept =
      known_checkpoints(Folders::find(publication.dir, publication.local_dir, publication.node));
  kept.merge(elsewhere);
  trim_history(publication.dir, current, kept);
}

void remove_stale_runs(const Publication& publication) {
  const Folders folders = Folders::find(publication.dir, publication.local_dir, publication.node);
  const std::set<std::string> dead = remove_stale_locks(folders.shared);
  const Status removed = attempt([&] {
    std::optional<std::set<Checkpoint>> kept;
    for (const std::string& name : list_histories(folders.shared)) {
      const std::string folder = fmt::format("{}/{}", folders.shared, name);
      if (!dead.contains(name.substr(1, name.rfind('.') - 1)) && !is_idle(folder)) continue;
      if (!kept) kept = known_checkpoints(folders);
      // `hkc run --resume` needs a history that goes back to the start, though it has no image.
      if (const Epochs epochs = list_epochs(folder); !epochs.contains(0) && !is_needed(epochs, *kept))
        remove_tree(folder);
    }
  });
  if (!removed) log_warning("old file histories stay: {}", printable(removed.error().message()));
}

void remove_histories_of(const Folders& folders, const std::set<Checkpoint>& gone) {
  if (gone.empty()) return;
  const std::set<Checkpoint> kept = known_checkpoints(folders);
  for (const std::string& name : list_histories(folders.shared)) {
    const std::string folder = fmt::format("{}/{}", folders.shared, name);
    const Epochs epochs = list_epochs(folder);
    const auto is_in_it = [&](const Checkpoint& each) { return has_epoch_of(epochs, each); };
    if (std::ranges::any_of(gone, is_in_it) && !is_needed(epochs, kept)) remove_tree(folder);
  }
}

std::string make_history(const std::string& shared) {
  const std::string folder = fmt::format("{}/.{}{}", shared, new_uuid(), kHistoryExtension);
  if (mkdir(folder.c_str(), 0700) != 0) fail(os_error("can't make {}", folder));
  return name_of(folder);
}

void give_up_first_epoch(const std::string& folder, std::string_view reason) {
  constexpr int64_t kPatienceNs = 10'000'000'000;
  const auto log = std::make_unique<history::Log>();
  if (log->open(folder) == 0 && log->lock(kPatienceNs) == 0) {
    if (log->epoch() == 0) log->give_up("", reason);
    log->unlock();
  }
  log->close();
}

void remove_history_without_images(const Folders& folders, const std::string& name) {
  const std::string folder = fmt::format("{}/{}", folders.shared, name);
  const Epochs epochs = list_epochs(folder);
  const bool began_at_checkpoint = !epochs.empty() && epochs.rbegin()->first != 0;
  if (!began_at_checkpoint || !is_needed(epochs, known_checkpoints(folders))) remove_tree(folder);
}

}  // namespace hkc::store
