// A replicated counter. Each line of a client's input is a command that adds 1, but for "?", which is a query.
//
//   counter GROUP TOML FOUNDERS DIRECTORY    # a replica
//   counter GROUP TOML                       # a client
#include <iostream>

#include <vcast.hpp>

class Counter : public vcast::Machine {
public:
  void on_command(vcast::Context &context, vcast::SessionId, vcast::Bytes) override {
    context.reply(std::to_string(++count_));
  }

  std::string query(vcast::Bytes) const override { return std::to_string(count_); }
  void save(std::ostream &to) const override { to << count_; }

  void load(std::istream &from) override {
    std::string text;
    from >> text;
    count_ = std::stoul(text);
  }

private:
  unsigned long count_ = 0;
};

int main(int argc, char **argv) try {
  if (argc != 3 && argc != 5) throw std::invalid_argument("usage: counter GROUP TOML [FOUNDERS DIRECTORY]");
  vcast::Node node(vcast::Config::from_toml(argv[2]));
  if (argc == 5) {
    Counter counter;
    vcast::Journal journal(argv[4]);
    journal.snapshot_bytes = 64 << 10;
    node.replicate(argv[1], std::stoi(argv[3]), journal).run(counter);
  } else {
    vcast::Session session = node.session(argv[1]);
    for (std::string line; std::getline(std::cin, line);) {
      std::cout << (line == "?" ? session.query(line) : session.call(line)) << std::endl;
    }
  }
  node.close();
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
