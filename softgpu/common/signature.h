// Spells out a function's parameters from its type, so that an export can pass them on without listing them.
// SOFTGPU_PARAMETERS(2, f) declares p0 and p1 with the types of f's, and SOFTGPU_ARGUMENTS(2) is `p0, p1`.
#pragma once

#include <cstddef>
#include <tuple>

namespace softgpu {

template <size_t Index, class Result, class... Parameters>
std::tuple_element_t<Index, std::tuple<Parameters...>> parameter_of(Result (*)(Parameters...));

}  // namespace softgpu

#define SOFTGPU_EACH_0(item, f)
#define SOFTGPU_EACH_1(item, f) item(0, f)
#define SOFTGPU_EACH_2(item, f) SOFTGPU_EACH_1(item, f), item(1, f)
#define SOFTGPU_EACH_3(item, f) SOFTGPU_EACH_2(item, f), item(2, f)
#define SOFTGPU_EACH_4(item, f) SOFTGPU_EACH_3(item, f), item(3, f)
#define SOFTGPU_EACH_5(item, f) SOFTGPU_EACH_4(item, f), item(4, f)
#define SOFTGPU_EACH_6(item, f) SOFTGPU_EACH_5(item, f), item(5, f)
#define SOFTGPU_EACH_7(item, f) SOFTGPU_EACH_6(item, f), item(6, f)
#define SOFTGPU_EACH_8(item, f) SOFTGPU_EACH_7(item, f), item(7, f)
#define SOFTGPU_EACH_9(item, f) SOFTGPU_EACH_8(item, f), item(8, f)
#define SOFTGPU_EACH_10(item, f) SOFTGPU_EACH_9(item, f), item(9, f)
#define SOFTGPU_EACH_11(item, f) SOFTGPU_EACH_10(item, f), item(10, f)
#define SOFTGPU_EACH(count, item, f) SOFTGPU_EACH_##count(item, f)

#define SOFTGPU_PARAMETER(index, f) decltype(::softgpu::parameter_of<index>(f)) p##index
#define SOFTGPU_ARGUMENT(index, f) p##index
#define SOFTGPU_PARAMETERS(count, f) SOFTGPU_EACH(count, SOFTGPU_PARAMETER, f)
#define SOFTGPU_ARGUMENTS(count) SOFTGPU_EACH(count, SOFTGPU_ARGUMENT, )

#define SOFTGPU_TWELFTH(a, b, c, d, e, f, g, h, i, j, k, twelfth, ...) twelfth
#define SOFTGPU_COUNT(...) SOFTGPU_TWELFTH(__VA_ARGS__ __VA_OPT__(, ) 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)

#define SOFTGPU_VISIBLE extern "C" __attribute__((visibility("default")))
