#include "src/cuda/backends/backends.h"

#include <pthread.h>

#include <atomic>
#include <memory>

#include "src/base/settings/settings.h"
#include "src/cuda/backends/direct_backend.h"

namespace hkc::cuda {
namespace {

struct Backends {
  DriverBackend driver;
  DirectBackend direct{driver};
  std::atomic<bool> direct_was_chosen{false};
};

// They are never destroyed, since hooks run during exit. A forked child has none of the driver's state, so it
// starts with empty ones.
Backends& backends() {
  static auto* const all = new Backends;
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { std::construct_at(all); });
  return *all;
}

}  // namespace

MemoryBackend& memory_backend() {
  Backends& all = backends();
  if (!all.direct_was_chosen && settings().data_path == DataPath::direct) all.direct_was_chosen = true;
  if (all.direct_was_chosen) return all.direct;
  return all.driver;
}

}  // namespace hkc::cuda
