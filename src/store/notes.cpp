#include "src/store/notes.h"

#include <algorithm>

#include "src/base/codec.h"
#include "src/base/file.h"
#include "src/base/size_limit.h"
#include "src/store/folders.h"

namespace hkc::store {
namespace {

std::string note_name(const Note& note) {
  const size_t stem_size = note.name.rfind(note.checkpoint.is_set() ? "-r*-" : "-");
  return fmt::format("{}-{}{}", note.name.substr(0, stem_size), note.checkpoint.run.substr(0, 8),
                     kNoteExtension);
}

}  // namespace

Status write_note(const Publication& publication, Note note) {
  return attempt([&] {
    constexpr size_t kMostEarlier = 16;
    for (const Note& old : read_notes(publication.dir, {note_name(note)})) {
      note.earlier = old.earlier;
      if (!old.nodes.empty()) note.earlier.insert(note.earlier.begin(), old.checkpoint);
    }
    const size_t kept = publication.local_keep == 0 ? kMostEarlier : publication.local_keep - 1;
    note.earlier.resize(std::min({note.earlier.size(), kept, kMostEarlier}));
    if (!note.nodes.empty()) remember_local_dir(publication.dir, publication.local_dir);
    replace_file(publication.dir + "/" + note_name(note), encode_fixed(note));
  });
}

Result<Note> read_note(const std::string& path) {
  return attempt([&] {
    return decode_fixed<Note>(read_within(path, {16 << 20, "a note on a checkpoint"}).value(), path);
  });
}

std::vector<Note> read_notes(const std::string& shared, const std::vector<std::string>& names) {
  std::vector<Note> notes;
  for (const std::string& name : names) {
    if (!name.ends_with(kNoteExtension)) continue;
    const Result<Note> note = read_note(shared + "/" + name);
    if (note && note_name(*note) == name) notes.push_back(*note);
  }
  return notes;
}

}  // namespace hkc::store
