// An ordinary MPI program with several cases. Each says "ready", and goes on until the file `go` exists.
#pragma once

#include <mpi.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#define CHECK(condition) ((condition) ? void() : subject::failed(#condition, __FILE__, __LINE__))

namespace subject {

inline int rank_in(MPI_Comm comm = MPI_COMM_WORLD) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

inline int size_of(MPI_Comm comm = MPI_COMM_WORLD) {
  int size = 0;
  MPI_Comm_size(comm, &size);
  return size;
}

[[noreturn]] inline void failed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "rank %d: %s:%d: not so: %s\n", rank_in(), file, line, condition);
  _exit(1);
}

inline void say(const char* line) {
  if (rank_in() == 0) std::fprintf(stderr, "%s\n", line);
}

inline bool told_to(const char* file = "go") { return access(file, F_OK) == 0; }

inline void await(const char* file = "go") {
  while (!told_to(file)) usleep(5000);
}

inline uint64_t mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9 + 1;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

template <class... More>
uint64_t mix(uint64_t first, uint64_t second, More... more) {
  return mix(mix(first) + second, more...);
}

void tour();
void keep_files_open();
void random_traffic(uint64_t seed, MPI_Comm comm, bool speaks);

}  // namespace subject
