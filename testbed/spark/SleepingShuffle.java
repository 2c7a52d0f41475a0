import java.io.File;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.spark.HashPartitioner;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/** Two stages of sleeping tasks, in Java since Python's workers would double an executor's cost. */
public final class SleepingShuffle {
  /** Each reducer reads a row from every mapper. Returns how many they read in all. */
  public static int run(JavaSparkContext spark, List<Double> mapS, List<Double> reduceS, String gate) {
    int reducers = reduceS.size();
    return spark
        .parallelize(mapS, mapS.size())
        .flatMapToPair(
            seconds -> {
              sleep(seconds, gate, "map");
              return IntStream.range(0, reducers).mapToObj(key -> new Tuple2<>(key, 1)).iterator();
            })
        .partitionBy(new HashPartitioner(reducers))
        .mapPartitions(
            rows -> {
              int read = 0;
              while (rows.hasNext()) {
                read += rows.next()._2();
              }
              sleep(reduceS.get(TaskContext.getPartitionId()), gate, "reduce");
              return Collections.singleton(read).iterator();
            })
        .reduce(Integer::sum);
  }

  /** In a gate's folder, it notes which executor has run the stage, and skips an open one's sleep. */
  private static void sleep(double seconds, String gate, String stage) throws Exception {
    if (gate != null) {
      new File(gate, stage + "." + SparkEnv.get().executorId() + ".ran").createNewFile();
    }
    if (gate == null || !new File(gate, stage + ".open").exists()) {
      Thread.sleep((long) (1000 * seconds));
    }
  }
}
