// A thread pool, the just-in-time compiler and the garbage collector.
import java.io.FileWriter;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.ArrayList;
import java.util.Random;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

public class Steps {
  static long mix(long seed) {
    return new Random(seed).ints(2000, 0, 1000).boxed().sorted().skip(1000).mapToLong(n -> n).sum();
  }

  public static void main(String[] arguments) throws Exception {
    var pool = Executors.newFixedThreadPool(3);
    var current = Path.of("state");
    Files.writeString(current, "1");
    try (var log = new FileWriter("log", true); var table = new RandomAccessFile("table", "rw")) {
      for (int step = 1; step <= Integer.parseInt(arguments[1]) && !Files.exists(Path.of(arguments[0])); ++step) {
        long state = Long.parseLong(Files.readString(current));
        var results = new ArrayList<Future<Long>>();
        for (int part = 0; part < 3; ++part) {
          long seed = state + part;
          results.add(pool.submit(() -> mix(seed)));
        }
        for (var result : results) state = (state * 31 + result.get()) % 1000003;
        if (step % 25 == 0) {
          var child = new ProcessBuilder("expr", "" + state, "+", "1").start();
          state = Long.parseLong(new String(child.getInputStream().readAllBytes()).trim()) + child.waitFor();
        }
        Files.move(Files.writeString(Path.of("state.new"), "" + state), current, StandardCopyOption.ATOMIC_MOVE);
        table.seek(state % 64 * 8);
        table.write(String.format("%7d\n", step).getBytes());
        log.write(step + " " + state + "\n");
        log.flush();
        System.out.println(step + " " + state);
        Thread.sleep(Long.parseLong(arguments[2]));
      }
    } finally {
      pool.shutdown();
    }
  }
}
