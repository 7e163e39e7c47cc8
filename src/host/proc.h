// Reading /proc with no malloc. Memory is described under /proc/thread-self, since /proc/self has none once
// the main thread has exited.
#pragma once

#include <span>
#include <string_view>

#include "src/host/scratch.h"

namespace hkc::host {

// The fault point that makes /proc as terse as gVisor's: no pagemap, no masks in status, and only flags in
// fdinfo.
inline constexpr std::string_view kTerseProc = "terse-proc";

// A descriptor opened for reading; get() is minus an error number if that failed.
class RawFile {
 public:
  explicit RawFile(const char* path, int flags = 0);
  RawFile(const RawFile&) = delete;
  RawFile& operator=(const RawFile&) = delete;
  ~RawFile();

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }

 private:
  int fd_;
};

// Returns 0, or minus an error number. If `text` has to move, it starts again, so a list of mappings shows
// `text` where it ends up.
long read_proc(const char* path, Scratch<char>& text);
// The start of the file; empty on an error.
std::string_view read_proc(const char* path, std::span<char> buffer);

// Each removes what it returns from the front of `text`.
std::string_view take_line(std::string_view& text);
std::string_view take_word(std::string_view& text);
// Skips blanks, and one character after the digits.
uint64_t take_number(std::string_view& text, int base = 10);

// What follows `key` in `text`, with no leading blanks; empty if there is no `key`.
std::string_view after(std::string_view text, std::string_view key);
uint64_t number_after(std::string_view text, std::string_view key, int base = 10);

// Appends the ids of this process's threads. Returns 0, or minus an error number.
long list_threads(Scratch<pid_t>& tids);
// The file `name` of one of them; empty if the thread is gone.
std::string_view read_thread_file(pid_t tid, const char* name, Scratch<char>& text);
// From a thread's "status". A main thread that has exited stays listed, as a zombie.
bool has_exited(std::string_view status);

}  // namespace hkc::host
