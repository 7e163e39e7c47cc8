// Tells a job that is restarted without namespaces which new id stands for which old one.
#pragma once

#include <sys/types.h>

#include <string>

#include "src/base/file.h"

namespace hkc::restore {

class IdTable {
 public:
  // In the process that will become the root, before it forks the others. `first_free` lies above all of the
  // job's descriptors. This and add() fail() on an error.
  explicit IdTable(int first_free);
  // In any process that is forked from there, before any member's library runs.
  void add(pid_t seen, pid_t real);

  // For each member's HandOver::values, without the zero byte.
  std::string hand_over_value() const;
  // It must survive Restorer::place().
  int descriptor() const { return file_.get(); }

 private:
  Fd file_;
};

}  // namespace hkc::restore
