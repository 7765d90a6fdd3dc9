package vcast;

import java.nio.file.Path;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;
import java.util.function.LongBinaryOperator;

/** A node's settings, which are checked when it opens. With the defaults, no packet leaves the machine. */
public final class Config {
  private final String source;
  private final LongBinaryOperator reader;
  private final Map<String, String> settings = new LinkedHashMap<>();

  /** Makes the default settings. */
  public Config() {
    this("", Native::configFromToml);
  }

  private Config(String source, LongBinaryOperator reader) {
    this.source = Objects.requireNonNull(source);
    this.reader = reader;
  }

  public static Config fromToml(String toml) {
    return new Config(toml, Native::configFromToml);
  }

  public static Config load(Path file) {
    return new Config(file.toString(), Native::configLoad);
  }

  /** Writes a new random cluster key to a new file that only its owner can read. It never overwrites. */
  public static void createKeyFile(Path file) {
    try (Scratch path = new Scratch()) {
      VcastException.check(Native.keyFileCreate(path.put(file.toString())));
    }
  }

  /** Changes one setting, given as plain text: "4 MiB", "700ms", "true", "a,b:27500". */
  public synchronized Config set(String key, String value) {
    settings.put(Objects.requireNonNull(key), Objects.requireNonNull(value));
    return this;
  }

  public Config set(String key, Duration value) {
    return set(key, value.toNanos() + "ns");
  }

  synchronized Handle build() {
    try (Scratch text = new Scratch(); Scratch output = new Scratch()) {
      VcastException.check(reader.applyAsLong(text.put(source), output.address()));
      Handle config = new Handle(output.getLong(0), Native::configFree);
      try {
        settings.forEach((key, value) ->
            VcastException.check(config.call(raw -> Native.configSet(raw, text.put(key), output.put(value)))));
      } catch (RuntimeException error) {
        config.close();
        throw error;
      }
      return config;
    }
  }
}
