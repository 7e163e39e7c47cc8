// The kernels and variables of a loaded module.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "softgpu/engine/dim3.h"
#include "softgpu/engine/host.h"

namespace softgpu {

class Program;

struct Parameter {
  uint32_t offset = 0;
  uint32_t size = 0;
};

struct Kernel {
  std::string name;
  std::vector<Parameter> parameters;
  uint32_t parameter_bytes = 0;
  uint32_t static_shared_bytes = 0;  // With that of the functions it may call.
  uint32_t local_bytes = 0;          // For each thread, without that of the functions it calls.
  uint32_t registers = 0;            // A rough estimate, 16 to 255, within .maxnreg and the launch bounds.
  uint32_t max_threads = 1024;       // From .maxntid or .reqntid.
  std::optional<Dim3> required_block;

  Program* program = nullptr;  // The engine's own.
  uint32_t function = 0;
};

struct Variable {
  std::string name;
  uint64_t address = 0;  // A device address.
  uint64_t size = 0;
  Purpose purpose = Purpose::kGlobalVariable;
};

}  // namespace softgpu
