#include "mpi/proxy/host.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>

#include "src/ranks/proxy.h"

namespace hkc::mpi::proxy {
namespace {

// What a proxy tells the others through MPI, which only the job can read or write.
struct Card {
  int32_t rank = 0;
  uint64_t socket_name[2] = {};  // Random, so that no stranger can have it in another network namespace.
  dev_t device = 0;              // Of its wire.
  ino_t inode = 0;
};

Cores count_cores(MPI_Comm host, int ranks) {
  cpu_set_t mine{};
  sched_getaffinity(0, sizeof mine, &mine);
  std::vector<cpu_set_t> all(ranks);
  MPI_Allgather(&mine, sizeof mine, MPI_BYTE, all.data(), sizeof mine, MPI_BYTE, host);
  const auto sharers = std::ranges::count_if(all, [&](cpu_set_t& theirs) {
    CPU_AND(&theirs, &theirs, &mine);
    return CPU_COUNT(&theirs) != 0;
  });
  return static_cast<Cores>(std::min<long>(CPU_COUNT(&mine) / std::max<long>(sharers, 1), 2));
}

// With `join` as bind() or connect(). The address is abstract, and goes with its socket.
Fd socket_at(const Card& card, int (*join)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("hkc-mpi-{:x}-{:x}", card.socket_name[0], card.socket_name[1])
      .copy(address.sun_path + 1, sizeof address.sun_path - 1);
  Fd made(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (made && join(made.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) made.reset();
  return made;
}

// Anyone on the host can connect, so only the wire that `card` describes counts.
Fd accept_wire(int listener, const Card& card) {
  while (const Fd caller{accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)}) {
    ranks::Heading heading;
    int descriptor = -1;
    ranks::receive_bytes(caller.get(), &heading, sizeof heading, &descriptor);
    Fd wire(descriptor);
    struct stat status{};
    if (fstat(wire.get(), &status) == 0 && status.st_dev == card.device && status.st_ino == card.inode)
      return wire;
  }
  return {};
}

}  // namespace

Host::Host() {
  MPI_Comm_size(MPI_COMM_WORLD, &world_size_);
  MPI_Comm_rank(MPI_COMM_WORLD, &world_rank_);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &communicator_);
  MPI_Comm_size(communicator_, &size_);
  MPI_Comm_rank(communicator_, &place_);
  cores_ = count_cores(communicator_, size_);
}

// In rounds, since a user may have only so many descriptors in flight.
std::vector<Host::Neighbour> Host::swap_wires(int own_wire, const Complete& complete) const {
  struct stat status{};
  Card own{.rank = world_rank_};
  if (fstat(own_wire, &status) != 0 || getrandom(own.socket_name, sizeof own.socket_name, 0) < 0)
    fail(os_error("the MPI proxy can't offer its rank's memory to the others on this host"));
  own.device = status.st_dev;
  own.inode = status.st_ino;
  const Fd listener = socket_at(own, bind);
  listen(listener.get(), SOMAXCONN);

  std::vector<Card> cards(size_);
  complete([&](auto& requests) {
    MPI_Iallgather(&own, sizeof own, MPI_BYTE, cards.data(), sizeof own, MPI_BYTE, communicator_,
                   &requests.emplace_back());
  });
  std::vector<Neighbour> neighbours;
  for (uint32_t ring = 0; ring < std::min<uint32_t>(size_ - 1, DirectRings::kMost); ++ring) {
    const int to = (place_ + 1 + ring) % size_;
    const int from = (place_ + size_ - 1 - ring) % size_;
    if (const Fd out = socket_at(cards[to], connect))
      ranks::send_bytes(out.get(), ranks::Verb::neighbour, {}, own_wire);
    complete([&](auto& requests) { MPI_Ibarrier(communicator_, &requests.emplace_back()); });
    if (Fd wire = accept_wire(listener.get(), cards[from]))
      neighbours.push_back({{cards[from].rank, ring}, std::move(wire)});
    // Or the next round's caller could come before this one's has been looked for.
    complete([&](auto& requests) { MPI_Ibarrier(communicator_, &requests.emplace_back()); });
  }
  return neighbours;
}

void Host::add_bell(const Neighbour& neighbour) {
  void* page = mmap(nullptr, sizeof(Signals), PROT_READ | PROT_WRITE, MAP_SHARED, neighbour.wire.get(),
                    kSignalsOffset);
  if (page != MAP_FAILED) bells_[neighbour.place.rank] = &static_cast<Signals*>(page)->bell;
}

void Host::wake(int rank) const {
  if (const auto found = bells_.find(rank); found != bells_.end()) found->second->ring();
}

}  // namespace hkc::mpi::proxy
