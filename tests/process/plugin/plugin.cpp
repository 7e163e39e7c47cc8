// A library whose constructor calls back into the program, while the loader holds its lock.
extern "C" void while_loading();

namespace {

[[gnu::constructor]] void on_load() { while_loading(); }

}  // namespace
