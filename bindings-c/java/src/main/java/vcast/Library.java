package vcast;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Loads the native libraries out of the jar. */
final class Library {
  private static boolean isLoaded;

  private Library() {}

  static synchronized void load() {
    if (isLoaded) {
      return;
    }
    try {
      Path directory = Files.createTempDirectory("vcast");
      try {
        load(directory, "libvcast.so");
        load(directory, "libvcast_jni.so");
      } finally {
        Files.delete(directory);
      }
    } catch (IOException error) {
      throw new UncheckedIOException("vcast cannot unpack its library; set java.io.tmpdir to a writable place", error);
    }
    isLoaded = true;
  }

  @SuppressWarnings("restricted")
  private static void load(Path directory, String name) throws IOException {
    String platform = System.getProperty("os.name").replace("Linux", "linux") + "-" + System.getProperty("os.arch");
    Path file = directory.resolve(name);
    try (InputStream packed = Library.class.getResourceAsStream(platform + "/" + name)) {
      if (packed == null) {
        throw new UnsatisfiedLinkError("this vcast jar has no library for " + platform + "; build it on such a Linux");
      }
      Files.copy(packed, file);
      System.load(file.toAbsolutePath().toString());
    } finally {
      Files.deleteIfExists(file);
    }
  }
}
