// Corosync's closed process groups, with a daemon of the member's own. Settings are those of `totem` in corosync.conf.
#define _GNU_SOURCE
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <corosync/cpg.h>

#include "peer.h"

#define CONFIGURATION "/run/corosync.conf"
// The most that a member sends ahead of its own deliveries. Beyond it the daemon's queues overflow.
#define WINDOW_MESSAGES 2000
#define WINDOW_BYTES (1 << 20)

static struct {
  cpg_handle_t handle;
  int fd;
  size_t own;
  size_t joined;
  size_t messages_ahead;
  size_t bytes_ahead;
  uint8_t *scratch;
  peer_take *take;
  void *tally;
} self;

// False if the daemon asks to try again.
static bool succeeded(cs_error_t result) {
  if (result != CS_OK && result != CS_ERR_TRY_AGAIN) PEER_FAIL("corosync: error %d", result);
  return result == CS_OK;
}

static void configure(const peer_setup *setup) {
  FILE *file = fopen(CONFIGURATION, "w");
  if (!file) PEER_FAIL("cannot write " CONFIGURATION ": %m");
  fputs("system {\nsched_rr: no\npriority: 0\nmove_to_root_cgroup: no\nstate_dir: /run\n}\n"
        "logging {\nto_syslog: no\nto_stderr: yes\nlogfile_priority: error\nblackbox: off\n}\n"
        "totem {\nversion: 2\ncluster_name: vcast-bench\ncrypto_cipher: none\ncrypto_hash: none\n"
        "interface {\nlinknumber: 0\nmcastport: 7200\n}\nmax_messages: 100\nwindow_size: 300\n",
        file);
  if (setup->lossy) fputs("token_retransmit: 40\nhold: 30\ntoken_retransmits_before_loss_const: 50\n", file);
  for (const char *const *setting = setup->settings; *setting; setting++) {
    const int key = (int)strcspn(*setting, "=");
    fprintf(file, "%.*s: %s\n", key, *setting, *setting + key + 1);
  }
  fputs("}\nnodelist {\n", file);
  for (size_t i = 0; i < setup->members; i++) {
    fprintf(file, "node {\nnodeid: %zu\nname: member-%zu\nring0_addr: " PEER_IP "\n}\n", i + 1, i,
            PEER_OCTETS(setup->addresses[i]));
  }
  fputs("}\n", file);
  if (fclose(file)) PEER_FAIL("cannot write " CONFIGURATION ": %m");
}

static pid_t start_daemon(void) {
  const pid_t member = getpid(), daemon = fork();
  if (daemon < 0) PEER_FAIL("cannot start corosync: %m");
  if (daemon > 0) return daemon;
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != member) _Exit(1);
  // Standard output is for the member's answers.
  dup2(STDERR_FILENO, STDOUT_FILENO);
  setenv("LD_LIBRARY_PATH", "corosync/libraries", true);
  execl("corosync/usr/sbin/corosync", "corosync", "-f", "-c", CONFIGURATION, (char *)NULL);
  PEER_FAIL("cannot start corosync: %m");
}

static void deliver(cpg_handle_t, const struct cpg_name *, uint32_t node, uint32_t, void *bytes, size_t len) {
  if (node - 1 == self.own) {
    self.messages_ahead--;
    self.bytes_ahead -= len;
  }
  self.take(self.tally, node - 1, bytes, len);
}

static void change(cpg_handle_t, const struct cpg_name *, const struct cpg_address *, size_t members,
                   const struct cpg_address *, size_t, const struct cpg_address *, size_t) {
  self.joined = members;
}

int peer_open(const peer_setup *setup) {
  static const struct cpg_name group = {5, "bench"};
  cpg_callbacks_t callbacks = {deliver, change};
  // Clients find the daemon by an abstract socket, which a private /run does not hide.
  if (cpg_initialize(&self.handle, &callbacks) == CS_OK) PEER_FAIL("this machine runs corosync already; use another");
  configure(setup);
  const pid_t daemon = start_daemon();
  while (cpg_initialize(&self.handle, &callbacks) != CS_OK) {
    if (waitpid(daemon, NULL, WNOHANG)) PEER_FAIL("corosync has exited");
    usleep(10000);
  }
  while (!succeeded(cpg_join(self.handle, &group))) usleep(10000);
  succeeded(cpg_fd_get(self.handle, &self.fd));
  while (self.joined < setup->members) succeeded(cpg_dispatch(self.handle, CS_DISPATCH_ONE));
  self.own = setup->own;
  if (!(self.scratch = malloc(setup->size + 1))) PEER_FAIL("out of memory");
  return daemon;
}

uint8_t *peer_claim(size_t) {
  return self.messages_ahead < WINDOW_MESSAGES && self.bytes_ahead < WINDOW_BYTES ? self.scratch : NULL;
}

bool peer_commit(size_t len) {
  if (!succeeded(cpg_mcast_joined(self.handle, CPG_TYPE_AGREED, &(struct iovec){self.scratch, len}, 1))) return false;
  self.messages_ahead++;
  self.bytes_ahead += len;
  return true;
}

// It never spins, since the daemon needs the core.
void peer_receive(int64_t timeout_ns, peer_take *take, void *tally) {
  const struct timespec timeout = {timeout_ns / 1000000000, timeout_ns % 1000000000};
  self.take = take;
  self.tally = tally;
  if (ppoll(&(struct pollfd){.fd = self.fd, .events = POLLIN}, 1, &timeout, NULL) > 0) {
    succeeded(cpg_dispatch(self.handle, CS_DISPATCH_ALL));
  }
}
