#include "mpi/rank/windows/order.h"

namespace hkc::mpi {

void put_shape(BytesOut& out, const Datatype& type) {
  const Layout& layout = type.layout;
  out.put(type.element).put(layout.size).put(layout.lower).put(layout.upper);
  out.put(layout.true_lower).put(layout.true_upper).put(layout.runs.size());
  for (const Run& run : layout.runs) out.put(run);
}

Ref<Datatype> get_shape(BytesIn& in) {
  Ref<Datatype> type = new Datatype;
  Layout& layout = type->layout;
  type->element = in.get<Element>();
  layout.size = in.get<size_t>();
  for (ptrdiff_t* bound : {&layout.lower, &layout.upper, &layout.true_lower, &layout.true_upper})
    *bound = in.get<ptrdiff_t>();
  layout.runs.resize(in.get<size_t>());
  for (Run& run : layout.runs) run = in.get<Run>();
  return type;
}

Reach::Reach(const Layout& layout, size_t count, __int128 offset)
    : low(offset + layout.true_lower), high(offset + layout.true_upper) {
  const __int128 to_last = static_cast<__int128>(count - 1) * layout.extent();
  (to_last < 0 ? low : high) += to_last;
}

}  // namespace hkc::mpi
