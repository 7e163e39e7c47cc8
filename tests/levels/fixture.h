#pragma once

#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "src/base/file.h"
#include "tests/levels/rig/cluster.h"
#include "tests/support/paths.h"

namespace hkc::store {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

inline constexpr const char* kEightOnFour = "aabbccdd";

// Flips a bit; a negative offset counts from the end.
inline void spoil(const std::string& path, int64_t offset) {
  std::string bytes = read_file(path).value();
  bytes.at(offset < 0 ? bytes.size() + offset : offset) ^= 4;
  write_file(path, bytes).value();
}

inline void arm_fault(const std::string& fault) {
  replace_settings(apply_settings(settings(), {"HKC_FAULT=" + fault}).value());
}

class LevelsTest : public testing::Test {
 protected:
  ~LevelsTest() override {
    job_.reset();
    arm_fault("none");
  }

  Cluster& start(const Placement& placement, const Assignments& assignments) {
    job_.reset();
    fs::remove_all(root_);
    return job_.emplace(root_, placement, assignments);
  }

  // What `work` logs.
  static std::string heard(const std::function<void()>& work) {
    const test::TempDir folder(test::TempDir::Place::memory);
    const Fd before(dup(STDERR_FILENO));
    dup2(open_file(folder / "log", O_WRONLY | O_CREAT | O_APPEND)->get(), STDERR_FILENO);
    const Status done = attempt(work);
    dup2(before.get(), STDERR_FILENO);
    done.value();
    return read_file(folder / "log").value();
  }

  // The sequence number, 0 for none, or -1 for an error. What was said goes to `said_`.
  int restart(const Placement& placement, const RecoveryOptions& wanted = {},
              const std::string& target = "") {
    Result<uint64_t> outcome = Error{};
    said_ = heard([&] { outcome = job_->restart(placement, wanted, target); });
    if (!outcome) said_ += outcome.error().message();
    return outcome ? static_cast<int>(*outcome) : -1;
  }

  void save_disks() const {
    fs::remove_all(folder_ / "saved");
    fs::copy(root_, folder_ / "saved", fs::copy_options::recursive);
  }
  void restore_disks() const {
    fs::remove_all(root_);
    fs::copy(folder_ / "saved", root_, fs::copy_options::recursive);
  }

  test::TempDir folder_{test::TempDir::Place::memory};
  const std::string root_ = folder_ / "cluster";
  std::optional<Cluster> job_;
  std::string said_;
};

}  // namespace hkc::store
