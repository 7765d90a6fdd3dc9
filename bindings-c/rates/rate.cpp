// The receiver of rate.c, in C++.
#include <cstring>
#include <iostream>

#include <vcast.hpp>

int main(int, char **argv) {
  using Clock = std::chrono::steady_clock;
  const std::uint64_t count = std::stoull(argv[2]);
  vcast::Node node;
  node.join(argv[1], 2);
  std::uint64_t number = 0, wrong = 0;
  Clock::time_point start;
  while (number < count) {
    const vcast::Event event = *node.receive_in_place();
    if (number <= count / 4) start = Clock::now();
    const auto *messages = std::get_if<vcast::Messages>(&event);
    if (!messages) continue;
    for (const vcast::Bytes message : *messages) {
      std::uint64_t words[8];
      std::memcpy(words, message.data(), sizeof words);
      for (const std::uint64_t word : words) wrong |= word ^ number;
      number++;
    }
  }
  if (wrong) return 1;
  const std::chrono::duration<double> elapsed = Clock::now() - start;
  std::cout << std::fixed << static_cast<double>(count - count / 4) / elapsed.count() << '\n';
  node.close();
}
