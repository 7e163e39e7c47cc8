// Blocking collectives of every kind that can be handed over, with results that each rank can work out.
#include <algorithm>
#include <bit>
#include <cmath>
#include <thread>

#include "tests/mpi_paths/programs/paths.h"

namespace subject {
namespace {

constexpr uint64_t kUntouched = 0xdead;

// One call. Each rank decides for itself whether its words lie side by side or have gaps between them.
class Call {
 public:
  Call(MPI_Comm comm, uint64_t key, int words, bool in_place)
      : comm_(comm), key_(key), words_(words), in_place_(in_place), step_(mix(key, me_, 1) % 3 == 0 ? 2 : 1) {
    MPI_Type_create_resized(MPI_UINT64_T, 0, 8 * step_, &spaced_);
    MPI_Type_commit(&spaced_);
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { MPI_Type_free(&spaced_); }

  void broadcast() const {
    Words data = spaced(me_ == root_ ? block(root_, 0) : Words(words_));
    MPI_Bcast(data.data(), words_, spaced_, root_, comm_);
    CHECK(data == spaced(block(root_, 0)));
  }

  void gather(bool uneven) const {
    std::vector<int> places;
    Words expected;
    Words all;
    for (int member = 0; member < size_; ++member) {
      const Words theirs = block(member, 0, counts(uneven)[member]);
      places.push_back(static_cast<int>(all.size()));
      append(expected, theirs);
      append(all, in_place_ && member == me_ ? theirs : Words(theirs.size()));
    }
    all = spaced(all);
    const Words mine = block(me_, 0, counts(uneven)[me_]);
    const void* out = in_place_ ? MPI_IN_PLACE : mine.data();
    if (uneven) {
      MPI_Allgatherv(out, counts(true)[me_], MPI_UINT64_T, all.data(), counts(true).data(), places.data(),
                     spaced_, comm_);
    } else {
      MPI_Allgather(out, words_, MPI_UINT64_T, all.data(), words_, spaced_, comm_);
    }
    CHECK(all == spaced(expected));
  }

  void exchange() const {
    Words out;
    Words expected;
    for (int member = 0; member < size_; ++member) {
      append(out, block(me_, member));
      append(expected, block(member, me_));
    }
    out = spaced(out);
    Words in = in_place_ ? out : Words(out.size(), kUntouched);
    MPI_Alltoall(in_place_ ? MPI_IN_PLACE : out.data(), words_, spaced_, in.data(), words_, spaced_, comm_);
    CHECK(in == spaced(expected));
  }

  void reduce(bool to_all) const {
    const bool gets_it = to_all || me_ == root_;
    const Words mine = block(me_, 0);
    Words result = in_place_ ? mine : Words(words_);
    const void* out = in_place_ && gets_it ? MPI_IN_PLACE : mine.data();
    if (to_all) {
      MPI_Allreduce(out, result.data(), words_, MPI_UINT64_T, MPI_SUM, comm_);
    } else {
      MPI_Reduce(out, gets_it ? result.data() : nullptr, words_, MPI_UINT64_T, MPI_SUM, root_, comm_);
    }
    CHECK((!gets_it || result == sum_for(0, words_)) && mine == block(me_, 0));
  }

  void reduce_and_scatter(bool uneven) const {
    const std::vector<int> each = counts(uneven);
    Words all;
    for (int member = 0; member < size_; ++member) append(all, block(me_, member, each[member]));
    Words result = in_place_ ? all : Words(each[me_]);
    const void* out = in_place_ ? MPI_IN_PLACE : all.data();
    if (uneven) {
      MPI_Reduce_scatter(out, result.data(), each.data(), MPI_UINT64_T, MPI_SUM, comm_);
    } else {
      MPI_Reduce_scatter_block(out, result.data(), words_, MPI_UINT64_T, MPI_SUM, comm_);
    }
    result.resize(each[me_]);
    CHECK(result == sum_for(me_, each[me_]));
  }

  void make(uint64_t kind) const {
    if (kind == 0) broadcast();
    if (kind == 1) exchange();
    if (kind == 2 || kind == 3) gather(kind == 3);
    if (kind == 4 || kind == 5) reduce(kind == 5);
    if (kind == 6 || kind == 7) reduce_and_scatter(kind == 7);
  }
  static constexpr int kKinds = 8;

 private:
  static void append(Words& to, const Words& more) { to.insert(to.end(), more.begin(), more.end()); }

  Words block(int from, int to, int words) const { return counting_from(mix(key_, from, to), words); }
  Words block(int from, int to) const { return block(from, to, words_); }

  Words sum_for(int to, int words) const {
    Words sum(words);
    for (int member = 0; member < size_; ++member)
      std::ranges::transform(sum, block(member, to, words), sum.begin(), std::plus());
    return sum;
  }

  Words spaced(const Words& words) const {
    Words result(words.size() * step_, kUntouched);
    for (size_t index = 0; index < words.size(); ++index) result[index * step_] = words[index];
    return result;
  }

  // Uneven ones are all of the words, half of them, or none.
  std::vector<int> counts(bool uneven) const {
    std::vector<int> each(size_, words_);
    for (int member = 0; uneven && member < size_; ++member) each[member] = words_ * ((member + 2) % 3) / 2;
    return each;
  }

  MPI_Comm comm_;
  const uint64_t key_;
  const int words_;
  const bool in_place_;
  const int me_ = rank_in(comm_);
  const int size_ = size_of(comm_);
  const int root_ = static_cast<int>(key_ % size_);
  const int step_;
  MPI_Datatype spaced_ = MPI_DATATYPE_NULL;
};

// A third of them are among some ranks only, in an order that seldom repeats.
void random_call(MPI_Comm all, uint64_t key) {
  const int me = rank_in(all);
  MPI_Comm comm = all;
  if (mix(key, 1) % 3 == 0)
    MPI_Comm_split(all, static_cast<int>(mix(key, me, 2) % 4 == 0), static_cast<int>(mix(key, me, 3) % 99),
                   &comm);
  if (mix(key, me, 4) % 8 == 0) usleep(mix(key, me, 5) % 2000);
  const auto words =
      static_cast<int>(mix(key, 6) % 2 == 0 ? 1 + mix(key, 7) % 200 : 30'000 + mix(key, 7) % 40'000);
  Call(comm, key, words, mix(key, 8) % 2 == 0).make(mix(key, 9) % Call::kKinds);
  if (comm != all) MPI_Comm_free(&comm);
}

}  // namespace

void random_collectives() {
  repeat(8, [](uint64_t number) { random_call(MPI_COMM_WORLD, mix(number)); });
}

void collectives_of_two_threads() {
  MPI_Comm second = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &second);
  repeat(1, [&](uint64_t number) {
    const auto some = [number](MPI_Comm comm, int thread) {
      for (int each = 0; each < 8; ++each) random_call(comm, mix(number, thread, each));
    };
    std::thread other(some, second, 1);
    some(MPI_COMM_WORLD, 0);
    other.join();
  });
}

// These don't fit on the stage.
void vast_collectives() {
  Call(MPI_COMM_WORLD, 1, 4'300'000, false).broadcast();
  for (uint64_t key = 2; key < 4; ++key) Call(MPI_COMM_WORLD, key, 2'200'000, true).exchange();
  Call(MPI_COMM_WORLD, 4, 2'200'000, false).reduce_and_scatter(true);
}

// Rank 1 is late for a collective, until the file `go` exists. Then come sums whose rounding shows their
// order.
void late_rank_then_sums() {
  MPI_Barrier(MPI_COMM_WORLD);
  const Call call(MPI_COMM_WORLD, 1, 50'000, true);
  call.reduce(true);
  say("ready");
  if (rank_in() == 1) await();
  call.reduce(true);
  for (const int count : {50, 100'000}) {
    std::vector<double> terms(count);
    for (int index = 0; index < count; ++index) terms[index] = std::sqrt(mix(rank_in(), index));
    MPI_Allreduce(MPI_IN_PLACE, terms.data(), count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    uint64_t hash = 0;
    for (const double term : terms) hash = mix(hash, std::bit_cast<uint64_t>(term));
    if (rank_in() == 0) std::printf("%016lx\n", hash);
  }
}

}  // namespace subject
