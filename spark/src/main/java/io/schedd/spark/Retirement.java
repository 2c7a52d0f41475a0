package io.schedd.spark;

import java.util.List;
import org.apache.spark.scheduler.TaskInfo;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Gives one executor back without failing a task. Spark's own decommissioning ends an executor as
 * soon as its data has moved, and tasks that still look for the data there then fail.
 */
final class Retirement {
  private static final Logger LOG = LoggerFactory.getLogger(Retirement.class);

  private enum Phase {
    FINISHING_TASKS,
    /** For one step, in which the driver registers those tasks' output. */
    SETTLING,
    MOVING_DATA,
    AWAITING_READERS,
    REMOVED
  }

  private final String executor;
  private final Allocation allocation;
  private final ExecutorData data;
  private Phase phase = Phase.FINISHING_TASKS;
  private List<TaskInfo> awaited;

  Retirement(String executor, Allocation allocation, ExecutorData data) {
    this.executor = executor;
    this.allocation = allocation;
    this.data = data;
    LOG.info(
        "Executor {} is given back, once its tasks have ended and its data has moved", executor);
    allocation.drain(executor);
    awaited = data.unfinishedTasks(task -> task.executorId().equals(executor));
  }

  /** With no other executor left, it would wait for ever in the place of a useful one. */
  void advance(boolean hasPeers) {
    if (phase == Phase.REMOVED || !data.haveFinished(awaited)) {
      return;
    }
    if (phase == Phase.FINISHING_TASKS) {
      phase = Phase.SETTLING;
    } else if (hasPeers && data.isOn(executor)) {
      if (phase == Phase.SETTLING) {
        data.startMoving(executor);
      }
      phase = Phase.MOVING_DATA;
    } else if (phase == Phase.MOVING_DATA) {
      data.announceMove();
      awaited = data.unfinishedTasks(task -> true);
      phase = Phase.AWAITING_READERS;
    } else {
      if (hasPeers) {
        data.noteEmptied(executor);
      }
      if (allocation.remove(executor)) {
        phase = Phase.REMOVED;
      }
    }
  }
}
