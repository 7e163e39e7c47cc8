// An ordinary MPI program that is nearly always in the middle of a message, so that a checkpoint finds it
// there.
#include "tests/mpi_paths/programs/paths.h"

#include <string_view>

namespace subject {
namespace {

// All messages have one tag, and each says which it is.
void flood() {
  constexpr int kBurst = 8;
  constexpr size_t kMostWords = 9000;
  const int me = rank_in();
  const auto message = [](int from, int to, uint64_t number) {
    const uint64_t key = mix(from, to, number);
    return counting_from(key, key % 4 == 0 ? key % kMostWords : 1);
  };
  Words got(kMostWords);
  repeat(4, [&](uint64_t step) {
    for (int distance = 1; distance < size_of(); ++distance) {
      const int to = (me + distance) % size_of();
      const int from = (me + size_of() - distance) % size_of();
      for (int each = 0; each < kBurst; ++each) {
        const Words sent = message(me, to, step * kBurst + each);
        MPI_Send(sent.data(), static_cast<int>(sent.size()), MPI_UINT64_T, to, 0, MPI_COMM_WORLD);
      }
      for (int each = 0; each < kBurst; ++each) {
        MPI_Status status;
        int words = 0;
        MPI_Recv(got.data(), kMostWords, MPI_UINT64_T, from, 0, MPI_COMM_WORLD, &status);
        MPI_Get_count(&status, MPI_UINT64_T, &words);
        CHECK(Words(got.begin(), got.begin() + words) == message(from, me, step * kBurst + each));
      }
    }
  });
}

// Rank 0 sends more than a ring holds, while rank 1 makes no call. It sends the rest once rank 1 reads.
void overflow() {
  constexpr int kMessages = 3000;
  constexpr int kWords = 500;
  if (rank_in() == 1) await();
  for (int number = 0; number < kMessages; ++number) {
    Words words = counting_from(number, kWords);
    if (rank_in() == 0) {
      if (number == kMessages / 2) say("ready"), await();
      MPI_Send(words.data(), kWords, MPI_UINT64_T, 1, 0, MPI_COMM_WORLD);
    } else {
      MPI_Recv(words.data(), kWords, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      CHECK(words == counting_from(number, kWords));
    }
  }
}

// Passes a token to and fro, between the files `start` and `go`.
void rally() {
  MPI_Barrier(MPI_COMM_WORLD);
  say("ready");
  await("start");
  for (int left = 100; left > 0; --left) MPI_Barrier(MPI_COMM_WORLD);
  say("rallied");
  await();
}

}  // namespace
}  // namespace subject

int main(int argc, char** argv) {
  using namespace subject;
  const std::string_view name = argc > 1 ? argv[1] : "";
  int provided = 0;
  MPI_Init_thread(&argc, &argv, name == "threads" ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  if (name == "collectives") random_collectives();
  if (name == "threads") collectives_of_two_threads();
  if (name == "device") collectives_on_the_device();
  if (name == "vast") vast_collectives();
  if (name == "sums") late_rank_then_sums();
  if (name == "flood") flood();
  if (name == "overflow") overflow();
  if (name == "rally") rally();
  const bool speaks = rank_in() == 0;
  MPI_Finalize();
  if (speaks) std::puts("done");
}
