// Works out, while compiling, where each entry point has its named arguments, and checks every row of the
// table against the prototype in cuda.h.

// With this, cuda.h declares the old versions of entry points too, and renames none.
#define __CUDA_API_VERSION_INTERNAL  // NOLINT(bugprone-reserved-identifier)
#include "src/driver/arguments.h"

#include <stdexcept>

// The table is newer than cuda.h may be. `::name` finds one of these only if cuda.h does not declare the
// name.
namespace undeclared {
#define HKC_PASS(name)
#define HKC_HOOK(name, ...) [[maybe_unused]] constexpr std::nullptr_t name{};
#include "src/driver/entry_points.inc"
}  // namespace undeclared
using namespace undeclared;

namespace hkc::driver {
namespace {

using detail::kAbsent;
using detail::Positions;

// In a row, `_` is an argument that no handler reads. `rest` stands for any number of them, in an entry point
// that is newer than the oldest cuda.h that hkc builds with.
constexpr Argument<struct Unread> _{kAbsent};
constexpr Argument<struct Rest> rest{kAbsent};

constexpr void require(bool holds, const char* otherwise) {
  if (!holds) throw std::logic_error(otherwise);  // In a constant expression, this fails the build.
}

// Whether an argument that cuda.h declares as `Declared` may be read as a T.
template <class Declared, class T>
constexpr bool reads_as() {
  using Pointee = std::remove_pointer_t<Declared>;
  constexpr bool kPointer = std::is_pointer_v<Declared>;
  if (std::is_same_v<T, Declared> || std::is_same_v<T, Unread> || std::is_same_v<T, Rest>) return true;
  if (std::is_same_v<T, CUdeviceptr>) return kPointer && std::is_void_v<Pointee>;
  if (std::is_same_v<T, CUdeviceptr*>) return std::is_same_v<Declared, void**>;
  if (std::is_same_v<T, const void*>) return kPointer;
  if (std::is_same_v<T, void**>) return kPointer && std::is_pointer_v<Pointee>;
  return kPointer && std::is_same_v<T, const Pointee*>;
}

template <class T, class... Declared>
constexpr bool reads_as_at(size_t position) {
  const std::array<bool, sizeof...(Declared)> reads{reads_as<Declared, T>()...};
  return position < reads.size() ? reads[position] : std::is_same_v<T, Rest>;
}

template <class... T>
constexpr Positions positions_of(Argument<T>... names) {
  Positions positions{};
  positions.fill(kAbsent);
  uint8_t next = 0;
  for (const uint8_t key : std::array<uint8_t, sizeof...(T)>{names.key...}) {
    require(key == kAbsent || positions[key] == kAbsent, "the row has a name twice");
    if (key != kAbsent) positions[key] = next;
    ++next;
  }
  return positions;
}

template <class... Declared, class... T>
constexpr Positions row(Kind, CUresult (*)(Declared...), Argument<T>... names) {
  static_assert(!(std::is_floating_point_v<Declared> || ...), "hooks forward integer arguments only");
  static_assert(sizeof...(Declared) <= std::tuple_size_v<Call::Words>);
  static_assert(sizeof...(T) == 0 || sizeof...(T) == sizeof...(Declared) || (std::is_same_v<T, Rest> || ...),
                "the row must name all arguments or none");
  [[maybe_unused]] size_t next = 0;
  require((reads_as_at<T, Declared...>(next++) && ...), "a name has another type than its argument");
  Positions positions = positions_of(names...);
  const std::array<bool, sizeof...(Declared)> is_stream{std::is_same_v<Declared, CUstream>...};
  for (size_t i = 0; i < is_stream.size(); ++i) {
    if (is_stream[i]) positions[arg::stream.key] = static_cast<uint8_t>(i);
  }
  return positions;
}

// With no prototype to find its stream in, the row has to name its arguments, unless its handler reads none.
template <class... T>
constexpr Positions row(Kind kind, std::nullptr_t, Argument<T>... names) {
  require(sizeof...(T) > 0 || kind == Kind::settle || kind == Kind::refuse || kind == Kind::refuse_ipc,
          "cuda.h lacks this entry point, so the row must name its arguments");
  return positions_of(names...);
}

}  // namespace

using namespace arg;

constexpr std::array<Positions, kEntryPoints> detail::kPositions{
#define HKC_PASS(name) positions_of(),
#define HKC_HOOK(name, kind, per_thread, ...) \
  row(Kind::kind, std::decay_t<decltype(::name)> {} __VA_OPT__(, ) __VA_ARGS__),
#include "src/driver/entry_points.inc"
};

}  // namespace hkc::driver
