package io.schedd.spark;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import com.google.common.base.Throwables;
import com.google.common.util.concurrent.Uninterruptibles;
import io.grpc.Status;
import io.grpc.Status.Code;
import io.grpc.StatusRuntimeException;
import io.schedd.v1.Application;
import io.schedd.v1.Mode;
import io.schedd.v1.SyncRequest;
import io.schedd.v1.SyncResponse;
import java.security.GeneralSecurityException;
import java.util.EnumSet;
import java.util.Set;
import javax.net.ssl.SSLException;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The one thread that talks to the daemon. It holds no lock while it waits for an answer. */
final class SyncLoop {
  private static final Logger LOG = LoggerFactory.getLogger(SyncLoop.class);

  static final long HEARTBEAT_MS = 250;
  private static final long LAST_CALL_MS = 1000;
  private static final long RETRY_MS = 500;
  private static final double SWEEP_EVERY_S = 60;
  private static final Set<Code> AWAY =
      EnumSet.of(Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED, Code.CANCELLED);
  private static final Set<Code> DENIED = EnumSet.of(Code.UNAUTHENTICATED, Code.PERMISSION_DENIED);

  private final DaemonLink link;
  private final long deadlineMs;
  private final SyncRequest identity;
  private final Ledger ledger;
  private final Scheduler scheduler;
  private final Fuse fuse;
  private final Thread thread = new Thread(this::run, "schedd-sync");
  private volatile boolean stopping;

  private long sequence = 1;
  private long pauseMs;
  private double sweptS;
  private String state = "";

  /** Sent again unchanged until it is answered, so that the daemon applies it exactly once. */
  private SyncRequest request;

  private Ledger.Report report;

  /** `identity` holds the cluster, session and cluster info that requests are to carry. */
  SyncLoop(
      DaemonLink link,
      long deadlineMs,
      SyncRequest identity,
      Ledger ledger,
      Scheduler scheduler,
      Fuse fuse) {
    this.link = link;
    this.deadlineMs = deadlineMs;
    this.identity = identity;
    this.ledger = ledger;
    this.scheduler = scheduler;
    this.fuse = fuse;
  }

  static double nowS() {
    return System.currentTimeMillis() / 1e3;
  }

  void start() {
    thread.setDaemon(true);
    thread.start();
  }

  /** Reports the last queries, if the daemon is quick about it. */
  void stop() {
    ledger.endAll(nowS());
    stopping = true;
    ledger.announce();
    Uninterruptibles.joinUninterruptibly(thread, LAST_CALL_MS, MILLISECONDS);
    link.close();
  }

  private void run() {
    while (!stopping && !fuse.isBlown()) {
      fuse.run(this::sync);
      pause();
    }
    fuse.run(this::sync);
    link.close();
    scheduler.release();
  }

  private void pause() {
    try {
      if (pauseMs > 0 && !stopping) {
        ledger.awaitNews(pauseMs);
      }
    } catch (InterruptedException error) {
      stopping = true;
    }
  }

  private void sync() {
    sweep();
    boolean isFresh = request == null;
    if (isFresh) {
      report = ledger.report(scheduler.slots());
      request = requestFor(report);
    }
    try {
      answered(link.sync(request, deadlineMs), isFresh);
    } catch (StatusRuntimeException error) {
      Query culprit = culprit(error);
      if (culprit == null) {
        failed(error.getStatus());
      } else {
        refused(culprit, error.getStatus());
      }
    }
  }

  /** Null unless the call failed because of one query. */
  private Query culprit(StatusRuntimeException error) {
    Integer event = DaemonLink.refusedEvent(error);
    if (event != null) {
      return report.queryAt(event);
    }
    return error.getStatus().getCode() == Code.RESOURCE_EXHAUSTED ? report.largestQuery() : null;
  }

  /** Nothing was applied. The plan stands, and the next call goes at once. */
  private void refused(Query query, Status status) {
    request = null;
    pauseMs = 0;
    String fate =
        ledger.refused(query) == Query.Detail.OUTLINE
            ? "is ordered without its queue and stages"
            : "runs after all others";
    LOG.warn("Query {} {}, as schedd refused it: {}", query, fate, status.getDescription());
  }

  private SyncRequest requestFor(Ledger.Report report) {
    SyncRequest.Builder next =
        identity.toBuilder().setSequence(sequence).setNowS(nowS()).addAllEvents(report.events);
    Application application = stopping ? null : scheduler.application();
    if (application != null) {
      next.setApplication(application);
    }
    return (report.whole ? next : next.clearWholeState()).build();
  }

  private void answered(SyncResponse response, boolean isFresh) {
    request = null;
    sequence++;
    pauseMs = 0;
    if (response.getWholeStateRequired()) {
      ledger.requireWholeState();
      pauseMs = report.whole ? RETRY_MS : 0;
      return;
    }
    ledger.acknowledge(report);
    if (isFresh) {
      obey(response);
    }
  }

  private void obey(SyncResponse response) {
    pauseMs = HEARTBEAT_MS;
    boolean isOn = response.getMode() == Mode.MODE_ON && response.hasPlan();
    ledger.setStagesAwaitPlans(isOn && response.getPlan().getHoldNewWork());
    if (isOn) {
      scheduler.follow(response);
    } else {
      scheduler.release();
    }
    if (response.getPlan().hasReplanAtS()) {
      double dueMs = (response.getPlan().getReplanAtS() - nowS()) * 1e3;
      pauseMs = (long) Math.max(10, Math.min(HEARTBEAT_MS, Math.ceil(dueMs)));
    }
    if (enter(response.getMode().name())) {
      LOG.info("schedd at {} is in {}", link, response.getMode());
    }
  }

  private void failed(Status status) {
    scheduler.release();
    Code code = status.getCode();
    if (!AWAY.contains(code) && !DENIED.contains(code)) {
      // To send the same again would fail again. The ended queries may be the cause.
      request = null;
      sequence += code == Code.INVALID_ARGUMENT ? 0 : 1; // After any other, it may be used up.
      ledger.acknowledge(report);
      ledger.requireWholeState();
    }
    // Only the cause tells a refused certificate from a refused connection.
    Throwable cause = Throwables.getRootCause(status.asException());
    boolean isTls = cause instanceof SSLException || cause instanceof GeneralSecurityException;
    if (enter(isTls ? "TLS" : AWAY.contains(code) ? "away" : code.name()) && !stopping) {
      String why = status.getCause() == null ? status.getDescription() : cause.toString();
      LOG.warn("Spark keeps its own order until schedd at {} answers: {}: {}", link, code, why);
    }
    pauseMs = 0;
    if (!stopping) {
      Uninterruptibles.sleepUninterruptibly(RETRY_MS, MILLISECONDS);
      link.reconnect();
    }
  }

  /** Whether this is a change, and so worth a line in the log. */
  private boolean enter(String next) {
    boolean changed = !next.equals(state);
    state = next;
    return changed;
  }

  private void sweep() {
    if (nowS() - sweptS > SWEEP_EVERY_S) {
      sweptS = nowS();
      ledger.endSilentQueries(sweptS, scheduler.liveStages());
    }
  }
}
