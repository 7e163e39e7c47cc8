// Which files of a run to delete, at every level.
#pragma once

#include <set>
#include <vector>

#include "src/store/levels/survey.h"

namespace hkc::store {

struct Expiry {
  std::vector<Place> files;  // Of the newest checkpoint first.
  uint64_t kept_bytes = 0;
};

// `current` is safe. It stays, as do all after it, the origin of the run's last restart, and the bases of all
// that stay. An incomplete checkpoint goes only once a newer one is whole in the same storage.

// Also keeps the newest with partner copies, and the newest with parity.
Expiry expired_on_nodes(const Survey& survey, const Checkpoint& current, const Handed& settings);
// What is left of the flushes that were `abandoned` goes too. No flush may be under way.
Expiry expired_in_shared(const Survey& survey, const Checkpoint& current, const Handed& settings,
                         const std::set<Checkpoint>& abandoned);

// Every rank calls this. Returns what could not be deleted, once all ranks are done.
std::vector<Fault> delete_files(Peers& peers, const Folders& folders, const std::vector<Place>& files);

}  // namespace hkc::store
