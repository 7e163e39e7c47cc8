// An ordinary MPI program that times one pattern, and prints lines of "name microseconds".
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

namespace {

int rank = 0;
int ranks = 0;
volatile double sink = 1;

// The median of several blocks, since the machine may have other things to do.
template <class Step>
void time_steps(const std::string& name, int steps, int calls_in_each, const Step& step) {
  std::vector<double> blocks(11);
  for (double& block : blocks) {
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    for (int each = 0; each < steps; ++each) step();
    block = (MPI_Wtime() - start) / steps / calls_in_each;
  }
  std::ranges::sort(blocks);
  if (rank == 0) std::printf("%s %.4f\n", name.c_str(), 1e6 * blocks[blocks.size() / 2]);
}

// A fixed amount of work, so that CPU time which the proxy takes shows.
void compute(long trips) {
  double x = sink;
  for (long trip = 0; trip < trips; ++trip) x = x * 0.999 + 0.5;
  sink = x;
}

void time_halo(long trips) {
  constexpr int kBytes = 8 << 10;
  std::vector<char> edges(4 * kBytes);
  const int neighbours[] = {(rank + 1) % ranks, (rank + ranks - 1) % ranks};
  time_steps("halo", 50, 1, [&] {
    MPI_Request requests[4];
    for (const int side : {0, 1})
      MPI_Irecv(&edges[side * kBytes], kBytes, MPI_BYTE, neighbours[side], side, MPI_COMM_WORLD,
                &requests[side]);
    for (const int side : {0, 1})
      MPI_Isend(&edges[(2 + side) * kBytes], kBytes, MPI_BYTE, neighbours[side], 1 - side, MPI_COMM_WORLD,
                &requests[2 + side]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    compute(trips);
  });
}

// `scale` is about how many steps of the shortest kind a block may have.
void time_transfers(int scale) {
  std::vector<char> bytes(32 << 20);
  const auto steps_for = [&](int size) { return std::clamp(scale * 4096 / size, 2, scale); };
  for (const int size : {8, 8 << 10, 256 << 10, 16 << 20}) {
    time_steps("ping-pong/" + std::to_string(size), steps_for(size), 2, [&] {
      if (rank == 0) MPI_Send(bytes.data(), size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
      MPI_Recv(bytes.data(), size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      if (rank == 1) MPI_Send(bytes.data(), size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    });
  }
  // Both ways at once, so that neither core is free to copy for the other. The data is written first, as a
  // program's is, since otherwise it would stay in the receiver's cache.
  for (const int size : {256 << 10, 16 << 20}) {
    time_steps("exchange/" + std::to_string(size), steps_for(size), 1, [&] {
      std::fill_n(bytes.begin(), size, rank);
      MPI_Sendrecv(bytes.data(), size, MPI_BYTE, 1 - rank, 0, &bytes[size], size, MPI_BYTE, 1 - rank, 0,
                   MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    });
  }
  double sum = 0;
  time_steps("allreduce/8", scale, 1,
             [&] { MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); });
}

// The size is that of what each rank ends up with.
void time_collectives(int scale) {
  std::vector<long> out(1 << 20);
  std::vector<long> in(out.size());
  for (const int size : {64, 256 << 10, 8 << 20}) {
    const int count = size / static_cast<int>(sizeof(long));
    const auto time = [&](const std::string& name, const auto& call) {
      time_steps(name + "/" + std::to_string(size), std::clamp(scale * 2048 / size, 1, scale), 1, [&] {
        std::fill_n(out.begin(), count, rank);
        call();
      });
    };
    time("allreduce",
         [&] { MPI_Allreduce(out.data(), in.data(), count, MPI_LONG, MPI_SUM, MPI_COMM_WORLD); });
    time("bcast", [&] { MPI_Bcast(out.data(), count, MPI_LONG, 0, MPI_COMM_WORLD); });
    time("allgather", [&] {
      MPI_Allgather(out.data(), count / ranks, MPI_LONG, in.data(), count / ranks, MPI_LONG, MPI_COMM_WORLD);
    });
    time("alltoall", [&] {
      MPI_Alltoall(out.data(), count / ranks, MPI_LONG, in.data(), count / ranks, MPI_LONG, MPI_COMM_WORLD);
    });
  }
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const std::string pattern = argc > 1 ? argv[1] : "";
  if (pattern == "million") time_steps("million", 5, 1, [] { compute(1'000'000); });
  if (pattern == "halo" && argc > 2) time_halo(std::stol(argv[2]));
  if (pattern == "transfers" && argc > 2) time_transfers(std::stoi(argv[2]));
  if (pattern == "collectives" && argc > 2) time_collectives(std::stoi(argv[2]));
  MPI_Finalize();
}
