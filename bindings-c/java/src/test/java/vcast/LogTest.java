package vcast;

import java.util.concurrent.CompletableFuture;
import java.util.logging.Logger;
import org.junit.jupiter.api.Test;

class LogTest extends Scene {
  private static final Logger LOGGER = Logger.getLogger("vcast");

  @Test
  void theLogReachesTheSystemLogger() {
    CompletableFuture<Void> logged = new CompletableFuture<>();
    LOGGER.setFilter(line -> {
      if (line.getMessage().contains("logged")) {
        logged.complete(null);
      }
      return false;
    });
    Log.forward();
    open("logged", message -> { });
    logged.join();
  }
}
