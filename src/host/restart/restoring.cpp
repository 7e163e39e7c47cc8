#include "src/host/restart/restoring.h"

#include <fcntl.h>

#include <set>

#include "src/base/log.h"
#include "src/history/undo/plan.h"
#include "src/host/stopped/descriptors/system.h"

namespace hkc::host::files {
namespace {

[[noreturn]] void fail_to_find(const std::string& path, std::string_view role) {
  fail(os_error("can't find the {} {}", role, printable(path))
           .advise("put it back, or say where it is now with --map OLD=NEW"));
}

}  // namespace

Result<FilePolicy> parse_file_policy(std::string_view text) {
  for (const FilePolicy policy : {FilePolicy::check, FilePolicy::keep, FilePolicy::cut}) {
    if (text == name_of(policy)) return policy;
  }
  return error("--files takes check, keep or cut, not '{}'", text);
}

std::string_view name_of(FilePolicy policy) {
  return policy == FilePolicy::check ? "check" : policy == FilePolicy::keep ? "keep" : "cut";
}

std::string Restoring::path_of_file(uint32_t index) const {
  const File& file = image.file(index);
  return file.home == File::Home::named ? path(file.path) : path_of_fd(unlinked[index].get());
}

std::optional<struct stat> Restoring::look(const std::string& path) const {
  if (plan != nullptr) {
    if (const history::Inode* found = plan->find(path)) return history::status_of(*found);
    errno = ENOENT;
    return std::nullopt;
  }
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 && lstat(path.c_str(), &status) != 0) return std::nullopt;
  return status;
}

struct stat Restoring::require(const std::string& path, std::string_view role) const {
  const std::optional<struct stat> status = look(path);
  if (!status) fail_to_find(path, role);
  return *status;
}

std::string Restoring::present_path(const std::string& path) const {
  if (plan == nullptr) return path;
  const history::Inode* found = plan->find(path);
  return found == nullptr ? "" : found->source;
}

void warn_once(const std::string& text) {
  static std::set<std::string> said;
  if (said.insert(text).second) log_warning("{}", text);
}

void object_to_restart(const RestoreOptions& options, const Error& objection) {
  if (options.policy == FilePolicy::check) fail(objection);
  warn_once(objection.what);
}

Fd reopen(const std::string& path, const Description& description) {
  constexpr int kLasting = O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_DIRECT | O_NOATIME | O_PATH;
  const int flags = description.flags;
  // O_TMPFILE includes O_DIRECTORY, and O_NOFOLLOW would refuse a path through /proc.
  const int of_lookup =
      (flags & O_TMPFILE) == O_TMPFILE || path.starts_with(kOwnProc) ? 0 : flags & (O_DIRECTORY | O_NOFOLLOW);
  return must_open(open(path.c_str(), (flags & kLasting) | of_lookup | O_NOCTTY | O_CLOEXEC),
                   fmt::format("open {} again", printable(path)));
}

Fd with_flags(Fd fd, const Description& description) {
  must(fcntl(fd.get(), F_SETFL, description.flags), "set a descriptor's flags");
  return fd;
}

struct stat require_path(const std::string& path, std::string_view role) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 && lstat(path.c_str(), &status) != 0) fail_to_find(path, role);
  return status;
}

bool given_to_restart(int fd, struct stat& status) {
  // All that hkc-restart opens itself is close-on-exec.
  return fcntl(fd, F_GETFD) == 0 && fstat(fd, &status) == 0;
}

long must(long result, std::string_view doing) {
  if (result < 0) fail(os_error("can't {}", doing));
  return result;
}

Fd must_open(int fd, std::string_view doing) { return Fd(static_cast<int>(must(fd, doing))); }

Fd duplicate(int fd) { return must_open(fcntl(fd, F_DUPFD_CLOEXEC, 0), "copy a descriptor"); }

}  // namespace hkc::host::files
