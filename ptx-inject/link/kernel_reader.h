// A program of which only one kernel is parsed at a time, so that a large file takes little memory.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ptx-inject/link/program.h"

namespace hkc::ptx {

class KernelReader {
 public:
  // fail()s where load_program() would give an error. Several objects are linked, and so are parsed whole.
  explicit KernelReader(std::vector<Source> sources);

  // A kernel has its body only while it is being visited.
  const Module& module() const { return program_.module; }
  const AssemblerOptions& options() const { return program_.options; }

  void for_each_kernel(const std::function<void(const std::string& name)>& visit);

 private:
  std::vector<Source> sources_;
  LinkedProgram program_;
};

}  // namespace hkc::ptx
