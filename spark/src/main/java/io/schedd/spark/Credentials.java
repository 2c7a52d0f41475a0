package io.schedd.spark;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.grpc.ChannelCredentials;
import io.grpc.InsecureChannelCredentials;
import io.grpc.TlsChannelCredentials;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import org.apache.spark.SparkConf;

/**
 * Spark shows its settings in its UI and its event log, so they name files and hold no secret. No
 * error here quotes a file, or its name, which may be a token that was put in the wrong place.
 */
final class Credentials {
  static final String CA = "spark.schedd.ca";
  static final String CLIENT_CERT = "spark.schedd.clientCert";
  static final String CLIENT_KEY = "spark.schedd.clientKey";
  static final String TOKEN_FILE = "spark.schedd.tokenFile";
  static final String TOKEN_VARIABLE = "SCHEDD_TOKEN";

  private static final Pattern BEARER_TOKEN = Pattern.compile("[A-Za-z0-9._~+/-]+=*");

  private final SparkConf conf;
  private String token;

  Credentials(SparkConf conf, Map<String, String> environment) {
    this.conf = conf;
    require(
        has(CLIENT_CERT) == has(CLIENT_KEY), CLIENT_CERT + " and " + CLIENT_KEY + " go together");
    require(has(CA) || !has(CLIENT_CERT), CLIENT_CERT + " needs " + CA);
    String given = environment.getOrDefault(TOKEN_VARIABLE, "");
    token = has(TOKEN_FILE) ? readToken() : given.isEmpty() ? "" : checked(given, TOKEN_VARIABLE);
  }

  boolean usesTls() {
    return has(CA);
  }

  /** Empty if there is none. While its file cannot be used, it is the last good one. */
  String token() {
    try {
      token = has(TOKEN_FILE) ? readToken() : token;
    } catch (IllegalArgumentException error) {
      // It is being replaced.
    }
    return token;
  }

  /** The CA, the certificate and the key as they are now, each empty if it is not set. */
  List<String> readTls() {
    List<String> files = Arrays.asList(read(CA), read(CLIENT_CERT), read(CLIENT_KEY));
    require(!has(CA) || holds(files.get(0), "CERTIFICATE"), CA + " is not a certificate in PEM");
    require(
        !has(CLIENT_CERT) || holds(files.get(1), "CERTIFICATE"),
        CLIENT_CERT + " is not a certificate in PEM");
    require(
        !has(CLIENT_KEY) || holds(files.get(2), "PRIVATE KEY"),
        CLIENT_KEY + " is not PKCS #8 in PEM, which `openssl pkcs8 -topk8 -nocrypt` writes");
    return files;
  }

  /** Takes what `readTls` returned. */
  ChannelCredentials forChannel(List<String> files) {
    if (!usesTls()) {
      return InsecureChannelCredentials.create();
    }
    try {
      TlsChannelCredentials.Builder tls = TlsChannelCredentials.newBuilder();
      if (has(CLIENT_CERT)) {
        tls.keyManager(stream(files.get(1)), stream(files.get(2)));
      }
      return tls.trustManager(stream(files.get(0))).build();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private boolean has(String key) {
    return !conf.get(key, "").isEmpty();
  }

  private String read(String key) {
    try {
      return has(key) ? new String(Files.readAllBytes(Paths.get(conf.get(key))), UTF_8) : "";
    } catch (IOException | InvalidPathException error) {
      String cause = error.getClass().getSimpleName();
      throw new IllegalArgumentException(key + " names no file that the driver can read: " + cause);
    }
  }

  private String readToken() {
    return checked(read(TOKEN_FILE).replace("\uFEFF", ""), "the file of " + TOKEN_FILE);
  }

  /** gRPC would quote a malformed token in its error. */
  private static String checked(String text, String source) {
    boolean isToken = BEARER_TOKEN.matcher(text.trim()).matches();
    require(isToken, source + " must hold one word of letters, digits and -._~+/=");
    return text.trim();
  }

  private static boolean holds(String pem, String kind) {
    return pem.contains("-----END " + kind + "-----");
  }

  private static InputStream stream(String text) {
    return new ByteArrayInputStream(text.getBytes(UTF_8));
  }

  private static void require(boolean condition, String problem) {
    if (!condition) {
      throw new IllegalArgumentException(problem);
    }
  }
}
