// A chat room. Every member prints the same lines in the same order, and a joiner gets the history.
//
//   c++ -std=c++17 chat.cpp $(pkg-config --cflags --libs vcast) -pthread -o chat
//   ./chat lobby 1 'name = "ann"'
#include <iostream>
#include <string>
#include <thread>

#include <vcast.hpp>

namespace {

void send(vcast::Group &group, const std::string &line) {
  for (;;) {
    try {
      group.send(line);
      return;
    } catch (const vcast::Error &error) {
      // A send gives up while the receiving thread is held up.
      if (error.code() != vcast::ErrorCode::full) throw;
    }
  }
}

void send_input(vcast::Group group) {
  try {
    for (std::string line; std::getline(std::cin, line);) send(group, line);
  } catch (const vcast::Error &error) {
    std::cerr << error.what() << '\n';
  }
  group.leave();
}

void give(vcast::StateRequest &request, const std::string &history) try {
  request.write(history);
  request.finish();
} catch (const vcast::Error &error) {
  if (error.code() != vcast::ErrorCode::cancelled) throw;
}

// Returns why this member left.
vcast::Reason receive(vcast::Node &node) {
  std::string history;
  std::optional<vcast::Reason> left;
  const auto append = [&](const std::string &text) {
    history += text;
    std::cout << text << std::flush;
  };
  const vcast::Overloaded apply{
      [&](vcast::Messages &messages) {
        for (const vcast::Bytes line : messages) append(messages.sender().name + ": " + std::string(line) + '\n');
      },
      [&](vcast::StatePiece &piece) { append(piece.data); },
      [&](vcast::StateRequest &request) { give(request, history); },
      [&](vcast::Excluded &) { history.clear(); },
      [&](vcast::Left &departure) { left = departure.reason; },
      [](auto &) {},
  };
  const auto report = [](const auto &event) {
    if constexpr (std::is_base_of_v<vcast::Notice, std::decay_t<decltype(event)>>) std::cerr << event.text << '\n';
  };
  while (!left) {
    vcast::Event event = node.receive();
    std::visit(report, event);
    std::visit(apply, event);
  }
  return *left;
}

} // namespace

int main(int argc, char **argv) try {
  if (argc < 3) throw std::invalid_argument("usage: chat GROUP FOUNDERS [TOML]");
  vcast::Node node(vcast::Config::from_toml(argc > 3 ? argv[3] : ""));
  std::thread(send_input, node.join(argv[1], std::stoi(argv[2]), vcast::JoinFlag::state)).detach();
  // A close does not report again what the last event has told.
  const bool graceful = receive(node) == vcast::Reason::none;
  node.close();
  return graceful ? 0 : 1;
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
