#pragma once

#include <cuda.h>

#include <cstdint>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>

#define REQUIRE(condition) require(condition, #condition)
#define CU(call) REQUIRE((call) == CUDA_SUCCESS)

inline void require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

// Makes the primary context of `gpu` current.
CUcontext use_gpu(CUdevice gpu);

// Checks that throw unless memory behaves as cuMemAlloc's should.
const std::map<std::string, std::function<void()>>& call_checks();

// From frameworks.cpp: memory as frameworks get it.
enum class Source { plain, mapped, pool };
CUdeviceptr allocate_from(Source source, uint64_t bytes);
void free_to(Source source, CUdeviceptr address);
const std::map<std::string, std::function<void()>>& framework_checks();

// From neighbours.cpp. One thread allocates and verifies buffers; another asks for the driver's addresses.
void start_allocating(uint64_t, uint64_t);
void start_coveting(uint64_t milliseconds, uint64_t);
void await_coveting(uint64_t, uint64_t);
void note_addresses(uint64_t, uint64_t);
void addresses_are_taken(uint64_t, uint64_t);
// "ok", or what has happened to them.
std::string neighbours_news();
uint64_t count_mappings(const std::string& name);
