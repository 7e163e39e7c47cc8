// What MPI costs under hkc, beside plain Open MPI on this machine: two ranks with a core each, on one host
// and on two. Runs take turns, and the median of each counts. An argument picks one part, by the names in
// main().
#include <algorithm>
#include <cstdio>
#include <functional>
#include <sstream>

#include "tests/mpi/support/job.h"

namespace hkc::test {
namespace {

// By name, in microseconds.
using Times = std::vector<std::pair<std::string, double>>;
using Reader = std::function<Times(const std::string& output)>;

struct Row {
  std::string name;
  std::vector<double> times;  // Plain, and then under each wrapper.

  double ratio() const { return times[1] / times[0]; }
  double bytes() const { return std::stod(name.substr(name.find('/') + 1)); }
};

Words under_hkc(const std::string& collectives = "auto") {
  return {built("bin/hkc"), "run", "--collectives", collectives, "--"};
}
Words loops(const std::string& pattern, long size) {
  return {built("bench/mpi/mpi_loops"), pattern, std::to_string(size)};
}

// mpirun binds each of two ranks to a core.
Words on_one_host() { return {mpi_program("mpirun"), "-np", "2"}; }

// Network namespaces, joined by TCP. Each would bind its rank to the same core.
Words on_two_hosts() {
  return Words{source("tests/mpi/hosts.sh")} + mpirun(2) +
         Words{"--host", "10.77.0.2,10.77.0.3", "sh", "-c", "exec taskset -c $OMPI_COMM_WORLD_RANK \"$@\"",
               "sh"};
}

Times read_pairs(const std::string& output) {
  Times times;
  std::istringstream lines(output);
  for (Times::value_type each; lines >> each.first >> each.second;) times.push_back(each);
  return times;
}

std::vector<Row> compare(const Words& launcher, const Words& program, int runs,
                         const std::vector<Words>& wrappers = {under_hkc()},
                         const Reader& read = read_pairs) {
  std::vector<std::vector<Times>> sides(wrappers.size() + 1);
  for (int run = 0; run < runs; ++run) {
    for (size_t side = 0; side < sides.size(); ++side) {
      const TempDir folder(TempDir::Place::memory);
      const Outcome outcome =
          MpiJob(launcher + (side == 0 ? Words{} : wrappers[side - 1]) + program, folder).wait();
      if (outcome.status != 0) fail(error("the job ended with status {}: {}", outcome.status, outcome.err));
      sides[side].push_back(read(outcome.out));
    }
  }
  std::vector<Row> rows;
  for (size_t index = 0; index < sides[0][0].size(); ++index) {
    Row& row = rows.emplace_back(Row{sides[0][0][index].first});
    for (std::vector<Times>& side : sides) {
      std::ranges::sort(side, {}, [&](const Times& times) { return times.at(index).second; });
      row.times.push_back(side[runs / 2][index].second);
    }
  }
  return rows;
}

void print_heading(const std::string& title, const Words& columns = {"hkc"}) {
  std::printf("\n%-36s %10s", (title + ", microseconds").c_str(), "Open MPI");
  for (const std::string& column : columns) std::printf(" %10s", column.c_str());
  std::printf("\n");
}

void print(const Row& row, const std::string& remark = "") {
  std::printf("%-36s", row.name.c_str());
  for (const double time : row.times) std::printf(" %10.3f", time);
  std::printf("  %s\n", remark.c_str());
  std::fflush(stdout);
}

std::string target(const std::string& text, bool met) {
  return fmt::format(" (target {}){}", text, met ? "" : "  MISSED");
}

void print_slowdown(const Row& row, std::optional<int> most_percent) {
  const double percent = 100 * (row.ratio() - 1);
  print(row, fmt::format("{:+.1f}%", percent) +
                 (most_percent ? target(fmt::format("{}%", *most_percent), percent <= *most_percent) : ""));
}

void print_transfers(const std::vector<Row>& rows, bool with_targets) {
  for (const Row& row : rows) {
    const bool small = row.bytes() <= 8;
    const std::string figure =
        small ? fmt::format("{:.2f} times", row.ratio())
              : fmt::format("{:.1f} and {:.1f} GB/s, {:.0f}%", row.bytes() / row.times[0] / 1e3,
                            row.bytes() / row.times[1] / 1e3, 100 / row.ratio());
    const std::string verdict =
        small ? target("1.5", row.ratio() <= 1.5) : target("90%", 1 / row.ratio() >= 0.9);
    print(row, figure + (with_targets ? verdict : ""));
  }
}

// A step has two halos of 8 KiB, and computes for a millisecond.
Row time_halo(const Words& launcher, int runs) {
  static const auto trips =
      static_cast<long>(1e9 / compare(on_one_host(), loops("million", 0), 1, {}).at(0).times[0]);
  return compare(launcher, loops("halo", trips), runs).at(0);
}

void one_host() {
  print_heading("one host");
  print_transfers(compare(on_one_host(), loops("transfers", 3000), 5), true);
  print_slowdown(time_halo(on_one_host(), 7), 1);
}

// 4,000 Lennard-Jones atoms: so few that a step takes under a millisecond, and messages matter.
void lammps() {
  print_heading("LAMMPS, a step");
  if (run({{"sh", "-c", "command -v lmp"}}).status != 0)
    return static_cast<void>(std::puts("skipped: no lmp"));
  const TempDir folder;
  write_file(
      folder / "in",
      "units lj\nlattice fcc 0.8442\nregion box block 0 10 0 10 0 10\ncreate_box 1 box\ncreate_atoms 1 box\n"
      "mass 1 1\nvelocity all create 1.5 1 loop geom\npair_style lj/cut 2.5\npair_coeff 1 1 1 1\n"
      "neigh_modify every 10 delay 0 check no\nfix 1 all nvt temp 1.5 1.5 0.5\nrun 1000\n")
      .value();
  const auto read = [](const std::string& output) {
    constexpr std::string_view kTime = "Loop time of ";
    return Times{{"lammps", 1e3 * std::stod(output.substr(output.find(kTime) + kTime.size()))}};
  };
  print_slowdown(
      compare(on_one_host(), {"lmp", "-log", "none", "-in", folder / "in"}, 9, {under_hkc()}, read).at(0), 3);
}

void print_collectives(const std::string& title, const Words& launcher, long scale) {
  print_heading(title, {"hkc's own", "handed over"});
  for (const Row& row :
       compare(launcher, loops("collectives", scale), 3, {under_hkc("own"), under_hkc("open-mpi")}))
    print(row);
}

void two_hosts() {
  print_heading("two hosts");
  if (run({{source("tests/mpi/hosts.sh"), "true"}}).status != 0)
    return static_cast<void>(std::puts("skipped: no network namespaces"));
  print_transfers(compare(on_two_hosts(), loops("transfers", 200), 3), false);
  print_slowdown(time_halo(on_two_hosts(), 3), std::nullopt);
  print_collectives("two hosts", on_two_hosts(), 200);
}

}  // namespace
}  // namespace hkc::test

int main(int argc, char** argv) {
  using namespace hkc::test;
  const auto wanted = [&](std::string_view part) { return argc < 2 || part == argv[1]; };
  if (wanted("one-host")) one_host();
  if (wanted("lammps")) lammps();
  if (wanted("collectives")) print_collectives("one host", on_one_host(), 500);
  if (wanted("two-hosts")) two_hosts();
}
