// The folder in which the random changes are made, and a second writer that shares it.
#pragma once

#include <map>
#include <random>
#include <string>

#include "src/base/file.h"

namespace hkc::test {

// Makes `folder`, with the files that are there before the job starts.
void plant_tree(const std::string& folder);

// By path: the type, mode and contents of each entry, and the first of its other names.
using Tree = std::map<std::string, std::string>;
Tree describe_tree(const std::string& folder);

// One line for each entry that differs.
std::string compare_trees(const Tree& expected, const Tree& found);

class SecondWriter {
 public:
  explicit SecondWriter(std::string folder);

  // Appends to the job's log, or to a file of its own, which may be in a folder that the job makes or
  // renames. Returns what it did.
  std::string write(std::mt19937_64& random);
  // Takes all that it wrote out of the tree again. Returns one line for each thing that is not as it left it.
  std::string withdraw();

 private:
  const std::string folder_;
  const Fd nest_;                             // The job renames this folder.
  std::map<std::string, std::string> files_;  // By path, what each must hold.
  std::string lines_;
};

}  // namespace hkc::test
