// The speed of the parity code beside ISA-L's own, and what whole checkpoints cost at each level.
#include <dlfcn.h>
#include <isa-l/erasure_code.h>
#include <isa-l/raid.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <numeric>
#include <random>

#include "src/store/levels/erasure.h"
#include "src/store/levels/streams.h"
#include "src/sys/mapped_vector.h"
#include "tests/levels/rig/cluster.h"
#include "tests/support/paths.h"

namespace hkc::store {
namespace {

constexpr int kRounds = 15;
constexpr int kBlocksInAPiece = 16;

// Of all threads together.
double cpu_seconds(const std::function<void()>& work) {
  const std::clock_t start = std::clock();
  work();
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

template <class Function>
Function* from_isal(const char* name) {
  void* library = dlopen("libisal.so.2", RTLD_NOW);
  if (!library) fail(error("can't load ISA-L"));
  return reinterpret_cast<Function*>(dlsym(library, name));
}

// ISA-L gets its own matrix and ready tables, and its XOR routine for one parity. hkc makes its tables for
// each piece, as it does in use.
void compare_with_isal(int data, int parities) {
  sys::MappedVector<char> memory;
  if (!memory.resize((data + parities) * kBlockBytes)) fail(with_os_error("can't get memory", ENOMEM));
  std::generate_n(reinterpret_cast<uint64_t*>(memory.data()), memory.size() / 8, std::mt19937_64(1));
  std::vector<char*> blocks(data + parities);
  for (size_t i = 0; i < blocks.size(); ++i) blocks[i] = memory.data() + i * kBlockBytes;

  std::vector<unsigned char> matrix((data + parities) * data);
  std::vector<unsigned char> tables(32 * data * parities);
  from_isal<decltype(gf_gen_cauchy1_matrix)>("gf_gen_cauchy1_matrix")(matrix.data(), data + parities, data);
  from_isal<decltype(ec_init_tables)>("ec_init_tables")(data, parities, &matrix[data * data], tables.data());
  const auto encode = from_isal<decltype(ec_encode_data)>("ec_encode_data");
  const auto encode_xor = from_isal<decltype(xor_gen)>("xor_gen");
  const auto theirs = [&] {
    auto** bytes = reinterpret_cast<unsigned char**>(blocks.data());
    for (int i = 0; i < kBlocksInAPiece; ++i) {
      if (parities == 1) encode_xor(data + 1, kBlockBytes, reinterpret_cast<void**>(bytes));
      if (parities > 1) encode(kBlockBytes, data, parities, tables.data(), bytes, bytes + data);
    }
  };

  Code code{static_cast<uint32_t>(data), static_cast<uint32_t>(parities), std::vector<uint32_t>(data),
            std::vector<uint32_t>(parities)};
  std::iota(code.known.begin(), code.known.end(), 0);
  std::iota(code.wanted.begin(), code.wanted.end(), data);
  const auto ours = [&] {
    Coder coder(code, std::vector(data, true));
    for (int i = 0; i < kBlocksInAPiece; ++i) coder.apply(kBlockBytes, blocks.data());
  };

  const double gigabytes = 1e-9 * data * kBlockBytes * kBlocksInAPiece;
  std::vector<double> isal_speeds;
  std::vector<double> own_speeds;
  for (int round = 0; round < kRounds; ++round) {
    isal_speeds.push_back(gigabytes / cpu_seconds(theirs));
    own_speeds.push_back(gigabytes / cpu_seconds(ours));
  }
  const double percent = 100 * median(own_speeds) / median(isal_speeds);
  std::printf("%2d + %-6d %10.1f %10.1f %9.0f%%%s\n", data, parities, median(isal_speeds), median(own_speeds),
              percent, percent < 80 ? "  MISSED" : "");
}

// With reading, checksums, messages and writing. The ranks are threads, and their disks are memory.
void whole_checkpoint(const char* label, const Assignments& assignments) {
  constexpr const char* kNodes = "abcdefgh";
  const test::TempDir folder(test::TempDir::Place::memory);
  Cluster job(folder.path(), kNodes, assignments);
  job.extent_bytes = 5 << 20;
  job.compression = {Compression::Mode::none};
  job.start_checkpoint();
  const double copying = cpu_seconds([&] { job.finish(); });
  double bytes = 0;
  for (uint32_t rank = 0; kNodes[rank]; ++rank)
    bytes += std::filesystem::file_size(job.folder(kNodes[rank]) + "/" + job.name(rank, 1));
  std::printf("%-18s %8.2f\n", label, 1e-9 * bytes / copying);
}

}  // namespace
}  // namespace hkc::store

int main() {
  using namespace hkc::store;
  std::printf("Encoding on one core, in GB/s of data; the target is 80%%\n%-11s %10s %10s %10s\n", "code",
              "ISA-L", "hkc", "ratio");
  for (const auto& [data, parities] : {std::pair{3, 1}, {7, 1}, {2, 2}, {6, 2}, {12, 4}})
    compare_with_isal(data, parities);
  std::printf("\nA whole set of 8 ranks, in GB of images for each CPU-second\n");
  whole_checkpoint("partner", {"HKC_LEVELS=partner"});
  whole_checkpoint("parity, 7 + 1", {"HKC_LEVELS=parity"});
  whole_checkpoint("parity, 6 + 2", {"HKC_LEVELS=parity", "HKC_PARITIES=2"});
}
