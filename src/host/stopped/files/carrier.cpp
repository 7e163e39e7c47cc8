#include "src/host/stopped/files/carrier.h"

#include <unistd.h>

#include <algorithm>

#include "src/history/moves/moves.h"
#include "src/history/recorder/epochs.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/files/contents.h"
#include "src/host/stopped/files/written.h"
#include "src/sys/io.h"
#include "src/sys/time.h"

namespace hkc::host::files {
namespace {

constexpr uint64_t kLargestCarriedInput = 4 << 20;
constexpr size_t kMostVisited = 50'000;  // The app stands still for one lstat() each.

std::string real_folder(std::string_view path) {
  const sys::RawFile folder(std::string(path).c_str(), O_PATH | O_DIRECTORY);
  return folder ? read_link(path_of_fd(folder.get())) : "";
}

// A launcher's session folder is of no use to the next launcher.
bool is_another_programs(std::string_view name) {
  return name.starts_with(".hkc") || name.starts_with("ompi.") || name.starts_with("pmix") ||
         name.starts_with("openmpi-sessions") || name.starts_with("prte.") || name.starts_with("prterun.");
}

// Pieces that hold only zeros are left out.
bool copy_past(const SeenFile& seen, Past& past, sys::MappedVector<char>& blobs, std::vector<Run>& runs) {
  if (seen.size() == 0) return true;
  const Fd fd = past.open(seen);
  if (!fd || !blobs.reserve(blobs.size() + seen.size())) return false;
  for (uint64_t at = 0; at < seen.size(); at += kHashPiece) {
    const std::span piece(blobs.end(), std::min(kHashPiece, seen.size() - at));
    if (!past.read(seen, fd.get(), at, piece)) return false;
    if (sys::is_zero(piece.data(), piece.size())) continue;
    if (runs.empty() || runs.back().position + runs.back().data.size != at)
      runs.push_back({at, {blobs.size(), 0}});
    runs.back().data.size += piece.size();
    blobs.resize(blobs.size() + piece.size());
  }
  return past.explains(seen, fd.get());
}

}  // namespace

Carrier::Carrier(uint64_t limit, std::string_view image_folder)
    : limit_(limit), image_folder_(image_folder) {}

bool Carrier::is_new(const SeenFile& seen) const {
  if (seen.status.st_uid != geteuid()) return false;
  const int64_t born = born_ns(seen.path);
  // A folder's times change with what it holds.
  if (S_ISDIR(seen.status.st_mode) && born != 0) return born >= start_ns();
  return std::max(born, sys::to_nanoseconds(seen.status.st_mtim)) >= start_ns();
}

void Carrier::add_item(const SeenFile& seen, Role role) {
  Item item{seen, role};
  if (S_ISLNK(seen.status.st_mode)) item.target = read_link(seen.path);
  if (S_ISREG(seen.status.st_mode) && seen.status.st_nlink > 1 && role >= Role::temporary) {
    const auto [first, added] = first_links_.try_emplace({seen.status.st_dev, seen.status.st_ino}, seen.path);
    if (!added) item.target = first->second;
  }
  if (role != Role::stream) by_path_.emplace(seen.path, items_.size());
  items_.push_back(std::move(item));
}

// False if a part of it could not be listed.
bool Carrier::add_tree(const std::string& path, Role role) {
  if (++visited_ > kMostVisited) return false;
  SeenFile seen{path};
  if (lstat(path.c_str(), &seen.status) != 0 || history::is_left_alone(path) ||
      is_another_programs(name_of(path)))
    return true;
  const mode_t mode = seen.status.st_mode;
  const size_t index = items_.size();
  // All that lies in a folder of the app's own making is the app's, even if it was moved there.
  const bool below_its_own = role == Role::temporary && parent_of(path) != folder_;
  const bool carried =
      (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode)) && (below_its_own || is_new(seen));
  if (carried) add_item(seen, role);
  if (!S_ISDIR(mode) || seen.status.st_uid != geteuid()) return true;
  const std::optional<std::vector<std::string>> names = names_in(path);
  const bool whole = names && std::ranges::all_of(*names, [&](const std::string& name) {
                       return add_tree(path + "/" + name, carried ? role : Role::presumed);
                     });
  if (carried) items_[index].listed_whole = whole;
  return whole || visited_ <= kMostVisited;
}

// Others use a folder such as /tmp too, so only the names that the hooks have seen are the app's there. In a
// folder that was given to the job, all that is new is presumed to be, since children may have made it.
void Carrier::add_temporary_folder() {
  struct stat status{};
  history::PathBuffer moved;
  if (limit_ == 0) return;
  folder_ = real_folder(history::follow_moves(temporary_folder_at_start(), moved));
  if (folder_.size() <= 1 || stat(folder_.c_str(), &status) != 0) return folder_.clear();
  const std::string images = real_folder(image_folder_);
  folder_holds_images_ = lies_in(images, folder_);
  const bool is_the_jobs = (status.st_mode & S_ISVTX) == 0 && !folder_holds_images_;
  const std::vector<std::string> names = names_in(folder_).value_or(std::vector<std::string>{});
  // A script writes into the folder that `mktemp -d` has made for it.
  const auto is_known = [&](const std::string& name) {
    SeenFile seen{folder_ + "/" + name};
    return has_written_temporary(name) ||
           (has_written_temporary(name + "/") && lstat(seen.path.c_str(), &seen.status) == 0 &&
            born_ns(seen.path) != 0 && is_new(seen));
  };
  for (const bool known : {true, false}) {
    for (const std::string& name : names) {
      if (is_known(name) != known || (!known && !is_the_jobs)) continue;
      const std::string path = folder_ + "/" + name;
      if (!lies_in(images, path)) add_tree(path, known ? Role::temporary : Role::presumed);
    }
  }
}

void Carrier::add_open(const SeenFile& seen, const File& file) {
  if (limit_ == 0 || is_name_service_cache(file)) return;
  if (file.stream) {
    const auto is_it = [&](const Item& item) {
      return item.role == Role::stream && same_inode(item.seen.status, seen.status);
    };
    if (std::ranges::none_of(items_, is_it)) add_item(seen, Role::stream);
  } else if (const auto listed = by_path_.find(seen.path); listed != by_path_.end()) {
    items_[listed->second].role = Role::temporary;
    items_[listed->second].seen.in_place = seen.in_place;
  } else if (!file.written) {
    if (seen.size() <= kLargestCarriedInput) add_item(seen, Role::input);
  } else if (!folder_.empty() && !folder_holds_images_ && lies_in(seen.path, folder_)) {
    add_item(seen, Role::temporary);
  }
}

// The most that files of one role may take.
uint64_t Carrier::share_of(Role role) const {
  return role == Role::input ? limit_ / 16 : role == Role::stream ? limit_ / 4 : limit_;
}

void Carrier::enter_in(Records& records) const {
  records.temporary_folder = folder_;
  records.temporary_folder_born_ns = folder_.empty() ? 0 : born_ns(folder_);
  for (const Item& item : items_) {
    const struct stat& status = item.seen.status;
    const bool has_contents = S_ISREG(status.st_mode) && item.target.empty();
    records.carried.push_back({.role = item.role,
                               .path = item.seen.path,
                               .mode = status.st_mode,
                               .size = S_ISREG(status.st_mode) ? item.seen.size() : 0,
                               .modified_ns = sys::to_nanoseconds(status.st_mtim),
                               .copied = !has_contents && item.listed_whole,
                               .target = item.target});
  }
}

void Carrier::pack(Past& past, sys::MappedVector<char>& blobs, Records& records) {
  const size_t start = blobs.size();
  for (const Role role : {Role::input, Role::stream, Role::temporary, Role::presumed}) {
    const size_t end = std::min(start + limit_, blobs.size() + share_of(role));
    for (size_t index = 0; index < items_.size(); ++index) {
      Carried& carried = records.carried[index];
      const size_t before = blobs.size();
      if (carried.role != role || !S_ISREG(carried.mode) || carried.copied || before + carried.size > end)
        continue;
      carried.copied = copy_past(items_[index].seen, past, blobs, carried.runs);
      if (carried.copied) continue;
      carried.runs.clear();
      blobs.resize(before);
    }
  }
}

}  // namespace hkc::host::files
