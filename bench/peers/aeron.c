// Aeron, with its C media driver in the member's process. Each sender has a multicast address of its own, and reads its
// own messages through a spy. On one host the members share the first one's driver, and each sender has an IPC stream.
// Settings are Aeron's environment variables.
#define _GNU_SOURCE
#include <limits.h>
#include <sched.h>
#include <string.h>

#include <aeronc.h>
#include <aeronmd.h>

#include "peer.h"

#define STREAM(sender) (1 + (int32_t)(sender))
#define POLL_LIMIT 1024
#define CHECK(call) ((call) < 0 ? PEER_FAIL("aeron: %s", aeron_errmsg()) : (void)0)

typedef struct source {
  size_t sender;
  aeron_subscription_t *subscription;
  aeron_fragment_assembler_t *assembler;
} source;

static struct {
  // Set if this thread does the driver's work.
  aeron_driver_t *invoked;
  aeron_t *client;
  aeron_exclusive_publication_t *publication;
  aeron_buffer_claim_t claim;
  // A message longer than this is written to `scratch`, and cut into frames from there.
  size_t frame_payload;
  uint8_t *scratch;
  source sources[PEER_MAX_MEMBERS];
  size_t senders;
  bool spins;
  // The driver's work is done in one of this many calls that receive.
  unsigned invoke_interval, calls;
  peer_take *take;
  void *tally;
} self;

static void set(const char *name, const char *value) { setenv(name, value, true); }

static void configure(const peer_setup *setup) {
  char directory[PATH_MAX];
  snprintf(directory, sizeof directory, "%s/aeron", setup->shared_directory ? setup->shared_directory : "/dev/shm");
  set("AERON_DIR", directory);
  const bool large = setup->size >= 1024;
  set("AERON_THREADING_MODE", setup->timed && !setup->spins && !setup->shared_directory ? "SHARED" : "INVOKER");
  set("AERON_SHARED_IDLE_STRATEGY", "yield");
  // Frames this large are cut up by IP, and one lost packet loses all of a frame.
  set("AERON_MTU_LENGTH", setup->lossy ? "1472" : large ? "32k" : "16k");
  // A message may take an eighth of a term.
  set("AERON_TERM_BUFFER_LENGTH", setup->size > 128 << 10 ? "8m" : setup->lossy ? "2m" : "1m");
  set("AERON_IPC_TERM_BUFFER_LENGTH", setup->size > 128 << 10 ? "8m" : "1m");
  set("AERON_IPC_MTU_LENGTH", "65504");
  set("AERON_RCV_INITIAL_WINDOW_LENGTH", setup->lossy || large ? "512k" : "256k");
  set("AERON_SOCKET_SO_RCVBUF", "4m");
  set("AERON_SOCKET_SO_SNDBUF", "4m");
  set("AERON_SOCKET_MULTICAST_TTL", "1");
  set("AERON_RECEIVER_IO_VECTOR_CAPACITY", "64");
  set("AERON_SENDER_IO_VECTOR_CAPACITY", "64");
  set("AERON_NETWORK_PUBLICATION_MAX_MESSAGES_PER_SEND", "64");
  set("AERON_SPIES_SIMULATE_CONNECTION", setup->members == 1 ? "true" : "false");
  if (setup->lossy) {
    set("AERON_NAK_MULTICAST_MAX_BACKOFF", "100us");
    set("AERON_NAK_MULTICAST_GROUP_SIZE", "3");
    set("AERON_RETRANSMIT_UNICAST_LINGER", "100us");
    set("AERON_RCV_STATUS_MESSAGE_TIMEOUT", "1ms");
  }
  for (const char *const *setting = setup->settings; *setting; setting++) putenv(strdup(*setting));
}

static int invoke(void) { return self.invoked ? aeron_driver_main_do_work(self.invoked) : 0; }

static void await(void) {
  invoke();
  sched_yield();
}

static void start_driver(void) {
  aeron_driver_context_t *driver_context;
  aeron_driver_t *driver;
  const bool invoked = strcmp(getenv("AERON_THREADING_MODE"), "INVOKER") == 0;
  CHECK(aeron_driver_context_init(&driver_context));
  CHECK(aeron_driver_init(&driver, driver_context));
  CHECK(aeron_driver_start(driver, invoked));
  self.invoked = invoked ? driver : NULL;
  invoke();
}

// This waits for the driver, if that is another member's.
static void start_client(void) {
  aeron_context_t *context;
  CHECK(aeron_context_init(&context));
  CHECK(aeron_init(&self.client, context));
  CHECK(aeron_start(self.client));
}

// The slowest receiver sets the pace, and the publication connects only when all are there.
static const char *channel(const peer_setup *setup, size_t sender, const char *prefix) {
  static char text[200];
  if (setup->shared_directory) return "aeron:ipc";
  snprintf(text, sizeof text, "%saeron:udp?endpoint=239.255.77.%zu:%zu|interface=" PEER_IP "|fc=min,g:/%zu", prefix,
           2 * sender + 1, 7100 + sender, PEER_OCTETS(setup->addresses[setup->own]), setup->members - 1);
  return text;
}

static void publish(const peer_setup *setup) {
  aeron_async_add_exclusive_publication_t *pending;
  aeron_publication_constants_t constants;
  const char *uri = channel(setup, setup->own, "");
  CHECK(aeron_async_add_exclusive_publication(&pending, self.client, uri, STREAM(setup->own)));
  for (; !self.publication; await()) CHECK(aeron_async_add_exclusive_publication_poll(&self.publication, pending));
  CHECK(aeron_exclusive_publication_constants(self.publication, &constants));
  self.frame_payload = constants.max_payload_length;
  if (!(self.scratch = malloc(setup->size + 1))) PEER_FAIL("out of memory");
}

static void deliver(void *from, const uint8_t *bytes, size_t len, aeron_header_t *header) {
  (void)header;
  self.take(self.tally, ((const source *)from)->sender, bytes, len);
}

static void subscribe(const peer_setup *setup, size_t sender, source *from) {
  aeron_async_add_subscription_t *pending;
  const char *uri = channel(setup, sender, sender == setup->own ? "aeron-spy:" : "");
  from->sender = sender;
  CHECK(aeron_fragment_assembler_create(&from->assembler, deliver, from));
  CHECK(aeron_async_add_subscription(&pending, self.client, uri, STREAM(sender), NULL, NULL, NULL, NULL));
  for (; !from->subscription; await()) CHECK(aeron_async_add_subscription_poll(&from->subscription, pending));
}

int peer_open(const peer_setup *setup) {
  self.senders = setup->senders;
  self.spins = setup->spins;
  configure(setup);
  // Over IPC the driver carries nothing, and only moves the publications' limits.
  self.invoke_interval = setup->shared_directory && setup->timed ? 256 : 1;
  if (!setup->shared_directory || setup->own == 0) start_driver();
  start_client();
  for (size_t i = 0; i < self.senders; i++) subscribe(setup, setup->first_sender + i, &self.sources[i]);
  if (setup->own - setup->first_sender < setup->senders) publish(setup);
  while (self.publication && !aeron_exclusive_publication_is_connected(self.publication)) await();
  for (size_t i = 0; i < self.senders; i++) {
    while (!aeron_subscription_is_connected(self.sources[i].subscription)) await();
  }
  return 0;
}

static bool accepted(int64_t result) {
  if (result < 0 && result != AERON_PUBLICATION_BACK_PRESSURED && result != AERON_PUBLICATION_ADMIN_ACTION) {
    PEER_FAIL("aeron: the publication failed with %lld", (long long)result);
  }
  return result >= 0;
}

uint8_t *peer_claim(size_t len) {
  aeron_exclusive_publication_t *const to = self.publication;
  if (len <= self.frame_payload) {
    return accepted(aeron_exclusive_publication_try_claim(to, len, &self.claim)) ? self.claim.data : NULL;
  }
  const bool room = aeron_exclusive_publication_position(to) < aeron_exclusive_publication_position_limit(to);
  return room ? self.scratch : NULL;
}

bool peer_commit(size_t len) {
  if (len <= self.frame_payload) return accepted(aeron_buffer_claim_commit(&self.claim));
  return accepted(aeron_exclusive_publication_offer(self.publication, self.scratch, len, NULL, NULL));
}

// Aeron has nothing to sleep on.
void peer_receive(int64_t timeout_ns, peer_take *take, void *tally) {
  int work = self.calls++ % self.invoke_interval == 0 ? invoke() : 0;
  self.take = take;
  self.tally = tally;
  for (const source *from = self.sources; from < self.sources + self.senders; from++) {
    const int fragments =
        aeron_subscription_poll(from->subscription, aeron_fragment_assembler_handler, from->assembler, POLL_LIMIT);
    CHECK(fragments);
    work += fragments;
  }
  if (work == 0 && timeout_ns > 0 && !self.spins) sched_yield();
}
