// The System V objects that a job knows.
//
// The kernel does not say who made a semaphore set or a queue, nor who holds its id, and an id may outlive
// its maker in a shell's variable. So the hooks enter each object in a registry that all processes of the job
// share. It also says what an id has become, since a restart can't choose the id of an object that it makes.
//
// A registry is a folder in /dev/shm that is named after the job's mark, and exists only while it has
// entries. Entries are symbolic links, so each step is one system call, with no descriptor and no lock:
//
//   s5 -> "32771 own"      The job knows the semaphore set 32771 as 5, and has made it. Otherwise: "used".
//   s32771.seen -> "5"     Only where the two ids differ.
//
// FROZEN, since hkc-restart writes a registry for the library in an image.
#pragma once

#include <optional>

#include "src/host/stopped/ipc/object.h"
#include "src/sys/io.h"

namespace hkc::host {

class IpcRegistry {
 public:
  struct Entry {
    IpcKind kind = IpcKind::memory;
    int seen = 0;
    int real = 0;
    bool is_own = false;
  };

  // A process of no job gets one that is empty and takes no entries.
  static IpcRegistry of_this_job();
  // Visits those of all this user's jobs, living or dead, that see the caller's objects.
  template <class Visit>
  static void for_each_registry(const Visit& visit) {
    const Path start = start_of_names();
    sys::for_each_name(kHome, [&](std::string_view name) {
      if (name.starts_with(start.view())) visit(IpcRegistry(name));
    });
  }

  std::string_view name() const { return name_.view(); }

  std::optional<Entry> find(IpcKind kind, int seen) const;
  // The id by which the job knows an object, if that is not the kernel's.
  std::optional<int> other_id_of(IpcKind kind, int real) const;
  // The same, or else one that is free: the kernel's, unless the job knows another object by that.
  int id_for(IpcKind kind, int real) const;
  template <class Visit>
  void for_each(const Visit& visit) const {
    if (!is_ours()) return;
    sys::for_each_name(folder().c_str(), [&](std::string_view link) {
      if (const std::optional<Entry> entry = named(link)) visit(*entry);
    });
  }

  // An entry that says "own" stays so. Returns 0, or minus an error number.
  long enter(const Entry& entry) const;
  void remove(const Entry& entry) const;

 private:
  using Path = sys::FixedText<128>;
  static constexpr const char* kHome = "/dev/shm";

  explicit IpcRegistry(std::string_view name) : name_("{}", name) {}
  static Path start_of_names();
  Path folder() const;
  Path path_of(IpcKind kind, int id, std::string_view suffix = {}) const;
  bool is_ours() const;
  std::optional<Entry> named(std::string_view link) const;
  long link(const Path& path, const Path& target) const;

  Path name_;
};

}  // namespace hkc::host
