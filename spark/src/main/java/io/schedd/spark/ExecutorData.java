package io.schedd.spark;

import static java.util.concurrent.TimeUnit.SECONDS;

import com.google.common.base.Supplier;
import com.google.common.base.Suppliers;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import org.apache.spark.MapOutputTrackerMaster;
import org.apache.spark.ShuffleStatus;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.Task;
import org.apache.spark.scheduler.TaskInfo;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.scheduler.TaskSetManager;
import org.apache.spark.storage.BlockManagerMaster;
import org.apache.spark.storage.BlockManagerMessages;
import scala.collection.Iterator;
import scala.reflect.ClassTag$;

/** What would be lost with an executor: its tasks, its shuffle data and its cached blocks. */
final class ExecutorData {
  private final SparkContext context;
  private final PlanPool pool;
  private final TaskSchedulerImpl scheduler;
  private final MapOutputTrackerMaster outputs;
  private final BlockManagerMaster blocks;
  private final boolean shufflesOutliveExecutors;
  private final Supplier<Set<String>> caching =
      Suppliers.memoizeWithExpiration(this::withCachedBlocks, 2, SECONDS);

  ExecutorData(SparkContext context, PlanPool pool) {
    this.context = context;
    this.pool = pool;
    this.scheduler = (TaskSchedulerImpl) context.taskScheduler();
    this.outputs = scheduler.mapOutputTracker();
    this.blocks = context.env().blockManager().master();
    this.shufflesOutliveExecutors =
        context.getConf().getBoolean("spark.shuffle.service.enabled", false)
            || context.shuffleDriverComponents().supportsReliableStorage();
    boolean movesShuffles =
        context.getConf().get("spark.shuffle.manager", "sort").endsWith("sort")
            && context
                .getConf()
                .getBoolean("spark.storage.decommission.shuffleBlocks.enabled", true);
    if (!shufflesOutliveExecutors && !movesShuffles) {
      throw new IllegalArgumentException(
          "executors cannot be given back, as their shuffle data can be neither served nor moved");
    }
  }

  /** Those whose results the driver has yet to take in count too. */
  List<TaskInfo> unfinishedTasks(Predicate<TaskInfo> chosen) {
    List<TaskInfo> tasks = new ArrayList<>();
    synchronized (scheduler) {
      for (TaskSetManager manager : PlanPool.managersUnder(scheduler.rootPool())) {
        manager.taskInfos().valuesIterator().foreach(task -> task.finished() || tasks.add(task));
      }
    }
    tasks.removeIf(chosen.negate());
    return tasks;
  }

  boolean haveFinished(List<TaskInfo> tasks) {
    synchronized (scheduler) {
      return tasks.stream().allMatch(TaskInfo::finished);
    }
  }

  /** Listing every block is too costly to do at each step. */
  Set<String> withCachedBlocksLately() {
    return caching.get();
  }

  boolean isOn(String executor) {
    return hasShuffleData(executor) || withCachedBlocks().contains(executor);
  }

  /** Has it copy its data to the others, as a decommissioned one does, and then stay. */
  void startMoving(String executor) {
    Object message = BlockManagerMessages.DecommissionBlockManager$.MODULE$;
    blocks
        .getExecutorEndpointRef(executor)
        .foreach(storage -> storage.ask(message, ClassTag$.MODULE$.Any()));
  }

  /** An executor keeps its list of where shuffle data is until a task of a later epoch comes. */
  void announceMove() {
    synchronized (scheduler) {
      outputs.incrementEpoch();
      long epoch = outputs.getEpoch();
      for (TaskSetManager manager : PlanPool.managersUnder(scheduler.rootPool())) {
        for (Task<?> task : manager.tasks()) {
          task.epoch_$eq(epoch);
        }
      }
    }
  }

  void noteEmptied(String executor) {
    synchronized (scheduler) {
      pool.emptiedExecutors.add(executor);
    }
  }

  private boolean hasShuffleData(String executor) {
    Iterator<ShuffleStatus> shuffles = outputs.shuffleStatuses().valuesIterator();
    boolean isFound = false;
    while (!shufflesOutliveExecutors && !isFound && shuffles.hasNext()) {
      isFound =
          shuffles
              .next()
              .withMapStatuses(
                  maps ->
                      Arrays.stream(maps)
                          .anyMatch(m -> m != null && m.location().executorId().equals(executor)));
    }
    return isFound;
  }

  private Set<String> withCachedBlocks() {
    if (context.persistentRdds().isEmpty()) {
      return Collections.emptySet();
    }
    return Arrays.stream(blocks.getStorageStatus())
        .filter(storage -> !storage.rddBlocks().isEmpty())
        .map(storage -> storage.blockManagerId().executorId())
        .collect(Collectors.toSet());
  }
}
