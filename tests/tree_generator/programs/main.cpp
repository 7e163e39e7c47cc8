// random_tree SEED plays a random job in the current directory, and prints how many steps it took.
//   TREE_PROGRAM  this program's path
//   TREE_MOMENTS  the steps at which a process is held, in rising order; the job's end is the last moment
//   TREE_GATE     a file whose size is the number of moments that may pass
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "tests/tree_generator/programs/actor.h"
#include "tests/tree_generator/programs/scenes.h"

namespace random_tree {

void play_scene() {
  struct Scene {
    const char* name;
    void (*play)();
  };
#define SCENE(name) \
  Scene { #name, name }
  static constexpr std::array kScenes{
      SCENE(stream),         SCENE(stream),       SCENE(stream),        SCENE(messages),
      SCENE(shell_pipeline), SCENE(events),       SCENE(shared_offset), SCENE(shared_memory),
      SCENE(private_memory), SCENE(file_lock),    SCENE(zombie),        SCENE(stopped_child),
      SCENE(orphan),         SCENE(group),        SCENE(session),       SCENE(threads),
      SCENE(pending_signal), SCENE(killed_child), SCENE(parents_death)};
  const Scene& scene = kScenes[pick(kScenes.size())];
  note(scene.name);
  scene.play();
}

namespace {

int lead(const Arguments& arguments) {
  while (has_scenes_left()) {
    interlude();
    if (pick(12) == 0) exec_into(lead, arguments);
  }
  hold(arguments[0]);
  std::printf("%lu\n", steps_taken());
  return 0;
}

}  // namespace
}  // namespace random_tree

int main(int argc, char** argv) {
  if (argc < 2 || getenv("TREE_PROGRAM") == nullptr) return 2;
  if (argv[1] == std::string_view("exit")) return 7;
  if (argv[1] == std::string_view("role")) return random_tree::play_role(argv + 2);
  return random_tree::lead({random_tree::begin_job(strtoull(argv[1], nullptr, 10))});
}
