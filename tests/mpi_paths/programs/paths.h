// What the patterns of mpi_paths share.
#pragma once

#include <numeric>
#include <vector>

#include "tests/mpi/programs/subject.h"

namespace subject {

using Words = std::vector<uint64_t>;

inline Words counting_from(uint64_t first, size_t count) {
  Words words(count);
  std::iota(words.begin(), words.end(), first);
  return words;
}

// Repeats `step`, with a number that counts up, until the file `go` exists. Says "ready" every so many steps.
template <class Step>
void repeat(int steps_in_a_round, const Step& step) {
  uint64_t number = 0;
  for (int last = 0; last == 0;) {
    for (int left = steps_in_a_round; left > 0; --left) step(++number);
    say("ready");
    last = told_to();
    MPI_Bcast(&last, 1, MPI_INT, 0, MPI_COMM_WORLD);
  }
}

void random_collectives();
void collectives_of_two_threads();
void collectives_on_the_device();
void vast_collectives();
void late_rank_then_sums();

}  // namespace subject
