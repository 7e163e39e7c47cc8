#include "src/host/restart/named_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <set>

#include "src/base/log.h"
#include "src/history/undo/plan.h"
#include "src/host/restart/carried.h"
#include "src/host/restart/streams.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/files/contents.h"
#include "src/host/stopped/memory/mapped_file.h"
#include "src/sys/io.h"
#include "src/sys/time.h"

namespace hkc::host::files {
namespace {

using Action = Repair::Action;

constexpr const char* kPutItBack = "put the old one back, or use a copy of it with --map OLD=NEW";
constexpr const char* kEndIt = "end it first, or go on in copies of its files with --map OLD=NEW";

uint64_t size_of(const struct stat& status) { return static_cast<uint64_t>(status.st_size); }

bool has_same_size_and_time(const File& file, const struct stat& status) {
  return size_of(status) == file.size && sys::to_nanoseconds(status.st_mtim) == file.modified_ns;
}

// The answer, if the file need not be read for it.
std::optional<bool> starts_so_by_status(const File& file, const struct stat& status) {
  constexpr uint64_t kLargestInputToRead = 64 << 20;
  if (size_of(status) < file.size) return false;
  if (file.size == 0 || (!file.copied && file.identity != Hash{} && file.identity == identity_of(status)))
    return true;
  if (!file.hashed) return has_same_size_and_time(file, status);
  if (!file.written && file.size > kLargestInputToRead && has_same_size_and_time(file, status)) return true;
  return std::nullopt;
}

// `path` is empty for a file that is all overlay.
Hash hash_under(const history::Overlay& overlay, const std::string& path, uint64_t size) {
  const Fd base = path.empty() ? Fd() : open_file(path, O_RDONLY).value();
  Hash hash;
  std::string piece;
  for (uint64_t done = 0; done < size;) {
    piece.resize(std::min(kHashPiece, size - done));
    overlay.read(base.get(), done, piece);
    hash = chain_hash(hash, piece);
    done += piece.size();
    if (sys::is_zero(piece.data(), piece.size()))
      done += chain_zeros(hash, overlay.end_of_hole(base.get(), {done, size}) - done);
  }
  return hash;
}

Error changed_output(const File& file, const std::string& path, const struct stat& status) {
  const char* how = size_of(status) < file.size ? "is shorter than at the checkpoint"
                    : file.hashed ? "has changed in the part written before the checkpoint"
                                  : "may have changed in the part written before the checkpoint";
  return error("the output file {} {}", printable(path), how).advise(kPutItBack);
}

class Examiner {
 public:
  Examiner(const Restoring& restoring, Liveness run, const HistoryTest& has_history)
      : restoring_(restoring), policy_(restoring.options.policy), run_(run), has_history_(has_history) {}

  std::optional<Action> examine(const File& file) const;
  std::optional<Action> plan_later(const File& file) const;

 private:
  void check_input(const File& file) const;
  void check_closed(const File& file) const;
  std::optional<Action> plan_output(const File& file) const;
  std::optional<Action> plan_appended(const File& file) const;
  std::optional<Action> plan_stream(const File& file) const;

  bool will_start_as_it_did(const File& file, const std::string& path, const struct stat& status) const;
  struct stat require_regular(const std::string& path, std::string_view role, int access_mode) const;
  // A history knows whose bytes a file has gained, so the table cuts only without one.
  bool cuts(const File& file) const {
    return policy_ == FilePolicy::cut || !has_history_(restoring_.path(file.path));
  }
  void object(const Error& objection) const { object_to_restart(restoring_.options, objection); }

  const Restoring& restoring_;
  const FilePolicy policy_;
  const Liveness run_;
  const HistoryTest& has_history_;
};

std::optional<Action> Examiner::examine(const File& file) const {
  if (file.home != File::Home::named) return std::nullopt;
  if (file.stream) return cuts(file) ? plan_stream(file) : std::nullopt;
  if (file.closed && restoring_.image.version == 1) return plan_appended(file);
  if (file.written && !file.closed) return plan_output(file);
  file.closed ? check_closed(file) : check_input(file);
  return std::nullopt;
}

bool Examiner::will_start_as_it_did(const File& file, const std::string& path,
                                    const struct stat& status) const {
  if (restoring_.plan == nullptr) return starts_as_it_did(file, path, status);
  if (const history::Inode* planned = restoring_.plan->find(path); planned != nullptr && planned->is_rejoined)
    return true;
  if (const std::optional<bool> known = starts_so_by_status(file, status)) return *known;
  // Other ranks may have written a file that the image holds.
  const auto found = restoring_.start_matches.find(&file);
  if (found != restoring_.start_matches.end() && !file.copied) return found->second;
  const history::Inode& planned = *restoring_.plan->find(path);
  return restoring_.start_matches[&file] =
             hash_under(planned.overlay, planned.source, file.size) == file.hash;
}

struct stat Examiner::require_regular(const std::string& path, std::string_view role, int access_mode) const {
  const struct stat status = restoring_.require(path, role);
  if (!S_ISREG(status.st_mode)) fail(error("the {} {} is no longer a regular file", role, printable(path)));
  // The undo may change its mode. If that is not enough, opening it will fail.
  struct stat now{};
  if (stat(path.c_str(), &now) == 0 && same_inode(now, status) && now.st_mode == status.st_mode) {
    must(access(path.c_str(), access_mode),
         fmt::format("{} the {} {}", access_mode == R_OK ? "read" : "write", role, printable(path)));
  }
  return status;
}

void Examiner::check_input(const File& file) const {
  const std::string path = restoring_.path(file.path);
  if (!restoring_.look(path) && is_carried(restoring_, file.path)) return;
  const struct stat status = require_regular(path, "input file", R_OK);
  const bool same_size = size_of(status) == file.size;
  if (is_name_service_cache(file) || (same_size && will_start_as_it_did(file, path, status))) return;
  object(error("the input file {} has {} since the checkpoint", printable(path),
               file.hashed || !same_size ? "changed" : "a new modification time")
             .advise(kPutItBack));
}

// The user may move or replace what the job has finished with, and others may append to it.
void Examiner::check_closed(const File& file) const {
  const std::string path = restoring_.path(file.path);
  const std::optional<struct stat> status = restoring_.look(path);
  if (policy_ == FilePolicy::keep || !status || !S_ISREG(status->st_mode) || status->st_ino != file.inode)
    return;
  if (size_of(*status) > file.size && !has_history_(path)) {
    object(error("the output file {} has grown, and no file history says by whose writes", printable(path))
               .advise(kPutItBack));
  }
  if (!file.hashed && size_of(*status) > file.size) return;
  if (!will_start_as_it_did(file, path, *status)) object(changed_output(file, path, *status));
}

std::optional<Action> Examiner::plan_output(const File& file) const {
  const std::string path = restoring_.path(file.path);
  if (run_ == Liveness::alive && path == file.path) object(still_alive(path));
  if (!restoring_.look(path) && errno == ENOENT) {
    if (is_carried(restoring_, file.path)) return std::nullopt;
    restoring_.require(parent_of(path), "folder");
    if (file.size > 0 && !file.copied) {
      object(error("the output file {} is gone", printable(path))
                 .advise("put it back, or say where it is now with --map OLD=NEW"));
    }
    return Action::create;
  }
  const struct stat status = require_regular(path, "output file", W_OK);
  std::optional<Action> action;
  if (size_of(status) > file.size && (cuts(file) || file.copied)) action = Action::cut;
  if (!will_start_as_it_did(file, path, status)) {
    if (file.copied) action = Action::rewrite;
    if (!file.copied) object(changed_output(file, path, status));
  }
  const bool must_be_alone = action || (run_ == Liveness::unknown && cuts(file));
  if (const auto writer = must_be_alone ? restoring_.writers.find(status) : std::nullopt)
    object({fmt::format("{} is still writing the output file {}", *writer, printable(path)), kEndIt, EBUSY});
  return policy_ == FilePolicy::keep ? std::nullopt : action;
}

// In format 1. The app may have deleted or replaced a file that it had closed, and will then do so again.
std::optional<Action> Examiner::plan_appended(const File& file) const {
  const std::string path = restoring_.path(file.path);
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && starts_as_it_did(file, path, status))
    return plan_output(file);
  log_warning("{}, which the program had appended to, is gone or has been rewritten; it stays as it is",
              printable(path));
  return std::nullopt;
}

// A file that the app went on to make is removed, since it may write a heading only to one that is not there.
std::optional<Action> Examiner::plan_later(const File& file) const {
  const std::string path = restoring_.path(file.path);
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  // An empty file that others have open is their lock.
  if (size_of(status) == file.size && (!file.absent || restoring_.writers.find(status))) return std::nullopt;
  if (file.size > 0 && !file.hashed) {
    log_warning(
        "{} was too large to check, or unreadable, so it keeps what the program appended after the "
        "checkpoint; its size then was {}",
        printable(path), file.size);
    return std::nullopt;
  }
  const std::optional<Action> action = plan_appended(file);
  return file.absent && policy_ != FilePolicy::keep ? Action::remove : action;
}

// `app >log`, then `hkc-restart IMAGE >>log`. A log that others share, such as a batch job's, is left alone.
std::optional<Action> Examiner::plan_stream(const File& file) const {
  const std::string path = restoring_.path(file.path);
  const std::optional<struct stat> status = restoring_.look(path);
  const int fd = status ? find_given_stream(*status) : -1;
  if (fd < 0 || !writes_at_end(fd) || size_of(*status) <= file.size || policy_ == FilePolicy::keep)
    return std::nullopt;
  // Without the run's lock, only this machine's processes can be known to be gone.
  const bool ended = restoring_.image.records.boot_id == boot_id() || run_ == Liveness::dead;
  if (policy_ == FilePolicy::cut || (ended && will_start_as_it_did(file, path, *status) &&
                                     !restoring_.writers.find(*status, silent_parent(*status))))
    return Action::cut;
  warn_once(printable(path) +
            " may have other writers, so it keeps what the program printed after the checkpoint");
  return std::nullopt;
}

void warn_of_missing_outputs(const Restoring& restoring) {
  std::set<std::string_view> carried;
  for (const Carried& each : restoring.image.records.carried) carried.insert(each.path);
  std::vector<std::string> gone;
  for (const File& file : restoring.image.records.files) {
    if (file.closed && !restoring.look(restoring.path(file.path)) && !carried.contains(file.path))
      gone.push_back(restoring.path(file.path));
  }
  if (gone.empty()) return;
  warn_once(fmt::format("{}, which the program had written, is gone{}", printable(gone[0]),
                        gone.size() == 1 ? "" : fmt::format(", and so are {} more", gone.size() - 1)));
}

}  // namespace

Error still_alive(const std::string& path) {
  return {fmt::format("the run is still alive, and may be writing the output file {}", printable(path)),
          kEndIt, EBUSY};
}

bool starts_as_it_did(const File& file, const std::string& path, const struct stat& status) {
  if (const std::optional<bool> known = starts_so_by_status(file, status)) return *known;
  return hash_under({}, path, file.size) == file.hash;
}

bool is_unchanged(const File& file, const std::string& path, const struct stat& status) {
  return size_of(status) == file.size && starts_as_it_did(file, path, status);
}

std::vector<Repair> plan_repairs(const Restoring& restoring, const std::vector<File>& later, Liveness run,
                                 const HistoryTest& has_history) {
  const Examiner examiner(restoring, run, has_history);
  std::vector<Repair> repairs;
  std::set<std::string_view> listed;
  for (const File& file : restoring.image.records.files) {
    listed.insert(file.path);
    if (const auto action = examiner.examine(file)) repairs.push_back({*action, file});
  }
  if (restoring.image.version != 1) warn_of_missing_outputs(restoring);
  for (const File& file : later) {
    if (listed.contains(file.path)) continue;
    if (const auto action = examiner.plan_later(file)) repairs.push_back({*action, file});
  }
  return repairs;
}

}  // namespace hkc::host::files
