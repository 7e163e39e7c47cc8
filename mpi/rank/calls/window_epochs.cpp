// Opening and closing a window's epochs, and completing calls within them. A call that opens one waits until
// its targets are ready, so that no order has to.
#include <atomic>

#include "mpi/rank/windows/window.h"

namespace hkc::mpi {
namespace {

using Where = Origin::Where;

// The members of a group, as ranks in the window.
std::set<int> ranks_in_window(MPI_Group group, const Window& window) {
  const std::set<int> wanted(object(group).members->begin(), object(group).members->end());
  std::set<int> ranks;
  for (int rank = 0; rank < window.ranks->size(); ++rank) {
    if (wanted.contains(window.ranks->peers()[rank])) ranks.insert(rank);
  }
  require(ranks.size() == wanted.size(), MPI_ERR_GROUP, "a member of the group is not in the window");
  return ranks;
}

// A loop of such calls may be all that the app does while it waits for another rank's order.
void synchronise() {
  transport->progress();
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

void flush_one(int rank, MPI_Win win, Where where) {
  Window& window = object(win);
  if (rank != MPI_PROC_NULL) {
    window.ranks->world_rank_of(rank);
    window.origin.complete(rank, where);
  }
  synchronise();
}

void flush_every(MPI_Win win, Where where) {
  object(win).origin.complete_all(where);
  synchronise();
}

Window::Hold hold_for(int assertions) {
  return (assertions & MPI_MODE_NOCHECK) != 0 ? Window::Hold::nothing : Window::Hold::lock;
}

bool end_exposure(MPI_Win win, bool wait) {
  Window& window = object(win);
  require(window.posted.has_value(), MPI_ERR_RMA_SYNC, "MPI_Win_post has not been called");
  const auto all_complete = [&] { return window.target.completed_origins == window.posted; };
  if (wait) transport->wait_until(all_complete);
  if (!transport->test(all_complete)) return false;
  window.target.completed_origins = 0;
  window.posted.reset();
  return true;
}

}  // namespace

void api::Win_fence(int assertions, MPI_Win win) {
  Window& window = object(win);
  window.origin.complete_all(Where::at_target);
  window.meet();
  window.is_fenced = (assertions & MPI_MODE_NOSUCCEED) == 0;
}

// This and MPI_Win_start exchange their message even with MPI_MODE_NOCHECK, which only one of them may have.
void api::Win_post(MPI_Group group, int, MPI_Win win) {
  Window& window = object(win);
  require(!window.posted, MPI_ERR_RMA_SYNC, "the window has been posted already");
  const std::set<int> origins = ranks_in_window(group, window);
  Communicator& ranks = *window.ranks;
  window.posted = origins.size();
  for (const int origin : origins) {
    const Ref<mpi::Send> send = new mpi::Send(ranks, Buffer::of_host_bytes(nullptr, 0));
    transport->send(*send, ranks.world_rank_of(origin), {ranks.context, kWindowPosted, ranks.rank});
  }
}

void api::Win_start(MPI_Group group, int, MPI_Win win) {
  Window& window = object(win);
  require(!window.started, MPI_ERR_RMA_SYNC, "MPI_Win_start has been called already");
  const std::set<int> targets = ranks_in_window(group, window);
  Communicator& ranks = *window.ranks;
  for (const int target : targets) {
    const Ref<Receive> receive = new Receive(ranks, Buffer::of_host_bytes(nullptr, 0));
    transport->receive(*receive, {ranks.context, ranks.world_rank_of(target), kWindowPosted});
    transport->wait_until([&] { return receive->done; });
  }
  window.started = targets;
}

void api::Win_complete(MPI_Win win) {
  Window& window = object(win);
  if (!window.started) fault(MPI_ERR_RMA_SYNC, "MPI_Win_start has not been called");
  const std::set<int> targets = std::move(*window.started);
  window.started.reset();
  for (const int target : targets) window.origin.send(target, Order::Action::complete);
  for (const int target : targets) window.origin.complete(target, Where::locally);
}

void api::Win_wait(MPI_Win win) { end_exposure(win, true); }
void api::Win_test(MPI_Win win, int* flag) { *flag = end_exposure(win, false); }

void api::Win_lock(int kind, int rank, int assertions, MPI_Win win) {
  Window& window = object(win);
  require(kind == MPI_LOCK_EXCLUSIVE || kind == MPI_LOCK_SHARED, MPI_ERR_LOCKTYPE, "there is no such lock");
  if (rank == MPI_PROC_NULL) return;
  window.ranks->world_rank_of(rank);
  require(!window.locked_all && window.locked.emplace(rank, hold_for(assertions)).second, MPI_ERR_RMA_SYNC,
          "this rank has locked that one already");
  if (hold_for(assertions) == Window::Hold::lock) window.origin.lock(rank, kind == MPI_LOCK_EXCLUSIVE);
  synchronise();
}

void api::Win_unlock(int rank, MPI_Win win) {
  Window& window = object(win);
  if (rank == MPI_PROC_NULL) return;
  window.ranks->world_rank_of(rank);
  const auto held = window.locked.extract(rank);
  require(!held.empty(), MPI_ERR_RMA_SYNC, "this rank has not locked that one");
  if (held.mapped() == Window::Hold::lock) window.origin.send(rank, Order::Action::unlock);
  flush_one(rank, win, Where::at_target);
}

void api::Win_lock_all(int assertions, MPI_Win win) {
  Window& window = object(win);
  require(!window.locked_all && window.locked.empty(), MPI_ERR_RMA_SYNC, "this rank holds a lock already");
  window.locked_all = hold_for(assertions);
  if (window.locked_all == Window::Hold::lock) window.origin.lock_all_shared();
  synchronise();
}

void api::Win_unlock_all(MPI_Win win) {
  Window& window = object(win);
  require(window.locked_all.has_value(), MPI_ERR_RMA_SYNC, "MPI_Win_lock_all has not been called");
  if (std::exchange(window.locked_all, std::nullopt) == Window::Hold::lock) {
    for (int rank = 0; rank < window.ranks->size(); ++rank) window.origin.send(rank, Order::Action::unlock);
  }
  flush_every(win, Where::at_target);
}

void api::Win_flush(int rank, MPI_Win win) { flush_one(rank, win, Where::at_target); }
void api::Win_flush_local(int rank, MPI_Win win) { flush_one(rank, win, Where::locally); }
void api::Win_flush_all(MPI_Win win) { flush_every(win, Where::at_target); }
void api::Win_flush_local_all(MPI_Win win) { flush_every(win, Where::locally); }

void api::Win_sync(MPI_Win win) {
  static_cast<void>(object(win));
  synchronise();
}

}  // namespace hkc::mpi
