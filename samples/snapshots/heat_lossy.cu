// The heat solver of heat.cuh, with lossy snapshots. With stop=N it exits after step N, as if it had been
// killed, and its next run goes on from the newest snapshot. Give both runs one HKC_JOB.
#include "include/hkc.h"
#include "samples/heat.cuh"

namespace {

constexpr double kBound = 1e-4 * 2;  // Of the plate's range.

int checked(int result) {
  if (result != HKC_ERROR) return result;
  std::fprintf(stderr, "heat_lossy: %s\n", hkc_error());
  std::exit(1);
}

}  // namespace

int main(int argc, char** argv) {
  unsigned n = 1024, steps = 20, every = 5, stop = 0;
  sample::parse(argc, argv, {{"n", &n, kTile}, {"steps", &steps}, {"every", &every}, {"stop", &stop}});

  const std::vector<float> start = first_plate(n);
  sample::DeviceArray<float> plates[2] = {sample::DeviceArray<float>(start),
                                          sample::DeviceArray<float>(start)};
  struct {
    unsigned step = 0;
    unsigned recoveries = 0;
  } state;
  const size_t shape[] = {n, n};
  const auto protect_plate = [&] {
    checked(hkc_protect_lossy("plate", plates[state.step % 2].get(), HKC_FLOAT, 2, shape, kBound));
  };

  // The step comes first, since it says which of the two plates is the current one.
  checked(hkc_protect("state", &state, sizeof state));
  checked(hkc_recover());
  protect_plate();
  if (checked(hkc_recover()) == HKC_RECOVERED) {
    ++state.recoveries;
    std::printf("recovered at step %u\n", state.step);
  }

  while (state.step < steps) {
    take_step(plates, state.step++, n);
    protect_plate();
    if (state.step % every == 0 || hkc_snapshot_due()) checked(hkc_snapshot());
    if (state.step == stop) return 75;
  }

  // A step takes a weighted mean, so it never makes an error larger. Each recovery adds the bound at most.
  const std::vector<float> plate = plates[steps % 2].download();
  const double decay = decay_after(steps, n);
  double worst = 0;
  for (size_t i = 0; i < plate.size(); ++i) {
    const double error = std::abs(plate[i] - decay * start[i]);
    worst = std::isnan(error) ? HUGE_VAL : std::max(worst, error);
  }
  const double allowed = rounding_error(steps) + state.recoveries * kBound;
  std::printf("largest error %.3g, of %.3g allowed\n", worst, allowed);
  checked(hkc_discard());
  return sample::report("heat_lossy", worst <= allowed, plate);
}
