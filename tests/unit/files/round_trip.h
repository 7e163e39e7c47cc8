// The test's own process plays the app, then hkc-restart, then the restarted app.
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "src/host/file_blockers.h"
#include "src/host/restart/restorer.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/file_snapshot.h"
#include "tests/support/paths.h"

namespace hkc::host::files {

class RoundTrip : public testing::Test {
 protected:
  // A test starts in an empty folder, with only the standard streams open.
  void SetUp() override;
  void TearDown() override;

  // Takes in every shared mapping that map() made.
  void checkpoint();
  // Closes all but the standard streams, and unmaps what map() made.
  void die();
  // Puts mappings back at their addresses. Fails by fail().
  void restart();
  void round_trip();

  // Why a checkpoint is refused, checking that blockers() says the same.
  std::string refusal();
  // Why a restart is refused, or "" if it isn't.
  std::string objection();

  char* map(int fd, size_t length, bool writable, off_t offset = 0);
  // Lists a mapping that libc made.
  void adopt_mapping(void* address);
  std::string image_folder() const { return dir_ / "images"; }

  test::TempDir dir_;
  Sockets sockets_ = Sockets::refuse;
  uint64_t carry_limit_ = 0;
  EpochRequest epoch_;  // Its id rises with each checkpoint.
  RestoreOptions options_;
  std::string records_;
  std::function<void()> meanwhile_;  // What the app does between the stall and the writer's work.
  bool expect_blocker_ = true;

 private:
  bool capture();

  std::unique_ptr<Snapshot> snapshot_;
  std::vector<SharedMapping> mappings_;
  std::array<int, 4> saved_{};  // The test runner's streams and working directory.
};

// Another process, which runs `body`, and then keeps what it opened until this object ends.
class Bystander {
 public:
  explicit Bystander(const std::function<void()>& body);
  Bystander(const Bystander&) = delete;
  Bystander& operator=(const Bystander&) = delete;
  ~Bystander();

 private:
  pid_t pid_;
};

bool true_in_another_process(const std::function<bool()>& body);

int open_new(const std::string& path, std::string_view contents, int flags);
void put(int fd, std::string_view bytes);
// One read().
std::string take(int fd, size_t most = 1 << 20);
std::string contents_of(const std::string& path);
testing::AssertionResult says(const std::string& message, std::string_view part);

}  // namespace hkc::host::files
