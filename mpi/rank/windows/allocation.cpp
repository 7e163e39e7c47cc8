#include "mpi/rank/windows/allocation.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstring>
#include <random>

#include "mpi/rank/messages/algorithms.h"
#include "src/base/hash.h"
#include "src/host/records/shared_windows.h"
#include "src/sys/high_fd.h"

namespace hkc::mpi {
namespace {

// Any rank's errno, or 0. No rank returns before all have called it.
int worst_of(Communicator& ranks, int own) {
  return std::ranges::max(algorithms::collect(ranks, ranks.team(), own));
}

bool are_on_one_host(Communicator& ranks) {
  char host[MPI_MAX_PROCESSOR_NAME] = {};
  int length = 0;
  api::Get_processor_name(host, &length);
  const std::vector<uint64_t> hosts = algorithms::collect(ranks, ranks.team(), hash_bytes(host).low);
  return std::ranges::count(hosts, hosts[0]) == ranks.size();
}

// Pages are given out as they are touched, and a lack of them would then be a SIGBUS.
int give_room(int file, size_t size) {
  struct statvfs system{};
  if (fstatvfs(file, &system) == 0 && system.f_blocks != 0 && system.f_bavail * system.f_frsize < size)
    return ENOSPC;
  return ftruncate(file, static_cast<off_t>(size)) == 0 ? 0 : errno;
}

}  // namespace

int WindowAllocation::map(int descriptor, size_t size) {
  const int kind = descriptor >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS;
  void* mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, kind, descriptor, 0);
  if (mapped == MAP_FAILED) return errno;
  start_ = static_cast<char*>(mapped);
  size_ = size;
  return 0;
}

void WindowAllocation::unmap() {
  if (start_ != nullptr) munmap(std::exchange(start_, nullptr), size_);
}

WindowAllocation WindowAllocation::make_private(Communicator& ranks, size_t size) {
  WindowAllocation made;
  if (worst_of(ranks, size == 0 ? 0 : made.map(-1, size)) == 0) return made;
  made.unmap();
  fault(MPI_ERR_NO_MEM, "a rank has no memory for the window");
}

// A restart in the middle of this leaves the file without its name, or with another file under that name. So
// the ranks count themselves in the memory, behind the window, and the caller tries again on ENOENT.
int WindowAllocation::try_to_share(Communicator& ranks, size_t size) {
  const size_t count_at = (size + sizeof(int) - 1) / sizeof(int) * sizeof(int);
  const size_t whole = count_at + sizeof(int);
  std::random_device random;
  const uint64_t own_token = uint64_t{random()} << 32 | random();
  const std::string name = host::shared_window_name(algorithms::collect(ranks, ranks.team(), own_token)[0]);
  const bool keeps = ranks.rank == 0;
  int code = 0;
  if (keeps) {
    file_ = Fd(sys::move_high(shm_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR)));
    code = file_ ? give_room(file_.get(), whole) : errno;
    // The run that this one was restarted from has made it, and was then killed.
    if (code == EEXIST) code = ENOENT;
  }
  code = worst_of(ranks, code);
  if (code == 0) {
    const Fd borrowed(keeps ? -1 : shm_open(name.c_str(), O_RDWR, 0));
    code = keeps || borrowed ? map((keeps ? file_ : borrowed).get(), whole) : errno;
  }
  const auto count = [&] { return std::atomic_ref(*reinterpret_cast<int*>(start_ + count_at)); };
  if (code == 0) ++count();
  code = worst_of(ranks, code);
  if (keeps) shm_unlink(name.c_str());
  return worst_of(ranks, code == 0 && count() != ranks.size() ? ENOENT : code);
}

WindowAllocation WindowAllocation::make_shared(Communicator& ranks, size_t size) {
  if (ranks.size() == 1) return make_private(ranks, size);
  WindowAllocation made;
  made.shared_ = true;
  int code = ENOENT;
  for (int tries = 0; tries < 8 && code == ENOENT; ++tries) {
    require(are_on_one_host(ranks), MPI_ERR_RMA_SHARED, "the ranks are not all on one host");
    code = made.try_to_share(ranks, size);
    if (code == 0) return made;
    made.free(ranks);
  }
  fault(code == ENOSPC || code == ENOMEM ? MPI_ERR_NO_MEM : MPI_ERR_RMA_SHARED,
        fmt::format("the ranks can't share {} bytes in /dev/shm: {}", size, std::strerror(code)));
}

// No rank may have the file mapped unless one has it open, and so saves its contents.
void WindowAllocation::free(Communicator& ranks) {
  unmap();
  if (shared_) worst_of(ranks, 0);
  file_.reset();
}

}  // namespace hkc::mpi
