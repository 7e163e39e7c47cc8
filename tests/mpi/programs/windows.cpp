// An ordinary MPI program that uses windows. Its first argument names the case.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <span>
#include <string>
#include <vector>

#include "tests/mpi/programs/subject.h"

namespace subject {
namespace {

using Cells = std::vector<long>;

int next_rank(int steps = 1) { return (rank_in() + size_of() + steps) % size_of(); }

MPI_Group group_of(int rank) {
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Group one = MPI_GROUP_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &all);
  MPI_Group_incl(all, 1, &rank, &one);
  MPI_Group_free(&all);
  return one;
}

Cells pattern(uint64_t seed, size_t count) {
  Cells cells(count);
  for (size_t index = 0; index < count; ++index) cells[index] = static_cast<int>(seed * (index + 1));
  return cells;
}

// The same number of zeroed cells in each rank.
struct CellWindow {
  CellWindow(int flavor, size_t count) : starts(size_of()) {
    const auto bytes = static_cast<MPI_Aint>(count * sizeof(long));
    if (flavor == MPI_WIN_FLAVOR_ALLOCATE) {
      MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, static_cast<void*>(&cells), &win);
    } else if (flavor == MPI_WIN_FLAVOR_SHARED) {
      MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, static_cast<void*>(&cells), &win);
    } else {
      own.resize(count);
      cells = own.data();
    }
    if (flavor == MPI_WIN_FLAVOR_CREATE) MPI_Win_create(cells, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    if (flavor == MPI_WIN_FLAVOR_DYNAMIC) {
      MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
      MPI_Win_attach(win, cells, bytes);
      MPI_Get_address(cells, &starts[rank_in()]);
    }
    std::fill_n(cells, count, 0);
    MPI_Allgather(MPI_IN_PLACE, 1, MPI_AINT, starts.data(), 1, MPI_AINT, MPI_COMM_WORLD);
  }
  CellWindow(const CellWindow&) = delete;
  CellWindow& operator=(const CellWindow&) = delete;
  ~CellWindow() { MPI_Win_free(&win); }

  MPI_Aint at(int rank, size_t cell = 0) const {
    return starts[rank] + static_cast<MPI_Aint>(cell * sizeof(long));
  }
  long* cells_of(int rank) const {
    MPI_Aint size = 0;
    int unit = 0;
    long* theirs = nullptr;
    MPI_Win_shared_query(win, rank, &size, &unit, static_cast<void*>(&theirs));
    return theirs;
  }

  MPI_Win win = MPI_WIN_NULL;
  long* cells = nullptr;
  Cells own;
  std::vector<MPI_Aint> starts;
};

// Stands still with an epoch of each kind open, a rank waiting for a lock, and long transfers under way.
void stand_within_epochs() {
  constexpr int kMany = 300'000;
  const int me = rank_in();
  const int right = next_rank();
  const int left = next_rank(-1);
  const CellWindow fenced(MPI_WIN_FLAVOR_CREATE, kMany);
  const CellWindow posted(MPI_WIN_FLAVOR_DYNAMIC, 1);
  const CellWindow locked(MPI_WIN_FLAVOR_ALLOCATE, 1);
  const CellWindow shared(MPI_WIN_FLAVOR_SHARED, kMany);
  const Cells mine = pattern(me + 1, kMany);
  MPI_Win_set_name(fenced.win, "field");

  MPI_Win_fence(0, fenced.win);
  MPI_Accumulate(mine.data(), kMany, MPI_LONG, right, 0, kMany, MPI_LONG, MPI_SUM, fenced.win);
  MPI_Win_post(group_of(left), 0, posted.win);
  MPI_Win_start(group_of(right), 0, posted.win);
  MPI_Put(&mine[6], 1, MPI_LONG, right, posted.at(right), 1, MPI_LONG, posted.win);
  MPI_Win_lock_all(0, shared.win);
  std::ranges::copy(mine, shared.cells);
  if (me == 0) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, locked.win);
  MPI_Barrier(MPI_COMM_WORLD);

  long seen = 0;
  if (me == 1) MPI_Win_lock(MPI_LOCK_SHARED, 2, 0, locked.win);
  if (me == 1) MPI_Get(&seen, 1, MPI_LONG, 2, 0, 1, MPI_LONG, locked.win);
  if (me == 1) MPI_Win_unlock(2, locked.win);
  say("ready");
  await();
  if (me == 0) MPI_Put(&mine[41], 1, MPI_LONG, 2, 0, 1, MPI_LONG, locked.win);
  if (me == 0) MPI_Win_unlock(2, locked.win);
  CHECK(me != 1 || seen == 42);

  MPI_Accumulate(mine.data(), kMany, MPI_LONG, right, 0, kMany, MPI_LONG, MPI_SUM, fenced.win);
  MPI_Win_fence(0, fenced.win);
  CHECK(fenced.own == pattern(2UL * (left + 1), kMany));
  MPI_Win_complete(posted.win);
  MPI_Win_wait(posted.win);
  CHECK(posted.cells[0] == 7L * (left + 1));
  // What was stored before is still there, and what is stored now is seen by the others.
  CHECK(std::ranges::equal(pattern(right + 1, kMany), std::span(shared.cells_of(right), kMany)));
  shared.cells_of(right)[0] = -me - 1;
  MPI_Win_sync(shared.win);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Win_sync(shared.win);
  CHECK(shared.cells[0] == -left - 1);
  MPI_Win_unlock_all(shared.win);
  char name[MPI_MAX_OBJECT_NAME] = {};
  int length = 0;
  MPI_Win_get_name(fenced.win, name, &length);
  CHECK(name == std::string("field"));
}

// `count` cells, with gaps that follow no rule if `scattered`, so that the type's description is long.
MPI_Datatype spread_type(int count, bool scattered, uint64_t seed, std::vector<int>& places) {
  places.resize(count);
  for (int index = 0; index < count; ++index)
    places[index] = scattered ? 3 * index + static_cast<int>(mix(seed, index) % 3) : index;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_indexed_block(count, 1, places.data(), MPI_LONG, &type);
  MPI_Type_commit(&type);
  return type;
}

// Each rank puts to its right, all add to that, and each fetches it back: every way that `seed` picks.
void exchange_round(uint64_t seed) {
  const int count = std::array{1, 7, 480, 600, 9000, 140'000}[mix(seed, 1) % 6];
  const bool scattered = count < 10'000 && mix(seed, 2) % 2 == 0;
  const CellWindow window(1 + static_cast<int>(mix(seed, 3) % 4), (scattered ? 3UL : 1UL) * count);
  std::vector<int> places;
  MPI_Datatype type = spread_type(count, scattered, seed, places);
  const int right = next_rank();
  MPI_Win win = window.win;
  const auto epoch = [&](uint64_t choice, const auto& calls) {
    if (choice % 4 == 0) MPI_Win_fence(0, win);
    if (choice % 4 == 1)
      MPI_Win_post(group_of(next_rank(-1)), 0, win), MPI_Win_start(group_of(right), 0, win);
    if (choice % 4 == 2) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, win);
    if (choice % 4 == 3) MPI_Win_lock_all(0, win);
    calls();
    if (choice % 4 == 0) MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    if (choice % 4 == 1) MPI_Win_complete(win), MPI_Win_wait(win);
    if (choice % 4 == 2) MPI_Win_unlock(right, win);
    if (choice % 4 == 3) MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
  };
  const auto factor = [&](int rank) { return mix(seed, rank) % 1000; };
  const Cells mine = pattern(factor(rank_in()), count);
  Cells before(count);
  Cells after(count);
  const MPI_Aint at = window.at(right);
  epoch(mix(seed, 4), [&] { MPI_Put(mine.data(), count, MPI_LONG, right, at, 1, type, win); });
  epoch(mix(seed, 5), [&] {
    MPI_Accumulate(mine.data(), count, MPI_LONG, right, at, 1, type, MPI_SUM, win);
    MPI_Get_accumulate(mine.data(), count, MPI_LONG, before.data(), count, MPI_LONG, right, at, 1, type,
                       MPI_SUM, win);
  });
  epoch(mix(seed, 6), [&] { MPI_Get(after.data(), count, MPI_LONG, right, at, 1, type, win); });
  CHECK(before == pattern(2 * factor(rank_in()), count));
  CHECK(after == pattern(3 * factor(rank_in()), count));
  const Cells expected = pattern(3 * factor(next_rank(-1)), count);
  for (int index = 0; index < count; ++index) CHECK(window.cells[places[index]] == expected[index]);
  MPI_Type_free(&type);
}

// Every rank adds 1 to each of three counters at rank 0, in three ways. No update may be lost or repeated.
void count_round(const CellWindow& counters) {
  MPI_Win win = counters.win;
  const long one = 1;
  long old = 0;
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Rget(&old, 1, MPI_LONG, 0, counters.at(0, 0), 1, MPI_LONG, win, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Rput(&++old, 1, MPI_LONG, 0, counters.at(0, 0), 1, MPI_LONG, win, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Win_unlock(0, win);

  MPI_Win_lock_all(0, win);
  MPI_Fetch_and_op(&one, &old, MPI_LONG, 0, counters.at(0, 1), MPI_SUM, win);
  MPI_Win_flush_local(0, win);
  for (long expected = -1; expected != old;) {
    const long raised = (expected = old) + 1;
    MPI_Compare_and_swap(&raised, &expected, &old, MPI_LONG, 0, counters.at(0, 2), win);
    MPI_Win_flush(0, win);
  }
  MPI_Win_unlock_all(win);
}

void random_rounds(uint64_t seed) {
  const CellWindow shared(MPI_WIN_FLAVOR_SHARED, 4);
  const CellWindow apart(MPI_WIN_FLAVOR_ALLOCATE, 3);
  long round = 0;
  for (int last = 0; !last; MPI_Bcast(&last, 1, MPI_INT, 0, MPI_COMM_WORLD)) {
    exchange_round(mix(seed, round++));
    count_round(shared);
    count_round(apart);
    ++std::atomic_ref(shared.cells_of(0)[3]);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int counter = 0; counter < 4; ++counter) CHECK(shared.cells_of(0)[counter] == round * size_of());
    for (int counter = 0; counter < 3; ++counter)
      CHECK(rank_in() != 0 || apart.cells[counter] == round * size_of());
    if (round % 4 == 0) say("ready");
    last = round >= 40 && told_to();
  }
}

// Only the last rank has memory.
void share_apart() {
  MPI_Info hints = MPI_INFO_NULL;
  MPI_Info_create(&hints);
  MPI_Info_set(hints, "alloc_shared_noncontig", "true");
  const bool is_last = rank_in() == size_of() - 1;
  void* base = nullptr;
  MPI_Win win = MPI_WIN_NULL;
  MPI_Win_allocate_shared(is_last ? 3 : 0, 1, hints, MPI_COMM_WORLD, static_cast<void*>(&base), &win);
  CHECK((base != nullptr) == is_last);
  MPI_Aint size = 0;
  int unit = 0;
  MPI_Win_shared_query(win, MPI_PROC_NULL, &size, &unit, static_cast<void*>(&base));
  CHECK(size == 3 && base != nullptr);
  MPI_Win_free(&win);
}

// Nearly all the time goes into making and freeing shared windows.
void make_shared_windows() {
  share_apart();
  long round = 0;
  for (int last = 0; !last; MPI_Bcast(&last, 1, MPI_INT, 0, MPI_COMM_WORLD)) {
    const CellWindow window(MPI_WIN_FLAVOR_SHARED, 1);
    window.cells_of(next_rank())[0] = ++round;
    MPI_Win_fence(0, window.win);
    CHECK(window.cells[0] == round);
    if (round % 20 == 0) say("ready");
    last = told_to();
  }
}

// While this is set, shm_open() waits for the file `make`. Then it makes its own, and waits for `go`.
bool makes_slowly = false;

void make_a_shared_window_slowly() {
  makes_slowly = rank_in() == 0;
  const CellWindow window(MPI_WIN_FLAVOR_SHARED, 1);
  window.cells_of(next_rank())[0] = 7;
  MPI_Win_fence(0, window.win);
  CHECK(window.cells[0] == 7);
}

void check_thread(void*, void*, int*, MPI_Datatype*) { CHECK(syscall(SYS_gettid) == getpid()); }

// Rank 0 makes no MPI call until the others have locked its window and written to it. Their part of a
// reduction reaches it meanwhile, and must wait for its own thread.
void serve_while_computing() {
  const CellWindow window(MPI_WIN_FLAVOR_CREATE, 1);
  say("ready");
  await();
  const long one = 1;
  long result = 0;
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create(check_thread, 1, &op);
  MPI_Request reduction = MPI_REQUEST_NULL;
  if (rank_in() != 0) await("computing");
  MPI_Iallreduce(&one, &result, 1, MPI_LONG, op, MPI_COMM_WORLD, &reduction);
  if (rank_in() == 0) {
    close(creat("computing", 0600));
    while (std::atomic_ref(window.cells[0]) != size_of() - 1) usleep(1000);
  } else {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.win);
    MPI_Accumulate(&one, 1, MPI_LONG, 0, 0, 1, MPI_LONG, MPI_SUM, window.win);
    MPI_Win_unlock(0, window.win);
  }
  MPI_Wait(&reduction, MPI_STATUS_IGNORE);
}

template <class... Arguments>
void call_cuda(const char* name, Arguments... arguments) {
  CHECK(reinterpret_cast<int (*)(Arguments...)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name))(
            arguments...) == 0);
}

// The window is pooled memory, which has no context. Its rank makes no MPI call while it is accessed.
void use_device_memory() {
  constexpr int kCount = 2000;
  constexpr size_t kBytes = kCount * sizeof(long);
  void* context = nullptr;
  long* exposed = nullptr;
  long* source = nullptr;
  call_cuda("cuInit", 0);
  call_cuda("cuDevicePrimaryCtxRetain", &context, 0);
  call_cuda("cuCtxSetCurrent", context);
  call_cuda("cuMemAllocAsync", &exposed, kBytes, nullptr);
  call_cuda("cuMemAlloc_v2", &source, kBytes);
  call_cuda("cuMemcpyHtoD_v2", exposed, pattern(1, kCount).data(), kBytes);
  call_cuda("cuMemcpyHtoD_v2", source, pattern(5, kCount).data(), kBytes);
  MPI_Win win = MPI_WIN_NULL;
  MPI_Win_create(exposed, kBytes, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
  if (rank_in() == 0) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
    MPI_Accumulate(source, kCount, MPI_LONG, 1, 0, kCount, MPI_LONG, MPI_SUM, win);
    say("ready");
    await();
    MPI_Get_accumulate(source, kCount, MPI_LONG, exposed, kCount, MPI_LONG, 1, 0, kCount, MPI_LONG, MPI_SUM,
                       win);
    MPI_Win_unlock(1, win);
    close(creat("accessed", 0600));
  }
  await("accessed");
  MPI_Win_free(&win);
  Cells found(kCount);
  call_cuda("cuMemcpyDtoH_v2", found.data(), exposed, kBytes);
  CHECK(found == pattern(rank_in() == 0 ? 6 : 11, kCount));
}

int handled = 0;
void count_error(MPI_Win*, int*, ...) { ++handled; }

// It ends with an access that only the target can know to be wrong.
void make_mistakes() {
  const CellWindow window(MPI_WIN_FLAVOR_ALLOCATE, 2);
  MPI_Win win = window.win;
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Win_create_errhandler(count_error, &handler);
  MPI_Win_set_errhandler(win, handler);
  long cells[3] = {};
  CHECK(MPI_Put(cells, 1, MPI_LONG, 0, 0, 1, MPI_LONG, win) == MPI_ERR_RMA_SYNC);
  CHECK(MPI_Win_unlock(0, win) == MPI_ERR_RMA_SYNC);
  CHECK(MPI_Win_wait(win) == MPI_ERR_RMA_SYNC);
  CHECK(MPI_Win_attach(win, cells, 8) == MPI_ERR_RMA_FLAVOR);
  MPI_Win_fence(0, win);
  CHECK(MPI_Put(cells, 3, MPI_LONG, 0, 0, 3, MPI_LONG, win) == MPI_ERR_RMA_RANGE);
  CHECK(MPI_Get(cells, 1, MPI_LONG, 0, -1, 1, MPI_LONG, win) == MPI_ERR_RMA_RANGE);
  CHECK(MPI_Put(cells, 2, MPI_LONG, 0, 0, 1, MPI_LONG, win) == MPI_ERR_TRUNCATE);
  CHECK(MPI_Put(cells, 1, MPI_LONG, size_of(), 0, 1, MPI_LONG, win) == MPI_ERR_RANK);
  CHECK(MPI_Accumulate(cells, 1, MPI_DOUBLE, 0, 0, 1, MPI_DOUBLE, MPI_BAND, win) == MPI_ERR_OP);
  CHECK(handled == 9);

  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  void* base = nullptr;
  for (const auto allocate : {MPI_Win_allocate, MPI_Win_allocate_shared}) {
    const MPI_Aint size = rank_in() == 0 ? 8 : MPI_Aint{1} << 55;
    CHECK(allocate(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, static_cast<void*>(&base), &win) ==
          MPI_ERR_NO_MEM);
  }

  const CellWindow dynamic(MPI_WIN_FLAVOR_DYNAMIC, 2);
  MPI_Win_fence(0, dynamic.win);
  if (rank_in() == 0) MPI_Put(cells, 3, MPI_LONG, 1, dynamic.at(1), 3, MPI_LONG, dynamic.win);
  MPI_Win_fence(0, dynamic.win);
}

}  // namespace
}  // namespace subject

extern "C" [[gnu::visibility("default")]] int shm_open(const char* name, int flags, mode_t mode) {
  using namespace subject;
  const auto real = reinterpret_cast<decltype(&shm_open)>(dlsym(RTLD_NEXT, "shm_open"));
  if (!makes_slowly) return real(name, flags, mode);
  makes_slowly = false;
  say("ready");
  await("make");
  const int file = real(name, flags, mode);
  if (file < 0) return file;
  say(name);
  await();
  return file;
}

int main(int argc, char** argv) {
  using namespace subject;
  const std::string name = argc > 1 ? argv[1] : "";
  MPI_Init(&argc, &argv);
  if (name == "epochs") stand_within_epochs();
  if (name == "random") random_rounds(std::stoull(argv[2]));
  if (name == "making") make_shared_windows();
  if (name == "slowly") make_a_shared_window_slowly();
  if (name == "computing") serve_while_computing();
  if (name == "device") use_device_memory();
  if (name == "mistakes") make_mistakes();
  const bool speaks = rank_in() == 0;
  MPI_Finalize();
  if (speaks) std::puts("done");
}
