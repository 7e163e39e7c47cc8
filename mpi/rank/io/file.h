// An MPI-IO file. Each rank has it open itself, and the proxy knows nothing of it. So it is saved and goes
// back as the app's other files do, and a checkpoint may come in the middle of any call.
#pragma once

#include "mpi/rank/data/external32.h"
#include "mpi/rank/io/descriptor.h"
#include "mpi/rank/io/shared_position.h"
#include "mpi/rank/objects/request.h"

namespace hkc::mpi {

struct File final : Accountable {
  using Handle = MPI_File;
  File() : Accountable(Kind::file), view(0, object(MPI_BYTE), object(MPI_BYTE)) {}

  // Collective. Every rank does its `step`, and all fail if one does.
  void together(const std::function<void()>& step) const;

  // These take the bytes from a position of the view on. A read gives fewer at the end of the file.
  int64_t read(int64_t from, int64_t bytes, char* to) const;
  void write(int64_t from, int64_t bytes, const char* data) const;
  // Collective. If the ranks have many small extents, they exchange them so as to write a few large ones.
  void write_together(int64_t from, int64_t bytes, const char* data) const;

  bool is_external() const { return representation == external32::kName; }

  Descriptor descriptor;
  int mode = 0;
  bool atomic = false;
  Ref<Communicator> communicator;  // Its own.
  Info::Entries hints;
  View view;
  std::string representation = "native";
  int64_t position = 0;
  SharedPosition shared;
  MPI_Status split_status = kEmptyStatus;
};

inline File& object(MPI_File handle) { return resolve<File>(handle, Kind::file, MPI_ERR_FILE); }

}  // namespace hkc::mpi
