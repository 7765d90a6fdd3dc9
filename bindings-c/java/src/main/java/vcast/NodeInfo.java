package vcast;

/** What a node chose and was granted. */
public record NodeInfo(String name, String networkInterface, String address, String transport, long socketBuffer,
    int maxDatagram, boolean multicast) {
  static NodeInfo at(long info) {
    return new NodeInfo(
        Posix.string(Native.getInfoName(info)),
        Posix.string(Native.getInfoInterface(info)),
        Posix.string(Native.getInfoAddress(info)),
        Posix.string(Native.getInfoTransport(info)),
        Native.getInfoSocketBuffer(info),
        (int) Native.getInfoMaxDatagram(info),
        Native.getInfoMulticast(info) != 0);
  }
}
