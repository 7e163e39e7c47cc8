#include "src/host/restart/carried.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <ranges>
#include <set>

#include "src/base/log.h"
#include "src/host/restart/unlinked_files.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/sys/time.h"

namespace hkc::host::files {
namespace {

using Role = Carried::Role;

bool is_there(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 || errno != ENOENT;
}

bool can_be_made(const std::string& path) {
  std::string nearest = parent_of(path);
  while (!is_there(nearest)) nearest = parent_of(nearest);
  return access(nearest.c_str(), W_OK | X_OK) == 0;
}

// What is only presumed to be the job's may be another program's, which has since deleted it. So it comes
// back only if the folder has been lost or emptied.
bool is_folder_lost(const Restoring& restoring) {
  return has_new_temporary_folder(restoring) ||
         std::ranges::none_of(restoring.image.records.carried, [&](const Carried& carried) {
           return carried.role >= Role::temporary && is_there(restoring.path(carried.path));
         });
}

File as_file(const Carried& carried) {
  return {.path = carried.path, .size = carried.size, .runs = carried.runs};
}

void set_time(const Carried& carried, const std::string& path) {
  const std::array<timespec, 2> times{{{0, UTIME_OMIT}, sys::to_timespec(carried.modified_ns)}};
  utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

// Other ranks may be making the same things. It returns whether this one has.
bool made_unless_there(int result, const std::string& path) {
  if (result != 0 && errno != EEXIST) fail(os_error("can't put {} back", printable(path)));
  return result == 0;
}

void make_folders_above(const std::string& path, std::vector<std::string>& made) {
  const std::string folder = parent_of(path);
  if (is_there(folder)) return;
  make_folders_above(folder, made);
  if (made_unless_there(mkdir(folder.c_str(), S_IRWXU), folder)) made.push_back(folder);
}

// It gets its name only when it is whole.
bool make_file(const Carried& carried, const std::string& path, const Restoring& restoring) {
  std::string partial = parent_of(path) + "/.hkc-XXXXXX";
  const Fd fd = must_open(mkostemp(partial.data(), O_CLOEXEC), fmt::format("put {} back", printable(path)));
  const Result<bool> made = attempt([&] {
    write_runs(fd.get(), as_file(carried), restoring.image);
    must(fchmod(fd.get(), carried.mode & ACCESSPERMS), "set the mode of " + printable(path));
    set_time(carried, partial);
    // Some file systems have no hard links.
    const bool linked = link(partial.c_str(), path.c_str()) == 0;
    return linked || made_unless_there(errno == EEXIST ? -1 : rename(partial.c_str(), path.c_str()), path);
  });
  unlink(partial.c_str());
  return made.value();
}

bool make(const Carried& carried, const std::string& path, const Restoring& restoring) {
  const char* name = path.c_str();
  if (S_ISDIR(carried.mode)) return made_unless_there(mkdir(name, S_IRWXU), path);
  if (S_ISLNK(carried.mode)) return made_unless_there(symlink(carried.target.c_str(), name), path);
  if (S_ISFIFO(carried.mode)) return made_unless_there(mkfifo(name, S_IRUSR | S_IWUSR), path);
  if (carried.target.empty()) return make_file(carried, path, restoring);
  return made_unless_there(link(restoring.path(carried.target).c_str(), name), path);
}

// In another folder than the job's own, a file of the same name may be somebody else's, or a fresh copy of
// one that the job has changed.
bool is_the_same(const Carried& carried, const std::string& path, const Restoring& restoring) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0 || status.st_uid != geteuid() ||
      (status.st_mode & S_IFMT) != (carried.mode & S_IFMT))
    return false;
  if (!S_ISREG(carried.mode) || !carried.target.empty()) return true;
  if (static_cast<uint64_t>(status.st_size) != carried.size) return false;
  if (!carried.copied) return sys::to_nanoseconds(status.st_mtim) == carried.modified_ns;
  return read_file(path).value() == contents_of(carried, restoring.image);
}

}  // namespace

bool has_new_temporary_folder(const Restoring& restoring) {
  const Records& records = restoring.image.records;
  const std::string folder = restoring.path(records.temporary_folder);
  if (!is_there(folder)) return true;
  if (records.temporary_folder_born_ns == 0) return records.boot_id != boot_id();
  return born_ns(folder) != records.temporary_folder_born_ns;
}

std::optional<PathMap> moved_temporary_folder(const Restoring& restoring) {
  const Records& records = restoring.image.records;
  const std::string& folder = records.temporary_folder;
  const char* variable = std::getenv("TMPDIR");
  if (folder.empty() || restoring.path(folder) != folder || is_there(folder)) return std::nullopt;
  std::error_code failed;
  PathMap map{folder, std::filesystem::canonical(variable != nullptr ? variable : "/tmp", failed)};
  const auto is_staged_again = [&](const File& file) {
    return file.home == File::Home::named && lies_in(file.path, folder) &&
           !is_carried(restoring, file.path) && is_there(map_path({&map, 1}, file.path));
  };
  if (failed || (can_be_made(folder) && std::ranges::none_of(records.files, is_staged_again)))
    return std::nullopt;
  return map;
}

void unlink_inputs_without_a_place(Restoring& restoring) {
  Records& records = restoring.image.records;
  std::erase_if(records.carried, [&](const Carried& carried) {
    const std::string path = restoring.path(carried.path);
    if (carried.role != Role::input || !carried.copied || is_there(path) || can_be_made(path)) return false;
    for (File& file : records.files) {
      if (file.path != carried.path || file.home != File::Home::named || file.size != carried.size) continue;
      file.home = File::Home::unlinked;
      file.copied = true;
      file.runs = carried.runs;
    }
    return true;
  });
}

bool is_temporary(const Restoring& restoring, std::string_view saved) {
  const std::string& folder = restoring.image.records.temporary_folder;
  return !folder.empty() && lies_in(saved, folder) && !lies_in(restoring.image.records.run_lock, folder);
}

bool is_carried(const Restoring& restoring, std::string_view saved) {
  return std::ranges::any_of(restoring.image.records.carried, [&](const Carried& carried) {
    // A job's folder that is missing has moved, and one of its inputs would be no substitute for it.
    const bool brings_it = carried.role == Role::input ? carried.path == saved : lies_in(carried.path, saved);
    return carried.role != Role::stream && carried.copied && brings_it;
  });
}

void check_carried(const Restoring& restoring, const std::function<bool(const std::string&)>& exists) {
  const bool replaced = has_new_temporary_folder(restoring);
  for (const Carried& carried : restoring.image.records.carried) {
    const std::string path = restoring.path(carried.path);
    const bool needed = carried.role == Role::temporary || (carried.role == Role::presumed && replaced);
    if (carried.copied || !needed || exists(path)) continue;
    object_to_restart(
        restoring.options,
        error("the temporary {} {} is gone, and did not fit in the image",
              S_ISDIR(carried.mode) ? "folder" : "file", printable(path))
            .advise("put it back, or restart on the machine that has it; HKC_CARRY_LIMIT makes more room"));
  }
}

void unpack_carried(const Restoring& restoring, std::vector<std::string>& made) {
  const Records& records = restoring.image.records;
  const bool replaced = has_new_temporary_folder(restoring);
  const bool lost = is_folder_lost(restoring);
  std::set<std::string_view> checked_by_hash;
  for (const File& file : records.files) {
    if (!file.closed) checked_by_hash.insert(file.path);
  }
  std::vector<const Carried*> unpacked;
  for (const Carried& carried : records.carried) {
    const std::string path = restoring.path(carried.path);
    if (carried.role == Role::stream || (carried.role == Role::presumed && !lost)) continue;
    if (!is_there(path)) {
      if (!carried.copied && !S_ISDIR(carried.mode)) continue;
      make_folders_above(path, made);
      if (!make(carried, path, restoring)) continue;
      made.push_back(path);
      unpacked.push_back(&carried);
    } else if (replaced && !checked_by_hash.contains(carried.path) &&
               !is_the_same(carried, path, restoring)) {
      object_to_restart(restoring.options,
                        error("{} is not the job's temporary file of that name", printable(path))
                            .advise("move it away, and the image's copy takes its place"));
    }
  }
  // A folder may be read-only, so it gets its mode after what it holds.
  for (const Carried* carried : unpacked | std::views::reverse) {
    const std::string path = restoring.path(carried->path);
    if (!S_ISLNK(carried->mode)) chmod(path.c_str(), carried->mode & ACCESSPERMS);
    set_time(*carried, path);
  }
  if (unpacked.empty()) return;
  log_info("put back {}{} from the image", printable(restoring.path(unpacked[0]->path)),
           unpacked.size() == 1 ? "" : fmt::format(" and {} more", unpacked.size() - 1));
}

}  // namespace hkc::host::files
