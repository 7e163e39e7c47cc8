#include "mpi/rank/messages/neighbours.h"

#include <sys/mman.h>

namespace hkc::mpi {
namespace {

// The rings that one rank writes share this much memory, unless that would make them shorter than the least.
constexpr size_t kBytesOfAllRings = 16 << 20;
constexpr size_t kLeastSpan = 128 << 10;

constexpr int kReadAndWrite = PROT_READ | PROT_WRITE;

void* map_private(void* address, int flags) {
  return mmap(address, sizeof(Neighbours::View), kReadAndWrite,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
}

// A forked child is no rank, and its image must not hold another rank's wire.
template <class T>
bool map_shared(T& place, int wire, size_t offset) {
  return mmap(&place, sizeof place, kReadAndWrite, MAP_SHARED | MAP_FIXED, wire, offset) != MAP_FAILED &&
         madvise(&place, sizeof place, MADV_DONTFORK) == 0;
}

}  // namespace

void Neighbours::Unmap::operator()(View* view) const { munmap(view, sizeof *view); }

void Neighbours::add(const ranks::Neighbour& neighbour, int wire) {
  void* room = map_private(nullptr, 0);
  if (room == MAP_FAILED) return;
  std::unique_ptr<View, Unmap> view(static_cast<View*>(room));
  if (!map_shared(view->signals, wire, kSignalsOffset) || neighbour.ring >= view->signals.direct.count ||
      !map_shared(view->ring, wire, kDirectRingsOffset + neighbour.ring * sizeof(DirectRing)))
    return;
  routes_[neighbour.rank] = std::make_unique<Route>(Route{std::move(view), neighbour.ring});
  ++count_;
}

// The flag comes first, so that a writer whose record went astray always sees it.
bool Neighbours::cut_off() {
  cut_off_ = true;
  return std::ranges::all_of(routes_, [](const std::unique_ptr<Route>& route) {
    return !route || map_private(route->view.get(), MAP_FIXED) != MAP_FAILED;
  });
}

// Not before the ring has been seen open, since its reader drops pages while it is closed.
void Neighbours::start_writing(Route& route) const {
  route.writer.emplace(route.view->ring,
                       std::clamp(kBytesOfAllRings / count_, kLeastSpan, DirectRing::kBytes));
  route.view->signals.direct.used[route.ring / 64] |= uint64_t{1} << (route.ring % 64);
}

}  // namespace hkc::mpi
