// The root's side of those of its job's processes that have a checkpoint thread, because they use CUDA or
// hkc.h. Each freezes and suspends its own device when it is asked, and waits to be released. In between, the
// collector saves it like any other member.
#pragma once

#include <vector>

#include "src/checkpoint/participant.h"
#include "src/control/client.h"

namespace hkc::checkpoint {

// A member's answer to Verb::prepare is this, or else its DeviceSummary.
struct MembersRefusal {
  Error error;

  void fields(auto& io) { io(error.what, error.advice); }
};

class PreparedMembers final : public Participant {
 public:
  std::vector<Error> blockers() const override { return {}; }
  // Adds their devices to the draft's manifest.
  void quiesce(Draft& draft) override;
  void detach(Draft& draft) override;
  void attach(Draft& draft) override;
  void resume(Draft& draft) override;

 private:
  struct Asked {
    control::Endpoint endpoint;
    control::Call call;
    bool is_prepared = false;
  };

  void release();

  std::vector<Asked> asked_;
  bool is_released_ = false;
};

}  // namespace hkc::checkpoint
