#include "src/host/restart/named_files.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <algorithm>
#include <limits>
#include <optional>
#include <thread>

#include "src/base/log.h"
#include "src/host/restart/unlinked_files.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/files/contents.h"
#include "src/sys/time.h"

namespace hkc::host::files {
namespace {

using Action = Repair::Action;

constexpr const char* kOutputAdvice =
    "--files=keep uses it as it is, --files=cut also cuts it back, and --map OLD=NEW uses a copy";

uint64_t size_of(const struct stat& status) { return static_cast<uint64_t>(status.st_size); }

bool starts_as_it_did(const File& file, const std::string& path, const struct stat& status) {
  if (size_of(status) < file.size) return false;
  if (file.size == 0) return true;
  if (!file.hashed)
    return size_of(status) == file.size && sys::to_nanoseconds(status.st_mtim) == file.modified_ns;
  return hash_range(open_file(path, O_RDONLY).value().get(), 0, file.size) == file.hash;
}

struct stat require_regular(const std::string& path, std::string_view role) {
  const struct stat status = require_path(path, role);
  if (!S_ISREG(status.st_mode)) fail(error("the {} {} is no longer a regular file", role, printable(path)));
  return status;
}

void check_input(const File& file, const Restoring& restoring) {
  const std::string path = restoring.path(file.path);
  const struct stat status = require_regular(path, "input file");
  must(access(path.c_str(), R_OK), "read the input file " + printable(path));
  if (is_name_service_cache(file) || is_unchanged(file, path, status)) return;
  const bool certain = file.hashed || size_of(status) != file.size;
  object_to_restart(
      restoring.options,
      error("the input file {} has {} since the checkpoint", printable(path),
            certain ? "changed" : "a new modification time")
          .advise("put the old one back, or give --files=keep or --files=cut to use it as it is"));
}

Error changed_output(const File& file, const std::string& path, const struct stat& status) {
  const char* how = size_of(status) < file.size ? "is shorter than at the checkpoint"
                    : file.hashed ? "has changed in the part written before the checkpoint"
                                  : "may have changed in the part written before the checkpoint";
  return error("the output file {} {}", printable(path), how).advise(kOutputAdvice);
}

void check_nobody_writes(const std::string& path, const struct stat& status, const RestoreOptions& options) {
  if (const std::optional<std::string> writer = find_writer(status)) {
    Error objection = error("{} is still writing the output file {}", *writer, printable(path));
    objection.os_error = EBUSY;
    object_to_restart(options, objection.advise(fmt::format("end it first; {}", kOutputAdvice)));
  }
}

std::optional<Action> plan_output(const File& file, const Restoring& restoring, Liveness run) {
  const RestoreOptions& options = restoring.options;
  const std::string path = restoring.path(file.path);
  if (run == Liveness::alive && path == file.path) {
    Error objection = error("the run is still alive, and may be writing the output file {}", printable(path));
    objection.os_error = EBUSY;
    object_to_restart(options, objection.advise(fmt::format("end it first; {}", kOutputAdvice)));
  }
  if (access(path.c_str(), F_OK) != 0 && errno == ENOENT) {
    require_path(parent_of(path), "folder");
    if (file.size > 0 && !file.copied) {
      object_to_restart(
          options, error("the output file {} is gone", printable(path))
                       .advise("say where it is now with --map OLD=NEW; --files=keep makes an empty one"));
    }
    return Action::create;
  }
  const struct stat status = require_regular(path, "output file");
  must(access(path.c_str(), W_OK), "write the output file " + printable(path));

  std::optional<Action> action;
  if (size_of(status) > file.size) action = Action::cut;
  if (!starts_as_it_did(file, path, status)) {
    if (file.copied) {
      action = Action::rewrite;
    } else {
      object_to_restart(options, changed_output(file, path, status));
    }
  }
  if (action || run == Liveness::unknown) check_nobody_writes(path, status, options);
  return options.policy == FilePolicy::keep ? std::nullopt : action;
}

// The app may have deleted or replaced a file that it had closed, and will then do so again.
std::optional<Action> plan_closed(const File& file, const Restoring& restoring, Liveness run) {
  const std::string path = restoring.path(file.path);
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && starts_as_it_did(file, path, status)) {
    return plan_output(file, restoring, run);
  }
  log_warning("{}, which the program had appended to, is gone or has been rewritten; it stays as it is",
              printable(path));
  return std::nullopt;
}

// A file that the app went on to make is removed, since it may write a heading only to one that is not there.
std::optional<Action> plan_later(const File& file, const Restoring& restoring, Liveness run) {
  struct stat status{};
  if (stat(restoring.path(file.path).c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  // An empty file that others have open is their lock.
  if (size_of(status) == file.size && (!file.absent || find_writer(status))) return std::nullopt;
  if (file.size > 0 && !file.hashed) {
    log_warning(
        "{} was too large to check, or unreadable, so it keeps what the program appended after the "
        "checkpoint; its size then was {}",
        printable(restoring.path(file.path)), file.size);
    return std::nullopt;
  }
  const std::optional<Action> action = plan_closed(file, restoring, run);
  return file.absent && restoring.options.policy != FilePolicy::keep ? Action::remove : action;
}

// `hkc run --resume` has the program's standard output open too, but writes only to its standard error. Where
// the two are one file, it holds the account of the failure, which must stay.
pid_t silent_parent(int fd, const struct stat& status) {
  struct stat errors{};
  if (fd != STDOUT_FILENO || (given_to_restart(STDERR_FILENO, errors) && same_inode(errors, status)))
    return 0;
  const pid_t parent = getppid();
  return name_of(read_link(fmt::format("/proc/{}/exe", parent))) == "hkc" ? parent : 0;
}

// `app >log`, then `hkc-restart IMAGE >>log`. A log that others share, such as a batch job's, is left alone.
std::optional<Action> plan_stream(const File& file, const Restoring& restoring, Liveness run) {
  const std::string path = restoring.path(file.path);
  const FilePolicy policy = restoring.options.policy;
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat status{};
    if (!given_to_restart(fd, status) || !names_inode(path, status)) continue;
    const pid_t parent = silent_parent(fd, status);
    const bool at_end =
        (fcntl(fd, F_GETFL) & O_APPEND) != 0 || (parent != 0 && lseek(fd, 0, SEEK_CUR) == status.st_size);
    if (!at_end || size_of(status) <= file.size || policy == FilePolicy::keep) continue;
    // Without the run's lock, only this machine's processes can be known to be gone.
    const bool ended = restoring.image.records.boot_id == boot_id() || run == Liveness::dead;
    if (policy == FilePolicy::cut ||
        (ended && starts_as_it_did(file, path, status) && !find_writer(status, parent))) {
      return Action::cut;
    }
    log_warning(
        "{} may have other writers, so it keeps what the program printed after the checkpoint; "
        "--files=cut would cut it back",
        printable(path));
    break;
  }
  return std::nullopt;
}

std::pair<Fd, std::string> create_beside_image(const std::string& image, std::string_view name) {
  constexpr size_t kLongestName = 64;
  const std::string stem = fmt::format("{}.tail-{}", image, name.substr(0, kLongestName));
  for (int serial = 1;; ++serial) {
    const std::string path = serial == 1 ? stem : fmt::format("{}.{}", stem, serial);
    Result<Fd> file = open_file(path, O_WRONLY | O_CREAT | O_EXCL);
    if (file || file.error().os_error != EEXIST) return {std::move(file).value(), path};
  }
}

// Returns where the bytes of `fd` from `start` on are now safe.
std::string keep_from(int fd, uint64_t start, const std::string& path, const std::string& image) {
  constexpr size_t kPiece = 1 << 30;
  const Result<std::string> kept = attempt([&] {
    const auto [copy, name] = create_beside_image(image, name_of(path));
    auto position = static_cast<off_t>(start);
    ssize_t sent = 0;
    do {
      sent = sendfile(copy.get(), fd, &position, kPiece);
    } while (sent > 0);
    if (sent < 0 || fsync(copy.get()) != 0) {
      const Error cause = os_error("can't write {}", printable(name));
      unlink(name.c_str());
      fail(cause);
    }
    fsync(open_file(parent_of(name), O_RDONLY).value().get());
    return name;
  });
  if (kept) return *kept;
  fail(kept.error()
           .within(fmt::format("can't keep what was written to {} after the checkpoint", printable(path)))
           .advise("copy the image to a folder with room that you can write to"));
}

// Ranks may cut one file to different sizes, and the longer cut must not land last. The wait is bounded,
// since the lock that is in the way may be the app's own.
void take_turn(int fd) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  struct flock beyond_all{.l_type = F_WRLCK, .l_start = std::numeric_limits<off_t>::max() - 1, .l_len = 1};
  while (fcntl(fd, F_OFD_SETLK, &beyond_all) != 0 && (errno == EAGAIN || errno == EACCES) &&
         std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(1ms);
}

}  // namespace

void object_to_restart(const RestoreOptions& options, const Error& objection) {
  if (options.policy == FilePolicy::check) fail(objection);
  log_warning("{}", objection.what);
}

bool is_unchanged(const File& file, const std::string& path, const struct stat& status) {
  return size_of(status) == file.size && starts_as_it_did(file, path, status);
}

std::vector<Repair> plan_repairs(const Restoring& restoring, const std::vector<File>& later, Liveness run) {
  const std::vector<File>& files = restoring.image.records.files;
  std::vector<Repair> repairs;
  for (const File& file : files) {
    if (file.home != File::Home::named) continue;
    const auto plan = file.stream ? plan_stream : file.closed ? plan_closed : plan_output;
    if (!file.written) {
      check_input(file, restoring);
    } else if (const auto action = plan(file, restoring, run)) {
      repairs.push_back({*action, file});
    }
  }
  for (const File& file : later) {
    if (std::ranges::count(files, file.path, &File::path) != 0) continue;
    if (const auto action = plan_later(file, restoring, run)) repairs.push_back({*action, file});
  }
  return repairs;
}

void carry_out(const Repair& repair, const Restoring& restoring) {
  const File& file = repair.file;
  const std::string path = restoring.path(file.path);
  if (repair.action == Action::create) {
    const Fd created = open_file(path, O_WRONLY | O_CREAT | O_EXCL).value();
    fchmod(created.get(), (file.mode & ACCESSPERMS) | S_IWUSR);
    if (file.copied) write_runs(created.get(), file, restoring.image);
    return;
  }
  Result<Fd> opened = open_file(path, O_RDWR);
  if (!opened && opened.error().os_error == ENOENT && file.closed) return;  // Another rank has removed it.
  const Fd fd = std::move(opened).value();
  take_turn(fd.get());
  const std::string& image = restoring.options.image_path;
  if (repair.action == Action::rewrite) {
    const std::string kept = keep_from(fd.get(), 0, path, image);
    write_runs(fd.get(), file, restoring.image);
    log_info("put {} back as it was at the checkpoint; what it held is in {}", printable(path),
             printable(kept));
    return;
  }
  if (repair.action == Action::remove) {
    const std::string kept = keep_from(fd.get(), 0, path, image);
    if (unlink(path.c_str()) != 0 && errno != ENOENT) fail(os_error("can't remove {}", printable(path)));
    log_info("removed {}, which the program made after the checkpoint; it is now {}", printable(path),
             printable(kept));
    return;
  }
  // The same file may be listed twice: as a stream, and as the app's own.
  if (static_cast<uint64_t>(must(lseek(fd.get(), 0, SEEK_END), "measure " + printable(path))) <= file.size)
    return;
  const std::string kept = keep_from(fd.get(), file.size, path, image);
  must(ftruncate(fd.get(), static_cast<off_t>(file.size)), "cut back " + printable(path));
  if (struct stat out{}; file.stream && given_to_restart(STDOUT_FILENO, out) && names_inode(path, out))
    lseek(STDOUT_FILENO, 0, SEEK_END);
  log_info("cut {} back to {} bytes; the rest is in {}", printable(path), file.size, printable(kept));
}

}  // namespace hkc::host::files
