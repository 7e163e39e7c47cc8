// The calls that a rank forwards to the real Open MPI. generate.py writes most of this side from mpi.h.
// Those on files come only from a rank that was restored from an image of an earlier release.
#pragma once

#include <mpi.h>

#include <deque>
#include <string>
#include <vector>

#include "src/base/bytes.h"

namespace hkc::mpi::proxy {

// From a call's name and arguments to its error code and results.
std::string serve_call(const std::string& call);

// The counterpart of the rank's Forwarded. What it makes lasts until the call is over.
class Call {
 public:
  struct Data {
    void* bytes;
    int count;
    MPI_Datatype type;
  };

  explicit Call(std::string_view bytes) : in_(bytes) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  template <class T>
  T take() {
    return in_.get<T>();
  }
  const char* take_text();
  const char* take_path();
  MPI_Info take_info();
  MPI_Comm take_communicator();
  MPI_Datatype take_type();
  Data take_data();
  Data take_room();

  template <class T>
  void give(const T& value) {
    out_.put(value);
  }
  void give_text(std::string_view text) { out_.put_text(text); }
  void give_info(MPI_Info info);
  void give_status(const MPI_Status& status);
  void give_data(const Data& data, const MPI_Status& status);
  const std::string& results() const { return out_.bytes(); }

 private:
  MPI_Datatype own(MPI_Datatype type);
  Data describe(void* bytes);

  BytesIn in_;
  BytesOut out_;
  std::deque<std::string> texts_;
  std::vector<MPI_Info> infos_;
  std::vector<MPI_Datatype> types_;
  std::vector<MPI_Comm> communicators_;
};

}  // namespace hkc::mpi::proxy
