// Making and freeing windows, and asking about them.
#include "mpi/rank/messages/algorithms.h"
#include "mpi/rank/windows/dispatcher.h"
#include "mpi/rank/windows/window.h"

namespace hkc::mpi {
namespace {

// The steps that all flavors share. Every rank takes them together.
class WindowMaker {
 public:
  WindowMaker(MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm) {
    Communicator& parent = intracommunicator(comm);
    require(size >= 0, MPI_ERR_SIZE, "the size is negative");
    require(unit > 0, MPI_ERR_DISP, "the unit of displacements is not positive");
    if (info != MPI_INFO_NULL) hints_ = object(info).entries;
    const bool spaced =
        std::ranges::count(hints_, Info::Entries::value_type{"alloc_shared_noncontig", "true"});
    ranks_ = parent.make_child(parent.next_context(), parent.local);
    parts_ = algorithms::collect(*ranks_, ranks_->team(), Window::Part{size, unit, spaced});
  }

  void* allocate() {
    allocation_ = WindowAllocation::make_private(*ranks_, own_part().size);
    return allocation_.start();
  }

  // The parts come first, and then their guards, each on a cache line of its own.
  void* allocate_shared() {
    constexpr int64_t kLine = 64;
    constexpr int64_t kPageBytes = 4096;
    const auto rounded = [](int64_t size, int64_t step) { return (size + step - 1) / step * step; };
    const bool spaced = std::ranges::any_of(parts_, &Window::Part::spaced);
    std::vector<int64_t> offsets{0};
    for (const Window::Part& part : parts_) {
      require(part.size < (int64_t{1} << 60) - offsets.back(), MPI_ERR_NO_MEM, "the window is too large");
      offsets.push_back(offsets.back() + rounded(part.size, spaced ? kPageBytes : 1));
    }
    const int64_t guards = rounded(offsets.back(), kLine);
    allocation_ = WindowAllocation::make_shared(*ranks_, guards + kLine * ranks_->size());
    for (int rank = 0; rank < ranks_->size(); ++rank) {
      Window::Part& part = parts_[rank];
      part.start = spaced && part.size == 0 ? nullptr : allocation_.start() + offsets[rank];
      part.guard = reinterpret_cast<std::atomic_flag*>(allocation_.start() + guards + kLine * rank);
    }
    return own_part().start;
  }

  MPI_Win finish(int flavor, void* base) {
    const Window::Part own = own_part();
    const Ref<Window> window = new Window(*ranks_, flavor, base);
    window->parts = std::move(parts_);
    window->allocation = std::move(allocation_);
    window->hints = std::move(hints_);
    window->errhandler = &object(MPI_ERRORS_ARE_FATAL);
    window->predefined_attributes = {{MPI_WIN_BASE, AttributeValue(base)},
                                     {MPI_WIN_SIZE, AttributeValue(own.size)},
                                     {MPI_WIN_DISP_UNIT, AttributeValue(own.unit)},
                                     {MPI_WIN_CREATE_FLAVOR, AttributeValue(MPI_Aint{flavor})},
                                     {MPI_WIN_MODEL, AttributeValue(MPI_Aint{MPI_WIN_UNIFIED})}};
    window->target.memory.attach(base, own.size);
    add_target(ranks_->context, window->target, ranks_->size() > 1);
    // No order may come before its target is there.
    window->meet();
    return share(*window);
  }

 private:
  const Window::Part& own_part() const { return parts_[ranks_->rank]; }

  Ref<Communicator> ranks_;
  std::vector<Window::Part> parts_;
  WindowAllocation allocation_;
  Info::Entries hints_;
};

Window& window_of_flavor(MPI_Win win, int flavor) {
  require(object(win).flavor == flavor, MPI_ERR_RMA_FLAVOR, "the window is of another flavor");
  return object(win);
}

}  // namespace

void api::Win_create(void* base, MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, MPI_Win* win) {
  *win = WindowMaker(size, unit, info, comm).finish(MPI_WIN_FLAVOR_CREATE, base);
}

void api::Win_create_dynamic(MPI_Info info, MPI_Comm comm, MPI_Win* win) {
  *win = WindowMaker(0, 1, info, comm).finish(MPI_WIN_FLAVOR_DYNAMIC, MPI_BOTTOM);
}

void api::Win_allocate(MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, void* base, MPI_Win* win) {
  WindowMaker maker(size, unit, info, comm);
  *win = maker.finish(MPI_WIN_FLAVOR_ALLOCATE, *static_cast<void**>(base) = maker.allocate());
}

void api::Win_allocate_shared(MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, void* base,
                              MPI_Win* win) {
  WindowMaker maker(size, unit, info, comm);
  *win = maker.finish(MPI_WIN_FLAVOR_SHARED, *static_cast<void**>(base) = maker.allocate_shared());
}

// Like Open MPI, it puts up with an epoch that is still open.
void api::Win_free(MPI_Win* win) {
  Window& window = object(*win);
  window.attributes.remove_all(*win);
  window.origin.complete_all(Origin::Where::at_target);
  window.meet();
  remove_target(window.ranks->context);
  window.allocation.free(*window.ranks);
  *win = MPI_WIN_NULL;
  unshare(window);
}

void api::Win_attach(MPI_Win win, void* base, MPI_Aint size) {
  require(size >= 0, MPI_ERR_SIZE, "the size is negative");
  window_of_flavor(win, MPI_WIN_FLAVOR_DYNAMIC).target.memory.attach(base, size);
}

void api::Win_detach(MPI_Win win, const void* base) {
  window_of_flavor(win, MPI_WIN_FLAVOR_DYNAMIC).target.memory.detach(base);
}

// MPI_PROC_NULL stands for the lowest rank that has any memory.
void api::Win_shared_query(MPI_Win win, int rank, MPI_Aint* size, int* unit, void* base) {
  const Window& window = window_of_flavor(win, MPI_WIN_FLAVOR_SHARED);
  if (rank == MPI_PROC_NULL) {
    const auto first = std::ranges::find_if(window.parts, [](const auto& part) { return part.size != 0; });
    rank = first == window.parts.end() ? 0 : static_cast<int>(first - window.parts.begin());
  }
  window.ranks->world_rank_of(rank);
  *size = window.parts[rank].size;
  *unit = static_cast<int>(window.parts[rank].unit);
  *static_cast<void**>(base) = window.parts[rank].start;
}

void api::Win_get_group(MPI_Win win, MPI_Group* group) { *group = share_group(object(win).ranks->local); }

}  // namespace hkc::mpi
