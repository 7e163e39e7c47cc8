// Brings one checkpoint's images to the ranks that will restart from them.
#pragma once

#include <string>
#include <vector>

#include "src/store/levels/survey.h"

namespace hkc::store {

// As in recover.h.
struct RebuildOptions {
  bool any_owner = false;
  bool verify = true;
};

struct Rebuilt {
  std::string path;  // This rank's image. Empty if the checkpoint is lost.
  // What was done, unless every image was in place; or what is missing.
  std::vector<std::string> report;
  Ranks lost;
};

// Every rank calls this. Damage that it finds is struck from the survey. fail()s, on every rank, if the
// images exist but can't be stored: that is no reason to go back to an older checkpoint.
Rebuilt rebuild(Peers& peers, const Folders& folders, Survey& survey, const Checkpoint& checkpoint,
                const RebuildOptions& options);

}  // namespace hkc::store
