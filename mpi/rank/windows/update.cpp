#include "mpi/rank/windows/update.h"

namespace hkc::mpi {

void update_window(Operation::Which which, const Buffer& operand, const Buffer& place) {
  if (operand.count == 0) return;
  if (which == Operation::Which::replace) return operand.copy_to(place);
  if (which == Operation::Which::swap_if_equal) {
    std::string old(place.bytes(), 0);
    place.pack(old.data());
    if (old == std::string_view(operand.base + old.size(), old.size()))
      place.unpack(operand.base, old.size());
    return;
  }
  const Operation operation(which);
  const Layout& element = operand.type->layout;
  if (place.packed() != nullptr && element.extent() == static_cast<ptrdiff_t>(element.size))
    return operation.apply(operand, {place.packed(), operand.count, operand.type});
  Storage storage;
  const Buffer result = make_room(storage, place.bytes() / element.size, *operand.type);
  place.copy_to(result);
  operation.apply(operand, result);
  result.slice(0, operand.count).copy_to(place);
}

}  // namespace hkc::mpi
