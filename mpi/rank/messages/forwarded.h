// A call that the proxy makes for the rank. generate.py writes the code that uses this from mpi.h.
#pragma once

#include "mpi/rank/data/buffer.h"
#include "mpi/rank/objects/request.h"
#include "src/base/bytes.h"

namespace hkc::mpi {

// The proxy has the real one, which is why no checkpoint is taken while it is open.
struct File final : Accountable {
  using Handle = MPI_File;
  File() : Accountable(Kind::file) {}

  MPI_File proxys = nullptr;
  std::string name;
  Ref<Communicator> communicator;  // Its own.
  MPI_Offset displacement = 0;
  Ref<Datatype> element;
  Ref<Datatype> view;
  MPI_Status split_status = kEmptyStatus;
};

inline File& object(MPI_File handle) { return resolve<File>(handle, Kind::file, MPI_ERR_FILE); }

// Waits for the file's other ranks, and makes this thread's next call a collective one.
void meet_at(MPI_File file);

class Forwarded {
 public:
  explicit Forwarded(std::string_view name) { out_.put_text(name); }

  void put(int number) { out_.put(number); }
  void put(MPI_Offset offset) { out_.put(offset); }
  void put(MPI_File file) { put_raw(object(file).proxys); }
  void put_raw(MPI_File proxys) { out_.put(proxys); }
  void put_text(const char* text);
  void put_path(const char* path);
  void put_info(MPI_Info info);
  void put_communicator(MPI_Comm communicator);
  void put_type(MPI_Datatype type);
  void put_data(const void* address, int count, MPI_Datatype type);
  void put_room(void* address, int count, MPI_Datatype type);

  void make();

  template <class T>
  void get(T* result) {
    *result = in_.get<T>();
  }
  void get_text(char* text);
  void get_info(MPI_Info* info);
  void get_status(MPI_Status* status);
  void get_data();

 private:
  void put_shape();

  BytesOut out_;
  std::string answer_;
  BytesIn in_;
  Buffer buffer_;
};

}  // namespace hkc::mpi
