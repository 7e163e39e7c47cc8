// Collectives in which the even ranks give device memory, and so take other steps than the odd ones.
#include <cuda.h>
#include <dlfcn.h>

#include "tests/mpi_paths/programs/paths.h"

// cuda.h renames most entry points, hence the two steps.
#define SPELLED(name) #name
#define DRIVER(name, ...)                                                                            \
  CHECK(reinterpret_cast<decltype(&(name))>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), SPELLED(name)))( \
            __VA_ARGS__) == 0)

namespace subject {

void collectives_on_the_device() {
  constexpr int kMostWords = 50'000;
  const int me = rank_in();
  const uint64_t ranks = size_of();
  CUcontext context = nullptr;
  CUdeviceptr memory = 0;
  DRIVER(cuInit, 0);
  DRIVER(cuDevicePrimaryCtxRetain, &context, 0);
  DRIVER(cuCtxSetCurrent, context);
  DRIVER(cuMemAlloc, &memory, 8 * ranks * kMostWords);
  const auto in_place = [&](Words words, const auto& call) {
    if (me % 2 != 0) return call(words.data()), words;
    DRIVER(cuMemcpyHtoD, memory, words.data(), 8 * words.size());
    call(reinterpret_cast<void*>(memory));
    DRIVER(cuMemcpyDtoH, words.data(), memory, 8 * words.size());
    return words;
  };
  repeat(2, [&](uint64_t number) {
    const int count = number % 2 == 0 ? 3 : kMostWords;
    const Words sums = in_place(counting_from(number + me, count), [&](void* data) {
      MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    });
    for (int index = 0; index < count; ++index)
      CHECK(sums[index] == ranks * (number + index) + ranks * (ranks - 1) / 2);

    Words all(ranks * count);
    std::iota(all.begin() + me * count, all.begin() + (me + 1) * count, number + me * count);
    all = in_place(all, [&](void* data) {
      MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, data, count, MPI_UINT64_T, MPI_COMM_WORLD);
    });
    CHECK(all == counting_from(number, all.size()));
  });
}

}  // namespace subject
