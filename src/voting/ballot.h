// What one run of a stretch has computed, in a form that can be compared with another run's.
//
// A *stretch* leads from an image, its *base*, to a certain launch or to the program's end. Under `hkc run
// --vote` it runs until enough *runs* have cast the same ballot. The parts are:
//
//   src/voting/device                   in the program: stops it at a launch, and takes the fingerprints
//   src/checkpoint/service_voting.cpp   saves it there, and reports to the supervisor (protocol.h)
//   src/jobs/launch/voting              in the supervisor: counts the ballots, and holds the output back
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace hkc::voting {

// A new allocation may get another address in each run, and memory may hold pointers to it. So bytes are
// hashed as they are, and again with each pointer replaced by its allocation's number and its offset. Either
// match is enough, since plain data may look like a pointer in one run alone.
struct Fingerprint {
  uint64_t raw = 0;
  uint64_t relocated = 0;

  // The sum does not depend on the order, in which streams may differ.
  void operator+=(const Fingerprint& other) { raw += other.raw, relocated += other.relocated; }
  bool matches(const Fingerprint& other) const { return raw == other.raw || relocated == other.relocated; }
  void fields(auto& io) { io(raw, relocated); }
};

// Set in the numbers of pinned host allocations, which are counted apart.
inline constexpr uint64_t kPinnedNumber = uint64_t{1} << 62;

struct Finding {
  uint64_t number = 0;  // From 1, in the order in which the program allocated. 0: any other memory.
  uint64_t address = 0;
  uint64_t bytes = 0;
  uint32_t gpu = 0;  // An index into Ballot::gpus.
  Fingerprint fingerprint;

  void fields(auto& io) { io(number, address, bytes, gpu, fingerprint); }
};

struct SeenGpu {
  std::string uuid;  // 32 hex digits.
  uint64_t bytes = 0;
  bool is_used = false;

  void fields(auto& io) { io(uuid, bytes, is_used); }
};

struct Ballot {
  uint64_t launches = 0;      // Since voting began.
  std::optional<int> status;  // If the stretch ended with the program.
  // Both are sorted by number.
  std::vector<Finding> memory;  // At the stretch's end.
  std::vector<Finding> copies;  // What has reached the host during the stretch, by its source.
  std::vector<SeenGpu> gpus;

  void fields(auto& io) { io(launches, status, memory, copies, gpus); }
};

struct Difference {
  std::string what;  // As in "allocation 2 (4.0 KiB at 0x7f3a00000000) differs".
  std::string gpus;  // On which that was computed, as nvidia-smi names them.
};

// How `ballot` departs from `other`. Nothing if they agree.
std::optional<Difference> compare(const Ballot& ballot, const Ballot& other);

}  // namespace hkc::voting
