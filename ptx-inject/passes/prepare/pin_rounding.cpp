#include "ptx-inject/passes/passes.h"

namespace hkc::ptx {

void pin_rounding(Program& program) {
  for_each_routine(program, [](Routine& routine) {
    for_each_instruction(routine, [](Instruction& instruction) {
      for (const char* opcode : {"mul", "add", "sub"})
        if (is_contractible(instruction, opcode)) round_to_nearest(instruction);
    });
  });
}

}  // namespace hkc::ptx
