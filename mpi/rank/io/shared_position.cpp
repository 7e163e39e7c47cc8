#include "mpi/rank/io/shared_position.h"

#include <fcntl.h>
#include <unistd.h>

#include "mpi/rank/io/descriptor.h"
#include "mpi/rank/messages/algorithms.h"

namespace hkc::mpi {

SharedPosition::SharedPosition(const std::string& file, uint64_t token, int64_t position)
    : path_(fmt::format("{}.mpi-position-{:016x}", file.substr(0, file.rfind('/') + 1), token)),
      agreed_(position) {}

int64_t SharedPosition::take(int64_t bytes) {
  Descriptor file;
  try {
    file = Descriptor(path_, O_RDWR | O_CREAT);
  } catch (const Fault& failure) {
    // Then no rank can have moved it.
    if (bytes == 0 && (failure.code == MPI_ERR_ACCESS || failure.code == MPI_ERR_READ_ONLY)) return agreed_;
    throw;
  }
  has_file_ = true;
  struct {
    uint64_t round = 0;
    int64_t taken = 0;
  } record;
  constexpr Extent kWhole{0, sizeof record};
  const Descriptor::Lock lock(file, kWhole, true);
  file.read(kWhole, reinterpret_cast<char*>(&record));
  const int64_t before = record.round == rounds_ ? record.taken : 0;
  record = {rounds_, before + bytes};
  if (bytes != 0) file.write(kWhole, reinterpret_cast<char*>(&record));
  taken_ += bytes;
  return agreed_ + before;
}

int64_t SharedPosition::take_in_order(Communicator& ranks, int64_t bytes) {
  struct Share {
    int64_t taken;
    int64_t wanted;
  };
  const std::vector<Share> shares = algorithms::collect(ranks, ranks.team(), Share{taken_, bytes});
  for (const Share& each : shares) agreed_ += each.taken;
  int64_t own = 0;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if (rank == ranks.rank) own = agreed_;
    agreed_ += shares[rank].wanted;
  }
  taken_ = 0;
  ++rounds_;
  return own;
}

void SharedPosition::discard(Communicator& ranks) const {
  const std::vector<int> users = algorithms::collect(ranks, ranks.team(), int{has_file_});
  if (std::ranges::find(users, 1) - users.begin() == ranks.rank) unlink(path_.c_str());
}

}  // namespace hkc::mpi
