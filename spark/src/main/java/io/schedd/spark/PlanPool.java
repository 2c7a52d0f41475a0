package io.schedd.spark;

import io.schedd.spark.OfferRound.Claim;
import io.schedd.spark.OfferRound.Pass;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.function.Supplier;
import org.apache.spark.scheduler.Pool;
import org.apache.spark.scheduler.Schedulable;
import org.apache.spark.scheduler.SchedulingMode;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.scheduler.TaskSetManager;
import scala.collection.Iterator;
import scala.collection.mutable.ArrayBuffer;

/**
 * A pool with no members, which sorts before all others. When Spark asks it for its task sets, it
 * lists those of the other pools in the plan's order, once for each pass. Spark's own order comes
 * after it, untouched: with no plan the list is empty, and that order is all there is.
 *
 * <p>Everything here runs under the scheduler's lock.
 */
final class PlanPool extends Pool {
  /** FAIR puts a pool below its minShare first, and breaks ties by name. */
  private static final String NAME = "(schedd)";

  private static final int MIN_SHARE = 1;

  /** What is kept of a task set from one round to the next. */
  private static final class Seen {
    final Labels labels;
    final long sinceNs = System.nanoTime();

    /** A plan leaves out a stage whose tasks have all started, so the last estimate is kept. */
    double taskS = Double.POSITIVE_INFINITY;

    boolean wasPlanned;

    Seen(TaskSetManager manager) {
      labels = new Labels(manager.taskSet().properties());
    }
  }

  /** Those that were given back with no task or data left on them. */
  final Set<String> emptiedExecutors = new HashSet<>();

  private final Pool root;
  private final Supplier<SparkScheduler.Lease> leases;
  private final Statements statements;
  private final Fuse fuse;
  private final Map<Pass, PassMarker> markers = new EnumMap<>(Pass.class);
  private final Map<TaskSetManager, Seen> seen = new WeakHashMap<>();
  private final Map<TaskSetManager, Claim> claims = new WeakHashMap<>();
  private Pass pass = Pass.UNDER_HARD_LIMIT;

  PlanPool(
      TaskSchedulerImpl scheduler,
      Supplier<SparkScheduler.Lease> leases,
      Statements statements,
      Fuse fuse) {
    super(NAME, SchedulingMode.FIFO(), MIN_SHARE, 1);
    this.root = scheduler.rootPool();
    this.leases = leases;
    this.statements = statements;
    this.fuse = fuse;
    for (Pass marked : Pass.values()) {
      markers.put(marked, new PassMarker(scheduler, this, () -> pass = marked));
    }
  }

  /** Needs no lock: pools keep their members in concurrent queues. */
  static List<TaskSetManager> managersUnder(Schedulable pool) {
    List<TaskSetManager> managers = new ArrayList<>();
    for (Schedulable member : pool.schedulableQueue()) {
      if (member instanceof TaskSetManager) {
        managers.add((TaskSetManager) member);
      } else {
        managers.addAll(managersUnder(member));
      }
    }
    return managers;
  }

  @Override
  public ArrayBuffer<TaskSetManager> getSortedTaskSetQueue() {
    claims.clear();
    pass = Pass.UNDER_HARD_LIMIT;
    return fuse.get(this::startRound, new ArrayBuffer<>());
  }

  boolean admits(TaskSetManager manager) {
    Claim claim = claims.get(manager);
    return claim == null || fuse.get(() -> claim.isAdmitted(pass), true);
  }

  void launched(TaskSetManager manager) {
    Claim claim = claims.get(manager);
    if (claim != null) {
      claim.launched(1);
    }
  }

  private ArrayBuffer<TaskSetManager> startRound() {
    ArrayBuffer<TaskSetManager> visits = new ArrayBuffer<>();
    SparkScheduler.Lease lease = leases.get();
    if (lease == null || lease.hasLapsed()) {
      return visits;
    }
    OfferRound round = new OfferRound(lease.plan, lease.slots, SyncLoop.nowS());
    Map<Claim, TaskSetManager> managers = new HashMap<>();
    for (TaskSetManager manager : managersUnder(root)) {
      Claim claim = round.add(tasks(lease, manager));
      claims.put(manager, claim);
      managers.put(claim, manager);
    }
    round.walk(
        (visitPass, claim) -> {
          mark(visitPass, visits);
          Reflection.append(visits, managers.get(claim));
        });
    mark(Pass.UNDER_HARD_LIMIT, visits);
    return visits;
  }

  private void mark(Pass next, ArrayBuffer<TaskSetManager> visits) {
    if (next != pass) {
      pass = next;
      Reflection.append(visits, markers.get(next));
    }
  }

  private OfferRound.Tasks tasks(SparkScheduler.Lease lease, TaskSetManager manager) {
    Seen before = seen.computeIfAbsent(manager, Seen::new);
    Labels given = before.labels;
    OfferRound.Tasks tasks = new OfferRound.Tasks();
    tasks.sparkJob = manager.priority();
    tasks.stage = manager.stageId();
    tasks.running = manager.runningTasks();
    tasks.gang = manager.isBarrier() ? manager.numTasks() : 1;
    tasks.isStream = given.streaming;
    tasks.query = Labels.rddQueryId(tasks.sparkJob);
    tasks.askedQueue = given.queue;
    Statements.Statement fetching = statements.fetching(given.jobGroup);
    if (fetching != null) {
      tasks.query = fetching.query;
      tasks.askedQueue = fetching.queue;
    } else if (!given.rootExecution.isEmpty() && !lease.plan.knows(tasks.query)) {
      tasks.query = Labels.sqlQueryId(given.rootExecution);
    }

    StandingPlan.Terms terms = lease.plan.terms(tasks.query);
    if (terms.lists(tasks.stage)) {
      before.wasPlanned = true;
      before.taskS = terms.entry(tasks.stage).taskS;
    }
    // No plan will ever list the stages of a query that the daemon refused.
    tasks.mayAwaitPlan = !before.wasPlanned && !lease.isTermOver(before.sinceNs);
    int startedEarlier = tasks.running;
    tasks.endedBy = timeS -> Math.min(startedEarlier, startedBy(manager, timeS - before.taskS));
    return tasks;
  }

  private static int startedBy(TaskSetManager manager, double timeS) {
    int count = 0;
    for (Iterator<Object> ids = manager.runningTasksSet().iterator(); ids.hasNext(); ) {
      count += manager.taskInfos().apply(ids.next()).launchTime() / 1e3 <= timeS ? 1 : 0;
    }
    return count;
  }
}
