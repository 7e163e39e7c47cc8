#include "src/cuda/api/launch_attributes.h"

#include <algorithm>
#include <bit>
#include <span>

namespace hkc::cuda {
namespace {

constexpr int kFirstSmWithClusters = 90;

enum class Effect { none, repeatable, ties_to_this_launch };

Effect effect_of(const CUlaunchAttribute& attribute) {
  const CUlaunchAttributeValue& value = attribute.value;
  switch (attribute.id) {
    case CU_LAUNCH_ATTRIBUTE_IGNORE: return Effect::none;
    case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
    case CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
    case CU_LAUNCH_ATTRIBUTE_PRIORITY: return Effect::repeatable;
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
      return value.clusterDim.x == 1 && value.clusterDim.y == 1 && value.clusterDim.z == 1
                 ? Effect::repeatable
                 : Effect::ties_to_this_launch;
    case CU_LAUNCH_ATTRIBUTE_COOPERATIVE: return value.cooperative == 0 ? Effect::none : Effect::repeatable;
    // With overlap, its gate could be passed before the launch ahead of it has stopped.
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
      return value.programmaticStreamSerializationAllowed == 0 ? Effect::none : Effect::ties_to_this_launch;
    default: return Effect::ties_to_this_launch;
  }
}

// The program may have put any number into an enum.
template <class Enum>
bool is_at_most(const Enum& value, Enum last) {
  return std::bit_cast<unsigned>(value) <= static_cast<unsigned>(last);
}

bool is_valid(const GpuLimits& gpu, const CUaccessPolicyWindow& window) {
  return window.num_bytes <= gpu.policy_window_bytes && window.hitRatio >= 0 && window.hitRatio <= 1 &&
         is_at_most(window.hitProp, CU_ACCESS_PROPERTY_PERSISTING) &&
         is_at_most(window.missProp, CU_ACCESS_PROPERTY_STREAMING);
}

bool is_valid(const GpuLimits& gpu, const CUlaunchAttribute& attribute) {
  const CUlaunchAttributeValue& value = attribute.value;
  switch (attribute.id) {
    case CU_LAUNCH_ATTRIBUTE_PRIORITY: return true;  // The driver clamps it.
    case CU_LAUNCH_ATTRIBUTE_COOPERATIVE: return gpu.launches_cooperatively;
    case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW: return is_valid(gpu, value.accessPolicyWindow);
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION: return gpu.sm >= kFirstSmWithClusters;
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
      return gpu.sm >= kFirstSmWithClusters &&
             is_at_most(value.clusterSchedulingPolicyPreference, CU_CLUSTER_SCHEDULING_POLICY_LOAD_BALANCING);
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
      return is_at_most(value.memSyncDomain, CU_LAUNCH_MEM_SYNC_DOMAIN_REMOTE);
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
      return std::max(value.memSyncDomainMap.default_, value.memSyncDomainMap.remote) < gpu.sync_domains;
    case CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return value.sharedMemCarveout <= 100;
    default: return false;
  }
}

}  // namespace

std::optional<LaunchAttributes> repeatable_attributes(const CUlaunchConfig& config) {
  if (config.attrs == nullptr && config.numAttrs != 0) return std::nullopt;
  LaunchAttributes kept;
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    const Effect effect = effect_of(attribute);
    const bool is_given_twice = std::ranges::count(kept, attribute.id, &CUlaunchAttribute::id) != 0;
    if (effect == Effect::ties_to_this_launch || is_given_twice) return std::nullopt;
    if (effect == Effect::repeatable) kept.push_back(attribute);
  }
  return kept;
}

bool gpu_accepts(const GpuLimits& gpu, const LaunchAttributes& attributes) {
  return std::ranges::all_of(attributes, [&](const CUlaunchAttribute& each) { return is_valid(gpu, each); });
}

}  // namespace hkc::cuda
