// Stands between one start of a job and the supervisor's standard output and error, so that what the job
// prints can be held back. It comes as *frames*: a descriptor's number, a length of 4 bytes, and so many
// bytes.
#pragma once

#include <poll.h>

#include <array>
#include <string>
#include <vector>

#include "src/base/file.h"

namespace hkc::jobs {

class OutputRelay {
 public:
  // Makes a pipe for each stream, or fail()s.
  OutputRelay();

  // In the child that becomes the job.
  void enter_child() const;
  void add_awaited(std::vector<pollfd>& awaited) const;
  // The frames of all that has been printed since the last call. hkc's own lines are passed on at once
  // instead.
  std::string take();

  // Writes frames to their streams. If one has lost its reader, so does the job's pipe.
  void print(std::string_view frames);

 private:
  struct Pipe {
    Fd read_end;
    Fd write_end;
  };

  std::string without_own_lines(std::string_view text);

  std::array<Pipe, 2> pipes_;
  bool errors_at_line_start_ = true;
};

}  // namespace hkc::jobs
