// Fortran's arguments as C's, for the code that fortran_bindings.py writes. Each class passes for its C type,
// and gives the call's results back when it is destroyed.
//
// An INTEGER is an int. So is a LOGICAL, and a status is an array of them with the layout of C's.
#pragma once

#include <string>
#include <vector>

#include "mpi/rank/objects/numbers.h"

namespace hkc::mpi::fortran {

// These know MPI_BOTTOM, MPI_STATUS_IGNORE, MPI_UNWEIGHTED and their kin.
void* buffer(int* given);
MPI_Status* status(int* given);
int* weights(int* given);

// The lengths of MPI_Alltoallw's lists. 0 if the communicator is not valid, which the call then reports.
int peer_count(int comm);
int neighbour_count(int comm, bool destinations);

struct AnyPointer {
  template <class T>
  operator T*() const {
    return reinterpret_cast<T*>(address);
  }
  int* address;
};

// A handle that the call may give.
template <class Handle>
class Made {
 public:
  explicit Made(int* number, Handle first = nullptr) : number_(number), first_(first), handle_(first) {}
  Made(const Made&) = delete;
  Made& operator=(const Made&) = delete;
  ~Made() {
    if (handle_ != first_) *number_ = to_number(handle_);
  }
  operator Handle*() { return &handle_; }

 private:
  int* number_;
  Handle first_;
  Handle handle_;
};

// One that the call takes, and may set to the null handle.
template <class Handle>
struct Updated : Made<Handle> {
  explicit Updated(int* number) : Made<Handle>(number, from_number<Handle>(*number)) {}
};

// The same for several. Those that stay as they are are not written, since they may be constants.
template <class Handle>
class HandleList {
 public:
  HandleList(int* numbers, int count) : numbers_(numbers) {
    for (int index = 0; index < count; ++index) first_.push_back(from_number<Handle>(numbers[index]));
    handles_ = first_;
  }
  HandleList(const HandleList&) = delete;
  HandleList& operator=(const HandleList&) = delete;
  ~HandleList() {
    for (size_t index = 0; index < handles_.size(); ++index) {
      if (handles_[index] != first_[index]) numbers_[index] = to_number(handles_[index]);
    }
  }
  operator Handle*() { return handles_.data(); }
  operator const Handle*() const { return handles_.data(); }

 private:
  int* numbers_;
  std::vector<Handle> first_;
  std::vector<Handle> handles_;
};

// Without the blanks at either end.
class Text {
 public:
  Text(const char* text, int length);
  operator const char*() const { return text_.c_str(); }

 private:
  std::string text_;
};

// Filled up with blanks, unless the call gives no text.
class TextResult {
 public:
  TextResult(char* to, int length);
  TextResult(const TextResult&) = delete;
  TextResult& operator=(const TextResult&) = delete;
  ~TextResult();
  operator char*() { return room_.data(); }

 private:
  char* to_;
  size_t length_;
  std::string room_;
};

}  // namespace hkc::mpi::fortran
