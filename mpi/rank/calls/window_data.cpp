// The one-sided calls that move data.
#include <sched.h>

#include "mpi/rank/windows/update.h"
#include "mpi/rank/windows/window.h"

namespace hkc::mpi {
namespace {

Buffer no_data() { return Buffer::of_host_bytes(nullptr, 0); }

// The predefined type that all of `type`, which is not empty, is made of.
Datatype& element_of(Datatype& type) {
  if (type.predefined()) return type;
  Datatype* found = nullptr;
  for (const auto& [part, count] : type.parts) {
    if (count * part->layout.size == 0) continue;
    const Datatype* before = std::exchange(found, &element_of(*part));
    require(before == nullptr || before->element == found->element, MPI_ERR_TYPE,
            "the datatype is made of several predefined ones");
  }
  return found != nullptr ? *found : type;
}

// One call's checked place in a target. Each function gives the request that completes the call locally, or
// null if it is complete.
class Access {
 public:
  Access(int rank, MPI_Aint displacement, int count, MPI_Datatype type, MPI_Win win)
      : window_(object(win)), rank_(rank) {
    if (rank == MPI_PROC_NULL) return;
    window_.ranks->world_rank_of(rank);
    require(count >= 0, MPI_ERR_COUNT, "the count is negative");
    require(object(type).committed, MPI_ERR_TYPE, "the datatype has not been committed");
    require(window_.may_access(rank), MPI_ERR_RMA_SYNC, "no epoch is open for that target");
    place_ = {nullptr, static_cast<size_t>(count), &object(type)};
    const Window::Part& part = window_.parts[rank];
    const __int128 offset = static_cast<__int128>(displacement) * part.unit;
    const Reach reach(place_.type->layout, count, offset);
    require(place_.bytes() == 0 || window_.flavor == MPI_WIN_FLAVOR_DYNAMIC ||
                (reach.low >= 0 && reach.high <= part.size),
            MPI_ERR_RMA_RANGE, "the call reaches outside the target's window");
    offset_ = static_cast<int64_t>(offset);
  }

  Ref<Request> put(const Buffer& data) {
    if (!takes(data)) return {};
    if (const std::optional<Buffer> place = within_reach()) return data.copy_to(*place), nullptr;
    return send({Order::Action::put}, nullptr, data, no_data());
  }

  Ref<Request> get(const Buffer& result) {
    if (!fills(result)) return {};
    if (const std::optional<Buffer> place = within_reach()) return place->copy_to(result), nullptr;
    return send({Order::Action::get}, nullptr, no_data(), result);
  }

  Ref<Request> accumulate(const Buffer& data, MPI_Op op, const std::optional<Buffer>& result = {}) {
    const Operation& operation = object(op);
    require(operation.which != Operation::Which::user && (result || op != MPI_NO_OP), MPI_ERR_OP,
            "that operation can't be used here");
    const bool has_data = takes(data);
    if (result ? !fills(*result) : !has_data) return {};
    const bool combines = op != MPI_REPLACE && op != MPI_NO_OP;
    Datatype& element = combines ? element_of(*place_.type) : object(MPI_BYTE);
    if (combines) operation.check(element);
    require(!combines || !has_data || element_of(*data.type).layout.size == element.layout.size, MPI_ERR_TYPE,
            "the origin's and the target's datatypes are made of different ones");
    return update(operation.which, element, data, result);
  }

  void compare_and_swap(const Buffer& value, const Buffer& expected, const Buffer& result) {
    if (!fills(result)) return;
    std::string both(2 * value.bytes(), 0);
    value.pack(both.data());
    expected.pack(both.data() + value.bytes());
    update(Operation::Which::swap_if_equal, object(MPI_BYTE), Buffer::of_host_bytes(both.data(), both.size()),
           result);
  }

 private:
  // These two return whether there is anything to move.
  bool takes(const Buffer& data) const {
    if (rank_ == MPI_PROC_NULL) return false;
    require(data.bytes() <= place_.bytes(), MPI_ERR_TRUNCATE,
            "the data is longer than its place in the target");
    return data.bytes() != 0;
  }
  bool fills(const Buffer& result) const {
    if (rank_ == MPI_PROC_NULL) return false;
    require(place_.bytes() <= result.bytes(), MPI_ERR_TRUNCATE,
            "the target's data is longer than the buffer");
    return place_.bytes() != 0;
  }

  // The place, if it is in this process's memory.
  std::optional<Buffer> within_reach() const {
    if (rank_ == window_.ranks->rank)
      return window_.target.memory.items_at(offset_, place_.count, *place_.type);
    if (window_.flavor != MPI_WIN_FLAVOR_SHARED) return std::nullopt;
    return Buffer{window_.parts[rank_].start + offset_, place_.count, place_.type};
  }

  Ref<Request> update(Operation::Which which, Datatype& element, const Buffer& data,
                      const std::optional<Buffer>& result) {
    const std::optional<Buffer> place = within_reach();
    if (!place)
      return send({Order::Action::accumulate, result.has_value(), which}, &element, data,
                  result.value_or(no_data()));
    // Other ranks wait for the guard, so the app's buffers, which may be on a device, are copied outside it.
    Storage storage;
    const Buffer operand = make_room(storage, data.bytes() / element.layout.size, element);
    data.copy_to(operand);
    std::string old(result ? place->bytes() : 0, 0);
    std::atomic_flag* guard = window_.parts[rank_].guard;
    while (guard != nullptr && guard->test_and_set(std::memory_order_acquire)) sched_yield();
    if (result) place->pack(old.data());
    update_window(which, operand, *place);
    if (guard != nullptr) guard->clear(std::memory_order_release);
    if (result) result->unpack(old.data(), old.size());
    return {};
  }

  Ref<Request> send(Order order, const Datatype* element, const Buffer& data, const Buffer& answer) {
    order.offset = offset_;
    order.count = place_.count;
    BytesOut shapes;
    put_shape(shapes, *place_.type);
    if (element != nullptr) put_shape(shapes, *element);
    return window_.origin.send(rank_, order, shapes.bytes(), data, answer);
  }

  Window& window_;
  const int rank_;
  int64_t offset_ = 0;
  Buffer place_;  // Without an address.
};

// With MPI_NO_OP, the origin's arguments mean nothing.
Buffer operand_of(const void* data, int count, MPI_Datatype type, MPI_Op op) {
  return op == MPI_NO_OP ? no_data() : Buffer::of(data, count, type);
}

MPI_Request share_or_finished(const Ref<Request>& request) {
  return request ? share(*request) : finished(kEmptyStatus);
}

}  // namespace

void api::Put(const void* data, int count, MPI_Datatype type, int rank, MPI_Aint displacement,
              int target_count, MPI_Datatype target_type, MPI_Win win) {
  Access(rank, displacement, target_count, target_type, win).put(Buffer::of(data, count, type));
}

void api::Rput(const void* data, int count, MPI_Datatype type, int rank, MPI_Aint displacement,
               int target_count, MPI_Datatype target_type, MPI_Win win, MPI_Request* request) {
  Access access(rank, displacement, target_count, target_type, win);
  *request = share_or_finished(access.put(Buffer::of(data, count, type)));
}

void api::Get(void* result, int count, MPI_Datatype type, int rank, MPI_Aint displacement, int target_count,
              MPI_Datatype target_type, MPI_Win win) {
  Access(rank, displacement, target_count, target_type, win).get(Buffer::of(result, count, type));
}

void api::Rget(void* result, int count, MPI_Datatype type, int rank, MPI_Aint displacement, int target_count,
               MPI_Datatype target_type, MPI_Win win, MPI_Request* request) {
  Access access(rank, displacement, target_count, target_type, win);
  *request = share_or_finished(access.get(Buffer::of(result, count, type)));
}

void api::Accumulate(const void* data, int count, MPI_Datatype type, int rank, MPI_Aint displacement,
                     int target_count, MPI_Datatype target_type, MPI_Op op, MPI_Win win) {
  Access(rank, displacement, target_count, target_type, win).accumulate(Buffer::of(data, count, type), op);
}

void api::Raccumulate(const void* data, int count, MPI_Datatype type, int rank, MPI_Aint displacement,
                      int target_count, MPI_Datatype target_type, MPI_Op op, MPI_Win win,
                      MPI_Request* request) {
  Access access(rank, displacement, target_count, target_type, win);
  *request = share_or_finished(access.accumulate(Buffer::of(data, count, type), op));
}

void api::Get_accumulate(const void* data, int count, MPI_Datatype type, void* result, int result_count,
                         MPI_Datatype result_type, int rank, MPI_Aint displacement, int target_count,
                         MPI_Datatype target_type, MPI_Op op, MPI_Win win) {
  Access(rank, displacement, target_count, target_type, win)
      .accumulate(operand_of(data, count, type, op), op, Buffer::of(result, result_count, result_type));
}

void api::Rget_accumulate(const void* data, int count, MPI_Datatype type, void* result, int result_count,
                          MPI_Datatype result_type, int rank, MPI_Aint displacement, int target_count,
                          MPI_Datatype target_type, MPI_Op op, MPI_Win win, MPI_Request* request) {
  Access access(rank, displacement, target_count, target_type, win);
  *request = share_or_finished(access.accumulate(operand_of(data, count, type, op), op,
                                                 Buffer::of(result, result_count, result_type)));
}

void api::Fetch_and_op(const void* data, void* result, MPI_Datatype type, int rank, MPI_Aint displacement,
                       MPI_Op op, MPI_Win win) {
  Get_accumulate(data, 1, type, result, 1, type, rank, displacement, 1, type, op, win);
}

void api::Compare_and_swap(const void* value, const void* expected, void* result, MPI_Datatype type, int rank,
                           MPI_Aint displacement, MPI_Win win) {
  require(object(type).predefined(), MPI_ERR_TYPE, "the datatype is not a predefined one");
  Access(rank, displacement, 1, type, win)
      .compare_and_swap(Buffer::of(value, 1, type), Buffer::of(expected, 1, type),
                        Buffer::of(result, 1, type));
}

}  // namespace hkc::mpi
