// Strip mining: a counted loop runs against a nearer bound than its own, and polls each time it gets there.
#pragma once

#include <optional>

#include "ptx-inject/analysis/placement/site.h"
#include "ptx-inject/ir/builder.h"

namespace hkc::ptx {

// Emits, at the start of a strip, the bound that will end it. Takes the strip's cost from `budget`, if given.
// Where `is_cut_short` holds, the strip is of one trip.
Operand emit_strip_bound(Builder& code, const Pacing& pacing, const std::optional<Operand>& budget,
                         const std::optional<Operand>& is_cut_short);

}  // namespace hkc::ptx
