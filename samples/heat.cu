// The heat solver of heat.cuh, as a program that knows nothing of hkc.
#include "samples/heat.cuh"

int main(int argc, char** argv) {
  unsigned n = 128, steps = 100, repeat = 1;
  sample::parse(argc, argv, {{"n", &n, kTile}, {"steps", &steps}, {"repeat", &repeat}});

  const std::vector<float> start = first_plate(n);
  sample::DeviceArray<float> plates[2] = {sample::DeviceArray<float>(start),
                                          sample::DeviceArray<float>(start)};
  sample::run(repeat, [&] {
    plates[0].upload(start);
    for (unsigned step = 0; step < steps; ++step) take_step(plates, step, n);
  });

  const std::vector<float> plate = plates[steps % 2].download();
  const double decay = decay_after(steps, n);
  const auto exact = [&](size_t i) { return decay * start[i]; };
  return sample::report("heat", sample::matches(plate, rounding_error(steps), exact), plate);
}
