// The C++ library, on loopback. CI builds this with AddressSanitizer.
#include <vcast.hpp>

#include <atomic>
#include <cstring>
#include <filesystem>
#include <future>
#include <gtest/gtest.h>
#include <poll.h>
#include <sstream>
#include <thread>
#include <unistd.h>

namespace {

using namespace std::chrono_literals;
using vcast::ErrorCode;

constexpr auto patience = 60s;

static_assert(!std::is_copy_constructible_v<vcast::Node> && std::is_nothrow_move_constructible_v<vcast::Node>);
static_assert(!std::is_copy_constructible_v<vcast::Group> && std::is_nothrow_move_assignable_v<vcast::Group>);
static_assert(!std::is_copy_constructible_v<vcast::Service> && !std::is_copy_constructible_v<vcast::Topic>);
static_assert(vcast::Timeout(1.5ms).nanoseconds() == 1'500'000 && vcast::Timeout(-1s).nanoseconds() == 0);
static_assert(vcast::Timeout(std::chrono::hours::max()).nanoseconds() == VCAST_FOREVER);

std::string group_name() {
  return testing::UnitTest::GetInstance()->current_test_info()->name() + std::to_string(getpid());
}

vcast::Node open(const std::string &name, vcast::Mode mode = vcast::Mode::thread) {
  vcast::Config config = vcast::Config::from_toml("ring_size = '64 KiB'");
  return vcast::Node(config.set("name", name).set("failure_timeout", 2s).set("slow_timeout", 1min), mode);
}

// Skips to the next event of one kind.
template <class Kind> Kind next(vcast::Node &node, bool in_place = false) {
  for (;;) {
    vcast::Event event = (in_place ? node.receive_in_place(patience) : node.receive(patience)).value();
    if (auto *wanted = std::get_if<Kind>(&event)) return std::move(*wanted);
  }
}

template <class Call> ErrorCode code_of(Call call) {
  try {
    call();
  } catch (const vcast::Error &error) {
    return error.code();
  }
  return ErrorCode::ok;
}

TEST(Config, ErrorsNameTheirCause) {
  try {
    vcast::Config().set("ringsize", "1");
    FAIL();
  } catch (const vcast::Error &error) {
    EXPECT_EQ(error.code(), ErrorCode::config);
    EXPECT_NE(std::strstr(error.what(), "ring_size"), nullptr);
  }
  EXPECT_EQ(code_of([] { open(std::string("a\0b", 3)); }), ErrorCode::argument);
}

TEST(Group, DeliversCopiesClaimsAndBatchesInOrder) {
  vcast::Node node = open("a");
  vcast::Group group = node.join(group_name(), 1);
  const auto view = next<vcast::View>(node);
  EXPECT_EQ(view.members.at(view.rank.value()).name, node.info().name);
  EXPECT_EQ(view.joined, view.members);

  group.send("copied");
  {
    auto abandoned = group.claim(3);
    EXPECT_EQ(code_of([&] { group.send("during"); }), ErrorCode::state);
  }
  EXPECT_EQ(group.send_batch(std::vector<std::string>{"one", ""}), 2u);
  auto claim = group.claim(7, vcast::Order::safe);
  std::memcpy(claim.data(), "claimed", claim.size());
  EXPECT_TRUE(group.wait_stable(claim.commit(), patience));
  EXPECT_EQ(claim.data(), nullptr);
  EXPECT_EQ(code_of([&] { claim.commit(); }), ErrorCode::state);

  std::vector<std::string> received;
  while (received.size() < 4) {
    const auto messages = next<vcast::Messages>(node);
    EXPECT_EQ(messages.sender(), view.members[0]);
    for (const vcast::Bytes message : messages) received.emplace_back(message);
  }
  EXPECT_EQ(received, (std::vector<std::string>{"copied", "one", "", "claimed"}));
  EXPECT_FALSE(group.counters().empty());
  group.leave();
  EXPECT_EQ(next<vcast::Left>(node).reason, vcast::Reason::none);
}

TEST(Group, ReportsBackPressure) {
  vcast::Node node = open("a", vcast::Mode::inline_);
  vcast::Group group = node.join(group_name(), 1);
  next<vcast::View>(node);
  EXPECT_FALSE(node.receive(1ms));
  const std::string payload(8000, 'x');
  while (group.try_send(payload)) {
  }
  EXPECT_EQ(code_of([&] { group.send(payload, vcast::Order::total, vcast::no_wait); }), ErrorCode::full);
  EXPECT_EQ(code_of([&] { group.send(std::string(group.max_message() + 1, 'x')); }), ErrorCode::too_large);
  EXPECT_EQ(next<vcast::Writable>(node).group, group_name());
  EXPECT_TRUE(group.try_send(payload));
}

TEST(Group, GivesItsStateFromAnotherThread) {
  vcast::Node donor = open("a"), joiner = open("b");
  donor.join(group_name(), 1, vcast::JoinFlag::state);
  next<vcast::View>(donor);
  joiner.join(group_name(), 2, vcast::JoinFlag::state | vcast::JoinFlag::independent);
  const std::string state(1 << 20, 's');
  auto giving = std::async([&, request = next<vcast::StateRequest>(donor)]() mutable {
    request.write(state);
    request.finish();
    return request.joiner.name;
  });
  EXPECT_TRUE(next<vcast::View>(joiner).state_follows);
  std::string received;
  for (vcast::StatePiece piece{}; !piece.last; received += piece.data) piece = next<vcast::StatePiece>(joiner);
  EXPECT_TRUE(received == state);
  EXPECT_EQ(giving.get(), "b");
}

TEST(Group, ARefusalNamesItsGroup) {
  vcast::Node first = open("a"), second = open("b");
  first.join(group_name(), 1);
  next<vcast::View>(first);
  second.join(group_name(), 2, vcast::JoinFlag::available);
  try {
    next<vcast::View>(second);
    FAIL();
  } catch (const vcast::Refused &refusal) {
    EXPECT_EQ(refusal.group(), group_name());
    EXPECT_EQ(refusal.reason(), vcast::Reason::differs);
  }
}

TEST(Group, AMemberIsListedAndEvicted) {
  vcast::Node first = open("a"), second = open("b");
  first.join(group_name(), 2);
  second.join(group_name(), 2);
  const auto view = next<vcast::View>(second);
  const vcast::Membership listed = first.members(group_name(), patience);
  EXPECT_EQ(listed.members.at(1).member, view.members.at(1));
  EXPECT_EQ(listed.members.at(0).address, first.info().address);
  first.evict(group_name(), "b", patience);
  EXPECT_EQ(next<vcast::Left>(second).reason, vcast::Reason::evicted);
}

TEST(Service, AnswersAClientAndFeedsAListener) {
  vcast::Node server = open("a"), caller = open("b"), follower = open("c");
  vcast::Service service = server.serve(group_name(), 1);
  vcast::Client client = caller.connect(group_name());
  const auto call = client.call("who", vcast::Collect::all, patience);
  const auto request = next<vcast::Request>(server);
  EXPECT_EQ(request.data + request.caller.name, "whob");
  service.reply(request, "me");
  const auto answer = next<vcast::Answer>(caller);
  EXPECT_EQ(answer.call, call);
  EXPECT_EQ(answer.outcome, vcast::Outcome::answered);
  EXPECT_EQ(answer.replies.at(0).data, "me");

  auto serving = std::async([&] { return next<vcast::Messages>(server).size(); });
  follower.listen(group_name());
  EXPECT_FALSE(next<vcast::View>(follower).rank);
  EXPECT_TRUE(service.wait_stable(service.send("news"), patience));
  EXPECT_EQ(next<vcast::Messages>(follower)[0], "news");
  EXPECT_EQ(serving.get(), 1u);
}

TEST(Topic, ReplaysItsHistoryThroughADescriptor) {
  vcast::Node publisher = open("a"), subscriber = open("b");
  vcast::Topic topic = publisher.publish(group_name());
  EXPECT_EQ(topic.send("tick").sequence, 1u);
  subscriber.subscribe(group_name(), vcast::Start::history);
  pollfd watched{subscriber.fd(), POLLIN, 0};
  std::optional<vcast::Event> event;
  while (!event || !std::holds_alternative<vcast::Messages>(*event)) {
    ASSERT_EQ(poll(&watched, 1, 60'000), 1);
    event = subscriber.receive(vcast::no_wait);
  }
  EXPECT_EQ(std::get<vcast::Messages>(*event)[0], "tick");
}

class Files : public testing::Test {
protected:
  ~Files() override { std::filesystem::remove_all(directory); }
  const std::string directory = testing::TempDir() + group_name();
};

TEST_F(Files, AJournalNumbersItsMessagesAndKeepsASnapshot) {
  vcast::Node node = open("a");
  vcast::Group group = node.join(group_name(), 1, vcast::Journal(directory));
  const auto view = next<vcast::View>(node);
  EXPECT_EQ(view.leader->name + view.voters.at(0), "aa");
  group.send("one");
  EXPECT_EQ(next<vcast::Messages>(node).index(), 2u);
  vcast::StateWriter snapshot = group.save_snapshot(2);
  snapshot.write("state");
  snapshot.finish();
  node.close();

  vcast::JournalReader restored(directory, 0, true), all(directory);
  EXPECT_EQ(std::get<vcast::View>(restored.next().value()).state_index, 2u);
  EXPECT_EQ(std::get<vcast::StatePiece>(restored.next().value()).data, "state");
  all.next();
  EXPECT_EQ(std::get<vcast::Messages>(all.next().value())[0], "one");
}

struct Notes : vcast::Machine {
  void on_command(vcast::Context &context, vcast::SessionId session, vcast::Bytes command) override {
    if (command == "fail") throw std::domain_error("as asked");
    if (command == "dismiss") context.close(session);
    text += command;
    context.publish(command);
    context.schedule(session, context.now() + 1ms);
    context.reply("noted");
  }

  void on_timer(vcast::Context &context, std::uint64_t session) override { context.push(session, "later"); }
  std::string query(vcast::Bytes) const override { return text; }
  void save(std::ostream &to) const override { to << text << std::string(200'000, ' '); }
  void load(std::istream &from) override { from >> text; }

  std::string text;
};

TEST_F(Files, AReplicaServesASessionAndIsRestored) {
  vcast::Node client = open("b");
  vcast::Session session = client.session(group_name());
  {
    vcast::Node node = open("a");
    vcast::Replica replica = node.replicate(group_name(), 1, vcast::Journal(directory));
    Notes notes;
    auto running = std::async(std::launch::async, [&] { replica.run(notes); });
    session.subscribe();
    EXPECT_EQ(session.call("one"), "noted");
    EXPECT_EQ(session.receive(patience)->kind, vcast::OutputKind::subscribed);
    EXPECT_EQ(session.receive(patience)->sequence, 1u);
    EXPECT_EQ(session.receive(patience)->data, "later");
    replica.request_snapshot();
    while (replica.status().snapshot_index == 0) std::this_thread::sleep_for(10ms);
    replica.stop();
  }
  Notes replayed, restored;
  vcast::replay(directory, replayed);
  EXPECT_EQ(replayed.text, "one");

  vcast::Node node = open("a");
  vcast::Replica replica = node.replicate(group_name(), 1, vcast::Journal(directory));
  auto running = std::async(std::launch::async, [&] { replica.run(restored); });
  EXPECT_EQ(session.query(""), "one");
  session.call("dismiss");
  EXPECT_EQ(code_of([&] { session.call("late"); }), ErrorCode::session_ended);
  vcast::Session other = node.session(group_name());
  other.try_send("fail");
  try {
    running.get();
    FAIL();
  } catch (const vcast::Error &error) {
    EXPECT_EQ(error.code(), ErrorCode::halted);
    EXPECT_THROW(std::rethrow_if_nested(error), std::domain_error);
  }
}

TEST_F(Files, AFailedQueryFailsAloneAndAFailedSaveHalts) {
  struct Faulty : Notes {
    std::string query(vcast::Bytes) const override { throw std::domain_error("bad question"); }
    void save(std::ostream &to) const override { to << std::stringstream().rdbuf() << text; }
  } faulty;
  static std::atomic<bool> is_logged;
  const auto watch = [](void *, vcast_log_level, const char *line) {
    if (std::strstr(line, "bad question")) is_logged = true;
  };
  vcast_set_log(watch, nullptr, VCAST_LOG_WARNING);
  vcast::Node node = open("a");
  vcast::Replica replica = node.replicate(group_name(), 1, vcast::Journal(directory));
  auto running = std::async(std::launch::async, [&] { replica.run(faulty); });
  vcast::Session session = node.session(group_name());
  EXPECT_EQ(code_of([&] { session.query(""); }), ErrorCode::query_failed);
  EXPECT_TRUE(is_logged);
  EXPECT_EQ(session.call("one"), "noted");
  replica.request_snapshot();
  if (running.wait_for(patience) == std::future_status::timeout) replica.stop();
  EXPECT_EQ(code_of([&] { running.get(); }), ErrorCode::halted);
  EXPECT_EQ(replica.status().snapshot_index, 0u);
}

TEST(Lifetimes, TheBytesOfMessagesLastThroughLaterReceives) {
  vcast::Node node = open("a");
  vcast::Group group = node.join(group_name(), 1);
  group.send("first");
  const auto messages = next<vcast::Messages>(node);
  const vcast::Bytes first = messages[0], sender = messages.sender_name();
  // These go round the ring more than once.
  for (int i = 0; i < 10; i++) {
    group.send(std::string(16 << 10, 'x'));
    next<vcast::Messages>(node);
  }
  EXPECT_EQ(first, "first");
  EXPECT_EQ(sender, "a");
}

TEST(Lifetimes, MessagesInPlaceEndWithTheNextReceive) {
  vcast::Node node = open("a");
  node.join(group_name(), 1).send("once");
  const auto messages = next<vcast::Messages>(node, true);
  const auto first = messages.begin();
  EXPECT_EQ(*first, "once");
  node.receive(vcast::no_wait);
  EXPECT_EQ(code_of([&] { messages[0]; }), ErrorCode::state);
  EXPECT_EQ(code_of([&] { *first; }), ErrorCode::state);
}

TEST(Lifetimes, MessagesAndClaimsOutliveTheirHandles) {
  std::optional<vcast::Node> node = open("a");
  auto claim = node->join(group_name(), 1).claim(4);
  std::memcpy(claim.data(), "late", 4);
  claim.commit();
  const auto messages = next<vcast::Messages>(*node, true);
  node.reset();
  EXPECT_EQ(messages[0], "late");
}

TEST(Lifetimes, AHandleThatWasMovedFromThrows) {
  vcast::Node node = open("a");
  vcast::Group group = node.join(group_name(), 1);
  const vcast::Group new_group = std::move(group);
  const vcast::Node new_node = std::move(node);
  // cppcheck-suppress accessMoved
  EXPECT_EQ(code_of([&] { group.send("x"); }), ErrorCode::state);
  // cppcheck-suppress accessMoved
  EXPECT_EQ(code_of([&] { node.receive(); }), ErrorCode::state);
}

TEST(Lifetimes, ThreadsCloseANodeThatOthersUse) {
  vcast::Node node = open("a");
  vcast::Group group = node.join(group_name(), 1);
  next<vcast::View>(node);
  const auto until_closed = [](auto call) {
    return std::async(std::launch::async, [call] {
      ErrorCode code = ErrorCode::ok;
      while (code == ErrorCode::ok || code == ErrorCode::full) code = code_of(call);
      return code;
    });
  };
  std::future<ErrorCode> users[] = {until_closed([&] { node.receive(); }), until_closed([&] { group.send("x"); }),
                                    until_closed([&] { group.send("y"); })};
  auto other_close = std::async(std::launch::async, [&] { node.close(); });
  node.close();
  other_close.get();
  for (auto &user : users) EXPECT_EQ(user.get(), ErrorCode::closed);
}

} // namespace
