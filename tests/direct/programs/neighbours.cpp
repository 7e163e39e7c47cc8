// Threads that use the address space while the driver has given up the GPU.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <fstream>
#include <span>
#include <thread>
#include <vector>

#include "tests/direct/programs/subject.h"

namespace {

using namespace std::chrono_literals;

constexpr size_t kPage = 4096;

std::atomic<uint64_t> rounds{0};
std::atomic<bool> overwritten{false};
std::atomic<bool> got_drivers_address{false};
std::atomic<bool> coveting{false};
std::vector<uint64_t> addresses;  // Of the driver's mappings.

void* map_memory(uint64_t address, size_t bytes, int flags) {
  return mmap(reinterpret_cast<void*>(address), bytes, PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

// Keeps a few buffers, and replaces one after the other. Only their first words are written.
void allocate_and_verify() {
  std::array<std::span<uint64_t>, 32> buffers;
  for (;; std::this_thread::sleep_for(200us)) {
    for (const std::span<uint64_t> buffer : buffers) {
      if (!buffer.empty() && buffer[0] != buffer.size()) overwritten = true;
    }
    std::span<uint64_t>& oldest = buffers[rounds % buffers.size()];
    if (!oldest.empty()) munmap(oldest.data(), oldest.size_bytes());
    const size_t bytes = kPage << rounds % 9;
    oldest = {static_cast<uint64_t*>(map_memory(0, bytes, 0)), bytes / sizeof(uint64_t)};
    oldest[0] = oldest.size();
    ++rounds;
  }
}

std::vector<uint64_t> mappings_named(const std::string& name) {
  std::vector<uint64_t> starts;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(name) != std::string::npos) starts.push_back(std::stoull(line, nullptr, 16));
  }
  return starts;
}

// Asks for the addresses of the driver's mappings until it gets one, and keeps that for `stay`.
void covet(std::chrono::milliseconds stay) {
  for (size_t turn = 0;; ++turn, std::this_thread::sleep_for(200us)) {
    const uint64_t address = addresses[turn % addresses.size()];
    void* mapped = map_memory(address, kPage, MAP_FIXED_NOREPLACE);
    if (mapped == MAP_FAILED) continue;
    // Older versions of gVisor take the address for a hint.
    if (reinterpret_cast<uint64_t>(mapped) != address) {
      munmap(mapped, kPage);
      continue;
    }
    got_drivers_address = true;
    *static_cast<volatile uint64_t*>(mapped) = address;
    std::this_thread::sleep_for(stay);
    if (*static_cast<volatile uint64_t*>(mapped) != address) overwritten = true;
    munmap(mapped, kPage);
    coveting = false;
    return;
  }
}

}  // namespace

void start_allocating(uint64_t, uint64_t) { std::thread(allocate_and_verify).detach(); }

void note_addresses(uint64_t, uint64_t) {
  addresses = mappings_named("nvidia0");
  REQUIRE(!addresses.empty());
}

void addresses_are_taken(uint64_t, uint64_t) {
  for (const uint64_t address : addresses)
    REQUIRE(map_memory(address, kPage, MAP_FIXED_NOREPLACE) == MAP_FAILED);
}

void start_coveting(uint64_t milliseconds, uint64_t) {
  note_addresses(0, 0);
  coveting = true;
  std::thread(covet, std::chrono::milliseconds(milliseconds)).detach();
}

void await_coveting(uint64_t, uint64_t) {
  while (coveting) std::this_thread::sleep_for(1ms);
}

std::string neighbours_news() {
  // Each buffer is verified once more.
  for (const uint64_t before = rounds; before != 0 && rounds < before + 2;)
    std::this_thread::sleep_for(200us);
  return overwritten ? "overwritten" : got_drivers_address ? "got the driver's address" : "ok";
}

uint64_t count_mappings(const std::string& name) { return mappings_named(name).size(); }
