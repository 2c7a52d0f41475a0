package io.schedd.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.scheduler.TaskSetManager;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import scala.Tuple3;

class InstallerTest {
  public static class ChangedManager {
    public Tuple3<?, ?, ?> resourceOffer(String executor) {
      return null;
    }
  }

  @Test
  void anApplicationJoinsKubernetesUnaskedAndAStandaloneMasterOnlyWithItsSettings() {
    SparkConf conf = new SparkConf(false).setMaster("k8s://https://host");
    assertEquals("default", Executors.identity(conf, false).getNamespace());
    assertEquals("", Executors.identity(conf.setMaster("spark://host:7077"), true).getMaster());

    conf.set("spark.schedd.executors.giveBack", "true");
    for (String next : List.of("spark.schedd.executors.sharedCores", "spark.executor.cores")) {
      Exception error = assertThrows(Exception.class, () -> Executors.identity(conf, true));
      assertTrue(error.getMessage().endsWith(next));
      conf.set(next, "4");
    }
    assertThrows(IllegalArgumentException.class, () -> Executors.identity(conf, false));
    assertEquals("spark://host:7077", Executors.identity(conf, true).getMaster());
  }

  @Test
  void anOfferMethodThatWouldPassTheLimitsByIsRefused() {
    assertEquals(5, LimitedTaskSetManager.offerMethod(TaskSetManager.class).getParameterCount());
    assertThrows(
        UnsupportedOperationException.class,
        () -> LimitedTaskSetManager.offerMethod(ChangedManager.class));
  }

  @ParameterizedTest
  @ValueSource(strings = {"3.4.4", "3.50.0", "5.0.0"})
  void otherVersionsOfSparkAreRefused(String version) {
    assertThrows(UnsupportedOperationException.class, () -> Installer.checkVersion(version));
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "localhost", ":50051", "localhost:port", "localhost:99999"})
  void aBadTargetIsNamedWithItsKey(String target) {
    Exception error =
        assertThrows(IllegalArgumentException.class, () -> Installer.parseTarget(target));
    assertEquals(
        "spark.schedd.target must be HOST:PORT, but is '" + target + "'", error.getMessage());
  }

  @Test
  void aTargetMayBeAnIpv6Address() {
    assertEquals("::1", Installer.parseTarget("[::1]:50051").getHost());
  }
}
