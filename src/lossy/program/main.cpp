// hkc-zfp DESCRIPTOR: codes the tiles of the batch in that memory file, on all allowed cores. libhkc runs it.
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <future>
#include <vector>

#include "src/base/error.h"
#include "src/lossy/batch.h"
#include "src/lossy/program/tile_codec.h"

namespace hkc::lossy {
namespace {

// Null unless `word` is a descriptor of a file that could be a batch.
Batch* map_batch(std::string_view word) {
  int fd = -1;
  std::from_chars(word.data(), word.data() + word.size(), fd);
  struct stat file{};
  if (fstat(fd, &file) != 0 || file.st_size < static_cast<off_t>(sizeof(Batch))) return nullptr;
  void* memory = mmap(nullptr, file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<Batch*>(memory);
}

uint32_t allowed_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : Batch::kMostTiles;
}

void code_tiles(Batch& batch) {
  if (batch.version != Batch::kVersion)
    fail(error("hkc-zfp is of another release than the program's libhkc").advise("start the program again"));
  std::atomic<uint32_t> next = 0;
  const auto work = [&] {
    for (uint32_t i = next++; i < batch.count; i = next++) {
      Batch::Tile& tile = batch.tiles.at(i);
      if (batch.direction == Direction::encode) {
        tile.stored_bytes = encode_tile(batch.type, tile.extents, batch.bound, batch.slot(i));
      } else {
        decode_tile(batch.type, tile.extents, tile.stored_bytes, batch.slot(i));
      }
    }
  };
  // Work whose thread can't be started is deferred to this one.
  std::vector<std::future<void>> others;
  for (uint32_t workers = std::min(batch.count, allowed_cores()); workers > 1; --workers)
    others.push_back(std::async(work));
  work();
  for (std::future<void>& other : others) other.get();
}

}  // namespace
}  // namespace hkc::lossy

int main(int argc, char** argv) {
  hkc::lossy::Batch* batch = argc == 2 ? hkc::lossy::map_batch(argv[1]) : nullptr;
  if (batch == nullptr) {
    std::fputs("hkc-zfp: only libhkc runs this program, for lossy snapshots\n", stderr);
    return 2;
  }
  const hkc::Status done = hkc::attempt([&] { hkc::lossy::code_tiles(*batch); });
  if (!done) done.error().message().copy(batch->failure.data(), batch->failure.size() - 1);
  return done ? 0 : 1;
}
