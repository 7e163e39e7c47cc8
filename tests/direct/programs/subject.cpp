// Holds device memory with known contents. Each line of input is a command and up to two numbers, and is
// answered on stdout by "COMMAND: ok", a figure, or what was wrong.
#include "tests/direct/programs/subject.h"

#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <random>
#include <vector>

namespace {

constexpr uint64_t kRun = 1 << 20;

// Up to 1 MiB of an allocation, whose bytes follow from a seed. Seed 0 gives zeros.
struct Run {
  CUdeviceptr allocation;
  CUdeviceptr address;
  uint64_t bytes;
  uint64_t seed;
};

Source source = Source::plain;
std::vector<Run> runs;
std::vector<uint64_t> words(kRun / sizeof(uint64_t));
std::mt19937_64 chance(1);

const void* contents(const Run& run) {
  for (uint64_t i = 0; i * sizeof(uint64_t) < run.bytes; ++i) {
    const uint64_t word = run.seed * (2 * i + 0x9e3779b97f4a7c15);
    words[i] = (word ^ word >> 29) * 0xbf58476d1ce4e5b9;
  }
  return words.data();
}

void fill(Run& run, uint64_t seed) {
  run.seed = seed;
  CU(cuMemcpyHtoD(run.address, contents(run), run.bytes));
}

void allocate(uint64_t count, uint64_t bytes) {
  for (; count > 0; --count) {
    const CUdeviceptr address = allocate_from(source, bytes);
    REQUIRE(address % 256 == 0);
    for (uint64_t at = 0; at < bytes; at += kRun) {
      fill(runs.emplace_back(Run{address, address + at, std::min(kRun, bytes - at), 0}), chance() | 1);
    }
  }
}

// Allocates sizes from 1 byte to 4 MiB, some with zeros, and frees one for every two.
void churn(uint64_t steps, uint64_t) {
  for (; steps > 0; --steps) {
    if (runs.empty() || chance() % 3 != 0) {
      const uint64_t most = uint64_t{1} << chance() % 23;
      allocate(1, 1 + chance() % most);
      if (chance() % 4 == 0) fill(runs.back(), 0);
      continue;
    }
    const CUdeviceptr victim = runs[chance() % runs.size()].allocation;
    free_to(source, victim);
    std::erase_if(runs, [&](const Run& run) { return run.allocation == victim; });
  }
}

void change(uint64_t count, uint64_t) {
  for (uint64_t i = 0; i < count; ++i) fill(runs[i * runs.size() / count], chance() | 1);
}

void check(uint64_t, uint64_t) {
  std::vector<char> found(kRun);
  for (const Run& run : runs) {
    CU(cuMemcpyDtoH(found.data(), run.address, run.bytes));
    REQUIRE(std::memcmp(found.data(), contents(run), run.bytes) == 0);
  }
}

void free_all(uint64_t, uint64_t) {
  for (const Run& run : runs) {
    if (run.address == run.allocation) free_to(source, run.address);
  }
  runs.clear();
}

void set_limit(int resource, uint64_t bytes) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = bytes == 0 ? limit.rlim_max : bytes;
  REQUIRE(setrlimit(resource, &limit) == 0);
}

uint64_t status_bytes(const char* key) {
  std::string text(16384, '\0');
  FILE* file = std::fopen("/proc/self/status", "r");
  text.resize(std::fread(text.data(), 1, text.size(), file));
  std::fclose(file);
  return 1024 * std::stoull(text.substr(text.find(key) + std::strlen(key)));
}

// Microseconds to copy the first `bytes` of the first allocation to pinned memory and back.
uint64_t time_pinned_copies(uint64_t bytes) {
  void* pinned = nullptr;
  CU(cuMemAllocHost(&pinned, bytes));
  std::memset(pinned, 0, bytes);
  const auto start = std::chrono::steady_clock::now();
  CU(cuMemcpyDtoH(pinned, runs.at(0).address, bytes));
  CU(cuMemcpyHtoD(runs.at(0).address, pinned, bytes));
  const auto time = std::chrono::steady_clock::now() - start;
  CU(cuMemFreeHost(pinned));
  return std::chrono::duration_cast<std::chrono::microseconds>(time).count();
}

// Its first eight bytes, as a number.
std::string uuid_of_gpu(CUdevice gpu) {
  CUuuid uuid{};
  CU(cuDeviceGetUuid(&uuid, gpu));
  uint64_t start = 0;
  std::memcpy(&start, uuid.bytes, sizeof start);
  return std::to_string(start);
}

std::string obey(const std::string& command, uint64_t first, uint64_t second) {
  static const std::map<std::string, void (*)(uint64_t, uint64_t)> actions = {
      {"allocate", allocate},
      {"churn", churn},
      {"change", change},
      {"check", check},
      {"free", free_all},
      {"start_allocating", start_allocating},
      {"start_coveting", start_coveting},
      {"await_coveting", await_coveting},
      {"note_addresses", note_addresses},
      {"addresses_are_taken", addresses_are_taken},
      {"gpu", [](uint64_t gpu, uint64_t) { use_gpu(static_cast<CUdevice>(gpu)); }},
      {"use_mapped", [](uint64_t, uint64_t) { source = Source::mapped; }},
      {"use_pool", [](uint64_t, uint64_t) { source = Source::pool; }},
      {"sync", [](uint64_t, uint64_t) { CU(cuCtxSynchronize()); }},
      {"limit_files", [](uint64_t bytes, uint64_t) { set_limit(RLIMIT_FSIZE, bytes); }},
      {"limit_growth",
       [](uint64_t bytes, uint64_t) { set_limit(RLIMIT_DATA, status_bytes("VmData:") + bytes); }},
  };
  if (command == "resident") return std::to_string(status_bytes("VmRSS:"));
  if (command == "peak") return std::to_string(status_bytes("VmHWM:"));
  if (command == "mapped") return std::to_string(status_bytes("VmSize:"));
  if (command == "devices") return std::to_string(count_mappings(" /dev/nvidia"));
  if (command == "covers") return std::to_string(count_mappings("hkc-kept"));
  if (command == "neighbours") return neighbours_news();
  if (command == "pinned") return std::to_string(time_pinned_copies(first));
  if (command == "uuid") return uuid_of_gpu(static_cast<CUdevice>(first));
  if (framework_checks().contains(command)) return framework_checks().at(command)(), "ok";
  actions.contains(command) ? actions.at(command)(first, second) : call_checks().at(command)();
  return "ok";
}

}  // namespace

CUcontext use_gpu(CUdevice gpu) {
  CUcontext context = nullptr;
  CU(cuDevicePrimaryCtxRetain(&context, gpu));
  CU(cuCtxSetCurrent(context));
  return context;
}

int main() {
  CU(cuInit(0));
  use_gpu(0);
  for (char line[128]; std::fgets(line, sizeof line, stdin) != nullptr;) {
    char command[64] = {};
    unsigned long first = 0;
    unsigned long second = 0;
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the test writes these lines.
    std::sscanf(line, "%63s %lu %lu", command, &first, &second);
    try {
      std::printf("%s: %s\n", command, obey(command, first, second).c_str());
    } catch (const std::exception& wrong) {
      std::printf("%s: wrong: %s\n", command, wrong.what());
    }
    std::fflush(stdout);
  }
}
