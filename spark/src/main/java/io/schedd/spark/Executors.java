package io.schedd.spark;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import com.google.common.util.concurrent.Uninterruptibles;
import io.schedd.v1.Application;
import io.schedd.v1.Executor;
import io.schedd.v1.SyncResponse;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkContext;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.scheduler.TaskSchedulerImpl;

/**
 * Tells the daemon of the application's executors, and carries out what it says of them. That has a
 * thread of its own, since a call to the master or to an executor may block for minutes.
 */
final class Executors {
  private static final String GIVE_BACK = "spark.schedd.executors.giveBack";
  private static final String SHARED_CORES = "spark.schedd.executors.sharedCores";

  private final SparkContext context;
  private final long leaseMs;
  private final Fuse fuse;
  private final Map<String, Retirement> retirements = new HashMap<>();
  private volatile SyncResponse response = SyncResponse.getDefaultInstance();
  private volatile long obeyedNs;
  private volatile Application report;

  /** Null unless it competes for executors under dynamic allocation. */
  private final Allocation allocation;

  /** Null unless it gives executors back. */
  private final ExecutorData data;

  Executors(SparkContext context, PlanPool pool, boolean withLimits, long leaseMs, Fuse fuse) {
    SparkConf conf = context.getConf();
    boolean isDynamic = context.executorAllocationManager().isDefined();
    this.context = context;
    ResourceProfile profile = context.resourceProfileManager().defaultResourceProfile();
    Application.Builder identity = identity(conf, isDynamic).setAnyWidth(!withLimits);
    this.leaseMs = leaseMs;
    this.fuse = fuse;
    boolean isJoined = identity.hasNamespace() || identity.hasMaster();
    this.allocation = isJoined && isDynamic ? new Allocation(context) : null;
    this.data =
        allocation != null && conf.getBoolean(GIVE_BACK, false)
            ? new ExecutorData(context, pool)
            : null;
    if (isJoined) {
      identity.setExecutorCores(conf.getInt("spark.executor.cores", 1));
      report = identity.setExecutorSlots(Math.max(1, profile.maxTasksPerExecutor(conf))).build();
    }
  }

  static Application.Builder identity(SparkConf conf, boolean isDynamic) {
    String master = conf.get("spark.master", "");
    boolean givesBack = conf.getBoolean(GIVE_BACK, false);
    int sharedCores = conf.getInt(SHARED_CORES, 0);
    Application.Builder identity = Application.newBuilder();
    if (master.startsWith("k8s://")) {
      identity.setNamespace(conf.get("spark.kubernetes.namespace", "default"));
    } else if ((givesBack || sharedCores != 0) && !master.matches("local(\\[.*)?")) {
      require(sharedCores > 0, "a positive " + SHARED_CORES);
      require(conf.contains("spark.executor.cores"), "spark.executor.cores");
      identity.setMaster(master).setSharedCores(sharedCores);
    }
    boolean acts = identity.hasMaster() || (givesBack && identity.hasNamespace());
    require(isDynamic || !acts, "spark.dynamicAllocation.enabled");
    return identity;
  }

  private static void require(boolean isGiven, String setting) {
    if (!isGiven) {
      throw new IllegalArgumentException("to share executors, set " + setting);
    }
  }

  void start() {
    if (allocation != null) {
      Thread thread = new Thread(this::run, "schedd-executors");
      thread.setDaemon(true);
      thread.start();
    }
  }

  /** Null if it shares its executors with nobody that the daemon knows. */
  Application report() {
    return report;
  }

  /** Until the next response, or until the lease runs out. */
  void obey(SyncResponse response) {
    this.response = response;
    obeyedNs = System.nanoTime();
  }

  /** A retirement cannot be undone, so it goes on with no daemon, and with the fuse blown. */
  private void run() {
    while (!context.isStopped()) {
      try {
        step();
      } catch (Throwable error) {
        if (!context.isStopped()) {
          fuse.blow(error);
        }
      }
      Uninterruptibles.sleepUninterruptibly(SyncLoop.HEARTBEAT_MS, MILLISECONDS);
    }
  }

  private void step() {
    boolean stands = System.nanoTime() - obeyedNs < MILLISECONDS.toNanos(leaseMs);
    SyncResponse order = stands && !fuse.isBlown() ? response : SyncResponse.getDefaultInstance();
    // First, or the master would replace what is given back.
    allocation.limit(order.hasExecutorLimit() ? order.getExecutorLimit() : Integer.MAX_VALUE);

    Map<String, Integer> tasks = runningTasks();
    retirements.keySet().retainAll(tasks.keySet());
    long active = tasks.keySet().stream().filter(allocation::isActive).count();
    Set<String> caching = data == null ? Collections.emptySet() : data.withCachedBlocksLately();
    boolean mayGive = data != null && allocation.hasOneProfile();
    for (String id : order.getRetireExecutorsList()) {
      if (mayGive && allocation.isActive(id) && active > Math.max(1, allocation.least)) {
        retirements.put(id, new Retirement(id, allocation, data));
        active--;
      }
    }
    for (Retirement retirement : retirements.values()) {
      retirement.advance(active > 0);
    }

    Application.Builder next = report.toBuilder().clearExecutors();
    next.setWantedExecutors(allocation.wanted()).setLeastExecutors(allocation.least);
    tasks.forEach(
        (id, running) ->
            next.addExecutors(
                Executor.newBuilder()
                    .setId(id)
                    .setRunningTasks(running)
                    .setMayRetire(mayGive && !caching.contains(id))
                    .setRetiring(!allocation.isActive(id))));
    report = next.build();
  }

  private Map<String, Integer> runningTasks() {
    Map<String, Integer> tasks = new HashMap<>();
    allocation.executors().forEach(id -> tasks.put(id, 0));
    ((TaskSchedulerImpl) context.taskScheduler())
        .runningTasksByExecutors()
        .foreach(each -> tasks.replace(each._1(), (Integer) each._2()));
    return tasks;
  }
}
