// What a checkpoint does of its own while the program's threads are stopped. Any of them may hold malloc's
// lock, so the build checks that nothing here can allocate or throw.
//
// In every checkpoint, the group's members meet while they record their files. On a request to exit, the
// threads never run again, so that the program can't get past its last image. The rest of the checkpoint then
// happens here too: the image is committed, the group votes, hkc-publish is run in a fresh process, the
// clients are answered, and the process exits. If the image or the vote fails, these steps just return, and
// the sequence goes on as for any other checkpoint, which reports the failure.
#pragma once

#include <span>
#include <string>

#include "src/checkpoint/participant.h"
#include "src/control/protocol.h"
#include "src/host/stopped/descriptors/own_fd.h"
#include "src/host/stopped/hooks.h"

namespace hkc::checkpoint {

// Those who wait for the checkpoint's outcome on the control channel.
struct Audience {
  const host::files::OwnFd& socket;
  std::span<const control::Address> clients;
};

// All that an exit needs, made while threads still run.
struct PreparedExit {
  int64_t requested_ns = 0;  // By the kernel's monotonic clock.
  std::string publication;   // For Group::hand_over().
  std::string publisher;     // The path of hkc-publish.
  std::string announcement;  // Its first argument.
  std::string warning;       // For stderr, if it fails.
  Audience audience;
};

class StoppedSteps final : public host::StoppedHooks {
 public:
  // `exit` is null unless the process is to exit.
  StoppedSteps(Draft& draft, const PreparedExit* exit);

  bool meet_group() noexcept override;
  void image_flushed(host::FlushedImage& flushed) noexcept override;

  bool tried_to_commit() const { return tried_to_commit_; }

 private:
  bool commit(host::FlushedImage& flushed) noexcept;
  bool run_publisher(const char* image, const group::Figures& figures) const noexcept;
  void answer_clients(std::string_view image) const noexcept;

  Draft& draft_;
  const PreparedExit* const exit_;
  bool tried_to_commit_ = false;
};

}  // namespace hkc::checkpoint
