// A scheduler signals every process of a job. Those other than the root pass the signal on to it, and the
// root makes one request of them all. Everything here is safe in a signal handler.
#pragma once

#include <csignal>

#include "src/host/stopped/common/origin.h"

namespace hkc::host {

// False if there is no root to take it.
bool pass_on_to_root(int number);

// The rest is for the root.

// Notes a request, and returns false if it only repeats what another process has got.
bool is_new_sending(const siginfo_t& info, Origin origin);
// Its thread calls this whenever it looks for requests, which it does not during a checkpoint.
void age_sendings();
void forget_sendings();

// As the root got it, or would have.
siginfo_t last_sending(int number);
bool root_was_sent(int number);
// Sends `info` to each process that has passed on the exit signal, if it is that. Returns whether there was
// one.
bool give_back_to_members(const siginfo_t& info);

// For the root, which is about to exec with the signals blocked: those that its thread has not taken yet are
// made pending, for the new program.
void repeat_new_sendings();

}  // namespace hkc::host
