package io.schedd.spark;

import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Stands between Spark's threads and the plugin's code. An error thrown into the scheduler hangs
 * jobs, and one thrown into the listener bus stops the application. So the first error of any kind
 * is logged, and turns the plugin off for good.
 */
final class Fuse {
  private static final Logger LOG = LoggerFactory.getLogger(Fuse.class);

  private final AtomicBoolean blown = new AtomicBoolean();

  boolean isBlown() {
    return blown.get();
  }

  <T> T get(Supplier<T> action, T fallback) {
    if (isBlown()) {
      return fallback;
    }
    try {
      return action.get();
    } catch (Throwable error) {
      blow(error);
      return fallback;
    }
  }

  void blow(Throwable error) {
    if (blown.compareAndSet(false, true)) {
      LOG.warn("schedd stays out, and Spark keeps its own order: {}", error.toString());
      LOG.debug("Why schedd stays out", error);
    }
  }

  void run(Runnable action) {
    get(
        () -> {
          action.run();
          return null;
        },
        null);
  }
}
