import java.util.List;

/** What this member needs of the assignment in src/control.rs. */
record Assignment(Options options, int index, List<String> addresses, String directory) {
  record Options(String system, int members, int senders, int firstSender, int size, boolean mixed, String order,
      double loss, List<String> set, Long rate, int burst, boolean ping, double seconds, double warmUp) { }

  boolean sends() {
    return index >= options.firstSender && index < options.firstSender + options.senders;
  }

  String address() {
    return addresses.get(index);
  }
}
