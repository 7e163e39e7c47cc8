// Which checkpoints of one run each level holds whole, and the copying between nodes that adds one.
#pragma once

#include <vector>

#include "src/store/levels/survey.h"

namespace hkc::store {

// Whether every rank's image, with its bases, is at `level`. Any node-local copy counts as local.
bool is_whole_at(const Survey& survey, const Checkpoint& checkpoint, Level level);

// The newest checkpoint of `run` that is, or null.
const Checkpoint* newest_at(const Survey& survey, const std::string& run, Level level);

// Every rank calls these. They bring the checkpoint and its bases to their level, and return what went wrong.
std::vector<FileError> copy_to_partners(Peers& peers, const Folders& folders, const Survey& survey,
                                        const Checkpoint& checkpoint);
// A rank that is alone in its group gets a partner copy instead.
std::vector<FileError> encode_parity(Peers& peers, const Folders& folders, const Survey& survey,
                                     const Checkpoint& checkpoint, const std::vector<Ranks>& groups,
                                     unsigned parities);

}  // namespace hkc::store
