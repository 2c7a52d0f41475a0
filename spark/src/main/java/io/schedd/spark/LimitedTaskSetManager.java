package io.schedd.spark;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.reflect.Method;
import java.util.Arrays;
import org.apache.spark.scheduler.ExecutorLossReason;
import org.apache.spark.scheduler.TaskDescription;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.scheduler.TaskSetManager;
import org.apache.spark.util.SystemClock;
import scala.Enumeration;
import scala.Option;
import scala.Tuple3;
import scala.collection.immutable.Map;
import scala.math.BigDecimal;

/**
 * A task set manager that declines slots which the plan does not allow it. Order alone cannot
 * limit: Spark lets each task set take all that it can before it turns to the next.
 */
@SuppressWarnings({"rawtypes", "unchecked"})
final class LimitedTaskSetManager extends TaskSetManager {
  private static final Tuple3 DECLINED = new Tuple3<>(Option.empty(), false, -1);

  private final PlanPool pool;
  private final MethodHandle stockOffer;

  LimitedTaskSetManager(
      TaskSchedulerImpl scheduler, TaskSetManager stock, PlanPool pool, MethodHandle stockOffer) {
    super(
        scheduler,
        stock.taskSet(),
        stock.maxTaskFailures(),
        scheduler.healthTrackerOpt(),
        new SystemClock());
    this.pool = pool;
    this.stockOffer = stockOffer;
  }

  /** Calls the superclass's `resourceOffer`, whichever of the two that is. */
  static MethodHandle stockOffer() {
    Method offer = offerMethod(TaskSetManager.class);
    return Reflection.unchecked(
        () -> MethodHandles.lookup().unreflectSpecial(offer, LimitedTaskSetManager.class));
  }

  /** A `resourceOffer` that this class did not override would pass every limit by, unnoticed. */
  static Method offerMethod(Class<?> stock) {
    Method[] offers =
        Arrays.stream(stock.getMethods())
            .filter(method -> method.getName().equals("resourceOffer"))
            .toArray(Method[]::new);
    if (offers.length != 1 || !isOverridden(offers[0])) {
      throw Reflection.unknown(stock, "resourceOffer");
    }
    return offers[0];
  }

  private static boolean isOverridden(Method stock) {
    return Arrays.stream(LimitedTaskSetManager.class.getDeclaredMethods())
        .anyMatch(
            ours ->
                ours.getName().equals(stock.getName())
                    && ours.getReturnType() == stock.getReturnType()
                    && Arrays.equals(ours.getParameterTypes(), stock.getParameterTypes()));
  }

  @Override
  public Tuple3 resourceOffer(
      String executor, String host, Enumeration.Value locality, int cpus, Map resources) {
    return offer(executor, host, locality, cpus, resources);
  }

  /** Overrides in Spark 4.3, where a task may take a fraction of a core. */
  public Tuple3 resourceOffer(
      String executor, String host, Enumeration.Value locality, BigDecimal cpus, Map resources) {
    return offer(executor, host, locality, cpus, resources);
  }

  /** Spark would run a lost executor's map tasks again, even though their output has moved. */
  @Override
  public void executorLost(String executor, String host, ExecutorLossReason reason) {
    if (pool.emptiedExecutors.contains(executor)) {
      recomputeLocality();
    } else {
      super.executorLost(executor, host, reason);
    }
  }

  private Tuple3 offer(
      String executor, String host, Enumeration.Value locality, Object cpus, Map resources) {
    if (!pool.admits(this)) {
      return DECLINED;
    }
    Tuple3<Option<TaskDescription>, Object, Object> result;
    try {
      result = (Tuple3) stockOffer.invoke(this, executor, host, locality, cpus, resources);
    } catch (Throwable error) {
      throw LimitedTaskSetManager.<RuntimeException>rethrow(error);
    }
    if (result._1().isDefined()) {
      pool.launched(this);
    }
    return result;
  }

  /** Spark's own errors, such as a task that cannot be serialized, must reach it unwrapped. */
  private static <E extends Throwable> E rethrow(Throwable error) throws E {
    throw (E) error;
  }
}
