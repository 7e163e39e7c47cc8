// What lies behind a Module: where its symbols are, and its functions, decoded on demand.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ptx-inject/parse/ast.h"
#include "softgpu/engine/code.h"
#include "softgpu/engine/symbols.h"

namespace softgpu {

namespace ptx = hkc::ptx;

// Where a kernel keeps the shared variables that it can reach.
struct SharedLayout {
  std::vector<std::pair<u32, u32>> offsets;  // Of each, by its number.
  u32 dynamic_offset = 0;
};

// The scratch space of cooperative groups, which comes first in the shared memory of kernels that use it.
inline constexpr u32 kReservedSharedBytes = 1024;

class Program {
 public:
  using Decoder = Code (*)(Program& program, const ptx::Function& function);

  Program(ptx::Module source, Host& host, Decoder decode);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  // Places the variables. May fail(); the destructor then releases what was placed.
  void load();
  void add_kernel(Kernel kernel, SharedLayout shared);

  const ptx::Module& source() const { return source_; }
  Host& host() const { return host_; }
  bool uses_avx2() const { return uses_avx2_; }
  const std::vector<Kernel>& kernels() const { return kernels_; }
  const std::vector<Variable>& variables() const { return variables_; }
  u64 constant_bank() const { return constant_bank_; }
  u32 constant_bytes() const { return constant_bytes_; }
  u32 shared_variable_count() const { return shared_variable_count_; }
  const SharedLayout& shared_layout(u32 kernel_function) const { return shared_layouts_.at(kernel_function); }

  const ptx::Variable* find_variable(const std::string& name) const;
  // A .global variable's address, a .const one's offset in the bank, a .shared one's number. Fails for a
  // variable that another module defines.
  u64 place_of(const ptx::Variable& variable) const;

  std::optional<u32> find_function(const std::string& name) const;
  u64 address_of_function(u32 function) const;
  std::optional<u32> function_at(u64 address) const;

  // Throws a Fault if the function cannot be decoded.
  const Code& code(u32 function);

 private:
  void index_symbols();
  void place(const ptx::Variable& variable);
  void initialise(const ptx::Variable& variable);
  u64 allocate(u64 size, u64 alignment, Purpose purpose, const std::string& name);
  u64 device_address(const ptx::Variable& variable) const;
  u64 relocated(const ptx::Relocation& relocation) const;

  ptx::Module source_;
  Host& host_;
  Decoder decode_;
  bool uses_avx2_;
  std::unordered_map<std::string, const ptx::Variable*> variables_by_name_;
  std::unordered_map<std::string, u32> functions_by_name_;
  std::unordered_map<const ptx::Variable*, u64> places_;
  std::vector<std::pair<u64, Purpose>> allocations_;
  u64 constant_bank_ = 0;
  u32 constant_bytes_ = 0;
  u32 shared_variable_count_ = 0;
  std::vector<Variable> variables_;
  std::vector<Kernel> kernels_;
  std::unordered_map<u32, SharedLayout> shared_layouts_;
  std::vector<std::unique_ptr<Code>> code_;
};

}  // namespace softgpu
