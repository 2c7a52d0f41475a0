package io.schedd.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.common.net.HostAndPort;
import io.grpc.Metadata;
import io.grpc.Server;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.StreamObserver;
import io.schedd.v1.Application;
import io.schedd.v1.Event;
import io.schedd.v1.JobSubmitted;
import io.schedd.v1.Mode;
import io.schedd.v1.Outcome;
import io.schedd.v1.Plan;
import io.schedd.v1.SchedulerServiceGrpc;
import io.schedd.v1.SyncRequest;
import io.schedd.v1.SyncResponse;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.IntStream;
import org.apache.spark.SparkConf;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Each test plays the daemon, one call at a time. */
@Timeout(60)
class SyncLoopTest {
  private static final SyncResponse ON =
      SyncResponse.newBuilder().setMode(Mode.MODE_ON).setPlan(Plan.getDefaultInstance()).build();
  private static final long PATIENT_MS = 30_000;

  private record Call(SyncRequest request, StreamObserver<SyncResponse> reply) {
    void answer(SyncResponse response) {
      reply.onNext(response);
      reply.onCompleted();
    }

    void refuse(int event) {
      Metadata trailers = new Metadata();
      trailers.put(DaemonLink.REFUSED_EVENT, String.valueOf(event));
      reply.onError(Status.INVALID_ARGUMENT.asException(trailers));
    }

    /** Each query that it submits, with the number of its stages. */
    List<String> submitted() {
      return request.getEventsList().stream()
          .filter(Event::hasJobSubmitted)
          .map(Event::getJobSubmitted)
          .map(job -> job.getJob() + ":" + job.getStagesCount())
          .toList();
    }
  }

  private final BlockingQueue<Call> calls = new LinkedBlockingQueue<>();
  private final BlockingQueue<String> orders = new LinkedBlockingQueue<>();
  private final Ledger ledger = new Ledger(List.of());
  private final Fuse fuse = new Fuse();
  private Server server;
  private SyncLoop loop;

  private final class Daemon extends SchedulerServiceGrpc.SchedulerServiceImplBase {
    @Override
    public void sync(SyncRequest request, StreamObserver<SyncResponse> reply) {
      calls.add(new Call(request, reply));
    }
  }

  private final class Spark implements Scheduler {
    @Override
    public int slots() {
      return 4;
    }

    @Override
    public Set<Integer> liveStages() {
      return Set.of(0);
    }

    @Override
    public Application application() {
      return null;
    }

    @Override
    public void follow(SyncResponse response) {
      orders.add("follow");
    }

    @Override
    public void release() {
      orders.add("release");
    }
  }

  @BeforeEach
  void connect() throws IOException {
    server =
        NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", 0))
            .addService(new Daemon())
            .build()
            .start();
    LedgerTest.start(ledger, 0);
    HostAndPort target = HostAndPort.fromParts("127.0.0.1", server.getPort());
    loop =
        new SyncLoop(
            new DaemonLink(target, new Credentials(new SparkConf(false), Map.of())),
            PATIENT_MS,
            Installer.identity("app", "group", false),
            ledger,
            new Spark(),
            fuse);
    loop.start();
  }

  @AfterEach
  void disconnect() {
    server.shutdownNow();
    loop.stop();
  }

  @Test
  void theWholeStateComesFirstAndThenHeartbeats() throws InterruptedException {
    Call first = calls.take();
    first.answer(ON);
    SyncRequest second = calls.take().request;
    assertEquals("group", first.request.getWholeState().getGroup());
    assertFalse(second.hasWholeState());
    assertEquals(first.request.getSequence() + 1, second.getSequence());
    assertEquals(0, second.getEventsCount());
  }

  @Test
  void aPlanIsFollowedOnlyInModeOn() throws InterruptedException {
    calls.take().answer(ON);
    calls.take().answer(ON.toBuilder().setMode(Mode.MODE_SHADOW).build());
    assertEquals(List.of("follow", "release"), List.of(orders.take(), orders.take()));
  }

  @ParameterizedTest
  @EnumSource(names = {"UNAVAILABLE", "CANCELLED", "UNAUTHENTICATED"})
  void anUnansweredRequestIsSentAgainAndItsStalePlanIsNotFollowed(Status.Code code)
      throws InterruptedException {
    Call lost = calls.take();
    lost.reply.onError(code.toStatus().asException());
    Call again = calls.take();
    again.answer(ON);
    calls.take();
    assertEquals(lost.request, again.request);
    assertEquals(List.of("release"), List.copyOf(orders));
  }

  @Test
  void aDaemonThatRestartedHearsOfTheEndsThatItMissed() throws InterruptedException {
    Call first = calls.take();
    ledger.end("q0", 1, Outcome.OUTCOME_SUCCEEDED);
    first.answer(ON);
    calls.take().answer(SyncResponse.newBuilder().setWholeStateRequired(true).build());
    SyncRequest whole = calls.take().request;
    assertTrue(whole.hasWholeState());
    assertTrue(whole.getEventsList().stream().anyMatch(Event::hasJobEnded));
  }

  @Test
  void aRefusalIsAnsweredWithTheWholeStateUnderTheSameNumber() throws InterruptedException {
    calls.take().answer(ON);
    Call refused = calls.take();
    refused.reply.onError(Status.INVALID_ARGUMENT.asException());
    SyncRequest next = calls.take().request;
    assertTrue(next.hasWholeState());
    assertEquals(refused.request.getSequence(), next.getSequence());
  }

  @Test
  void aRefusedQueryIsOutlinedAndThenLeftOutWhileThePlanStands() throws InterruptedException {
    Call first = calls.take();
    LedgerTest.start(ledger, 1);
    ledger.end("q1", 1, Outcome.OUTCOME_SUCCEEDED);
    first.refuse(1);
    Call second = calls.take();
    assertEquals(List.of("q1:1", "q0:0"), second.submitted());
    second.refuse(second.request.getEventsCount() - 1);
    Call third = calls.take();
    assertEquals(List.of("q1:1"), third.submitted());
    assertTrue(third.request.hasWholeState());
    third.answer(ON);
    assertEquals("follow", orders.take());
  }

  @Test
  void onlyALargeQueryIsBlamedForALackOfRoom() throws InterruptedException {
    Call first = calls.take();
    QueryDag dag = new QueryDag();
    dag.sparkJobStarted(
        1, IntStream.range(1, 5001).mapToObj(id -> QueryDagTest.stage(id, id, true)).toList());
    ledger.add("large", new Query(JobSubmitted.newBuilder().setJob("large").build(), dag));
    first.reply.onError(Status.RESOURCE_EXHAUSTED.asException());
    Call second = calls.take();
    assertEquals(List.of("q0:1", "large:5000"), second.submitted());
    second.reply.onError(Status.RESOURCE_EXHAUSTED.asException());
    assertEquals(List.of("q0:1", "large:0"), calls.take().submitted());
  }

  @Test
  void aRequestThatMayHaveBeenAppliedGivesUpItsNumber() throws InterruptedException {
    Call failed = calls.take();
    failed.reply.onError(Status.UNKNOWN.asException());
    SyncRequest next = calls.take().request;
    assertTrue(next.hasWholeState());
    assertEquals(failed.request.getSequence() + 1, next.getSequence());
  }

  @Test
  void anErrorAnywhereInThePluginGivesSparkItsOrderBack() throws InterruptedException {
    Call first = calls.take();
    fuse.run(
        () -> {
          throw new NoSuchMethodError("changed in this Spark");
        });
    first.answer(ON);
    assertEquals(List.of("follow", "release"), List.of(orders.take(), orders.take()));
    assertTrue(calls.isEmpty());
  }
}
