// Requests, and their statuses.
#pragma once

#include "mpi/rank/objects/communicator.h"

namespace hkc::mpi {

inline constexpr MPI_Status kEmptyStatus{MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_SUCCESS, 0, 0};

struct Request : Object {
  using Handle = MPI_Request;
  explicit Request(Communicator* on = nullptr) : Object(Kind::request), communicator(on) {}

  // What a wait is for: null while a persistent request is inactive.
  virtual Request* active() { return this; }
  virtual void cancel() {}
  // The app is about to learn that it is done.
  virtual void settle() {}
  // Returns whether the handle goes too.
  virtual bool retire() { return true; }
  // Notes the first of the errors that come up while the app is in some other call.
  void note(const Fault& failure) {
    if (status.MPI_ERROR != MPI_SUCCESS) return;
    status.MPI_ERROR = failure.code;
    trouble = failure.detail;
  }

  Ref<Communicator> communicator;
  bool done = false;
  MPI_Status status = kEmptyStatus;
  std::string trouble;
};

inline Request& object(MPI_Request handle) {
  return resolve<Request>(handle, Kind::request, MPI_ERR_REQUEST);
}

// Only calls on several requests may change MPI_ERROR.
inline void report_status(const MPI_Status& status, MPI_Status* to) {
  if (to == MPI_STATUS_IGNORE) return;
  const int error = to->MPI_ERROR;
  *to = status;
  to->MPI_ERROR = error;
}

inline MPI_Request finished(const MPI_Status& status) {
  auto* request = new Request;
  request->done = true;
  request->status = status;
  return share(*request);
}

}  // namespace hkc::mpi
