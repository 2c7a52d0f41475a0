package io.schedd.spark;

import io.schedd.v1.Application;
import io.schedd.v1.QueueSet;
import io.schedd.v1.SyncResponse;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.Pool;
import org.apache.spark.scheduler.SchedulingMode;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.scheduler.TaskSetManager;

/** Hooks into Spark's task scheduler, and hands it plans. */
final class SparkScheduler implements Scheduler {
  /** A plan that lapses by itself, even if the thread that should renew it is stuck. */
  static final class Lease {
    final StandingPlan plan;
    final int slots;
    private final long termMs;
    private final long startNs = System.nanoTime();

    Lease(StandingPlan plan, int slots, long termMs) {
      this.plan = plan;
      this.slots = slots;
      this.termMs = termMs;
    }

    boolean hasLapsed() {
      return isTermOver(startNs);
    }

    boolean isTermOver(long sinceNs) {
      return System.nanoTime() - sinceNs > TimeUnit.MILLISECONDS.toNanos(termMs);
    }
  }

  private final SparkContext context;
  private final TaskSchedulerImpl scheduler;
  private final boolean withLimits;
  private final long leaseMs;
  private final PlanPool pool;
  private final LimitingBuilder builder;
  private final Executors executors;
  private volatile Lease lease;
  private int slots;

  /** Fails, having changed nothing, on a Spark whose internals differ from those relied on. */
  SparkScheduler(
      SparkContext context, boolean withLimits, long timeoutMs, Statements statements, Fuse fuse) {
    this.context = context;
    this.scheduler = (TaskSchedulerImpl) context.taskScheduler();
    this.withLimits = withLimits;
    this.leaseMs = 2 * SyncLoop.HEARTBEAT_MS + timeoutMs;
    this.pool = new PlanPool(scheduler, () -> lease, statements, fuse);
    this.builder = new LimitingBuilder(scheduler, pool, fuse);
    this.executors = new Executors(context, pool, withLimits, leaseMs, fuse);
  }

  void hook() {
    synchronized (scheduler) {
      builder.replaceStockBuilder();
      scheduler.rootPool().addSchedulable(pool);
    }
    executors.start();
  }

  /** Only the allocation file gives pools terms of their own, and Spark has read it by now. */
  List<QueueSet> queueTerms() {
    return scheduler.rootPool().schedulableQueue().stream()
        .filter(fair -> fair.weight() != 1 || fair.minShare() > 0)
        .map(
            fair ->
                QueueSet.newBuilder()
                    .setQueue(fair.name())
                    .setWeight(Math.max(fair.weight(), 1e-6)) // To the daemon, 0 means 1.
                    .putMinimum(Ledger.SLOTS, Math.max(fair.minShare(), 0))
                    .build())
        .collect(Collectors.toList());
  }

  /**
   * FAIR shares among pools. With no allocation file it also shares within the default pool
   * (SPARK-42157), but a file that defines no other pool leaves it FIFO. FIFO mode has no pools.
   */
  boolean sharesFairly() {
    return scheduler.rootPool().schedulableQueue().stream()
        .filter(member -> member instanceof Pool && member != pool)
        .anyMatch(
            own -> !own.name().equals("default") || own.schedulingMode() == SchedulingMode.FAIR());
  }

  @Override
  public int slots() {
    if (!context.isStopped()) {
      slots =
          scheduler
              .backend()
              .maxNumConcurrentTasks(context.resourceProfileManager().defaultResourceProfile());
    }
    return slots;
  }

  @Override
  public Set<Integer> liveStages() {
    return PlanPool.managersUnder(scheduler.rootPool()).stream()
        .map(TaskSetManager::stageId)
        .collect(Collectors.toSet());
  }

  @Override
  public Application application() {
    return executors.report();
  }

  @Override
  public void follow(SyncResponse response) {
    executors.obey(response);
    replace(new Lease(new StandingPlan(response.getPlan(), withLimits), slots, leaseMs));
  }

  @Override
  public void release() {
    executors.obey(SyncResponse.getDefaultInstance());
    replace(null);
  }

  /** Spark does not offer slots again, unasked, once they have been declined. */
  private void replace(Lease next) {
    Lease last = lease;
    lease = next;
    if (last != null && last.plan.mayLeaveSlotsIdle() && !context.isStopped()) {
      scheduler.backend().reviveOffers();
    }
  }
}
