#include "src/store/folders.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>

#include "src/base/directory.h"
#include "src/base/file.h"
#include "src/base/size_limit.h"
#include "src/image/stopped/pending_file.h"
#include "src/store/names.h"

namespace hkc::store {
namespace {

constexpr SizeLimit kPointerLimit{64 << 10, "a file that names a folder"};
// In HKC_DIR: the key, a line end, and the HKC_LOCAL_DIR that was last used.
constexpr const char* kKeyFile = "local-storage";
constexpr size_t kKeyDigits = 16;
// In a node-local folder: the path of HKC_DIR.
constexpr const char* kHomeFile = ".hkc-dir";

struct Key {
  std::string digits;
  std::string local_dir;
};

std::string random_digits() {
  uint64_t number = 0;
  if (getrandom(&number, sizeof(number), 0) < 0) fail(os_error("can't get random bytes"));
  return fmt::format("{:016x}", number);
}

Result<Key> read_key(const std::string& shared) {
  const std::string path = shared + "/" + kKeyFile;
  const Result<std::string> text = read_within(path, kPointerLimit);
  if (!text) return text.error();
  if (text->find_first_not_of("0123456789abcdef") != kKeyDigits ||
      !text->substr(kKeyDigits).starts_with("\n/"))
    return error("{} is not hkc's, or is damaged", path).advise("remove it");
  return Key{text->substr(0, kKeyDigits), text->substr(kKeyDigits + 1)};
}

// All ranks race to make it, and one wins.
void make_key(const std::string& shared, const std::string& local_dir) {
  const Result<Key> key = read_key(shared);
  if (key) return;
  if (key.error().os_error != ENOENT) fail(key.error());
  image::PendingFile file;
  file.open(shared).value();
  write_all(file.fd(), random_digits() + "\n" + local_dir).value();
  fsync(file.fd());
  if (const int failure = file.publish(kKeyFile); failure != 0 && failure != EEXIST)
    fail(with_os_error(fmt::format("can't write {}/{}", shared, kKeyFile), failure));
}

void make_for(std::string_view setting, const std::string& folder) {
  if (const Status made = make_folder(folder); !made)
    fail(made.error().advise(
        fmt::format("make that folder writable, or start the program with another {}", setting)));
}

}  // namespace

std::string new_uuid() {
  const std::string key = random_digits() + random_digits();
  return fmt::format("{}-{}-4{}-8{}-{}", key.substr(0, 8), key.substr(8, 4), key.substr(13, 3),
                     key.substr(17, 3), key.substr(20));
}

void replace_file(const std::string& path, std::string_view bytes) {
  const std::string draft = fmt::format("{}/.{}.draft", folder_of(path), random_digits());
  const Fd file = open_file(draft, O_WRONLY | O_CREAT | O_EXCL).value();
  if (write_all(file.get(), bytes) && fsync(file.get()) == 0 && rename(draft.c_str(), path.c_str()) == 0)
    return;
  const Error why = os_error("can't write {}", path);
  unlink(draft.c_str());
  fail(why);
}

std::vector<std::string> names_in(const std::string& folder) {
  Result<std::vector<std::string>> names = list_directory(folder);
  return names ? std::move(*names) : std::vector<std::string>();
}

std::string node_name(const Settings& settings) {
  if (!settings.node.empty()) return settings.node;
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  std::ranges::replace(name, '/', '_');
  return name.data();
}

Folders Folders::find(const std::string& shared, const std::string& local_dir, const std::string& node) {
  const Result<Key> key = read_key(shared);
  if (!key) return {shared, node};
  return {shared, node,
          fmt::format("{}/hkc-{}-{}", local_dir.empty() ? key->local_dir : local_dir, node, key->digits)};
}

std::string Folders::of(Level level) const {
  if (level == Level::shared) return shared;
  return level == Level::local ? local : local + (level == Level::partner ? "/partner" : "/parity");
}

bool Folders::has_local() const {
  struct stat status{};
  return lstat(local.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::string Folders::make(Level level) const {
  if (level == Level::shared) return make_for("HKC_DIR", shared), shared;
  if (local.empty())
    fail(read_key(shared) ? error("{} changed meanwhile", shared) : read_key(shared).error());
  make_for("HKC_LOCAL_DIR", folder_of(local));
  if (mkdir(local.c_str(), 0700) == 0) {
    fsync(open_file(folder_of(local), O_RDONLY | O_DIRECTORY)->get());
  } else if (errno != EEXIST) {
    fail(os_error("can't make {}", local).advise("set HKC_LOCAL_DIR to a folder that you can write to"));
  }
  if (!has_local())
    fail(error("{} is not this user's alone", local).advise("remove it, or set another HKC_LOCAL_DIR"));
  const std::string home = local + "/" + kHomeFile;
  if (const Result<std::string> old = read_within(home, kPointerLimit); !old || *old != shared)
    replace_file(home, shared);
  make_for("HKC_LOCAL_DIR", of(level));
  return of(level);
}

std::string make_node_folder(const Settings& settings) {
  make_key(settings.dir, settings.local_dir);
  return Folders::find(settings.dir, settings.local_dir, node_name(settings)).make(Level::local);
}

void remember_local_dir(const std::string& shared, const std::string& local_dir) {
  if (const Result<Key> key = read_key(shared); key && key->local_dir != local_dir)
    replace_file(shared + "/" + kKeyFile, key->digits + "\n" + local_dir);
}

std::string home_folder(const std::string& image) {
  const std::string folder = folder_of(image);
  const Result<std::string> home = read_within(folder + "/" + kHomeFile, kPointerLimit);
  return home && home->starts_with('/') ? *home : folder;
}

}  // namespace hkc::store
