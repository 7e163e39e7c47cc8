// A call that the proxy makes for the rank. generate.py writes the code that uses this from mpi.h.
#pragma once

#include "src/base/bytes.h"

namespace hkc::mpi {

class Forwarded {
 public:
  explicit Forwarded(std::string_view name) { out_.put_text(name); }

  void put(int number) { out_.put(number); }
  void make();
  void get(int* result) { *result = in_.get<int>(); }
  void get_text(char* text);

 private:
  BytesOut out_;
  std::string answer_;
  BytesIn in_;
};

}  // namespace hkc::mpi
