#include "src/host/restart/tails/tails.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <limits>
#include <thread>

#include "src/base/log.h"
#include "src/host/restart/streams.h"
#include "src/host/restart/unlinked_files.h"
#include "src/host/stopped/descriptors/system.h"

namespace hkc::host::files {
namespace {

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

std::string describe(const Repair& repair, const Restoring& restoring) {
  const std::string path = printable(restoring.path(repair.file.path));
  if (repair.action == Repair::Action::cut)
    return fmt::format("cut {} back to {} bytes", path, repair.file.size);
  return (repair.action == Repair::Action::remove ? "set aside " : "put back ") + path;
}

void carry_out(const Repair& repair, const Restoring& restoring) {
  using Action = Repair::Action;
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
  {
    const StreamEnds ends;
    must(ftruncate(fd.get(), static_cast<off_t>(file.size)), "cut back " + printable(path));
  }
  log_info("cut {} back to {} bytes; the rest is in {}", printable(path), file.size, printable(kept));
}

}  // namespace hkc::host::files
