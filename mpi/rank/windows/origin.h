// This rank as the origin of one window's orders: it sends them, and knows which are not yet complete.
// Ranks are those of the window. Epochs are the caller's business.
#pragma once

#include <deque>
#include <map>

#include "mpi/rank/windows/order.h"

namespace hkc::mpi {

class Origin {
 public:
  explicit Origin(Communicator& ranks) : ranks_(&ranks) {}

  // Gives the request after which `data` may be changed, and `answer` has been filled in.
  Ref<Request> send(int target, Order order, std::string_view shapes, const Buffer& data,
                    const Buffer& answer);
  // For an order that has no data.
  Ref<Request> send(int target, Order::Action action);

  // These two wait until they have their locks.
  void lock(int target, bool exclusive);
  void lock_all_shared();

  enum class Where { locally, at_target };
  // These wait for the orders that have been sent so far.
  void complete(int target, Where where);
  void complete_all(Where where);

 private:
  struct Link {
    std::deque<Ref<Request>> pending;
    uint64_t retired = 0;      // How many have left `pending`.
    bool unconfirmed = false;  // The last order gets no answer.
  };

  Ref<Request> post(int peer, const Envelope& envelope, const Buffer& buffer, bool copy, Link& link);
  void confirm(int target, Where where);
  static void retire(Link& link);
  static void await(Link& link, size_t but_for = 0);

  Ref<Communicator> ranks_;
  std::map<int, Link> links_;  // None is ever erased, since a thread may be waiting for it.
};

}  // namespace hkc::mpi
