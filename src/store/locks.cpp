#include "src/store/locks.h"

#include <fcntl.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/base/hash.h"
#include "src/store/folders.h"
#include "src/store/listing.h"
#include "src/store/notes.h"

namespace hkc::store {
namespace {

constexpr size_t kUuidLength = 36;

struct flock byte_of(const std::string& run, short type) {
  return {.l_type = type, .l_start = static_cast<off_t>(hash_bytes(run).low >> 2), .l_len = 1};
}

// False if that can't be told, as on a file system without locks.
bool is_unlocked(const std::string& path) {
  const Result<Fd> file = open_file(path, O_RDONLY | O_NONBLOCK);
  flock whole{.l_type = F_WRLCK};
  return file && fcntl(file->get(), F_OFD_GETLK, &whole) == 0 && whole.l_type == F_UNLCK;
}

}  // namespace

std::string run_lock_path(const std::string& folder, const std::string& run, std::optional<uint32_t> rank) {
  return fmt::format("{}/.{}.alive", folder, ImageName{run, rank}.stem_and_rank());
}

std::string run_of_lock(const std::string& name) {
  return name.starts_with('.') && name.ends_with(".alive") ? name.substr(1, kUuidLength) : "";
}

std::string flush_lock_path(const std::string& node_folder, const std::string& run) {
  return fmt::format("{}/.{}.flush", node_folder, run);
}

Fd mark_run_present(const std::string& folder, const std::string& run) {
  Result<Fd> file = open_file(folder, O_RDONLY | O_DIRECTORY);
  struct flock byte = byte_of(run, F_RDLCK);
  return file && fcntl(file->get(), F_OFD_SETLK, &byte) == 0 ? std::move(*file) : Fd();
}

void unmark_run(int mark) {
  struct flock all{.l_type = F_UNLCK};
  fcntl(mark, F_OFD_SETLK, &all);
}

bool is_run_present(const std::string& folder, const std::string& run) {
  const Result<Fd> file = open_file(folder, O_RDONLY | O_DIRECTORY);
  struct flock byte = byte_of(run, F_WRLCK);
  return file && fcntl(file->get(), F_OFD_GETLK, &byte) == 0 && byte.l_type != F_UNLCK;
}

std::set<std::string> remove_stale_locks(const std::string& folder) {
  const std::vector<std::string> names = names_in(folder);
  std::set<std::string> dead_runs;
  for (const std::string& name : names) {
    const std::string run = name.substr(1, kUuidLength);
    const std::string lock = run_lock_path(folder, run);
    if (run.size() == kUuidLength && name_of(lock) == name && is_unlocked(lock)) dead_runs.insert(run);
  }
  if (dead_runs.empty()) return {};
  const Result<std::vector<ListedImage>> images = list_folder(folder);
  if (!images) return {};
  for (const ListedImage& image : *images) {
    // One that can't be opened may be of any run.
    if (image.damage) return {};
    dead_runs.erase(image.manifest.run);
  }
  for (const Note& note : read_notes(folder, names)) dead_runs.erase(note.checkpoint.run);
  std::erase_if(dead_runs, [&](const std::string& run) { return !is_unlocked(run_lock_path(folder, run)); });
  for (const std::string& run : dead_runs) unlink(run_lock_path(folder, run).c_str());
  return dead_runs;
}

}  // namespace hkc::store
