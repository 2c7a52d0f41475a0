package io.schedd.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.common.net.HostAndPort;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.spark.SparkConf;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;

/** TLS itself is tested against the real daemon, in tests/spark/test_security.py. */
class CredentialsTest {
  private static final Map<String, String> ENVIRONMENT = Map.of("SCHEDD_TOKEN", "hush");

  private final SparkConf conf = new SparkConf(false);
  @TempDir private Path folder;

  private Path write(String key, String text) throws IOException {
    conf.set(key, folder.resolve(key).toString());
    return Files.writeString(folder.resolve(key), text);
  }

  private static void assertRefusedDiscreetly(String cause, Executable action) {
    String message = assertThrows(IllegalArgumentException.class, action).toString();
    assertTrue(message.contains(cause), message);
    assertFalse(message.contains("hush"), message);
  }

  @Test
  void aFileOutranksTheVariableAndTheLastGoodTokenStays() throws IOException {
    assertEquals("hush", new Credentials(conf, ENVIRONMENT).token());
    write(Credentials.TOKEN_FILE, "\uFEFFfirst\r\n");
    Credentials credentials = new Credentials(conf, ENVIRONMENT);
    assertEquals("first", credentials.token());
    Path file = write(Credentials.TOKEN_FILE, "second");
    assertEquals("second", credentials.token());
    Files.delete(file);
    assertEquals("second", credentials.token());
  }

  @Test
  void noErrorQuotesAToken() throws IOException {
    conf.set(Credentials.TOKEN_FILE, "hush");
    assertRefusedDiscreetly("names no file", () -> new Credentials(conf, Map.of()));
    write(Credentials.TOKEN_FILE, "hush hush");
    assertRefusedDiscreetly("one word", () -> new Credentials(conf, Map.of()));
  }

  @Test
  void aTokenStaysOnThisHostWithoutTls() {
    Credentials credentials = new Credentials(conf, ENVIRONMENT);
    // A channel connects at its first call, and none is made.
    new DaemonLink(HostAndPort.fromString("[::1]:7450"), credentials).close();
    HostAndPort elsewhere = HostAndPort.fromString("schedd.invalid:7450");
    assertRefusedDiscreetly("without TLS", () -> new DaemonLink(elsewhere, credentials));
  }

  @Test
  void aKeyThatJavaCannotReadIsNamedWithTheRemedy() throws IOException {
    write(Credentials.CLIENT_CERT, "-----END CERTIFICATE-----");
    assertRefusedDiscreetly("go together", () -> new Credentials(conf, Map.of()));
    write(Credentials.CLIENT_KEY, "hush\n-----END RSA PRIVATE KEY-----");
    assertRefusedDiscreetly("needs spark.schedd.ca", () -> new Credentials(conf, Map.of()));
    write(Credentials.CA, "-----END CERTIFICATE-----");
    assertRefusedDiscreetly("openssl pkcs8", () -> new Credentials(conf, Map.of()).readTls());
  }
}
