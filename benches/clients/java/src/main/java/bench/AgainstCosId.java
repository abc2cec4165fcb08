package bench;

import io.github.idmint.IdmintClient;
import io.github.idmint.Tag;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import me.ahoo.cosid.segment.IdSegmentDistributor;
import me.ahoo.cosid.segment.SegmentChainId;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.Warmup;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.RunnerException;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.VerboseMode;

/**
 * The Java client beside CosId's {@code SegmentChainId}. The client refills from a real node. CosId
 * refills from a counter in memory, in large segments, which is its best case.
 */
@Fork(1)
@Warmup(iterations = 2, time = 1, timeUnit = TimeUnit.SECONDS)
@Measurement(iterations = 1, time = 1, timeUnit = TimeUnit.SECONDS)
public class AgainstCosId {
  private static final int ROUNDS = 7;
  private static final int COSID_STEP = 1_000_000;

  /** The client, for all threads. */
  @State(Scope.Benchmark)
  public static class Ours {
    final IdmintClient client = IdmintClient.builder(System.getProperty("node")).build();
    final Tag tag = client.tag("order");
  }

  /** CosId's generator, for all threads. */
  @State(Scope.Benchmark)
  public static class Theirs {
    final SegmentChainId ids = new SegmentChainId(new InMemory());
  }

  private static final class InMemory implements IdSegmentDistributor {
    private final AtomicLong counter = new AtomicLong();

    @Override
    public String getNamespace() {
      return "bench";
    }

    @Override
    public String getName() {
      return "order";
    }

    @Override
    public long getStep() {
      return COSID_STEP;
    }

    @Override
    public long nextMaxId(long step) {
      return counter.addAndGet(step);
    }
  }

  /** Takes an ID from a tag that the program holds, as it holds CosId's generator. */
  @Benchmark
  public long byTag(Ours ours) {
    return ours.tag.next();
  }

  /** Takes an ID by the tag's name. */
  @Benchmark
  public long byName(Ours ours) {
    return ours.client.next("order");
  }

  /** Takes an ID from CosId. */
  @Benchmark
  public long cosId(Theirs theirs) {
    return theirs.ids.generate();
  }

  /** Prints a line for each comparison in each round. The argument is the node's URL. */
  public static void main(String[] arguments) throws RunnerException {
    String node = arguments[0];
    for (int round = 0; round < ROUNDS; round++) {
      double one = rate("cosId", 1, node);
      print("Java, one thread, against CosId", rate("byTag", 1, node), one);
      print("Java, two threads, against CosId", rate("byTag", 2, node), rate("cosId", 2, node));
      print("Java, one thread, by the tag's name", rate("byName", 1, node), one);
    }
  }

  private static void print(String what, double ours, double theirs) {
    System.out.println(what + "\t" + ours + "\t" + theirs);
  }

  private static double rate(String name, int threads, String node) throws RunnerException {
    var options =
        new OptionsBuilder()
            .include(name)
            .threads(threads)
            .jvmArgsAppend("-Dnode=" + node, "-Dslf4j.internal.verbosity=ERROR")
            .verbosity(VerboseMode.SILENT)
            .shouldFailOnError(true);
    return new Runner(options.build()).runSingle().getPrimaryResult().getScore();
  }
}
