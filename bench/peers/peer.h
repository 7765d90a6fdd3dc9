// What a peer's driver gives to vcast-bench, which brings the workload and the checks. src/system/peer.rs is the other
// side. A driver that cannot go on ends the process.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define PEER_MAX_MEMBERS 128

typedef struct peer_setup {
  size_t own;
  size_t members;
  size_t first_sender;
  size_t senders;
  // Of the largest message.
  size_t size;
  const uint8_t (*addresses)[4];
  // The user's KEY=VALUE, ending with NULL.
  const char *const *settings;
  // Latency counts, and not throughput.
  bool timed;
  // The member has a core to itself.
  bool spins;
  bool lossy;
  // If all members are on one host, a directory in memory that they share. Otherwise NULL.
  const char *shared_directory;
} peer_setup;

typedef void peer_take(void *tally, size_t sender, const uint8_t *bytes, size_t len);

// Returns once connected to all members, with the id of a process that works for this one, or 0.
int peer_open(const peer_setup *setup);
// Room for a message, or NULL if the peer takes none now.
uint8_t *peer_claim(size_t len);
// Whether the claimed message was sent.
bool peer_commit(size_t len);
// Hands over a bounded amount of what has arrived. If nothing has, it may wait.
void peer_receive(int64_t timeout_ns, peer_take *take, void *tally);

#define PEER_FAIL(...) (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), _Exit(1))
// For printing an address.
#define PEER_IP "%u.%u.%u.%u"
#define PEER_OCTETS(address) (address)[0], (address)[1], (address)[2], (address)[3]
