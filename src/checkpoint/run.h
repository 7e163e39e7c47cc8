// One run of a program, across its restarts: its names, and its images.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "src/base/error.h"
#include "src/image/writer.h"
#include "src/store/publication.h"

namespace hkc::checkpoint {

// All that the next image needs from its folder, read while the app still runs.
struct Plan {
  std::string folder;
  std::string stem;
  uint64_t sequence = 0;
  bool exiting = false;
  std::string run_lock;
  image::Manifest manifest;
  std::vector<Hash> base_chunks;
};

// Why the folder could not be made or written to. Changes nothing.
Status check_folder(const std::string& folder);

class Run {
 public:
  Run();

  // Makes this process a rank of an MPI job, which has rank 0's run and names.
  void join(const std::string& run, const std::string& stem, uint32_t rank, uint32_t ranks);

  // Makes the folder if need be.
  Result<Plan> plan(bool exiting) const;
  // Whether a new image can be used. A delta that has lost its base is deleted.
  Status check(const Plan& plan, const image::Written& written) const;
  // Notes a new image, and returns what is needed to publish it.
  store::Publication record(const Plan& plan, const image::Written& written);
  // Makes the next image a full one.
  void forget_base() { last_.clear(); }
  // In a process restarted from `image`, which was written to `plan`.
  void restarted(const Plan& plan, const std::string& image);

  const image::Manifest& identity() const { return identity_; }
  const std::string& stem() const { return stem_; }

 private:
  void choose_base(Plan& plan) const;

  image::Manifest identity_;
  std::string stem_;
  uint64_t sequence_ = 0;
  std::string origin_;   // The image that this process was restarted from.
  std::string last_;     // The last image that this process wrote.
  unsigned deltas_ = 0;  // Since the last full image.
};

}  // namespace hkc::checkpoint
