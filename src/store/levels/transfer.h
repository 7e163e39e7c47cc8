// Moves files between ranks, as they are or through the code, a block at a time.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "src/store/folders.h"
#include "src/store/levels/erasure.h"
#include "src/store/levels/peers.h"

namespace hkc::store {

// Part of a file. Past `size` it counts as zeros.
struct Piece {
  Place place;
  uint64_t offset = 0;
  uint64_t size = 0;
  Hash hash;  // Of an input: the image's id, or the hash of this piece of parity.
};

// The inputs go to the worker, and the outputs from there to their files.
struct Task {
  uint32_t worker = 0;
  std::vector<Piece> inputs;
  std::vector<Piece> outputs;
  std::optional<Code> code;  // None: the one output is the one input.
};

Task copy_task(const ImageInfo& image, const Place& from, const Place& to);

struct TransferOptions {
  bool any_owner = true;
  // What follows the pieces of a parity file, given their hashes.
  std::function<std::string(const Place&, const std::vector<Hash>&)> trailer;
};

struct Transferred {
  std::vector<Place> written;
  std::vector<FileError> faults;
};

// Every rank calls this with the same tasks, and gets the same result. A rank that can't read or write goes
// through the motions, and files that depend on it are dropped. The others replace any of the same name.
Transferred transfer(Peers& peers, const Folders& folders, const std::vector<Task>& tasks,
                     const TransferOptions& options);

}  // namespace hkc::store
