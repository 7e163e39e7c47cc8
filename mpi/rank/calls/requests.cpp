// Waiting for requests, and reading statuses.
#include <cstring>

#include "mpi/rank/messages/transport.h"

namespace hkc::mpi {
namespace {

class GeneralRequest final : public Request {
 public:
  GeneralRequest(MPI_Grequest_query_function* query, MPI_Grequest_free_function* free,
                 MPI_Grequest_cancel_function* cancel, void* state)
      : query_(query), free_(free), cancel_(cancel), state_(state) {}
  ~GeneralRequest() override { release(); }

  void cancel() override {
    if (const int code = cancel_ != nullptr ? cancel_(state_, done) : 0) fault(code, kFailed);
  }
  void settle() override {
    const int code = query_ != nullptr ? query_(state_, &status) : 0;
    status.MPI_ERROR = MPI_SUCCESS;
    if (code != MPI_SUCCESS) note({code, kFailed});
  }
  bool retire() override {
    if (const int code = release()) note({code, kFailed});
    return true;
  }

 private:
  static constexpr const char* kFailed = "a callback of the request has failed";
  int release() { return free_ != nullptr ? std::exchange(free_, nullptr)(state_) : MPI_SUCCESS; }

  MPI_Grequest_query_function* query_;
  MPI_Grequest_free_function* free_;
  MPI_Grequest_cancel_function* cancel_;
  void* state_;
};

Request* active_request(MPI_Request handle) {
  return handle == MPI_REQUEST_NULL ? nullptr : object(handle).active();
}

bool is_over(MPI_Request handle) {
  const Request* request = active_request(handle);
  return request == nullptr || request->done;
}

// Returns whether it is so, which without `wait` it need not be.
template <class Done>
bool reach(bool wait, const Done& done) {
  if (!done()) {
    static_cast<void>(object(MPI_COMM_WORLD));
    if (!wait) return transport->test(done);
    transport->wait_until(done);
  }
  if (wait && transport != nullptr) transport->conduit().hand_over();
  return true;
}

// For one that is over. Gives the request if it has failed.
Ref<Request> conclude(MPI_Request& handle, MPI_Status* status) {
  Ref<Request> request = active_request(handle);
  if (request) request->settle();
  report_status(request ? request->status : kEmptyStatus, status);
  if (request && object(handle).retire()) unshare(object(std::exchange(handle, MPI_REQUEST_NULL)));
  return request && request->status.MPI_ERROR != MPI_SUCCESS ? request : nullptr;
}

void conclude_one(MPI_Request& handle, MPI_Status* status) {
  if (const Ref<Request> failed = conclude(handle, status))
    throw Fault{failed->status.MPI_ERROR, failed->trouble, failed->communicator.get()};
}

// Without `indices`, the first `count`.
void conclude_many(MPI_Request* handles, int count, const int* indices, MPI_Status* statuses) {
  Ref<Request> first_failed;
  for (int each = 0; each < count; ++each) {
    MPI_Status* status = statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : &statuses[each];
    const Ref<Request> failed = conclude(handles[indices != nullptr ? indices[each] : each], status);
    if (status != MPI_STATUS_IGNORE) status->MPI_ERROR = failed ? failed->status.MPI_ERROR : MPI_SUCCESS;
    if (!first_failed) first_failed = failed;
  }
  if (first_failed) throw Fault{MPI_ERR_IN_STATUS, first_failed->trouble, first_failed->communicator.get()};
}

bool finish_all(bool wait, int count, MPI_Request* handles, MPI_Status* statuses) {
  require(count >= 0, MPI_ERR_ARG, "the count is negative");
  int over = 0;
  const bool all = reach(wait, [&] {
    while (over < count && is_over(handles[over])) ++over;
    return over == count;
  });
  if (all) conclude_many(handles, count, nullptr, statuses);
  return all;
}

// Finds up to `most` that are done. MPI_UNDEFINED if none is active.
int find_done(bool wait, int count, const MPI_Request* handles, int most, int* indices) {
  int found = 0;
  bool any_active = false;
  reach(wait, [&] {
    for (int index = 0; index < count && found < most; ++index) {
      const Request* request = active_request(handles[index]);
      any_active |= request != nullptr;
      if (request != nullptr && request->done) indices[found++] = index;
    }
    return found > 0 || !any_active;
  });
  return any_active ? found : MPI_UNDEFINED;
}

void finish_any(bool wait, int count, MPI_Request* handles, int* index, int* flag, MPI_Status* status) {
  *index = MPI_UNDEFINED;
  const int found = find_done(wait, count, handles, 1, index);
  *flag = found != 0;
  if (found == MPI_UNDEFINED) report_status(kEmptyStatus, status);
  if (found == 1) conclude_one(handles[*index], status);
}

// A loop of these must not starve those that are still in the wire.
void finish_some(bool wait, int count, MPI_Request* handles, int* found, int* indices, MPI_Status* statuses) {
  if (object_at(MPI_COMM_WORLD) != nullptr) transport->progress();
  *found = find_done(wait, count, handles, count, indices);
  conclude_many(handles, *found, indices, statuses);
}

int fit_int(MPI_Count count) {
  return count < 0 || count > INT_MAX ? MPI_UNDEFINED : static_cast<int>(count);
}

}  // namespace

void api::Wait(MPI_Request* request, MPI_Status* status) {
  reach(true, [&] { return is_over(*request); });
  conclude_one(*request, status);
}

void api::Test(MPI_Request* request, int* flag, MPI_Status* status) {
  *flag = reach(false, [&] { return is_over(*request); });
  if (*flag) conclude_one(*request, status);
}

void api::Waitall(int count, MPI_Request requests[], MPI_Status* statuses) {
  finish_all(true, count, requests, statuses);
}

void api::Testall(int count, MPI_Request requests[], int* flag, MPI_Status statuses[]) {
  *flag = 1;  // If one has failed.
  *flag = finish_all(false, count, requests, statuses);
}

void api::Waitany(int count, MPI_Request requests[], int* index, MPI_Status* status) {
  int flag = 0;
  finish_any(true, count, requests, index, &flag, status);
}

void api::Testany(int count, MPI_Request requests[], int* index, int* flag, MPI_Status* status) {
  finish_any(false, count, requests, index, flag, status);
}

void api::Waitsome(int count, MPI_Request requests[], int* found, int indices[], MPI_Status statuses[]) {
  finish_some(true, count, requests, found, indices, statuses);
}

void api::Testsome(int count, MPI_Request requests[], int* found, int indices[], MPI_Status statuses[]) {
  finish_some(false, count, requests, found, indices, statuses);
}

void api::Request_get_status(MPI_Request handle, int* flag, MPI_Status* status) {
  *flag = reach(false, [&] { return is_over(handle); });
  if (!*flag) return;
  Request* request = active_request(handle);
  if (request != nullptr) request->settle();
  report_status(request != nullptr ? request->status : kEmptyStatus, status);
}

void api::Request_free(MPI_Request* request) { unshare(object(std::exchange(*request, MPI_REQUEST_NULL))); }

// As in Open MPI, a send is never cancelled.
void api::Cancel(MPI_Request* handle) {
  if (Request* request = object(*handle).active()) request->cancel();
}

void api::Grequest_start(MPI_Grequest_query_function* query, MPI_Grequest_free_function* free,
                         MPI_Grequest_cancel_function* cancel, void* state, MPI_Request* request) {
  auto* made = new GeneralRequest(query, free, cancel, state);
  ++made->references;  // Until it is complete.
  *request = share<Request>(*made);
}

void api::Grequest_complete(MPI_Request handle) {
  auto* request = dynamic_cast<GeneralRequest*>(&object(handle));
  require(request != nullptr && !request->done, MPI_ERR_REQUEST, "that is no pending generalized request");
  request->done = true;
  unshare(*request);
  transport->conduit().wire().announce();
}

void api::Test_cancelled(const MPI_Status* status, int* flag) { *flag = status->_cancelled; }
void api::Status_set_cancelled(MPI_Status* status, int flag) { status->_cancelled = flag; }

void api::Get_count(const MPI_Status* status, MPI_Datatype type, int* count) {
  const size_t size = object(type).layout.size;
  *count = size == 0
               ? 0
               : fit_int(status->_ucount % size == 0 ? static_cast<MPI_Count>(status->_ucount / size) : -1);
}

void api::Get_elements_x(const MPI_Status* status, MPI_Datatype type, MPI_Count* count) {
  const MPI_Count elements = object(type).elements_in(status->_ucount);
  *count = elements < 0 ? MPI_UNDEFINED : elements;
}

void api::Get_elements(const MPI_Status* status, MPI_Datatype type, int* count) {
  *count = fit_int(object(type).elements_in(status->_ucount));
}

void api::Status_set_elements_x(MPI_Status* status, MPI_Datatype type, MPI_Count count) {
  require(count >= 0, MPI_ERR_COUNT, "the count is negative");
  status->_ucount = object(type).bytes_of(count);
}

void api::Status_set_elements(MPI_Status* status, MPI_Datatype type, int count) {
  Status_set_elements_x(status, type, count);
}

void api::Status_c2f(const MPI_Status* status, MPI_Fint* numbers) {
  std::memcpy(numbers, status, sizeof *status);
}
void api::Status_f2c(const MPI_Fint* numbers, MPI_Status* status) {
  std::memcpy(status, numbers, sizeof *status);
}

}  // namespace hkc::mpi
