// Items of a datatype in memory, and the packed bytes that travel.
#pragma once

#include <memory>

#include "mpi/rank/objects/datatype.h"

namespace hkc::mpi {

struct Buffer {
  // The app's, checked.
  static Buffer of(const void* address, MPI_Count count, MPI_Datatype type);
  static Buffer of_host_bytes(const void* address, size_t size);

  size_t bytes() const { return count * type->layout.size; }
  Buffer slice(ptrdiff_t first, size_t items) const {
    return {at(first * type->layout.extent()), items, type, on_device};
  }
  // Its bytes, if the host can reach them and they need no packing.
  char* packed() const;
  void pack(char* to) const;
  void unpack(const char* from, size_t size) const;
  // `to` may have another type.
  void copy_to(const Buffer& to) const;

  // `base` is null with MPI_BOTTOM.
  char* at(ptrdiff_t offset) const {
    return reinterpret_cast<char*>(reinterpret_cast<uintptr_t>(base) + offset);
  }

  char* base = nullptr;
  size_t count = 0;
  Ref<Datatype> type;
  bool on_device = false;
};

using Storage = std::unique_ptr<char[]>;

inline Storage uninitialised(size_t size) { return Storage(new char[size]); }

// Host memory for `count` items, with the gaps that the type has, since the app's operations expect them.
Buffer make_room(Storage& storage, size_t count, Datatype& type);

}  // namespace hkc::mpi
