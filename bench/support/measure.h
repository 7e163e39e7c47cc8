// What the benchmarks of checkpoint speed share. Their files go under TMPDIR.
//   TEST_ROWS    the rows to run, with commas between them; all by default
//   TEST_MIB     replaces the 2048 MiB of data; the large rows take four times as much
//   TEST_ROUNDS  replaces the 3 rounds of which a figure is the median
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <random>

#include "src/base/file.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::bench {

inline constexpr uint64_t kMiB = 1 << 20;

template <class... Args>
void say(fmt::format_string<Args...> text, Args&&... args) {
  std::puts(fmt::format(text, std::forward<Args>(args)...).c_str());
  std::fflush(stdout);
}

inline uint64_t count_from(const char* variable, uint64_t usual) {
  const char* text = std::getenv(variable);
  if (text == nullptr) return usual;
  char* end = nullptr;
  const uint64_t count = std::strtoull(text, &end, 10);
  if (count == 0 || *end != '\0') fail(error("{} must be a positive number, not '{}'", variable, text));
  return count;
}

inline uint64_t data_bytes() { return count_from("TEST_MIB", 2048) * kMiB; }
inline uint64_t rounds() { return count_from("TEST_ROUNDS", 3); }

template <class Work>
double seconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Figures by name, one from each round.
class Samples {
 public:
  void add(const std::string& name, double value) { values_[name].push_back(value); }

  double median(const std::string& name) const {
    std::vector<double> sorted = values_.at(name);
    std::ranges::sort(sorted);
    return (sorted[sorted.size() / 2] + sorted[(sorted.size() - 1) / 2]) / 2;
  }

  // For times. The ranges show how far the ratio can be trusted.
  void compare(std::string_view what, const std::string& name, const std::string& base,
               std::string_view target) const {
    say("{:<34} {:>7.3f}  target {:<6} {} / {}", what, median(name) / median(base), target, shown(name),
        shown(base));
  }

  std::string shown(const std::string& name) const {
    const auto [least, most] = std::ranges::minmax(values_.at(name));
    return fmt::format("{:.1f} ms ({:.1f} to {:.1f})", 1e3 * median(name), 1e3 * least, 1e3 * most);
  }

 private:
  std::map<std::string, std::vector<double>> values_;
};

inline void must_run(const std::vector<std::string>& command) {
  const test::Outcome outcome = test::run({command});
  if (outcome.status != 0) fail(error("{} failed: {}", command[0], outcome.err));
}

inline void evict(const std::string& path) {
  posix_fadvise(open_file(path, O_RDONLY)->get(), 0, 0, POSIX_FADV_DONTNEED);
}

// A hypervisor may take back free memory after a moment, and then its first use costs several times as much
// as all that is to be measured. So this uses some, and frees it just beforehand.
inline void warm_free_memory(uint64_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return;
  madvise(memory, bytes, MADV_HUGEPAGE);
  for (uint64_t at = 0; at < bytes; at += 4096) static_cast<volatile char*>(memory)[at] = 1;
  munmap(memory, bytes);
}

// Or one measurement would pay for the files that the last one deleted.
inline void settle(const test::TempDir& folder) { syncfs(open_file(folder.path(), O_RDONLY)->get()); }

// `dd conv=fsync` of random data from memory. A virtual disk may skip the zeros of /dev/zero.
class Dd {
 public:
  explicit Dd(uint64_t bytes) {
    std::vector<uint64_t> words(kMiB / sizeof(uint64_t));
    std::mt19937_64 random(bytes);
    for (uint64_t done = 0; done < bytes; done += kMiB) {
      std::ranges::generate(words, std::ref(random));
      write_all(source_.get(), {reinterpret_cast<const char*>(words.data()), kMiB}).value();
    }
  }

  double seconds() const {
    const test::TempDir folder;
    const std::string input = fmt::format("if=/proc/{}/fd/{}", getpid(), source_.get());
    settle(folder);
    return seconds_of([&] { must_run({"dd", input, "of=" + folder / "copy", "bs=4M", "conv=fsync"}); });
  }

 private:
  Fd source_{memfd_create("random", MFD_CLOEXEC)};
};

struct Row {
  std::string name;
  std::function<void()> run;
};

// Returns the status for main().
inline int run_rows(const std::vector<Row>& rows) {
  const Status status = attempt([&] {
    const char* chosen = std::getenv("TEST_ROWS");
    std::string names;
    bool ran = false;
    for (const Row& row : rows) {
      names += " " + row.name;
      if (chosen && fmt::format(",{},", chosen).find("," + row.name + ",") == std::string::npos) continue;
      say("-- {}", row.name);
      row.run();
      ran = true;
    }
    if (!ran) fail(error("TEST_ROWS names none of this benchmark's rows:{}", names));
  });
  if (!status) say("{}", status.error().message());
  return status ? 0 : 1;
}

}  // namespace hkc::bench
