#include "src/host/restart/unlinked_files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "src/base/log.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/sys/time.h"

namespace hkc::host::files {
namespace {

std::string temporary_folder() {
  const char* folder = std::getenv("TMPDIR");
  return folder != nullptr && access(folder, W_OK) == 0 ? folder : "/tmp";
}

Fd create_in(const std::string& folder) {
  if (Fd file(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR)); file) return file;
  std::string name = folder + "/.hkc-XXXXXX";
  Fd file(mkostemp(name.data(), O_CLOEXEC));
  if (file) unlink(name.c_str());
  return file;
}

Fd create(const File& file, const Restoring& restoring) {
  if (file.home == File::Home::memfd) {
    return must_open(memfd_create(file.path.c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING), "make a memfd");
  }
  // Where it was, since the app may count on that file system's room, or link the file into it.
  std::string folder = parent_of(restoring.path(file.path));
  while (folder.size() > 1 && access(folder.c_str(), F_OK) != 0) folder = parent_of(folder);
  if (Fd fd = folder.size() > 1 ? create_in(folder) : Fd()) return fd;
  return must_open(create_in(temporary_folder()).release(), "make a temporary file");
}

}  // namespace

void write_runs(int fd, const File& file, const DecodedRecords& image) {
  const std::string doing = fmt::format("put back the contents of {}", printable(file.path));
  must(ftruncate(fd, 0), doing);
  must(ftruncate(fd, static_cast<off_t>(file.size)), doing);
  for (const Run& run : file.runs) {
    must(lseek(fd, static_cast<off_t>(run.position), SEEK_SET), doing);
    if (const Status written = write_all(fd, image.bytes(run.data)); !written) {
      fail(written.error().within(printable(file.path)));
    }
  }
}

std::string contents_of(const Carried& carried, const DecodedRecords& image) {
  std::string contents(carried.size, '\0');
  for (const Run& run : carried.runs) contents.replace(run.position, run.data.size, image.bytes(run.data));
  return contents;
}

Fd make_unlinked(const File& file, const Restoring& restoring) {
  Fd fd = create(file, restoring);
  write_runs(fd.get(), file, restoring.image);
  return fd;
}

void finish_unlinked(int fd, const File& file) {
  must(fchmod(fd, file.mode & ALLPERMS), "set the mode of an unlinked file");
  const timespec times[] = {{0, UTIME_OMIT}, sys::to_timespec(file.modified_ns)};
  futimens(fd, times);
  // That seal would forbid the app's own writable mappings, so it is a late step, and F_SEAL_SEAL with it.
  const uint32_t late =
      (file.seals & kSealFutureWrite) != 0 && file.written ? kSealFutureWrite | F_SEAL_SEAL : 0;
  if (file.seals != 0) must(fcntl(fd, F_ADD_SEALS, file.seals & ~late), "seal a memfd");
}

Fd make_removed_directory(std::string name) {
  if (mkdir(name.c_str(), S_IRWXU) != 0) {
    name = temporary_folder() + "/hkc-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) fail(os_error("can't make a temporary folder"));
  }
  Result<Fd> directory = open_file(name, O_RDONLY | O_DIRECTORY);
  rmdir(name.c_str());
  return std::move(directory).value();
}

}  // namespace hkc::host::files
