// What an image says about itself. See src/base/codec.h before adding a field to a record.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/base/error.h"
#include "src/base/hash.h"
#include "src/image/device_summary.h"

namespace hkc::image {

// The image that a delta takes its unchanged chunks from. It lies in the same folder.
struct Base {
  std::string name;
  Hash id;

  void fields(auto& io) { io.fixed(name, id); }
};

// What the job's first process must lead after a restart. Otherwise it is in the group of hkc-restart.
enum class Leadership : uint8_t { none, group, session };
constexpr Leadership last_value(Leadership) { return Leadership::session; }

// Known before the first byte is written.
struct Manifest {
  std::string run;  // The run's UUID, kept across restarts.
  std::string job;
  uint32_t rank = 0;
  uint32_t ranks = 0;  // The images of its set; 0 if this image stands alone.
  std::string program;
  std::vector<std::string> arguments;
  int32_t pid = 0;
  std::string host;
  std::string version;      // Of the hkc that wrote the image.
  uint64_t created_ns = 0;  // Since the Unix epoch.
  uint32_t generation = 0;  // Restarts before this image.
  std::optional<Base> base;
  DeviceSummary device;
  // Where the job was started, and HKC_DIR, without symbolic links. They tell whether the job has moved.
  std::string start_folder;
  std::string image_folder;
  bool translates_ids = false;  // Whether its libhkc can show the old ids where there are no namespaces.
  Leadership leadership = Leadership::none;
  std::string invocation;  // The command that started the job (src/jobs/invocation.h), if `hkc run` did.
  std::string stem;        // Of the name that hkc gave the image. A file of another name is the user's copy.
  // Of a script under `hkc run --resume`: a jobs::steps::Record, and the runs of the tasks in it. Their
  // images of this checkpoint have the same `created_ns`.
  std::string steps;
  std::vector<std::string> step_runs;

  bool in_set() const { return ranks != 0; }
  void fields(auto& io) {
    io.fixed(run, job, rank, ranks, program, arguments, pid, host, version, created_ns, generation, base,
             device);
    io(start_folder, image_folder, translates_ids, leadership, invocation, stem, steps, step_runs);
  }
};

// In microseconds, each from the request.
struct Timing {
  uint64_t freeze_us = 0;   // Until the device was at rest.
  uint64_t stall_us = 0;    // Until the app ran again.
  uint64_t written_us = 0;  // Until all data had been handed to the file system.
};

struct Totals {
  uint64_t raw = 0;        // Bytes that the sections hold.
  uint64_t zero = 0;       // Of those, bytes in pages of zeros, which take no room.
  uint64_t inherited = 0;  // Of those, bytes that a delta leaves to its base.
  uint64_t stored = 0;     // Bytes of the file.
};

std::string encode_manifest(const Manifest& manifest);
Result<Manifest> decode_manifest(std::string_view bytes);

}  // namespace hkc::image
