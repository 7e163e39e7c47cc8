#include "softgpu/engine/program.h"

#include <algorithm>

#include "src/base/error.h"

namespace softgpu {
namespace {

constexpr u64 kMaxConstantBytes = 64 << 10;
constexpr u64 kBankAlignment = 256;
// No allocation lies this low, so a function's address is never that of data.
constexpr u64 kFirstFunctionAddress = 0x1000;
constexpr u64 kFunctionSpacing = 16;

bool in_device_memory(const ptx::Variable& variable) {
  return (variable.space == ptx::Space::global || variable.space == ptx::Space::constant) &&
         variable.linkage != ptx::Linkage::external && !ptx::is_opaque(variable.type);
}

Purpose purpose_of(const ptx::Variable& variable) {
  if (variable.space == ptx::Space::constant) return Purpose::kConstantBank;
  return variable.managed() ? Purpose::kManagedVariable : Purpose::kGlobalVariable;
}

template <class Visit>
void for_variables(const ptx::Module& module, Visit&& visit) {
  for (const ptx::Variable& variable : module.variables) visit(variable);
  for (const ptx::Function& function : module.functions) {
    for (const ptx::Variable& variable : function.variables) visit(variable);
  }
}

}  // namespace

Program::Program(ptx::Module source, Host& host, Decoder decode)
    : source_(std::move(source)),
      host_(host),
      decode_(decode),
      uses_avx2_(host.allows_avx2() && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")),
      code_(source_.functions.size()) {}

Program::~Program() {
  for (const auto& [address, purpose] : allocations_) host_.release(address, purpose);
}

void Program::load() {
  if (source_.address_size != 64) hkc::fail(hkc::error("only PTX with .address_size 64 is supported"));
  index_symbols();
  for_variables(source_, [&](const ptx::Variable& variable) { place(variable); });
  if (constant_bytes_ > 0) {
    constant_bank_ =
        allocate(constant_bytes_, kBankAlignment, Purpose::kConstantBank, "the .const variables");
  }
  for_variables(source_, [&](const ptx::Variable& variable) {
    if (in_device_memory(variable)) initialise(variable);
  });
  for (const ptx::Variable& variable : source_.variables) {
    if (!in_device_memory(variable)) continue;
    variables_.push_back({variable.name, device_address(variable), variable.size(), purpose_of(variable)});
  }
}

void Program::add_kernel(Kernel kernel, SharedLayout shared) {
  kernel.program = this;
  shared_layouts_[kernel.function] = std::move(shared);
  kernels_.push_back(std::move(kernel));
}

void Program::index_symbols() {
  for (const ptx::Variable& variable : source_.variables) variables_by_name_[variable.name] = &variable;
  for (u32 i = 0; i < source_.functions.size(); ++i) functions_by_name_[source_.functions[i].name] = i;
  for (const ptx::Alias& alias : source_.aliases) {
    if (const auto target = find_function(alias.target)) functions_by_name_[alias.name] = *target;
  }
}

void Program::place(const ptx::Variable& variable) {
  if (variable.space == ptx::Space::shared) places_[&variable] = shared_variable_count_++;
  if (!in_device_memory(variable)) return;
  if (variable.space == ptx::Space::global) {
    places_[&variable] = allocate(variable.size(), variable.alignment(), purpose_of(variable), variable.name);
    return;
  }
  const u64 offset = align_up(constant_bytes_, variable.alignment());
  if (variable.size() > kMaxConstantBytes || offset + variable.size() > kMaxConstantBytes) {
    hkc::fail(
        hkc::error("line {}: {} does not fit in 64 KiB of constant memory", variable.line, variable.name));
  }
  places_[&variable] = offset;
  constant_bytes_ = offset + variable.size();
}

u64 Program::allocate(u64 size, u64 alignment, Purpose purpose, const std::string& name) {
  const u64 address = host_.allocate(std::max<u64>(size, 1), alignment, purpose);
  if (address == 0) hkc::fail(hkc::error("no device memory for {} ({} bytes)", name, size));
  allocations_.emplace_back(address, purpose);
  return address;
}

void Program::initialise(const ptx::Variable& variable) {
  if (variable.size() == 0) return;
  const u64 address = device_address(variable);
  const std::optional<Region> region = host_.find(address);
  if (!region) hkc::fail(hkc::error("the memory of {} is not mapped", variable.name));
  std::byte* bytes = region->bytes + (address - region->base);
  std::memset(bytes, 0, variable.size());
  std::memcpy(bytes, variable.bytes.data(), std::min<u64>(variable.bytes.size(), variable.size()));
  for (const ptx::Relocation& relocation : variable.relocations) {
    const u64 value = relocated(relocation);
    std::memcpy(bytes + relocation.offset, &value, std::min<u32>(ptx::size_of(variable.type), sizeof(value)));
  }
}

u64 Program::device_address(const ptx::Variable& variable) const {
  return place_of(variable) + (variable.space == ptx::Space::constant ? constant_bank_ : 0);
}

u64 Program::relocated(const ptx::Relocation& relocation) const {
  u64 address = 0;
  if (const auto function = find_function(relocation.symbol)) {
    address = address_of_function(*function);
  } else if (const ptx::Variable* target = find_variable(relocation.symbol);
             target && in_device_memory(*target)) {
    address = relocation.generic ? device_address(*target) : place_of(*target);
  } else {
    hkc::fail(hkc::error("an initialiser needs the address of {}, which has none here", relocation.symbol));
  }
  address += relocation.addend;
  return relocation.byte < 0 ? address : address >> (8 * relocation.byte) & 0xff;
}

const ptx::Variable* Program::find_variable(const std::string& name) const {
  const auto found = variables_by_name_.find(name);
  return found == variables_by_name_.end() ? nullptr : found->second;
}

u64 Program::place_of(const ptx::Variable& variable) const {
  const auto found = places_.find(&variable);
  if (found == places_.end()) hkc::fail(hkc::error("{} has no storage in this module", variable.name));
  return found->second;
}

std::optional<u32> Program::find_function(const std::string& name) const {
  const auto found = functions_by_name_.find(name);
  return found == functions_by_name_.end() ? std::nullopt : std::optional(found->second);
}

u64 Program::address_of_function(u32 function) const {
  return kFirstFunctionAddress + function * kFunctionSpacing;
}

std::optional<u32> Program::function_at(u64 address) const {
  const u64 function = (address - kFirstFunctionAddress) / kFunctionSpacing;
  if (address % kFunctionSpacing != 0 || function >= source_.functions.size()) return std::nullopt;
  return function;
}

const Code& Program::code(u32 function) {
  if (!code_[function]) code_[function] = std::make_unique<Code>(decode_(*this, source_.functions[function]));
  return *code_[function];
}

}  // namespace softgpu
