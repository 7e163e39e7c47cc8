#include "src/checkpoint/leftovers.h"

#include <unistd.h>

#include <algorithm>

#include "src/base/directory.h"
#include "src/host/files/liveness.h"
#include "src/store/folders.h"
#include "src/store/listing.h"

namespace hkc::checkpoint {
namespace {

template <class Matches>
std::vector<std::string> paths_in(const std::string& folder, Matches matches) {
  std::vector<std::string> paths;
  const Result<std::vector<std::string>> names = list_directory(folder);
  if (!names) return paths;
  for (const std::string& name : *names) {
    if (matches(name)) paths.push_back(folder + "/" + name);
  }
  return paths;
}

}  // namespace

std::string run_lock_path(const std::string& folder, const std::string& run) {
  return fmt::format("{}/.{}.alive", folder, run);
}

void remove_stale_locks(const std::string& folder) {
  using host::files::Liveness;
  constexpr size_t kUuidLength = 36;
  const size_t length = run_lock_path("", "").size() - 1 + kUuidLength;
  std::vector<std::string> locks = paths_in(folder, [&](const std::string& name) {
    return name.size() == length && name.starts_with('.') && name.ends_with(".alive");
  });
  const auto is_held = [](const std::string& lock) {
    return host::files::claim_run({&lock, 1}, false).run != Liveness::dead;
  };
  std::erase_if(locks, is_held);
  if (locks.empty()) return;
  const Result<std::vector<store::Listed>> images = store::list_folder(folder);
  if (!images) return;
  for (const store::Listed& each : *images) {
    // It may be another user's, and of any run.
    if (each.damage) return;
    std::erase(locks, run_lock_path(folder, each.manifest.run));
  }
  for (const store::Note& note : store::read_notes(folder, store::names_in(folder)))
    std::erase(locks, run_lock_path(folder, note.checkpoint.run));
  for (const std::string& lock : locks) {
    if (!is_held(lock)) unlink(lock.c_str());
  }
}

void remove_tails(const std::string& folder, const std::string& image_name) {
  const auto is_tail = [&](const std::string& name) { return name.starts_with(image_name + ".tail-"); };
  for (const std::string& tail : paths_in(folder, is_tail)) unlink(tail.c_str());
}

}  // namespace hkc::checkpoint
