// Code that reads and writes the structures of abi.h. Nothing is kept in a register from one use to the next:
// the parameters cost nothing to load again. No branch that rejoins the kernel may depend on a thread's id,
// not even through a barrier's vote: ptxas would keep less in uniform registers from there on, and spill.
#pragma once

#include <optional>

#include "ptx-inject/ir/builder.h"

namespace hkc::ptx {

inline constexpr const char* kControlParameter = "__hkc_control";
inline constexpr const char* kSeqParameter = "__hkc_seq";

// A 32-bit zero that ptxas can't see to be one.
Operand hidden_zero(Builder& code);

Operand load_control(Builder& code);
Operand load_seq(Builder& code);
// The 64-bit field at `offset` of a structure that does not change during a launch.
Operand load_field(Builder& code, const Operand& structure, uint64_t offset);
// The same for the Mailbox, which the host may fill in while the launch runs. If not `wanted`, it is junk.
Operand load_mailbox_field(Builder& code, const Operand& control, uint64_t offset,
                           const std::optional<Operand>& wanted = {});

// Makes each CTA that starts from now on look at the stop.
void zero_poll_threshold(Builder& code, const Operand& control, Guard guard);

// %clock64 as the kernel's own code reads it, so virtualize_clocks applies to it.
Operand read_clock(Builder& code);

// A random 32-bit word. It is drawn from the clock, so it needs no counter and does not care about the shape
// of the grid.
Operand draw_word(Builder& code);

// If `wanted`, reads Mailbox::stop_seq across the bus, and lowers `stop` and Control::stop_seq to it.
void consult_mailbox(Builder& code, const Operand& control, const Operand& stop, const Operand& wanted);

// Polls: whether this launch is asked to stop.
Operand is_asked_to_stop(Builder& code, const Operand& control);

// Waits for all live threads of the CTA, at this instruction or at any other like it, and tells whether any
// of them voted true.
Operand any_in_cta(Builder& code, const Operand& vote);

// The same among the live lanes of a warp.
Operand any_in_warp(Builder& code, const Operand& vote);

// The same, but it waits for no lane, and is false unless all lanes of the warp come here at once.
Operand any_in_whole_warp(Builder& code, const Operand& vote);

// Gives all threads the 64-bit `value` of the one in which it is not 0, by rotating it through the barrier.
void broadcast(Builder& code, const Operand& value);

// Makes all later launches of the stream skip themselves.
void skip_later_launches(Builder& code, const Operand& control, Guard guard);

}  // namespace hkc::ptx
