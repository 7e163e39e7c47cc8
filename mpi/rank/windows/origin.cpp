#include "mpi/rank/windows/origin.h"

namespace hkc::mpi {
namespace {

// For each target. It bounds the memory, and the lists that matching searches.
constexpr size_t kMostPendingTransfers = 512;

}  // namespace

Ref<Request> Origin::post(int peer, const Envelope& envelope, const Buffer& buffer, bool copy, Link& link) {
  const Ref<Send> sent = new Send(*ranks_, buffer, copy);
  transport->send(*sent, peer, envelope);
  if (!sent->done) link.pending.emplace_back(sent.get());
  return sent.get();
}

Ref<Request> Origin::send(int target, Order order, std::string_view shapes, const Buffer& data,
                          const Buffer& answer) {
  const int peer = ranks_->world_rank_of(target);
  Link& link = links_[target];
  retire(link);
  if (link.pending.size() >= kMostPendingTransfers) await(link, kMostPendingTransfers / 2);
  if (transport->is_behind(peer)) transport->progress();

  order.window = ranks_->context;
  order.shape_bytes = shapes.size();
  order.data_bytes = data.bytes();
  std::string first = BytesOut().put(order).append(order.holds_shapes() ? shapes : "").take();
  // Reading a device buffer can fail, so it comes before anything is sent.
  Ref<Send> long_data;
  if (order.holds_data()) {
    first.resize(first.size() + data.bytes());
    if (data.bytes() != 0) data.pack(first.data() + first.size() - data.bytes());
  } else if (data.bytes() != 0) {
    long_data = new Send(*ranks_, data);
  }

  Ref<Receive> answered;
  if (order.is_answered()) {
    answered = new Receive(*ranks_, answer);
    transport->receive(*answered, {ranks_->context, peer, kAnswerToOrder});
    // Another thread's flush must not wait for this one's lock.
    if (order.action != Order::Action::lock_exclusive && order.action != Order::Action::lock_shared)
      link.pending.emplace_back(answered.get());
  }
  link.unconfirmed = !answered;
  const Envelope rest{ranks_->context, kRestOfOrder, ranks_->rank};
  Ref<Request> last = post(peer, {context_of_orders(), 0, ranks_->rank},
                           Buffer::of_host_bytes(first.data(), first.size()), true, link);
  if (!order.holds_shapes())
    post(peer, rest, Buffer::of_host_bytes(shapes.data(), shapes.size()), true, link);
  if (long_data) {
    transport->send(*long_data, peer, rest);
    last = link.pending.emplace_back(long_data.get());
  }
  return answered ? answered.get() : last;
}

Ref<Request> Origin::send(int target, Order::Action action) {
  const Buffer nothing = Buffer::of_host_bytes(nullptr, 0);
  return send(target, {.action = action}, {}, nothing, nothing);
}

void Origin::lock(int target, bool exclusive) {
  const Ref<Request> granted =
      send(target, exclusive ? Order::Action::lock_exclusive : Order::Action::lock_shared);
  transport->wait_until([&] { return granted->done; });
}

// It asks all at once. But while it waits for one lock it holds only those of lower ranks, or it could
// deadlock with an origin that takes several exclusive locks in order.
void Origin::lock_all_shared() {
  std::string granted(ranks_->size(), 0);
  for (int target = 0; target < ranks_->size(); ++target) {
    send(target, {.action = Order::Action::try_lock_shared}, {}, Buffer::of_host_bytes(nullptr, 0),
         Buffer::of_host_bytes(&granted[target], 1));
  }
  complete_all(Where::locally);
  const int first_refused = static_cast<int>(std::min(granted.find('\0'), granted.size()));
  for (int target = first_refused; target < ranks_->size(); ++target) {
    if (granted[target] != 0) send(target, Order::Action::unlock);
  }
  for (int target = first_refused; target < ranks_->size(); ++target) lock(target, false);
}

void Origin::confirm(int target, Where where) {
  if (where == Where::at_target && links_[target].unconfirmed) send(target, Order::Action::flush);
}

void Origin::complete(int target, Where where) {
  confirm(target, where);
  await(links_[target]);
}

void Origin::complete_all(Where where) {
  for (const auto& [target, link] : links_) confirm(target, where);
  for (auto& [target, link] : links_) await(link);
}

void Origin::retire(Link& link) {
  while (!link.pending.empty() && link.pending.front()->done) {
    const Ref<Request> request = std::move(link.pending.front());
    link.pending.pop_front();
    ++link.retired;
    if (request->status.MPI_ERROR != MPI_SUCCESS) fault(request->status.MPI_ERROR, request->trouble);
  }
}

// What other threads send meanwhile does not count.
void Origin::await(Link& link, size_t but_for) {
  const uint64_t goal = link.retired + link.pending.size() - but_for;
  transport->wait_until([&] { return retire(link), link.retired >= goal; });
}

}  // namespace hkc::mpi
