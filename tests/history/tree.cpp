#include "tests/history/tree.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <sstream>

#include "src/base/hash.h"
#include "src/base/log.h"

namespace hkc::test {

namespace fs = std::filesystem;

void plant_tree(const std::string& folder) {
  for (const char* name : {"", "a", "a/d", "b", "nest0"}) fs::create_directory(folder + "/" + name);
  for (const std::string name :
       {"input", "f0", "f1", "f2", "f3", "a/f0", "a/f1", "a/d/f0", "b/f1", "nest0/old"}) {
    std::string text;
    for (uint64_t left = hash_bytes(name).low % 600; left > 0; --left)
      text += name + " was here before the job\n";
    write_file(folder + "/" + name, text).value();
  }
  write_file(folder + "/shared.log", "heading\n").value();
}

Tree describe_tree(const std::string& folder) {
  Tree tree;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder))
    tree[entry.path().string().substr(folder.size() + 1)];
  std::map<ino_t, std::string> first_names;
  for (auto& [name, description] : tree) {
    const std::string path = folder + "/" + name;
    struct stat status{};
    lstat(path.c_str(), &status);
    description = fmt::format("mode {:o}, the same as {}", status.st_mode,
                              first_names.emplace(status.st_ino, name).first->second);
    if (S_ISLNK(status.st_mode)) description += ", to " + fs::read_symlink(path).string();
    if (!S_ISREG(status.st_mode)) continue;
    const std::string bytes = read_file(path).value();
    description += fmt::format(", {} bytes: {}", bytes.size(),
                               name == "shared.log" ? printable(bytes) : hash_bytes(bytes).hex());
  }
  return tree;
}

std::string compare_trees(const Tree& expected, const Tree& found) {
  std::string lines;
  for (const auto& [name, description] : expected) {
    const std::string actual = found.contains(name) ? found.at(name) : "missing";
    if (actual != description) lines += fmt::format("{} should be {}; it is {}\n", name, description, actual);
  }
  for (const auto& [name, description] : found) {
    if (!expected.contains(name))
      lines += fmt::format("{} should not be there; it is {}\n", name, description);
  }
  return lines;
}

SecondWriter::SecondWriter(std::string folder)
    : folder_(std::move(folder)), nest_(open_file(folder_ + "/nest0", O_PATH | O_DIRECTORY).value()) {}

std::string SecondWriter::write(std::mt19937_64& random) {
  std::string name = std::array{"shared.log",  "shared.log",  "other",
                                "made0/other", "made1/other", "nest/other"}[random() % 6];
  const std::string path =
      name == "nest/other" ? fmt::format("/proc/self/fd/{}/other", nest_.get()) : folder_ + "/" + name;
  const Result<Fd> file = open_file(path, O_WRONLY | O_CREAT | O_APPEND);
  if (!file) return "nothing";
  const std::string line = fmt::format("other {}\n", random() % 1000);
  write_all(file->get(), line).value();
  (name == "shared.log" ? lines_ : files_[path]) += line;
  return name;
}

std::string SecondWriter::withdraw() {
  std::string faults;
  for (const auto& [path, text] : files_) {
    if (const Result<std::string> found = read_file(path); !found || *found != text)
      faults += fmt::format("the second writer's {} is {}\n", path, found ? "changed" : "gone");
    unlink(path.c_str());
  }
  std::istringstream log(read_file(folder_ + "/shared.log").value());
  std::string own;
  std::string rest;
  for (std::string line; std::getline(log, line);) (line.starts_with("other ") ? own : rest) += line + "\n";
  if (own != lines_) faults += fmt::format("the second writer's lines are\n{}and not\n{}", own, lines_);
  write_file(folder_ + "/shared.log", rest).value();
  return faults;
}

}  // namespace hkc::test
