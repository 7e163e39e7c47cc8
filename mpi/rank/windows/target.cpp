#include "mpi/rank/windows/target.h"

#include "mpi/rank/entry.h"
#include "mpi/rank/windows/update.h"

namespace hkc::mpi {

void Target::take(int origin, std::string_view message) {
  BytesIn in(message);
  Work& work = queues_[origin].emplace_back(Work{in.get<Order>()});
  work.rest = in.rest();
}

bool Target::advance() {
  bool moved = false;
  for (auto entry = queues_.begin(); entry != queues_.end();) {
    auto& [origin, queue] = *entry;
    try {
      while (!queue.empty() && step(origin, queue.front())) {
        moved = true;
        if (queue.front().next == Work::Next::leave && !queue.front().transfer) queue.pop_front();
      }
    } catch (const Fault& failure) {
      // The origin's call has returned long ago.
      end_job(failure.code, fmt::format("in a one-sided call by rank {}: {}", ranks_->world_rank_of(origin),
                                        failure.detail));
    }
    entry = queue.empty() ? queues_.erase(entry) : std::next(entry);
  }
  return moved;
}

bool Target::is_moving_data() const {
  return std::ranges::any_of(queues_, [](const auto& entry) { return entry.second.front().transfer.get(); });
}

// Returns false if it must wait.
bool Target::step(int origin, Work& work) {
  if (work.transfer && !work.transfer->done) return false;
  if (const Ref<Request> over = std::move(work.transfer); over && over->status.MPI_ERROR != MPI_SUCCESS)
    fault(over->status.MPI_ERROR, over->trouble);
  switch (work.next) {
    case Work::Next::get_shapes:
      if (!work.order.holds_shapes()) {
        work.rest.resize(work.order.shape_bytes);
        work.transfer = receive_rest(origin, Buffer::of_host_bytes(work.rest.data(), work.rest.size()));
      }
      work.next = work.order.shape_bytes != 0 ? Work::Next::get_data : Work::Next::act;
      break;
    case Work::Next::get_data:
      get_data(origin, work);
      work.next = Work::Next::act;
      break;
    case Work::Next::act:
      if (!act(origin, work)) return false;
      work.next = Work::Next::leave;
      break;
    case Work::Next::leave: break;
  }
  return true;
}

void Target::get_data(int origin, Work& work) {
  const Order& order = work.order;
  BytesIn in(work.rest);
  work.operand = work.place = memory.items_at(order.offset, order.count, *get_shape(in));
  if (order.action == Order::Action::accumulate) {
    const Ref<Datatype> element = get_shape(in);
    work.operand = make_room(work.storage, order.data_bytes / element->layout.size, *element);
  }
  if (order.data_bytes == 0) return;
  if (order.holds_data()) return work.operand.unpack(in.rest().data(), order.data_bytes);
  work.transfer = receive_rest(origin, work.operand);
}

bool Target::act(int origin, Work& work) {
  using enum Order::Action;
  const Order::Action action = work.order.action;
  bool granted = false;
  switch (action) {
    case put: return true;
    case get: work.transfer = answer(origin, work.place, false); return true;
    case accumulate:
      if (work.order.fetches) answer(origin, work.place, true);
      update_window(work.order.operation, work.operand, work.place);
      return true;
    case complete: return ++completed_origins, true;
    case lock_exclusive:
    case lock_shared:
      if (!lock_.take(origin, action == lock_exclusive)) return false;
      break;
    case try_lock_shared: granted = lock_.try_shared(); break;
    case unlock: lock_.release(); break;
    case flush: break;
  }
  answer(origin, Buffer::of_host_bytes(&granted, granted ? 1 : 0), true);
  return true;
}

Ref<Request> Target::receive_rest(int origin, const Buffer& into) {
  const Ref<Receive> receive = new Receive(*ranks_, into);
  transport->receive(*receive, {ranks_->context, ranks_->world_rank_of(origin), kRestOfOrder});
  return receive.get();
}

Ref<Request> Target::answer(int origin, const Buffer& with, bool copy) {
  const Ref<Send> send = new Send(*ranks_, with, copy);
  transport->send(*send, ranks_->world_rank_of(origin), {ranks_->context, kAnswerToOrder, ranks_->rank});
  return send.get();
}

}  // namespace hkc::mpi
