// What `hkc doctor` tries.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

namespace hkc::doctor {

enum class Verdict { works, fails, not_tried };

struct Finding {
  std::string name;
  Verdict verdict = Verdict::not_tried;
  bool needed = true;  // False if hkc, with the user's settings, does without it.
  std::string detail;
  std::string advice;
  std::string log;  // What the processes that tried it printed.
};

const char* word_for(Verdict verdict);
std::vector<std::string> check_names();

// Tries those whose names start with `only`, and what they build on, until `report` returns false.
// A test program that takes longer than `patience` over one step is left alone, and nothing more is tried.
void examine(const std::string& only, std::chrono::milliseconds patience,
             const std::function<bool(const Finding&)>& report);

}  // namespace hkc::doctor
