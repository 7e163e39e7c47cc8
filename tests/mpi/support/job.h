// An MPI job that a test starts. TEST_MPI_PREFIX names another Open MPI than the build's, and TEST_MPI_UCX=1
// makes it use UCX.
#pragma once

#include <string>
#include <vector>

#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::test {

using Words = std::vector<std::string>;

inline Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string mpi_program(const std::string& name);
Words mpirun(int ranks);
Environment mpi_environment();

class MpiJob : public Child {
 public:
  MpiJob(const Words& argv, const TempDir& folder, Environment env = {});
  // Ranks have process groups of their own, so mpirun must end them.
  ~MpiJob();

  // What mpirun has started on this host.
  std::vector<pid_t> processes() const;
  // Signals mpirun, or `to`, and gives the line that answers.
  std::string request(pid_t to = 0);
  // The same, but fail()s unless a set is saved.
  void checkpoint(pid_t to = 0);
  Outcome kill_a_rank();
};

}  // namespace hkc::test
