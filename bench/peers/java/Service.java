import java.util.List;

/** A replica or a host of clients of `service`. It speaks src/service/lines.rs, but its assignment is its argument. */
final class Service {
  static final int REPLICAS = 3;

  record Options(int clients, int clientHosts, int open, int size, Long rate, double seconds, double warmUp,
      List<String> set) { }

  record Assignment(Options options, int index, List<String> addresses, String directory) {
    String address() {
      return addresses.get(index);
    }
  }

  private Service() { }

  public static void main(String[] arguments) throws Exception {
    Parent parent = new Parent();
    Assignment assignment = Parent.JSON.fromJson(arguments[0], Assignment.class);
    Options options = assignment.options();
    Member.set(options.set());
    boolean oneAtATime = options.open() == 1 && options.clients() == 1;
    boolean eager = oneAtATime || options.rate() != null;
    AeronSettings.tune(eager, oneAtATime, options.size(), false);
    AeronSettings.locate(assignment.addresses().subList(0, REPLICAS));
    if (assignment.index() >= REPLICAS) {
      new AeronClients(assignment).serve(parent);
      return;
    }
    AeronSettings.beNode(assignment.index(), assignment.address(), options.clients(), assignment.directory());
    AeronReplica replica = new AeronReplica(options);
    replica.launch();
    parent.answer(null);
    while (true) {
      parent.answer(replica.status());
    }
  }
}
