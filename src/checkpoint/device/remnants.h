// The descriptors and mappings of /dev/nvidia* that the driver leaves in a suspended process. CRIU can't dump
// those. The driver needs only their numbers and addresses back, which is all that a restart gives it too.
#pragma once

#include <string>
#include <vector>

namespace hkc::checkpoint {

class Remnants {
 public:
  // Puts /dev/null in the place of each descriptor, and reserved addresses in that of each mapping. It
  // fail()s on an error.
  void close();
  // Before the driver restores: opens each device again, as far as this machine has it.
  void reopen();

 private:
  struct Descriptor {
    int number;
    std::string path;
    int flags;
  };

  std::vector<Descriptor> closed_;
};

}  // namespace hkc::checkpoint
