// The sender, and the receiver that the other languages are measured against. `run` explains the method.
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <vcast.h>

enum { WORDS = 8 };

static void check(vcast_result result) {
  if (result == VCAST_OK) return;
  fprintf(stderr, "%s\n", vcast_last_error());
  exit(1);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void send_all(vcast_group *group, uint64_t count) {
  for (uint64_t number = 0; number < count; number++) {
    uint8_t *data;
    check(vcast_group_claim(group, VCAST_ORDER_TOTAL, WORDS * sizeof number, VCAST_FOREVER, &data));
    for (size_t i = 0; i < WORDS; i++) memcpy(data + i * sizeof number, &number, sizeof number);
    check(vcast_group_commit(group, NULL));
  }
}

static void receive_all(vcast_events *events, uint64_t count) {
  uint64_t number = 0, wrong = 0;
  double start = 0;
  while (number < count) {
    const vcast_event *event;
    check(vcast_events_recv(events, VCAST_FOREVER, &event));
    if (number <= count / 4) start = now();
    for (size_t i = 0; i < event->message_count; i++, number++) {
      uint64_t words[WORDS];
      memcpy(words, event->messages[i].data, sizeof words);
      for (size_t word = 0; word < WORDS; word++) wrong |= words[word] ^ number;
    }
  }
  if (wrong) exit(1);
  printf("%.0f\n", (double)(count - count / 4) / (now() - start));
}

int main(int argc, char **argv) {
  vcast_config *config;
  vcast_node *node;
  vcast_events *events;
  vcast_group *group;
  const bool sends = argc > 3;
  check(vcast_config_new(&config));
  check(vcast_node_open(config, VCAST_MODE_THREAD, &node, &events));
  check(vcast_node_join(node, argv[1], 2, sends ? VCAST_JOIN_SEND_ONLY : 0, &group));
  if (sends) {
    send_all(group, strtoull(argv[2], NULL, 10));
  } else {
    receive_all(events, strtoull(argv[2], NULL, 10));
  }
  check(vcast_node_close(node));
  return 0;
}
