#include "softgpu/driver/core/controls.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>

#include "src/base/file.h"
#include "src/base/hash.h"

namespace softgpu::driver {
namespace {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    parts.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

uint64_t number(std::string_view text, uint64_t least = 0, uint64_t most = UINT64_MAX) {
  uint64_t value = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), value);
  if (problem != std::errc() || end != text.end()) hkc::fail(hkc::error("'{}' is not a whole number", text));
  if (value < least || value > most) hkc::fail(hkc::error("{} is not between {} and {}", value, least, most));
  return value;
}

uint64_t byte_count(std::string_view text) {
  const size_t unit = std::string_view("KMGT").find(text.back());
  if (unit == std::string_view::npos) return number(text);
  const size_t shift = 10 * (unit + 1);
  return number(text.substr(0, text.size() - 1), 0, UINT64_MAX >> shift) << shift;
}

bool flag(std::string_view text) { return number(text, 0, 1) != 0; }

double bandwidth(std::string_view text) {
  double gigabytes = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), gigabytes);
  if (problem != std::errc() || end != text.end() || !(gigabytes >= 1e-6)) {
    hkc::fail(hkc::error("'{}' is not a positive number", text));
  }
  return gigabytes * 1e9;
}

// The environment, with a file's NAME=VALUE lines on top.
class Variables {
 public:
  void override_from(const std::string& path) {
    const std::string text = hkc::read_file(path).value();
    for (const std::string_view line : split(text, '\n')) {
      if (line.empty() || line.starts_with('#')) continue;
      const size_t equals = line.find('=');
      if (equals == std::string_view::npos) hkc::fail(hkc::error("{}: '{}' is not NAME=VALUE", path, line));
      overrides_[std::string(line.substr(0, equals))] = line.substr(equals + 1);
    }
  }

  // Passes on the value of `name`, unless it is unset or empty.
  void read(const char* name, const std::function<void(std::string_view)>& take) {
    const auto overridden = overrides_.extract(name);
    const char* value = overridden ? overridden.mapped().c_str() : std::getenv(name);
    if (value == nullptr || *value == '\0') return;
    const hkc::Status taken = hkc::attempt([&] { take(value); });
    if (!taken) hkc::fail(taken.error().within(name));
  }

  void check_all_read() const {
    if (overrides_.empty()) return;
    hkc::fail(hkc::error("SOFTGPU_MACHINE: {} is not a setting of the machine", overrides_.begin()->first));
  }

 private:
  std::map<std::string, std::string> overrides_;
};

void read_resident(Controls& into, std::string_view text) {
  const size_t dash = text.find('-');
  into.fewest_resident = number(text.substr(0, dash), 1, 1024);
  into.most_resident = dash == std::string_view::npos
                           ? into.fewest_resident
                           : number(text.substr(dash + 1), into.fewest_resident, 1024);
}

void read_failing_calls(Controls& into, std::string_view text) {
  for (const std::string_view item : split(text, ',')) {
    const size_t colon = item.find(':');
    into.failing_calls.push_back({std::string(item.substr(0, colon)),
                                  colon == std::string_view::npos ? 0 : number(item.substr(colon + 1), 1)});
  }
}

void read_checkpoint_style(CheckpointStyle& into, std::string_view text) {
  using Style = CheckpointStyle;
  const std::map<std::string_view, std::function<void()>> words{
      {"noreplace", [&] { into.placement = Style::Placement::kNoReplace; }},
      {"hint", [&] { into.placement = Style::Placement::kHint; }},
      {"mremap", [&] { into.placement = Style::Placement::kMove; }},
      {"syscall", [&] { into.calls = Style::Calls::kSyscall; }},
      {"raw", [&] { into.calls = Style::Calls::kRaw; }},
      {"loses-memory", [&] { into.loss = Style::Loss::kMemory; }},
      {"loses-mappings", [&] { into.loss = Style::Loss::kMappings; }},
      {"placeholders", [&] { into.placeholders = true; }},
      {"slowly", [&] { into.slowly = true; }},
      {"same-thread", [&] { into.on_callers_thread = true; }}};
  for (const std::string_view word : split(text, ',')) {
    if (!words.contains(word)) hkc::fail(hkc::error("'{}' is not a way to checkpoint", word));
    words.at(word)();
  }
}

void read_holds(Controls& into, std::string_view text) {
  for (const std::string_view item : split(text, ',')) {
    if (!into.hold_at) {
      into.hold_at = number(item);
    } else if (item.starts_with('+')) {
      into.later_holds.push_back(number(item.substr(1)));
    } else {
      hkc::fail(hkc::error("'{}' is not of the form N[,+M...]", text));
    }
  }
}

Flip read_flip(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, ':');
  if (parts.size() != 4 || (parts[0] != "memory" && parts[0] != "register"))
    hkc::fail(hkc::error("'{}' is not memory:N:ALLOCATION:BIT or register:N:LANE:BIT", text));
  return {parts[0] == "register", number(parts[1]), number(parts[2]), number(parts[3])};
}

void read_flip_passes(Controls& into, std::string_view text) {
  const size_t colon = text.find(":/");
  if (!into.flip) hkc::fail(hkc::error("it needs SOFTGPU_FLIP"));
  if (colon == std::string_view::npos) hkc::fail(hkc::error("'{}' is not of the form K[,K...]:/PATH", text));
  for (const std::string_view pass : split(text.substr(0, colon), ','))
    into.flip->passes.push_back(number(pass, 1));
  into.flip->pass_file = text.substr(colon + 1);
}

void read_controls(Controls& into) {
  using Text = std::string_view;
  into.machine = read_machine();
  Variables variables;
  variables.read("SOFTGPU_SEED", [&](Text text) { into.seed = number(text); });
  variables.read("SOFTGPU_QUEUE", [&](Text text) { into.queue = number(text); });
  variables.read("SOFTGPU_LOAD_WAITS", [&](Text text) { into.load_waits = flag(text); });
  variables.read("SOFTGPU_ALLOC_WAITS", [&](Text text) { into.alloc_waits = flag(text); });
  variables.read("SOFTGPU_MPS", [&](Text text) { into.mps = flag(text); });
  variables.read("SOFTGPU_STATS", [&](Text text) { into.stats = flag(text); });
  variables.read("SOFTGPU_SHUFFLE_CTAS", [&](Text text) { into.shuffles_ctas = flag(text); });
  variables.read("SOFTGPU_RESIDENT", [&](Text text) { read_resident(into, text); });
  variables.read("SOFTGPU_LINK_GBPS", [&](Text text) { into.link_bytes_per_second = bandwidth(text); });
  variables.read("SOFTGPU_FAIL", [&](Text text) { read_failing_calls(into, text); });
  variables.read("SOFTGPU_HANG", [&](Text text) { into.hanging_call = text; });
  variables.read("SOFTGPU_CHECKPOINT", [&](Text text) { read_checkpoint_style(into.checkpoint, text); });
  variables.read("SOFTGPU_OWN_MEMORY", [&](Text text) { into.own_memory = byte_count(text); });
  variables.read("SOFTGPU_RESTORED_DIR", [&](Text text) { into.restored_folder = text; });
  variables.read("SOFTGPU_FAULT_AT", [&](Text text) { into.fault_at = number(text); });
  variables.read("SOFTGPU_FLIP", [&](Text text) { into.flip = read_flip(text); });
  variables.read("SOFTGPU_FLIP_PASSES", [&](Text text) { read_flip_passes(into, text); });
  variables.read("SOFTGPU_HOLD_AT", [&](Text text) { read_holds(into, text); });
  variables.read("CUDA_MODULE_LOADING", [&](Text text) { into.eager_loading = text == "EAGER"; });
}

}  // namespace

CUuuid Machine::uuid(uint64_t ordinal) const {
  const hkc::Hash hash = hkc::hash_bytes(&ordinal, sizeof ordinal, uuid_seed);
  CUuuid result;
  std::memcpy(&result, &hash, sizeof result);
  return result;
}

uint64_t Machine::room_on(const CUuuid& device) const {
  for (uint64_t ordinal = 0; ordinal < taken.size(); ++ordinal) {
    if (std::ranges::equal(uuid(ordinal).bytes, device.bytes))
      return memory - std::min(memory, taken[ordinal]);
  }
  return memory;
}

Controls& controls() {
  static Controls* const instance = [] {
    auto* read = new Controls;
    const hkc::Status status = hkc::attempt([&] { read_controls(*read); });
    if (!status) read->problem = status.error().message();
    return read;
  }();
  return *instance;
}

Machine read_machine() {
  using Text = std::string_view;
  Machine machine;
  Variables variables;
  variables.read("SOFTGPU_MACHINE", [&](Text path) { variables.override_from(std::string(path)); });
  variables.read("SOFTGPU_DEVICES", [&](Text text) { machine.devices = number(text, 0, 32); });
  variables.read("SOFTGPU_SM", [&](Text text) { machine.sm = number(text, 50, 999); });
  variables.read("SOFTGPU_NAME", [&](Text text) { machine.name = text; });
  variables.read("SOFTGPU_MEMORY", [&](Text text) { machine.memory = byte_count(text); });
  variables.read("SOFTGPU_UUID_SEED", [&](Text text) { machine.uuid_seed = number(text); });
  variables.read("SOFTGPU_DRIVER_VERSION",
                 [&](Text text) { machine.driver_version = number(text, 11030, 99990); });
  variables.read("SOFTGPU_TAKEN", [&](Text text) {
    for (const Text each : split(text, ',')) machine.taken.push_back(each.empty() ? 0 : byte_count(each));
  });
  variables.check_all_read();
  return machine;
}

uint64_t mix(uint64_t seed, uint64_t value) { return hkc::hash_bytes(&value, sizeof value, seed).low; }

}  // namespace softgpu::driver
