#include "mpi/rank/io/descriptor.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <climits>
#include <cstring>

namespace hkc::mpi {
namespace {

int error_class_of(int number) {
  switch (number) {
    case EACCES:
    case EPERM: return MPI_ERR_ACCESS;
    case EDQUOT: return MPI_ERR_QUOTA;
    case EEXIST: return MPI_ERR_FILE_EXISTS;
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOTDIR: return MPI_ERR_BAD_FILE;
    case ENOENT: return MPI_ERR_NO_SUCH_FILE;
    case ENOSPC: return MPI_ERR_NO_SPACE;
    case EROFS: return MPI_ERR_READ_ONLY;
    case ETXTBSY: return MPI_ERR_FILE_IN_USE;
    default: return MPI_ERR_IO;
  }
}

template <class Call>
auto checked(const std::string& path, const Call& call) {
  for (;;) {
    if (const auto result = call(); result >= 0) return result;
    if (errno != EINTR) file_fault(path);
  }
}

}  // namespace

void file_fault(const std::string& path) {
  const int number = errno;
  fault(error_class_of(number), path + ": " + std::strerror(number));
}

Descriptor::Lock::Lock(const Descriptor& file, Extent range, bool exclusive)
    : fd_(file.fd_.get()), range_(range) {
  checked(file.path_, [&] { return set(exclusive ? F_WRLCK : F_RDLCK); });
}

Descriptor::Lock::~Lock() { set(F_UNLCK); }

int Descriptor::Lock::set(int type) const {
  struct flock lock{.l_type = static_cast<short>(type),
                    .l_whence = SEEK_SET,
                    .l_start = range_.offset,
                    .l_len = range_.bytes};
  return fcntl(fd_, F_SETLKW, &lock);
}

Descriptor::Descriptor(const std::string& path, int flags)
    : path_(path),
      fd_(checked(path, [&] { return open(path.c_str(), flags | O_CLOEXEC, 0666); })),
      readable_((flags & O_ACCMODE) != O_WRONLY) {
  char directory[PATH_MAX];
  if (!path.starts_with('/') && getcwd(directory, sizeof directory) != nullptr)
    path_ = std::string(directory) + "/" + path;
}

bool Descriptor::needs_locks() const {
  struct statfs system{};
  return fstatfs(fd_.get(), &system) == 0 && system.f_type == NFS_SUPER_MAGIC;
}

int64_t Descriptor::read(Extent extent, char* to) const {
  int64_t done = 0;
  for (ssize_t got = 1; got != 0 && done < extent.bytes; done += got)
    got = checked(path_,
                  [&] { return pread(fd_.get(), to + done, extent.bytes - done, extent.offset + done); });
  return done;
}

void Descriptor::write(Extent extent, const char* from) const {
  for (int64_t done = 0; done < extent.bytes;) {
    done += checked(
        path_, [&] { return pwrite(fd_.get(), from + done, extent.bytes - done, extent.offset + done); });
  }
}

int64_t Descriptor::size() const {
  std::optional<Lock> lock;
  if (needs_locks()) lock.emplace(*this, Extent{0, 1}, !readable_);
  return checked(path_, [&] { return lseek(fd_.get(), 0, SEEK_END); });
}

void Descriptor::resize(int64_t size) const {
  checked(path_, [&] { return ftruncate(fd_.get(), size); });
}

void Descriptor::preallocate(int64_t size) const {
  if (size != 0) checked(path_, [&] { return -(errno = posix_fallocate(fd_.get(), 0, size)); });
}

// A device such as /dev/null has nothing to synchronise.
void Descriptor::sync() const {
  checked(path_, [&] { return fsync(fd_.get()) == 0 || errno == EINVAL ? 0 : -1; });
}

void Descriptor::close() {
  if (::close(fd_.release()) != 0 && errno != EINTR) file_fault(path_);
}

}  // namespace hkc::mpi
