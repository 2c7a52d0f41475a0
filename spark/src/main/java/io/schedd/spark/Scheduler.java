package io.schedd.spark;

import io.schedd.v1.Application;
import io.schedd.v1.SyncResponse;
import java.util.Set;

/** Spark's task scheduler, as the thread that talks to the daemon sees it. */
interface Scheduler {
  int slots();

  /** Null unless the application competes with others for executors. */
  Application application();

  /** The stages that have tasks waiting or running. */
  Set<Integer> liveStages();

  /** Follows the plan until it is replaced or its lease runs out. */
  void follow(SyncResponse response);

  /** Goes back to Spark's own order and allocation. */
  void release();
}
