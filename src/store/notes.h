// A run's note, "<stem>-<run>.newest" in HKC_DIR, names its newest checkpoint. The note outlasts the nodes
// that hold the images, so a restart can tell a checkpoint that was lost from none at all.
#pragma once

#include <string>
#include <vector>

#include "src/base/error.h"
#include "src/store/publication.h"
#include "src/store/sets.h"

namespace hkc::store {

inline constexpr std::string_view kNoteExtension = ".newest";

struct Note {
  Checkpoint checkpoint;
  std::string name;
  std::vector<std::string> nodes;   // By rank. Empty if it was written to HKC_DIR.
  std::vector<Checkpoint> earlier;  // Those before it that the nodes should still hold, newest first.
  // For a step of a script: the times of all that the nodes may hold, which need the script's images.
  std::vector<uint64_t> held;

  void fields(auto& io) {
    io.fixed(checkpoint, name, nodes, earlier);
    io(held);
  }
};

// Fills in `earlier` from the note that it replaces. Also records which HKC_LOCAL_DIR was used.
Status write_note(const Publication& publication, Note note);

Result<Note> read_note(const std::string& path);

// Those among `names`, which are files in `shared`. Any that can't be read is left out.
std::vector<Note> read_notes(const std::string& shared, const std::vector<std::string>& names);

}  // namespace hkc::store
