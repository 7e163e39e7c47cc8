#include "src/host/stopped/identities/notes.h"

#include <fcntl.h>

#include <map>
#include <memory>

#include "src/host/stopped/common/scratch_heap.h"
#include "src/host/stopped/identities/shown.h"

namespace hkc::host::files {
namespace {

struct IdentityNote {
  int fd = -1;  // AT_FDCWD stands for the working directory.
  FileId shown;
};

// A note, and what the restarted process finds in its place.
struct Sighting {
  IdentityNote note;
  struct stat real{};
};

// Collects pairs, and completes them to a permutation.
template <class T>
class Pairing {
 public:
  using Pair = Permutation<T>::Pair;

  // Of two pairs with a side in common, the first counts.
  void offer(const T& real, const T& shown) {
    if (!shown_of_.contains(real) && real_of_.emplace(shown, real).second) shown_of_.emplace(real, shown);
  }

  // Closes each chain into a cycle: if a shows as b, and b as c, then c shows as a. `earlier` fills the gaps
  // first, so that files which were closed since the last restart stay as they were.
  std::vector<Pair> complete(const Permutation<T>& earlier) {
    for (const Pair& pair : earlier.pairs) offer(pair.real, pair.shown);
    std::vector<Pair> pairs;
    for (const auto& [real, shown] : shown_of_) {
      if (real != shown) pairs.push_back({real, shown});
      if (shown_of_.contains(shown)) continue;
      T start = real;
      while (real_of_.contains(start)) start = real_of_.find(start)->second;
      pairs.push_back({shown, start});
    }
    std::ranges::sort(pairs, {}, &Pair::real);
    return pairs;
  }

 private:
  std::map<T, T> shown_of_;
  std::map<T, T> real_of_;
};

ShownIdentities shown_at_present() {
  const ShownIdentities* shown = shown_identities;
  return shown != nullptr ? *shown : ShownIdentities{};
}

struct stat as_shown(struct stat status) {
  shown_at_present().apply_to(status);
  return status;
}

bool examine(int fd, struct stat& status) {
  return sys::call(SYS_newfstatat, fd, "", &status, AT_EMPTY_PATH) == 0;
}

void add_note(sys::MappedVector<char>& notes, int fd) {
  struct stat real{};
  if (!examine(fd, real) || notes.size() + sizeof(IdentityNote) > notes.capacity()) return;
  const IdentityNote note{fd, FileId::of(as_shown(real))};
  notes.append({reinterpret_cast<const char*>(&note), sizeof note});
}

std::vector<Sighting> look_again(std::string_view notes) {
  std::vector<Sighting> sightings;
  while (!notes.empty()) {
    Sighting each;
    notes.remove_prefix(notes.copy(reinterpret_cast<char*>(&each.note), sizeof each.note));
    if (examine(each.note.fd, each.real)) sightings.push_back(each);
  }
  return sightings;
}

bool shows_as_noted(const Sighting& each) { return FileId::of(as_shown(each.real)) == each.note.shown; }

std::vector<Permutation<FileId>::Pair> pair_files(std::span<const Sighting> sightings) {
  Pairing<FileId> files;
  for (const Sighting& each : sightings) files.offer(FileId::of(each.real), each.note.shown);
  return files.complete(shown_at_present().files);
}

// Copies `items` to `room`, and moves that on.
template <class T>
std::span<const T> keep_in(char*& room, std::span<const T> items) {
  T* const kept = reinterpret_cast<T*>(std::exchange(room, room + items.size_bytes()));
  return {kept, std::uninitialized_copy(items.begin(), items.end(), kept)};
}

// Makes a copy that lasts.
bool publish(ShownIdentities shown) {
  const size_t size = sizeof shown + shown.files.pairs.size_bytes();
  const long at = sys::call(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (at < 0) return false;
  char* room = reinterpret_cast<char*>(at);
  shown.files.pairs = keep_in(room, shown.files.pairs);
  shown_identities = new (room) ShownIdentities(shown);
  return true;
}

}  // namespace

void IdentityNotes::take(std::span<const Probe> probes, std::span<const Description> descriptions) {
  add_note(notes_, AT_FDCWD);
  for (size_t index = 0; index < probes.size(); ++index) {
    const KindId kind = descriptions[index].kind;
    if (kind == KindId::regular || kind == KindId::path) add_note(notes_, probes[index].fd);
  }
}

bool IdentityNotes::show_old_identities() const noexcept {
  ScratchHeap heap;
  if (!heap.has_reserve()) return false;
  const ScratchHeap::Scope scope(heap);
  const std::vector<Sighting> sightings = look_again(notes_.bytes());
  if (std::ranges::all_of(sightings, shows_as_noted)) return true;
  const auto files = pair_files(sightings);
  return publish({{files}});
}

}  // namespace hkc::host::files
