#include "mpi/rank/data/external32.h"

#include <cstring>
#include <span>

namespace hkc::mpi::external32 {
namespace {

template <class From, class To>
void convert_number(char* word) {
  From from{};
  std::memcpy(&from, word, sizeof from);
  const auto to = static_cast<To>(from);
  std::memcpy(word, &to, sizeof to);
}

// Takes `count` items off `rest`, or as many as it has.
void convert(std::span<char>& rest, const Datatype& type, size_t count, bool encodes) {
  if (type.layout.size == 0) return;
  if (type.parts.size() == 1) return convert(rest, *type.parts[0].type, count * type.parts[0].count, encodes);
  if (!type.parts.empty()) {
    for (; count > 0 && !rest.empty(); --count) {
      for (const auto& [part, repeat] : type.parts) convert(rest, *part, repeat, encodes);
    }
    return;
  }
  const size_t word = type.layout.alignment;  // A complex number has two.
  const size_t bytes = std::min(rest.size(), count * type.layout.size);
  const bool extended = type.element == Element::real16 || type.element == Element::complex32;
  for (size_t at = 0; at + word <= bytes; at += word) {
    if (extended && encodes) convert_number<long double, __float128>(&rest[at]);
    std::ranges::reverse(rest.subspan(at, word));
    if (extended && !encodes) convert_number<__float128, long double>(&rest[at]);
  }
  rest = rest.subspan(bytes);
}

void convert(std::span<char> packed, const Datatype& type, bool encodes) {
  if (!packed.empty()) convert(packed, type, packed.size() / type.layout.size + 1, encodes);
}

}  // namespace

void check(const Datatype& type) {
  if (type.handle == MPI_LONG || type.handle == MPI_UNSIGNED_LONG || type.handle == MPI_WCHAR)
    fault(MPI_ERR_UNSUPPORTED_DATAREP, "hkc does not support " + type.name + " in external32");
  for (const Datatype::Part& part : type.parts) check(*part.type);
}

void encode(char* packed, size_t size, const Datatype& type) { convert({packed, size}, type, true); }
void decode(char* packed, size_t size, const Datatype& type) { convert({packed, size}, type, false); }

}  // namespace hkc::mpi::external32
