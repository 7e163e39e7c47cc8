#include "mpi/proxy/broadcast.h"

namespace hkc::mpi::proxy {

Broadcast::Broadcast(const Host& host, Tag tag, std::function<void(uint64_t)> on_news)
    : host_(host), tag_(tag), on_news_(std::move(on_news)) {}

// Eight bytes go at once, whatever the receiver is doing.
void Broadcast::spread(uint64_t number) {
  if (!known_.insert(number).second) return;
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (int distance = 1; distance < ranks; distance *= 2) {
    MPI_Send(&number, 1, MPI_UINT64_T, (rank + distance) % ranks, tag_, MPI_COMM_WORLD);
    host_.wake((rank + distance) % ranks);
    ++owed_;
  }
  on_news_(number);
}

void Broadcast::listen() {
  for (;;) {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Improbe(MPI_ANY_SOURCE, tag_, MPI_COMM_WORLD, &found, &message, MPI_STATUS_IGNORE);
    if (found == 0) return;
    uint64_t number = 0;
    MPI_Mrecv(&number, 1, MPI_UINT64_T, &message, MPI_STATUS_IGNORE);
    --owed_;
    spread(number);
  }
}

}  // namespace hkc::mpi::proxy
