// memory_holder DATA MIB MAPPINGS [alone]: holds memory, and echoes its input. A percent sign changes 1% of
// the memory, in runs of 1 MiB. Alone, it has no pipes, for CRIU's sake.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>

namespace {

constexpr size_t kPage = 4096;

void fill(std::string_view data, char* memory, size_t size) {
  if (data == "smooth") {
    auto* values = reinterpret_cast<float*>(memory);
    for (size_t at = 0; at < size / sizeof(float); ++at) values[at] = static_cast<float>(std::sin(at * 1e-6));
    return;
  }
  uint64_t state = 1;
  size_t offset = 0;
  for (uint64_t& word : std::span(reinterpret_cast<uint64_t*>(memory), size / sizeof state)) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    const bool zero = data == "mostly-zero" && (offset >> 16U) % 32 != 0;
    word = zero ? 0 : state ^ (state >> 32U);
    offset += sizeof word;
  }
}

void change_a_hundredth(char* memory, size_t size) {
  constexpr size_t kRun = 1 << 20;
  for (size_t start = 0; start + kRun <= size; start += 100 * kRun) {
    for (char& byte : std::span(memory + start, kRun)) ++byte;
  }
}

char* map(size_t size) {
  void* memory = mmap(nullptr, size + kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) std::abort();
  return static_cast<char*>(memory);
}

}  // namespace

int main(int argc, char** argv) {
  const size_t size = std::strtoull(argv[2], nullptr, 10) << 20U;
  char* memory = map(size);
  fill(argv[1], memory, size);
  const size_t mappings = std::strtoull(argv[3], nullptr, 10);
  char* pages = map(mappings * kPage);
  fill("random", pages, mappings * kPage);
  for (size_t page = 0; page < mappings; page += 2) mprotect(pages + page * kPage, kPage, PROT_READ);
  std::puts("ready");
  std::fflush(stdout);
  if (argc > 4) {
    for (const int fd : {0, 1, 2}) dup2(open("/dev/null", O_RDWR), fd);
    for (;;) pause();
  }
  for (char letter = 0; read(0, &letter, 1) == 1;) {
    if (letter == '%') change_a_hundredth(memory, size);
    if (write(1, &letter, 1) != 1) break;
  }
}
