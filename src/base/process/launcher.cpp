#include "src/base/process/launcher.h"

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace hkc {
namespace {

// mpirun's come first: inside a Slurm job its ranks inherit the variables of the daemon that srun started.
constexpr std::pair<const char*, const char*> kRankAndSizeVariables[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
};

std::optional<uint32_t> number_in_variable(const char* name) {
  const char* text = std::getenv(name);
  if (text == nullptr) return std::nullopt;
  uint32_t number = 0;
  const auto [end, failure] = std::from_chars(text, text + std::strlen(text), number);
  return failure == std::errc() && *end == '\0' ? std::optional(number) : std::nullopt;
}

}  // namespace

std::optional<LauncherPlace> launcher_place() {
  for (const auto& [rank_name, size_name] : kRankAndSizeVariables) {
    const std::optional<uint32_t> rank = number_in_variable(rank_name);
    const std::optional<uint32_t> size = number_in_variable(size_name);
    if (rank && size && *rank < *size) return LauncherPlace{*rank, *size};
  }
  return std::nullopt;
}

void forget_launcher() {
  for (const auto& [rank_name, size_name] : kRankAndSizeVariables) {
    unsetenv(rank_name);
    unsetenv(size_name);
  }
}

}  // namespace hkc
