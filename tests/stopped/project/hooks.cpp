#include "src/host/stopped/hooks.h"

class Hooks final : public hkc::host::StoppedHooks {
 public:
  Hooks();
  bool meet_group() noexcept override { return true; }
  void image_flushed() noexcept override {}
};

Hooks::Hooks() = default;
