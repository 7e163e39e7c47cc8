// Where hkc's own lines go: to the standard error that the job was started or restarted with, or nowhere.
//
// Descriptor 2 won't do, since a program may have closed it, or pointed it at its data. Nor does hkc keep a
// copy: whoever reads a launcher's pipe would wait for its end after the program has closed it. So each
// process only knows which file that stream is, and looks for it when it has something to say. It tries its
// own descriptors, the file's path, and the descriptors of the processes above it.
//
// A process that has been told of no launcher, such as one of hkc's commands, uses descriptor 2. All of this
// is safe in a signal handler, and while threads are stopped.
#pragma once

#include <sys/types.h>

#include <string_view>

namespace hkc::sys {

// The variable that tells children, and the key that tells a restarted process.
inline constexpr std::string_view kStderrKey = "_HKC_STDERR";

// Takes descriptor 2, as it is now, for the launcher's.
void note_launchers_stderr();
// Takes the value of another process's entry.
void adopt_launchers_stderr(std::string_view value);
// "_HKC_STDERR=VALUE". It stays at one address.
const char* launchers_stderr_entry();

// A descriptor that leads there, for a moment.
class LaunchersStderr {
 public:
  LaunchersStderr();
  LaunchersStderr(const LaunchersStderr&) = delete;
  LaunchersStderr& operator=(const LaunchersStderr&) = delete;
  ~LaunchersStderr();

  // Negative if it is out of reach.
  int get() const { return fd_; }
  // Otherwise it is one of the program's descriptors.
  bool is_own() const { return is_own_; }

 private:
  bool take_from_program(int fd);
  bool open(const char* path);
  bool search(pid_t process);

  int fd_ = -1;
  bool is_own_ = false;
};

using WriteFunction = ssize_t (*)(int fd, const void* data, size_t size);

// Raises no SIGPIPE. With libc's write(), the file history learns of the line; the default is a raw call.
void write_message(std::string_view line, WriteFunction write = nullptr);

// For a child that is about to become one of hkc's helpers: makes descriptor 2 the launcher's, or /dev/null.
void give_stderr_to_helper();

}  // namespace hkc::sys
