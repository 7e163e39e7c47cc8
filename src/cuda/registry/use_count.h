#pragma once

#include <memory>

namespace hkc::cuda {

// Counts the threads that are in the middle of something, across their waits. It needs the lock.
class UseCount {
  struct Leave {
    void operator()(UseCount* count) const { --count->users_; }
  };

 public:
  using Use = std::unique_ptr<UseCount, Leave>;

  [[nodiscard]] Use enter() {
    ++users_;
    return Use(this);
  }
  bool any() const { return users_ > 0; }

 private:
  int users_ = 0;
};

}  // namespace hkc::cuda
