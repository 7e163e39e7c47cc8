#include "mpi/rank/data/operation.h"

#include <climits>
#include <type_traits>

#include "mpi/rank/objects/numbers.h"

namespace hkc::mpi {
namespace {

using Which = Operation::Which;
using Kernel = void (*)(const void* in, void* inout, size_t count);

template <class Value, class Index>
struct Located {
  Value value;
  Index index;
};

template <class T, class Combine>
Kernel kernel(Combine) {
  return [](const void* in, void* inout, size_t count) {
    const auto* __restrict left = static_cast<const T*>(in);
    auto* __restrict right = static_cast<T*>(inout);
    for (size_t i = 0; i < count; ++i) right[i] = static_cast<T>(Combine{}(left[i], right[i]));
  };
}

template <class T>
Kernel sum_or_product(Which which) {
  if (which == Which::sum) return kernel<T>([](T a, T b) { return b + a; });
  // Promoted to int, two unsigned shorts could overflow.
  using Wide = std::conditional_t<std::is_same_v<T, uint16_t>, unsigned, T>;
  return which == Which::product ? kernel<T>([](Wide a, Wide b) { return b * a; }) : nullptr;
}

template <class T>
Kernel max_or_min(Which which) {
  if (which == Which::max) return kernel<T>([](T a, T b) { return b > a ? b : a; });
  return which == Which::min ? kernel<T>([](T a, T b) { return b < a ? b : a; }) : nullptr;
}

template <class T>
Kernel real_kernel(Which which) {
  return which <= Which::min ? max_or_min<T>(which) : sum_or_product<T>(which);
}

template <class Signed>
Kernel integer_kernel(Which which) {
  using T = std::make_unsigned_t<Signed>;
  switch (which) {
    case Which::land: return kernel<T>([](T a, T b) { return a != 0 && b != 0; });
    case Which::lor: return kernel<T>([](T a, T b) { return a != 0 || b != 0; });
    case Which::lxor: return kernel<T>([](T a, T b) { return (a != 0) != (b != 0); });
    case Which::band: return kernel<T>([](T a, T b) { return a & b; });
    case Which::bor: return kernel<T>([](T a, T b) { return a | b; });
    case Which::bxor: return kernel<T>([](T a, T b) { return a ^ b; });
    default: return sum_or_product<T>(which);
  }
}

template <class T>
Kernel whole_kernel(Which which) {
  return which <= Which::min ? max_or_min<T>(which) : integer_kernel<std::make_signed_t<T>>(which);
}

template <class Value, class Index>
Kernel located_kernel(Which which) {
  using T = Located<Value, Index>;
  if (which == Which::maxloc)
    return kernel<T>(
        [](T a, T b) { return a.value > b.value || (a.value == b.value && a.index < b.index) ? a : b; });
  if (which == Which::minloc)
    return kernel<T>(
        [](T a, T b) { return a.value < b.value || (a.value == b.value && a.index < b.index) ? a : b; });
  return nullptr;
}

Kernel find_kernel(Which which, Element element) {
  switch (element) {
    case Element::none: break;
    case Element::int8: return whole_kernel<int8_t>(which);
    case Element::int16: return whole_kernel<int16_t>(which);
    case Element::int32: return whole_kernel<int32_t>(which);
    case Element::int64: return whole_kernel<int64_t>(which);
    case Element::uint8: return whole_kernel<uint8_t>(which);
    case Element::uint16: return whole_kernel<uint16_t>(which);
    case Element::uint32: return whole_kernel<uint32_t>(which);
    case Element::uint64: return whole_kernel<uint64_t>(which);
    case Element::real4: return real_kernel<float>(which);
    case Element::real8: return real_kernel<double>(which);
    case Element::real16: return real_kernel<long double>(which);
    case Element::complex8: return sum_or_product<_Complex float>(which);
    case Element::complex16: return sum_or_product<_Complex double>(which);
    case Element::complex32: return sum_or_product<_Complex long double>(which);
    case Element::short_int: return located_kernel<short, int>(which);
    case Element::int_int: return located_kernel<int, int>(which);
    case Element::long_int: return located_kernel<long, int>(which);
    case Element::float_int: return located_kernel<float, int>(which);
    case Element::double_int: return located_kernel<double, int>(which);
    case Element::long_double_int: return located_kernel<long double, int>(which);
    case Element::float_float: return located_kernel<float, float>(which);
    case Element::double_double: return located_kernel<double, double>(which);
  }
  return nullptr;
}

}  // namespace

void Operation::check(const Datatype& type) const {
  require(which == Which::user || find_kernel(which, type.element) != nullptr, MPI_ERR_OP,
          "the operation is not defined for this datatype");
}

void Operation::apply(const Buffer& in, const Buffer& inout) const {
  if (which != Which::user) return find_kernel(which, in.type->element)(in.base, inout.base, in.count);
  for (size_t done = 0; done < in.count; done += INT_MAX) {
    auto count = static_cast<int>(std::min<size_t>(in.count - done, INT_MAX));
    auto* type = static_cast<MPI_Datatype>(in.type->handle);
    int number = in_fortran ? to_number(type) : 0;
    function(in.slice(done, 0).base, inout.slice(done, 0).base, &count,
             in_fortran ? reinterpret_cast<MPI_Datatype*>(&number) : &type);
  }
}

void predefine_operations() {
  using enum Operation::Which;
  const std::pair<MPI_Op, Which> all[] = {{MPI_MAX, max},         {MPI_MIN, min},       {MPI_SUM, sum},
                                          {MPI_PROD, product},    {MPI_LAND, land},     {MPI_LOR, lor},
                                          {MPI_LXOR, lxor},       {MPI_BAND, band},     {MPI_BOR, bor},
                                          {MPI_BXOR, bxor},       {MPI_MAXLOC, maxloc}, {MPI_MINLOC, minloc},
                                          {MPI_REPLACE, replace}, {MPI_NO_OP, no_op}};
  for (const auto& [symbol, which] : all) (new Operation(which))->predefine(symbol);
}

}  // namespace hkc::mpi
