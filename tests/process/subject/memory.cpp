#include <fcntl.h>
#include <semaphore.h>
#include <sys/auxv.h>

#include <algorithm>

#include "tests/process/subject/case.h"

namespace subject {
namespace {

constexpr size_t kSize = 64 * kPage;
constexpr int kReadWrite = PROT_READ | PROT_WRITE;

// The entry of /proc/self/smaps that holds `address`.
std::string details_of(const void* address) {
  const std::string all = contents_of("/proc/self/smaps");
  for (size_t at = 0; at < all.size();) {
    const size_t end = all.find('\n', all.find("VmFlags:", at)) + 1;
    char* rest = nullptr;
    const uintptr_t start = std::strtoull(&all[at], &rest, 16);
    const auto wanted = reinterpret_cast<uintptr_t>(address);
    if (start <= wanted && wanted < std::strtoull(rest + 1, nullptr, 16)) return all.substr(at, end - at);
    at = end;
  }
  return "";
}

bool shows(const void* address, const char* text) {
  return details_of(address).find(text) != std::string::npos;
}

int make_file(const char* name, size_t size) {
  const int fd = open(name, O_RDWR | O_CREAT | O_TRUNC, 0600);
  CHECK(ftruncate(fd, size) == 0 && pwrite(fd, "file", 4, 0) == 4);
  return fd;
}

int use_stack(int depth) {
  volatile char frame[1024] = {1};
  return depth == 0 ? 0 : use_stack(depth - 1) + frame[0];
}

}  // namespace

CASE(nothing) { await_checkpoint(); }

CASE(kinds_of_memory) {
  char* shared = map(kSize, MAP_SHARED | MAP_ANONYMOUS);
  char* plain = map(kSize);
  char* dont_fork = map(kSize);
  char* wiped = map(kSize);
  char* hidden = map(kSize);
  char* locked = map(kPage);
  for (char* memory : {shared, plain, dont_fork, wiped, hidden}) fill(memory, kSize / 2);
  CHECK(madvise(dont_fork, kSize, MADV_DONTFORK) == 0 && madvise(wiped, kSize, MADV_WIPEONFORK) == 0);
  CHECK(mprotect(hidden, kSize, PROT_NONE) == 0 && mlock(locked, kPage) == 0);
  char* code = map(kPage);
  std::memcpy(code, "\xb8\x2a\x00\x00\x00\xc3", 6);  // return 42
  CHECK(mprotect(code, kPage, PROT_EXEC) == 0);
  await_checkpoint();
  CHECK(shows(shared, "rw-s") && shows(dont_fork, " dc") && shows(wiped, " wf") && shows(hidden, "---p"));
  CHECK(shows(locked, " lo") && reinterpret_cast<int (*)()>(code)() == 42);
  CHECK(mprotect(hidden, kSize, kReadWrite) == 0);
  for (char* memory : {shared, plain, dont_fork, wiped, hidden}) {
    CHECK(is_filled(memory, kSize / 2) && memory[kSize / 2] == 0 && memory[kSize - 1] == 0);
  }
}

// A thread keeps counting in each kind of memory. No image may show two of them at different times.
CASE(one_instant) {
  char* dont_fork = map(kPage);
  CHECK(madvise(dont_fork, kPage, MADV_DONTFORK) == 0);
  const int file = memfd_create("counter", 0);
  CHECK(ftruncate(file, kPage) == 0);
  char* const pages[] = {map(kPage), map(kPage, MAP_SHARED | MAP_ANONYMOUS), dont_fork,
                         map(kPage, MAP_SHARED, kReadWrite, file)};
  std::atomic<bool> done = false;
  std::thread counter([&] {
    for (uint64_t count = 0; !done; ++count) {
      for (char* page : pages) {
        auto* word = reinterpret_cast<volatile uint64_t*>(page);
        CHECK(*word == count);
        *word = count + 1;
      }
    }
  });
  await_checkpoint();
  usleep(2000);
  done = true;
  counter.join();
}

CASE(huge_reservations) {
  constexpr size_t kReserved = size_t{1} << 40;
  constexpr size_t kSparse = size_t{1} << 33;
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  char* reserved = map(kReserved, kFlags, PROT_NONE);
  char* sparse = map(kSparse, kFlags);
  char* zeros = map(32 << 20);
  std::memset(zeros, 0, 32 << 20);
  CHECK(munmap(reserved + kPage, kPage) == 0);
  for (size_t at = 0; at < kSparse; at += kSparse / 512) fill(sparse + at, 64);
  await_checkpoint();
  CHECK(shows(reserved, "---p") && shows(reserved + kReserved - 1, "---p") && zeros[12345] == 0);
  for (size_t at = 0; at < kSparse; at += kSparse / 512)
    CHECK(is_filled(sparse + at, 64) && sparse[at + kPage] == 0);
}

// glibc 2.42 guards thread stacks this way.
CASE(guard_pages) {
  constexpr int kInstallGuard = 102;  // From Linux 6.13 on.
  char* memory = map(kSize);
  fill(memory, kSize);
  madvise(memory + kPage, kPage, kInstallGuard);
  await_checkpoint();
  CHECK(is_filled(memory, kPage) && is_filled(memory + 2 * kPage, kSize - 2 * kPage));
}

// mremap fails on a block that has come back as several mappings.
CASE(large_block_grows) {
  constexpr size_t kLarge = 24 << 20;
  auto* block = static_cast<char*>(std::memset(map(kLarge), 7, kLarge));
  await_checkpoint();
  block = static_cast<char*>(mremap(block, kLarge, 2 * kLarge, MREMAP_MAYMOVE));
  CHECK(block != MAP_FAILED && std::memcmp(block, block + 1, kLarge - 1) == 0 && block[0] == 7 &&
        block[kLarge] == 0);
}

CASE(many_mappings) {
  constexpr size_t kCount = 4000;
  char* memory = map(kCount * kPage);
  for (size_t page = 0; page < kCount; ++page) fill(memory + page * kPage, 8);
  for (size_t page = 0; page < kCount; page += 2)
    CHECK(mprotect(memory + page * kPage, kPage, PROT_READ) == 0);
  await_checkpoint();
  for (size_t page = 0; page < kCount; ++page) CHECK(is_filled(memory + page * kPage, 8));
  CHECK(shows(memory + 10 * kPage, "r--p") && shows(memory + 11 * kPage, "rw-p"));
}

CASE(heap_and_stack_grow) {
  char* const before = static_cast<char*>(std::malloc(1000));
  fill(before, 1000);
  await_checkpoint();
  std::vector<char*> blocks;
  for (int round = 0; round < 3; ++round) {
    for (int count = 0; count < 100; ++count)
      fill(blocks.emplace_back(static_cast<char*>(std::malloc(20000))), 20000);
    for (; !blocks.empty(); blocks.pop_back()) {
      CHECK(is_filled(blocks.back(), 20000));
      std::free(blocks.back());
    }
  }
  CHECK(is_filled(before, 1000) && use_stack(2000) == 2000);
}

CASE(private_mapping_follows_its_file) {
  const int file = memfd_create("followed", 0);
  CHECK(ftruncate(file, 2 * kPage) == 0);
  volatile char* view = map(2 * kPage, MAP_PRIVATE, PROT_READ | PROT_WRITE, file);
  view[0] = 'o';
  await_checkpoint();
  CHECK(pwrite(file, "a", 1, 0) == 1 && pwrite(file, "b", 1, kPage) == 1);
  CHECK(view[0] == 'o' && view[kPage] == 'b');
}

CASE(closed_file_under_a_private_mapping) {
  const int file = memfd_create("followed", 0);
  CHECK(ftruncate(file, kPage) == 0);
  char* copy = map(kPage, MAP_PRIVATE, PROT_READ, file);
  map(kPage, MAP_SHARED, PROT_READ | PROT_WRITE, file);
  CHECK(close(file) == 0);
  await_checkpoint();
  CHECK(munmap(copy, kPage) == 0);
  await_checkpoint();
}

CASE(small_mapped_files) {
  const int named = make_file("small", 100);
  char* past_the_end = map(kSize, MAP_PRIVATE, kReadWrite, named);
  past_the_end[1] = 'a';
  const int unlinked = make_file("gone", kSize);
  const int copied = make_file("copied", kSize);
  char* copy = map(kSize, MAP_PRIVATE, PROT_READ, copied);
  CHECK(close(copied) == 0 && unlink("copied") == 0);
  char* view = map(kSize, MAP_SHARED, kReadWrite, unlinked);
  char* second_view = map(kSize, MAP_SHARED, PROT_READ, unlinked);
  CHECK(close(named) == 0 && close(unlinked) == 0 && unlink("gone") == 0);
  const std::string name = "/hkc-test-" + std::to_string(getpid());
  sem_t* semaphore = sem_open(name.c_str(), O_CREAT | O_EXCL, 0600, 2);
  CHECK(semaphore != SEM_FAILED && sem_unlink(name.c_str()) == 0);
  await_checkpoint();
  unlink("small");
  CHECK(madvise(copy, kSize, MADV_DONTNEED) == 0);
  view[kPage] = 'x';
  CHECK(std::strcmp(past_the_end, "fale") == 0 && std::strcmp(copy, "file") == 0 &&
        second_view[kPage] == 'x');
  CHECK(sem_trywait(semaphore) == 0 && sem_trywait(semaphore) == 0 && sem_trywait(semaphore) != 0);
}

CASE(rewritten_mapped_file) {
  const int fd = make_file("rewritten", kPage);
  map(kPage, MAP_PRIVATE, PROT_READ, fd);
  std::atomic<bool> done = false;
  std::thread writer([&] {
    for (uint64_t count = 0; !done; ++count)
      CHECK(pwrite(fd, &count, sizeof count, 0) > 0 && usleep(100) == 0);
  });
  await_checkpoint();
  done = true;
  writer.join();
}

// The test makes the file.
CASE(large_mapped_file) {
  const int fd = open("large", O_RDONLY);
  const size_t size = lseek(fd, 0, SEEK_END);
  char* memory = map(size, MAP_PRIVATE, kReadWrite, fd);
  close(fd);
  const auto sum = [&] {
    uint64_t total = 0;
    for (size_t at = 2 * kPage; at < size; at += kPage) total = 31 * total + memory[at];
    return total;
  };
  const uint64_t before = sum();
  fill(memory, kPage);
  std::memset(memory + kPage, 0, kPage);
  await_checkpoint();
  CHECK(sum() == before && is_filled(memory, kPage) && memory[kPage] == 0 && memory[kPage + 1] == 0);
}

// Makes a table as gVisor does, with one entry for a patched getpid() and one for code that has since been
// replaced. The test gives it gVisor's name in the image.
CASE(patched_calls) {
  auto* table = static_cast<char*>(mmap(reinterpret_cast<void*>(0x65000), 5 * kPage, kReadWrite,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
  CHECK(table != MAP_FAILED);
  char* code = map(kPage);
  std::memcpy(code, "\xff\x24\x25\x50\x50\x06\x00\xc3", 8);       // jmp *0x65050; ret
  std::memcpy(code + 16, "\xb8\x2a\x00\x00\x00\x90\x90\xc3", 8);  // return 42
  for (const size_t index : {0, 1}) {
    char* entry = table + 80 * (index + 1) + (std::strcmp(argument(), "changed") == 0 ? 1 : 0);
    const char* return_address = code + 16 * index + 7;
    std::copy_n("\x48\xb8", 2, entry + 38);
    std::memcpy(entry + 40, static_cast<const void*>(&return_address), 8);
    std::copy_n("\xb8\x27\x00\x00\x00", 5, entry + 57);
  }
  CHECK(mprotect(code, kPage, PROT_READ | PROT_EXEC) == 0 &&
        mprotect(table, 5 * kPage, PROT_READ | PROT_EXEC) == 0);
  await_checkpoint();
  CHECK(reinterpret_cast<int (*)()>(code)() == getpid() && reinterpret_cast<int (*)()>(code + 16)() == 42);
  CHECK(details_of(table).empty());
}

// With a byte of padding changed, this is to a restart the vDSO of another kernel.
CASE(other_vdso) {
  const int memory = open("/proc/self/mem", O_RDWR);
  if (pwrite(memory, "x", 1, getauxval(AT_SYSINFO_EHDR) + 15) != 1) say("the vDSO is unchanged");
  close(memory);
  const double before = seconds_on(CLOCK_MONOTONIC);
  const time_t date = time(nullptr);
  await_checkpoint();
  usleep(1000);
  CHECK(seconds_on(CLOCK_MONOTONIC) > before && time(nullptr) >= date && time(nullptr) < date + 1000 &&
        sched_getcpu() >= 0);
}

CASE(aliased_memory) {
  void* twin = mremap(map(kPage, MAP_SHARED | MAP_ANONYMOUS), 0, kPage, MREMAP_MAYMOVE);
  await_checkpoint();
  CHECK(munmap(twin, kPage) == 0);
  await_checkpoint();
}

}  // namespace subject
