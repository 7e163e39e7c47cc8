// hkc-restart's standard output and error, where they are files that the program had printed to.
#pragma once

#include <sys/stat.h>

namespace hkc::host::files {

// 1 or 2 if hkc-restart was given `file` as that descriptor, and otherwise -1.
int find_given_stream(const struct stat& file);

// Whether what is written to `fd` goes to the end of its file, or beyond it, as when a restart was killed
// just after it had cut the file.
bool writes_at_end(int fd);

// `hkc run --resume` has the program's standard output open too, but writes only to its standard error. This
// is its pid if `file` is the first and not the second, and otherwise 0.
pid_t silent_parent(const struct stat& file);

// The streams that write at their end when this is made still do when it is destroyed, whatever was cut.
class StreamEnds {
 public:
  StreamEnds();
  StreamEnds(const StreamEnds&) = delete;
  StreamEnds& operator=(const StreamEnds&) = delete;
  ~StreamEnds();

 private:
  bool output_at_end_;
  bool errors_at_end_;
};

}  // namespace hkc::host::files
