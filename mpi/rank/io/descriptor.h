// System calls on a file, which report failures as MPI's error classes. They go through libhkc.so's hooks
// like the app's own, so the file history sees them, and a checkpoint saves the descriptor and its locks.
#pragma once

#include <optional>

#include "mpi/rank/io/view.h"
#include "src/base/file.h"

namespace hkc::mpi {

// With the class and the text for errno.
[[noreturn]] void file_fault(const std::string& path);

class Descriptor {
 public:
  // Holds a range against other processes. On NFS it also brings this host's cache in step with the server.
  class Lock {
   public:
    // A range of no bytes has no end.
    Lock(const Descriptor& file, Extent range, bool exclusive);
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock();

   private:
    int set(int type) const;

    int fd_;
    Extent range_;
  };

  Descriptor() = default;
  Descriptor(const std::string& path, int flags);

  const std::string& path() const { return path_; }
  // Whether hosts that share the file need locks, even for different bytes. A restart may change that.
  bool needs_locks() const;

  // Gives fewer bytes only at the end of the file.
  int64_t read(Extent extent, char* to) const;
  void write(Extent extent, const char* from) const;
  int64_t size() const;
  void resize(int64_t size) const;
  void preallocate(int64_t size) const;
  void sync() const;
  void close();

 private:
  std::string path_;  // Absolute.
  Fd fd_;
  bool readable_ = false;
};

}  // namespace hkc::mpi
