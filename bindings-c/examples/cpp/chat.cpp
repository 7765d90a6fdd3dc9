// A chat room. Every member prints the same lines in the same order, and a joiner gets the history.
//
//   c++ -std=c++17 chat.cpp $(pkg-config --cflags --libs vcast) -pthread -o chat
//   ./chat lobby 1 'name = "ann"'
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>

#include <vcast.h>

namespace {

template <class T> using Owned = std::unique_ptr<T, void (*)(T *)>;

void check(vcast_result result) {
  if (result != VCAST_OK) throw std::runtime_error(vcast_last_error());
}

// Calls a function whose last argument is a new handle, and owns that.
template <class T, class Make, class... Args> Owned<T> own(void (*release)(T *), Make make, Args... args) {
  T *handle = nullptr;
  check(make(args..., &handle));
  return {handle, release};
}

std::string text(vcast_bytes bytes) { return {reinterpret_cast<const char *>(bytes.data), bytes.len}; }

void send_input(Owned<vcast_group> group) {
  vcast_result result = VCAST_OK;
  for (std::string line; result == VCAST_OK && std::getline(std::cin, line);) {
    do result = vcast_group_send(group.get(), VCAST_ORDER_TOTAL, line.data(), line.size(), VCAST_FOREVER, nullptr);
    while (result == VCAST_ERROR_FULL);
  }
  if (result != VCAST_OK) std::cerr << vcast_last_error() << '\n';
  vcast_group_leave(group.get());
}

void give(vcast_events *events, std::string_view state) {
  const auto writer = own(vcast_state_writer_free, vcast_events_take_writer, events);
  for (size_t written = 0; !state.empty(); state.remove_prefix(written)) {
    // A write fails if the joiner has gone.
    if (vcast_state_writer_write(writer.get(), state.data(), state.size(), VCAST_FOREVER, &written)) return;
  }
  check(vcast_state_writer_finish(writer.get()));
}

// Returns whether the leave was graceful. A close does not report again what the last event has told.
bool receive(vcast_events *events) {
  std::string history;
  const vcast_event *event = nullptr;
  do {
    check(vcast_events_recv(events, VCAST_FOREVER, &event));
    std::string news = event->kind == VCAST_EVENT_STATE ? text(event->state) : "";
    for (size_t i = 0; i < event->message_count; i++) {
      news += event->sender->name + (": " + text(event->messages[i])) + '\n';
    }
    history += news;
    std::cout << news << std::flush;
    if (event->kind == VCAST_EVENT_STATE_REQUEST) give(events, history);
    if (event->kind == VCAST_EVENT_EXCLUDED) history.clear();
    if (*event->text) std::cerr << event->text << '\n';
  } while (event->kind != VCAST_EVENT_LEFT);
  return event->reason == VCAST_REASON_NONE;
}

} // namespace

int main(int argc, char **argv) try {
  if (argc < 3) throw std::invalid_argument("usage: chat GROUP FOUNDERS [TOML]");
  const auto config = own(vcast_config_free, vcast_config_from_toml, argc > 3 ? argv[3] : "");
  vcast_node *new_node = nullptr;
  vcast_events *new_events = nullptr;
  check(vcast_node_open(config.get(), VCAST_MODE_THREAD, &new_node, &new_events));
  const Owned<vcast_node> node(new_node, vcast_node_free);
  const Owned<vcast_events> events(new_events, vcast_events_free);
  auto group = own(vcast_group_free, vcast_node_join, node.get(), argv[1], std::stoi(argv[2]), VCAST_JOIN_STATE);
  std::thread(send_input, std::move(group)).detach();
  const bool graceful = receive(events.get());
  check(vcast_node_close(node.get()));
  return graceful ? 0 : 1;
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
