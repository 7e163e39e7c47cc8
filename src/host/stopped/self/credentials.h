// The users, groups and capabilities of a thread that has changed them, as root's programs do to give up
// privileges.
#pragma once

#include "src/sys/mapped_vector.h"

namespace hkc::host {

class SavedCredentials {
 public:
  void capture();
  // Ends the process if it can't.
  void restore() const;

 private:
  sys::MappedVector<char> status_;  // Empty if they are the launcher's.
  long secure_bits_ = 0;
};

}  // namespace hkc::host
