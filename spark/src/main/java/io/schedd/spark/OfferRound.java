package io.schedd.spark;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.BiConsumer;
import java.util.function.DoubleToIntFunction;
import java.util.function.Predicate;

/** Carries out a plan, as the proto's {@code Plan} describes, while Spark hands out free slots. */
final class OfferRound {
  private static final double SHARE_SLACK = 1e-6;

  /** The walks over a tier, each of which admits more than the one before. */
  enum Pass {
    UNDER_SOFT_LIMIT,
    UNDER_SHARE,
    UNDER_HARD_LIMIT
  }

  /** A task set as the round finds it. */
  static final class Tasks {
    String query;
    String askedQueue;
    boolean isStream;
    int sparkJob;
    int stage;
    int running;

    /** How many must start together. */
    int gang = 1;

    /** It is new, and a plan that knows it may still come. */
    boolean mayAwaitPlan;

    /** How many of those running are expected to have ended by a given time. */
    DoubleToIntFunction endedBy = timeS -> 0;
  }

  /** The running tasks of a query, of a queue, or of all that may not use headroom. */
  private static final class Usage {
    int running;
    int oldestSparkJob = Integer.MAX_VALUE;
  }

  /** One task set's claim on the free slots. */
  final class Claim {
    private final Tasks tasks;
    private final StandingPlan.Terms terms;
    private final StandingPlan.Entry entry;
    private final Usage query;
    private final Usage queue;
    private final double share;
    private final double maximum;
    private int started;

    private Claim(Tasks tasks) {
      this.tasks = tasks;
      this.terms = plan.terms(tasks.query);
      this.entry = terms.entry(tasks.stage);
      String queueName = Labels.firstGiven(terms.queue, tasks.askedQueue);
      this.query = queries.computeIfAbsent(tasks.query, id -> new Usage());
      this.queue = queues.computeIfAbsent(queueName, name -> new Usage());
      this.share = plan.share(queueName);
      this.maximum = plan.maximum(queueName);
    }

    /** Whether it may take the slot that it is being offered. Nothing splits a gang. */
    boolean isAdmitted(Pass pass) {
      return (tasks.gang > 1 && started > 0) || (isAllowed(pass) && leavesReservedRoom(pass));
    }

    void launched(int count) {
      started += count;
      spare -= isBoundByReservation() ? count : 0;
      use(count);
    }

    private void use(int count) {
      query.running += count;
      queue.running += count;
      plain.running += terms.usesHeadroom ? 0 : count;
      free -= count;
    }

    /** Once false, it stays so for the rest of the pass. */
    private boolean isAllowed(Pass pass) {
      return isWithinLimits(pass) && (terms.isUrgent || keepsPromises(pass));
    }

    private boolean keepsPromises(Pass pass) {
      return !(passesMaximum() || takesHeadroom() || awaitsPlan() || isBehindCappedGang(pass));
    }

    private boolean isWithinLimits(Pass pass) {
      return query.running < terms.hardLimit
          && (pass == Pass.UNDER_HARD_LIMIT || queue.running < (share - SHARE_SLACK) * slots)
          && (pass != Pass.UNDER_SOFT_LIMIT
              || query.running < plan.softLimit(terms, tasks.isStream, hasUnknownQuery));
    }

    private boolean passesMaximum() {
      return wouldPass(queue, maximum);
    }

    private boolean takesHeadroom() {
      return plan.headroom > 0 && !terms.usesHeadroom && wouldPass(plain, 1 - plan.headroom);
    }

    private boolean awaitsPlan() {
      return plan.holdsNewWork
          && tasks.mayAwaitPlan
          && !terms.usesHeadroom
          && !terms.lists(tasks.stage);
    }

    /** A cap that holds a gang back holds later entries too, or they would keep it reached. */
    private boolean isBehindCappedGang(Pass pass) {
      return gangs.stream()
          .filter(gang -> gang.started == 0 && !gang.terms.isUrgent && sharesCapThatHolds(gang))
          .anyMatch(gang -> gang.wasVisitedBefore(this, pass, gang::isWithinLimits));
    }

    private boolean sharesCapThatHolds(Claim gang) {
      return gang.passesMaximum()
          ? gang.queue == queue
          : gang.takesHeadroom() && !terms.usesHeadroom;
    }

    /** Never if nothing runs, or a bound of less than one slot would stop all work. */
    private boolean wouldPass(Usage usage, double bound) {
      return usage.running > 0 && usage.running + tasks.gang > (bound + SHARE_SLACK) * slots;
    }

    /** Spark makes no offer to a gang that does not fit, so those after it have to notice. */
    private boolean leavesReservedRoom(Pass pass) {
      if (reserver == null) {
        gangs.stream()
            .filter(gang -> gang.started == 0 && gang.tasks.gang > free)
            .filter(gang -> gang.wasVisitedBefore(this, pass, gang::isAllowed))
            .min(PLAN_ORDER)
            .ifPresent(OfferRound.this::reserveFor);
      }
      return !isBoundByReservation() || spare >= tasks.gang;
    }

    private boolean wasVisitedBefore(Claim other, Pass pass, Predicate<Pass> takesPart) {
      if (terms.tier != other.terms.tier) {
        return terms.tier < other.terms.tier && takesPart.test(Pass.UNDER_HARD_LIMIT);
      }
      int last = pass.ordinal() - (PLAN_ORDER.compare(this, other) < 0 ? 0 : 1);
      return last >= 0 && takesPart.test(Pass.values()[last]);
    }

    private boolean isBoundByReservation() {
      return reserver != null
          && this != reserver
          && entry.reservedAtS != reservedAtS
          && nowS + entry.taskS > reservedAtS;
    }
  }

  private static final double LONGEST_RESERVATION_S = 86_400;
  private static final double RESERVATION_PRECISION_S = 0.1;

  private static final Comparator<Claim> PLAN_ORDER =
      Comparator.<Claim>comparingInt(claim -> claim.terms.tier)
          .thenComparingLong(claim -> claim.entry.rank)
          .thenComparingInt(claim -> claim.query.oldestSparkJob)
          .thenComparingInt(claim -> claim.tasks.stage);

  private final StandingPlan plan;
  private final int slots;
  private final double nowS;
  private final Map<String, Usage> queries = new HashMap<>();
  private final Map<String, Usage> queues = new HashMap<>();
  private final Usage plain = new Usage();
  private final Map<Integer, List<Claim>> tiers = new TreeMap<>();
  private int free;
  private boolean hasUnknownQuery;

  /** Those that may reserve. A single task fails to fit only when there is no room to keep. */
  private final List<Claim> gangs = new ArrayList<>();

  private Claim reserver;
  private double reservedAtS;

  /** The slots that will still be free once the reserver has started. */
  private int spare;

  OfferRound(StandingPlan plan, int slots, double nowS) {
    this.plan = plan;
    this.slots = Math.max(slots, 1);
    this.free = slots;
    this.nowS = nowS;
  }

  Claim add(Tasks tasks) {
    Claim claim = new Claim(tasks);
    hasUnknownQuery |= !plan.knows(tasks.query);
    claim.use(tasks.running);
    claim.query.oldestSparkJob = Math.min(claim.query.oldestSparkJob, tasks.sparkJob);
    tiers.computeIfAbsent(claim.terms.tier, tier -> new ArrayList<>()).add(claim);
    if (claim.entry.reserves() && tasks.running == 0 && tasks.gang > 1 && tasks.gang <= slots) {
      gangs.add(claim);
    }
    return claim;
  }

  /** Visits the claims in the order in which they are to be offered slots. */
  void walk(BiConsumer<Pass, Claim> visit) {
    for (List<Claim> tier : tiers.values()) {
      tier.sort(PLAN_ORDER);
      for (Pass pass : Pass.values()) {
        if (pass != Pass.UNDER_SHARE || plan.hasShares()) {
          tier.stream().filter(claim -> claim.isAllowed(pass)).forEach(c -> visit.accept(pass, c));
        }
      }
    }
  }

  private void reserveFor(Claim gang) {
    reserver = gang;
    spare = gang.entry.reservesSoonest ? spareAtSoonest() : spareAt(gang.entry.reservedAtS);
  }

  /** By bisection, since a task set only counts those that end by a given time. */
  private int spareAtSoonest() {
    double tooSoonS = nowS;
    double soonestS = nowS + LONGEST_RESERVATION_S;
    while (soonestS - tooSoonS > RESERVATION_PRECISION_S) {
      double middleS = (tooSoonS + soonestS) / 2;
      if (spareAt(middleS) >= 0) {
        soonestS = middleS;
      } else {
        tooSoonS = middleS;
      }
    }
    return spareAt(soonestS);
  }

  /** Moves the reservation to this time. */
  private int spareAt(double timeS) {
    reservedAtS = timeS;
    int left = free - reserver.tasks.gang;
    for (List<Claim> tier : tiers.values()) {
      for (Claim claim : tier) {
        left += claim.tasks.endedBy.applyAsInt(timeS);
        left += claim.isBoundByReservation() ? 0 : claim.started;
      }
    }
    return left;
  }
}
