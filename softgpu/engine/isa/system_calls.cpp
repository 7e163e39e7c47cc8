#include "softgpu/engine/isa/system_calls.h"

#include <algorithm>
#include <cstdio>

#include "softgpu/engine/fault.h"
#include "softgpu/engine/program.h"
#include "softgpu/engine/run/access.h"

namespace softgpu {
namespace {

constexpr u64 kHeapAlignment = 16;
constexpr int kLongestField = 1 << 20;

// One thread's call.
class Call {
 public:
  Call(Warp& caller, const Signature& site, u32 thread) : warp(caller), lane(thread), site_(site) {}

  u64 argument(size_t index) const {
    u64 value = 0;
    std::memcpy(&value, bytes_of(site_.parameters[index]), std::min<size_t>(site_.parameters[index].size, 8));
    return value;
  }

  void give(u64 value) const {
    for (const Slot& slot : site_.results)
      std::memcpy(bytes_of(slot), &value, std::min<size_t>(slot.size, 8));
  }

  template <class T>
  T read(u64 address) const {
    return read_as<T>(Accessor(warp, Space::kGeneric, sizeof(T), Use::kRead).at(address, lane));
  }

  std::string string_at(u64 address, size_t limit = std::string::npos) const {
    if (address == 0) return "(null)";
    std::string text;
    while (text.size() < limit) {
      const char next = read<char>(address + text.size());
      if (next == 0) break;
      text += next;
    }
    return text;
  }

  Warp& warp;
  const u32 lane;

 private:
  std::byte* bytes_of(const Slot& slot) const {
    return warp.stack.local(lane) + warp.frame().local_base + slot.offset;
  }

  const Signature& site_;
};

// Formats as printf does, from a buffer in which each argument has its natural alignment.
class Formatter {
 public:
  Formatter(const Call& call, std::string format, u64 arguments)
      : call_(call), format_(std::move(format)), next_argument_(arguments) {}

  std::string text() {
    std::string text;
    while (position_ < format_.size())
      text += format_[position_] == '%' ? conversion() : std::string(1, format_[position_++]);
    return text;
  }

  u32 arguments_used() const { return arguments_used_; }

 private:
  template <class T>
  T next() {
    ++arguments_used_;
    next_argument_ = align_up(next_argument_, sizeof(T)) + sizeof(T);
    return call_.read<T>(next_argument_ - sizeof(T));
  }

  std::string take(const char* characters, size_t most = std::string::npos) {
    const size_t length = std::min(std::strspn(format_.c_str() + position_, characters), most);
    position_ += length;
    return format_.substr(position_ - length, length);
  }

  int take_number() {
    const s64 number =
        take("*", 1).empty() ? std::strtoll(take("0123456789").c_str(), nullptr, 10) : next<s32>();
    return std::clamp<s64>(number, -kLongestField, kLongestField);
  }

  std::string conversion() {
    const size_t start = position_++;
    const std::string flags = "%" + take("-+ #0") + "*.*";
    const int width = take_number();
    const int precision = take(".", 1).empty() ? -1 : take_number();
    const std::string length = take("hlzjt");
    const std::string kind = take("diouxXcpseEfFgGaA%", 1);
    const auto print = [&](const std::string& type, auto value) {
      const std::string specification = flags + type;
      std::string field(
          std::max(std::snprintf(nullptr, 0, specification.c_str(), width, precision, value), 0), '\0');
      std::snprintf(field.data(), field.size() + 1, specification.c_str(), width, precision, value);
      return field;
    };
    if (kind.empty()) return format_.substr(start, position_ - start);
    if (kind == "%") return "%";
    if (kind == "s")
      return print(kind, call_.string_at(next<u64>(), precision < 0 ? std::string::npos : precision).c_str());
    if (kind == "p") return print(kind, reinterpret_cast<void*>(next<u64>()));
    if (kind == "c") return print(kind, next<s32>());
    if (kind.find_first_of("diouxX") == std::string::npos) return print(kind, next<double>());
    if (length.find_first_not_of('h') == std::string::npos)
      return print(length.substr(0, 2) + kind, next<s32>());
    return print("l" + kind, next<s64>());
  }

  const Call& call_;
  const std::string format_;
  size_t position_ = 0;
  u64 next_argument_;
  u32 arguments_used_ = 0;
};

void print(const Call& call) {
  if (call.argument(0) == 0) return call.give(~u64{0});
  Formatter formatter(call, call.string_at(call.argument(0)), call.argument(1));
  call.warp.grid.program.host().print(formatter.text());
  call.give(formatter.arguments_used());
}

void allocate(const Call& call) {
  const u64 size = call.argument(0);
  call.give(size == 0 ? 0
                      : call.warp.grid.program.host().allocate(size, kHeapAlignment, Purpose::kDeviceHeap));
}

void release(const Call& call) {
  const u64 address = call.argument(0);
  if (address == 0) return;
  Host& host = call.warp.grid.program.host();
  if (!host.release(address, Purpose::kDeviceHeap)) {
    fault(Trap::Kind::kIllegalAddress, call.lane, "free of {:#x}, which is not allocated by malloc", address);
  }
  host.invalidate();
  call.warp.grid.forget_regions();
}

void fail_assertion(const Call& call) {
  const Dim3& cta = call.warp.cta.position();
  const Dim3 thread = call.warp.thread(call.lane);
  fault(Trap::Kind::kAssert, call.lane,
        "{}:{}: {}: block: [{},{},{}], thread: [{},{},{}] Assertion `{}` failed.",
        call.string_at(call.argument(1)), call.argument(2), call.string_at(call.argument(3)), cta.x, cta.y,
        cta.z, thread.x, thread.y, thread.z, call.string_at(call.argument(0)));
}

struct SystemCall {
  std::string_view name;
  size_t arguments;
  void (*run)(const Call&);
};

constexpr SystemCall kSystemCalls[] = {{"vprintf", 2, print},
                                       {"malloc", 1, allocate},
                                       {"free", 1, release},
                                       {"__assertfail", 5, fail_assertion}};

}  // namespace

void make_system_call(Warp& warp, const std::string& name, const Signature& site, Mask lanes) {
  const auto* found = std::ranges::find(kSystemCalls, name, &SystemCall::name);
  if (found == std::end(kSystemCalls) || found->arguments != site.parameters.size()) {
    fault(Trap::Kind::kUnsupported, first_lane(lanes), "call to {}, which this module does not define", name);
  }
  for_lanes(lanes, [&](u32 lane) { found->run(Call(warp, site, lane)); });
}

}  // namespace softgpu
