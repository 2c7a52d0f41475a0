package io.schedd.spark;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.List;
import org.apache.spark.ExecutorAllocationClient;
import org.apache.spark.ExecutorAllocationManager;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.ExecutorDecommissionInfo;
import org.apache.spark.scheduler.dynalloc.ExecutorMonitor;
import scala.Option;
import scala.collection.immutable.$colon$colon;
import scala.collection.immutable.Map$;
import scala.collection.immutable.Nil$;

/** Spark's dynamic allocation, for the default resource profile. */
final class Allocation {
  private static final int PROFILE = 0;

  final int least;

  private final int most;
  private final SparkContext context;
  private final ExecutorAllocationManager manager;
  private final ExecutorAllocationClient client;
  private final Field ceiling =
      Reflection.field(ExecutorAllocationManager.class, "maxNumExecutors");
  private final Method ids = Reflection.named(ExecutorAllocationClient.class, "getExecutorIds");
  private final Method kill = Reflection.named(ExecutorAllocationClient.class, "killExecutors");
  private final Method discount =
      Reflection.named(ExecutorMonitor.class, "executorsDecommissioned");

  Allocation(SparkContext context) {
    this.context = context;
    this.manager = context.executorAllocationManager().get();
    this.client = (ExecutorAllocationClient) context.schedulerBackend();
    this.least = context.getConf().getInt("spark.dynamicAllocation.minExecutors", 0);
    this.most = Reflection.unchecked(() -> ceiling.getInt(manager));
  }

  List<String> executors() {
    return Reflection.list(ids, client);
  }

  /** False once it is on its way out, whoever sent it. */
  boolean isActive(String executor) {
    return client.isExecutorActive(executor);
  }

  /** Once a stage has asked for executors of another size, their number says too little. */
  boolean hasOneProfile() {
    synchronized (manager) {
      return manager.numExecutorsTargetPerResourceProfileId().size() == 1;
    }
  }

  /** What Spark would ask for with no limit, once it had ramped up. */
  int wanted() {
    synchronized (manager) {
      return Math.min(
          most, Math.max(target(), manager.maxNumExecutorsNeededPerResourceProfile(PROFILE)));
    }
  }

  /** Takes the place of `maxExecutors`. When it rises, Spark ramps up again by itself. */
  void limit(int executors) {
    synchronized (manager) {
      int limit = hasOneProfile() ? Math.max(least, Math.min(most, executors)) : most;
      Reflection.unchecked(
          () -> {
            ceiling.setInt(manager, limit);
            return null;
          });
      if (target() > limit) {
        manager.numExecutorsTargetPerResourceProfileId().update(PROFILE, limit);
        context.requestTotalExecutors(limit, 0, Map$.MODULE$.empty());
      }
    }
  }

  /** It gets no more tasks or blocks. It is not told, since it would leave too soon. */
  void drain(String executor) {
    ExecutorDecommissionInfo why = new ExecutorDecommissionInfo("given back", Option.empty());
    client.decommissionExecutor(executor, why, /* adjustTarget= */ false, /* untold= */ true);
    Reflection.unchecked(() -> discount.invoke(manager.executorMonitor(), only(executor)));
  }

  /** As Spark removes an idle one, which counts as no failure. False if Spark refuses. */
  boolean remove(String executor) {
    return !Reflection.list(kill, client, only(executor), false, false, false).isEmpty();
  }

  private int target() {
    return (Integer) manager.numExecutorsTargetPerResourceProfileId().apply(PROFILE);
  }

  @SuppressWarnings({"rawtypes", "unchecked"})
  private static Object only(String executor) {
    return new $colon$colon(executor, Nil$.MODULE$);
  }
}
