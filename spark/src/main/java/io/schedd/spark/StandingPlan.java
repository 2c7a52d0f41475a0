package io.schedd.spark;

import io.schedd.v1.JobLimits;
import io.schedd.v1.Plan;
import io.schedd.v1.PlanEntry;
import java.util.HashMap;
import java.util.Map;

/** A plan, indexed so that it is cheap to consult under Spark's locks. Immutable. */
final class StandingPlan {
  private static final int UNLIMITED = Integer.MAX_VALUE;
  private static final double UNBOUNDED = Double.POSITIVE_INFINITY;

  /** What the plan says of one stage. */
  static final class Entry {
    /** Lower goes first. */
    final long rank;

    final double taskS;
    final double reservedAtS;

    /** Room is kept for when it will first be there, in place of `reservedAtS`. */
    final boolean reservesSoonest;

    private Entry(long rank, PlanEntry entry) {
      this.rank = rank;
      this.taskS = entry.getTaskEstimateS() > 0 ? entry.getTaskEstimateS() : UNBOUNDED;
      this.reservedAtS = entry.hasReservedAtS() ? entry.getReservedAtS() : UNBOUNDED;
      this.reservesSoonest = entry.getReservesNode();
    }

    private Entry(long rank) {
      this(rank, PlanEntry.getDefaultInstance());
    }

    boolean reserves() {
      return reservesSoonest || reservedAtS < UNBOUNDED;
    }
  }

  /** What the plan says of one query. */
  static final class Terms {
    int tier;
    private int softLimit = UNLIMITED;
    int hardLimit = UNLIMITED;
    boolean isUrgent;
    boolean usesHeadroom;

    /** Empty if it is in the queue that it asked for. */
    String queue = "";

    private final Map<String, Entry> entries = new HashMap<>();
    private Entry otherStages = new Entry(Long.MAX_VALUE);

    Entry entry(int stage) {
      return entries.getOrDefault(String.valueOf(stage), otherStages);
    }

    boolean lists(int stage) {
      return entry(stage) != otherStages;
    }
  }

  final double headroom;
  final boolean holdsNewWork;

  private final Map<String, Terms> known = new HashMap<>();
  private final Terms unknown = new Terms();
  private final Map<String, Double> queueShares;
  private final Map<String, Double> queueMaximums;
  private final boolean reserves;
  private final boolean withLimits;

  StandingPlan(Plan plan, boolean withLimits) {
    queueShares = plan.getQueueSharesMap();
    queueMaximums = plan.getQueueMaximumsMap();
    headroom = plan.getHeadroom();
    holdsNewWork = plan.getHoldNewWork();
    reserves =
        plan.getEntriesList().stream().anyMatch(e -> e.hasReservedAtS() || e.getReservesNode());
    this.withLimits = withLimits;
    unknown.softLimit = plan.getDefaultLimit();
    for (JobLimits job : plan.getJobsList()) {
      Terms terms = new Terms();
      terms.tier = job.getTier();
      terms.softLimit = job.hasSoftLimit() ? job.getSoftLimit() : UNLIMITED;
      terms.hardLimit = withLimits && job.hasHardLimit() ? job.getHardLimit() : UNLIMITED;
      terms.isUrgent = job.getUrgent();
      terms.usesHeadroom = job.getUsesHeadroom();
      terms.queue = job.getQueue();
      known.put(job.getJob(), terms);
      unknown.tier = Math.max(unknown.tier, terms.tier);
    }
    rankStages(plan);
  }

  boolean knows(String query) {
    return known.containsKey(query);
  }

  Terms terms(String query) {
    return known.getOrDefault(query, unknown);
  }

  /**
   * A stream goes first, so it always keeps to its share. That share was worked out without the
   * queries that the plan has yet to hear of, and shrinks to what one more job would leave it.
   */
  int softLimit(Terms terms, boolean isStream, boolean hasUnknownRival) {
    if (isStream) {
      return hasUnknownRival ? Math.min(terms.softLimit, unknown.softLimit) : terms.softLimit;
    }
    return withLimits ? terms.softLimit : UNLIMITED;
  }

  double share(String queue) {
    return queueShares.getOrDefault(queue, UNBOUNDED);
  }

  double maximum(String queue) {
    return queueMaximums.getOrDefault(queue, UNBOUNDED);
  }

  boolean hasShares() {
    return !queueShares.isEmpty();
  }

  boolean mayLeaveSlotsIdle() {
    return holdsNewWork
        || headroom > 0
        || reserves
        || !queueMaximums.isEmpty()
        || known.values().stream().anyMatch(terms -> terms.hardLimit != UNLIMITED);
  }

  /** Entries' ranks are far apart, which leaves room for the stages that have none. */
  private void rankStages(Plan plan) {
    Map<String, Long> firstRanks = new HashMap<>();
    long rank = 0;
    for (PlanEntry entry : plan.getEntriesList()) {
      rank += 1L << 32;
      Terms terms = known.get(entry.getJob());
      if (terms != null) {
        terms.entries.putIfAbsent(entry.getStage(), new Entry(rank, entry));
        terms.otherStages = new Entry(rank + 1);
        firstRanks.putIfAbsent(entry.getJob(), rank);
      }
    }
    long firstOfLaterJobs = Long.MAX_VALUE;
    for (int index = plan.getJobsCount() - 1; index >= 0; index--) {
      String job = plan.getJobs(index).getJob();
      if (firstRanks.containsKey(job)) {
        firstOfLaterJobs = Math.min(firstOfLaterJobs, firstRanks.get(job));
      } else {
        known.get(job).otherStages = new Entry(--firstOfLaterJobs);
      }
    }
  }
}
