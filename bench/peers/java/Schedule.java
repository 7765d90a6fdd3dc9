/** When things happen, by {@link System#nanoTime}, as in src/load/schedule.rs. */
record Schedule(long start, long warm, long end, long rate, int burst) {
  static Schedule of(long start, double warmUp, double seconds, Long rate, int burst) {
    long warm = start + (long) (warmUp * 1e9);
    return new Schedule(start, warm, warm + (long) (seconds * 1e9), rate == null ? 0 : rate, burst);
  }

  long dueAt(long message) {
    return start + (long) Math.ceil((message - message % burst) * 1e9 / rate);
  }

  long dueBy(long now) {
    return now < start ? 0 : ((long) ((Math.min(now, end) - start) / 1e9 * rate) / burst + 1) * burst;
  }
}
