// A program with lossy arrays. Each argument is a command, and gets one line of output:
//   random=FIRST,COUNT   takes the arrays of these seeds through a snapshot, and checks every element
//   large                the same for one array of more tiles than fit in a batch
//   lossy=TYPE,BOUND,SIZE...  exact=BYTES   protect the buffer "field"
//   fill, save, recover, error (the largest difference from what fill writes)
//   hostile              sets signals and rounding as an unusual program would
//   children             says whether it has had any
#include <cuda.h>
#include <sys/wait.h>
#include <xmmintrin.h>

#include <array>
#include <bit>
#include <cfenv>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <limits>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include "include/hkc.h"

namespace {

using Random = std::mt19937_64;
using Shape = std::vector<size_t>;

std::string answer_to(int result) { return result == HKC_ERROR ? hkc_error() : std::to_string(result); }

double between(Random& random, double low, double high) {
  return low + (high - low) * 0x1p-64 * static_cast<double>(random());
}

template <class T>
T any_bits(Random& random) {
  const uint64_t bits = random();
  T value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

// Waves of the size `scale`, with one of several kinds of trouble in them.
template <class T>
std::vector<T> make_values(Random& random, size_t count, size_t row, double scale) {
  using Limits = std::numeric_limits<T>;
  const T odd[] = {Limits::quiet_NaN(), -Limits::signaling_NaN(), Limits::infinity(),   -Limits::infinity(),
                   Limits::max(),       Limits::lowest(),         Limits::denorm_min(), T(-0.0)};
  const uint64_t trouble = random() % 7;
  const double pace = between(random, 0, 0.2);
  const double offset = trouble == 1 ? scale * 1e6 : 0;
  std::vector<T> values(count);
  for (size_t i = 0; i < count; ++i) {
    const size_t y = i / row;
    values[i] = offset + scale * std::sin(pace * (i % row)) * std::cos(pace * y);
    if (trouble == 2) values[i] *= between(random, -1, 1);
    if (trouble == 3 && random() % 100 == 0) values[i] = odd[random() % std::size(odd)];
    if (trouble == 4 && random() % 20 == 0) values[i] = any_bits<T>(random);
    if (trouble == 5) values[i] = any_bits<T>(random);
  }
  if (trouble == 6) std::fill_n(&values[count / 4], count / 2, odd[random() % std::size(odd)]);
  return values;
}

// Returns what is wrong, if anything.
template <class T>
std::string round_trip(const std::vector<T>& values, const Shape& shape, double bound, bool on_device) {
  const size_t bytes = values.size() * sizeof(T);
  std::vector<T> back = values;
  CUdeviceptr device = 0;
  if (on_device && (cuMemAlloc(&device, bytes) != 0 || cuMemcpyHtoD(device, back.data(), bytes) != 0))
    return "can't get device memory";
  void* array = on_device ? reinterpret_cast<void*>(device) : back.data();
  const int type = sizeof(T) == sizeof(float) ? HKC_FLOAT : HKC_DOUBLE;
  if (hkc_protect_lossy("field", array, type, shape.size(), shape.data(), bound) != HKC_OK ||
      hkc_snapshot() != HKC_OK)
    return hkc_error();
  if (on_device) cuMemcpyDtoH(back.data(), device, bytes);
  if (std::memcmp(back.data(), values.data(), bytes) != 0) return "the snapshot has changed the array";
  std::memset(back.data(), 0x5a, bytes);
  if (on_device) cuMemsetD8(device, 0x5a, bytes);
  if (hkc_recover() != HKC_RECOVERED) return hkc_error();
  if (on_device && (cuMemcpyDtoH(back.data(), device, bytes) != 0 || cuMemFree(device) != 0))
    return "can't copy";
  using Bytes = std::array<char, sizeof(T)>;
  for (size_t i = 0; i < values.size(); ++i) {
    const bool same = std::bit_cast<Bytes>(back[i]) == std::bit_cast<Bytes>(values[i]);
    if (!same && !(std::abs(static_cast<long double>(back[i]) - values[i]) <= bound))
      return "element " + std::to_string(i) + " breaks the bound";
  }
  return "";
}

template <class T>
std::string try_random(Random& random) {
  // One array in eight has several tiles, cut along any dimension.
  const size_t most = random() % 8 == 0 ? 600'000 : 20'000;
  Shape shape(1 + random() % 4);
  size_t count = 1;
  for (size_t& size : shape) count *= size = 1 + random() % 9;
  size_t& longest = shape[random() % shape.size()];
  const size_t others = count / longest;
  longest = 1 + random() % (most / others);
  const int range = std::numeric_limits<T>::max_exponent10;
  const double scale =
      std::pow(10, random() % 4 == 0 ? between(random, -range - 6, range) : between(random, -3, 3));
  const double bound = std::max(scale * std::pow(10, between(random, -18, 0)), 5e-324);
  return round_trip(make_values<T>(random, others * longest, shape.back(), scale), shape, bound,
                    random() % 2 == 0);
}

std::string try_seeds(uint64_t first, uint64_t count) {
  CUcontext context = nullptr;
  if (cuInit(0) != 0 || cuDevicePrimaryCtxRetain(&context, 0) != 0 || cuCtxSetCurrent(context) != 0)
    return "no GPU";
  for (uint64_t seed = first; seed < first + count; ++seed) {
    Random random(seed);
    const std::string wrong = seed % 2 == 0 ? try_random<float>(random) : try_random<double>(random);
    if (!wrong.empty()) return "seed " + std::to_string(seed) + ": " + wrong;
  }
  return "ok";
}

std::string try_large() {
  const Shape shape{5, 1030, 4100};
  std::vector<float> values(shape[0] * shape[1] * shape[2]);
  for (size_t i = 0; i < values.size(); i += 997) values[i] = i;
  const std::string wrong = round_trip(values, shape, 0.25, false);
  return wrong.empty() ? "ok" : wrong;
}

std::vector<float> field(1 << 18);
volatile sig_atomic_t child_signals = 0;

float filled(size_t i) { return std::sin(0.01 * i); }

std::string obey(const std::string& command, const std::vector<double>& numbers) {
  if (command == "random") return try_seeds(numbers.at(0), numbers.at(1));
  if (command == "large") return try_large();
  if (command == "lossy") {
    Shape shape(numbers.begin() + 2, numbers.end());
    shape.push_back(0);
    return answer_to(
        hkc_protect_lossy("field", field.data(), numbers[0], shape.size() - 1, shape.data(), numbers[1]));
  }
  if (command == "exact") return answer_to(hkc_protect("field", field.data(), numbers.at(0)));
  if (command == "save") return answer_to(hkc_snapshot());
  if (command == "recover") return answer_to(hkc_recover());
  if (command == "fill") {
    for (size_t i = 0; i < field.size(); ++i) field[i] = filled(i);
    return "0";
  }
  if (command == "error") {
    double worst = 0;
    for (size_t i = 0; i < 4096; ++i) worst = std::max<double>(worst, std::abs(field[i] - filled(i)));
    return worst == 0 ? "none" : worst <= 1e-3 ? "small" : "large";
  }
  if (command == "hostile") {
    struct sigaction action{};
    action.sa_handler = [](int) { child_signals = 1; };
    action.sa_flags = SA_NOCLDWAIT;
    std::fesetround(FE_UPWARD);
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
    return std::to_string(sigaction(SIGCHLD, &action, nullptr));
  }
  if (command == "children")
    return child_signals == 0 && waitpid(-1, nullptr, WNOHANG | __WALL) < 0 ? "none" : "some";
  return "unknown command";
}

}  // namespace

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    std::istringstream words(argv[i]);
    std::string command;
    std::getline(words, command, '=');
    std::vector<double> numbers;
    for (std::string word; std::getline(words, word, ',');) numbers.push_back(std::stod(word));
    std::printf("%s\n", obey(command, numbers).c_str());
  }
}
