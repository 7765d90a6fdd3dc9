// Publishing and subscribing.
#include "harness.h"

static member open_small(const char *name) {
  vcast_config *config;
  member self = {0};
  OK(vcast_config_from_toml("ring_size = '64 KiB'\nretention = '48 KiB'\ntopic_rate = '4 MB/s'", &config));
  OK(vcast_config_set(config, "name", name));
  OK(vcast_node_open(config, VCAST_MODE_THREAD, &self.node, &self.events));
  vcast_config_free(config);
  return self;
}

// The subscriber reads nothing until far more than its ring has been published.
void test_topic_messages_and_gaps(void) {
  enum { COUNT = 400, SIZE = 1000 };
  member reader = open_small("reader"), writer = open_small("writer");
  vcast_topic *subscription, *topic;
  const vcast_event *event;
  vcast_ticket ticket;
  uint64_t expected = 2, missed = 0;
  size_t max;
  uint8_t *data;
  EXPECT(VCAST_ERROR_ARGUMENT, vcast_node_subscribe(reader.node, group_name(), 2, &subscription));
  EXPECT(VCAST_ERROR_NULL, vcast_topic_send(NULL, "a", 1, 0, NULL));
  CHECK(strstr(vcast_last_error(), "topic") != NULL);
  OK(vcast_node_subscribe(reader.node, group_name(), VCAST_START_LIVE, &subscription));
  OK(vcast_node_publish(writer.node, group_name(), &topic));
  OK(vcast_topic_max_message(topic, &max));
  CHECK(max == 32 << 10);
  EXPECT(VCAST_ERROR_TOO_LARGE, vcast_topic_claim(topic, max + 1, 0, &data));

  OK(vcast_topic_send(topic, "first", 5, PATIENCE, &ticket));
  event = next(&reader, VCAST_EVENT_MESSAGES);
  CHECK(ticket.sequence == 1 && holds(event->messages[0], "first"));
  CHECK(strcmp(event->sender->name, "writer") == 0 && event->view->number == 0);
  for (uint64_t number = 2; number <= COUNT; number++) {
    OK(vcast_topic_claim(topic, SIZE, PATIENCE, &data));
    memcpy(data, &number, sizeof number);
    OK(vcast_topic_commit(topic, NULL));
  }

  while (expected <= COUNT) {
    OK(vcast_events_recv(reader.events, PATIENCE, &event));
    if (event->kind == VCAST_EVENT_GAP) {
      CHECK(event->first_missed == expected && strcmp(event->sender->name, "writer") == 0);
      expected += event->missed_count;
      missed += event->missed_count;
    }
    for (size_t i = 0; i < event->message_count; i++, expected++) {
      CHECK(event->messages[i].len == SIZE && memcmp(event->messages[i].data, &expected, sizeof expected) == 0);
    }
  }
  CHECK(expected == COUNT + 1 && missed > 0);

  OK(vcast_topic_leave(subscription));
  CHECK(next(&reader, VCAST_EVENT_LEFT)->reason == VCAST_REASON_NONE);
  EXPECT(VCAST_ERROR_CLOSED, vcast_topic_send(subscription, "a", 1, 0, NULL));
  vcast_topic_free(subscription);
  vcast_topic_free(topic);
  stop(&reader);
  stop(&writer);
}
