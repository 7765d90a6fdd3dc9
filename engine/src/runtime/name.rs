//! Default names. No two processes ever have the same, and a host can tell whose process has ended.

use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use crate::Config;
use vcast_transport::host_lock::HostLock;
use vcast_wire::default_name::DefaultName;

/// What a name of 64 bytes leaves for the host's, beside a process id of 7 digits.
const HOST_LEN: usize = 39;

/// A node's name in views.
pub struct Name {
    pub text: String,
    lock: Option<Lock>,
}

/// The lock on a default name.
struct Lock {
    held: HostLock,
    scope: u32,
}

impl Name {
    /// The configured name, or else one made of the host's name, the process's id and a random part.
    pub fn new(config: &Config) -> io::Result<Self> {
        if let Some(text) = config.name.clone() {
            return Ok(Self { text, lock: None });
        }
        let host = nix::unistd::gethostname().unwrap_or_default();
        let host: String = host.to_string_lossy().chars().filter(char::is_ascii_graphic).take(HOST_LEN).collect();
        let random = getrandom::u32().map_err(|error| io::Error::other(error.to_string()))?;
        let text = |scope| DefaultName { host: &host, pid: std::process::id(), random, scope }.to_string();
        let lock =
            current_scope().and_then(|scope| Some(Lock { held: HostLock::take(&text(Some(scope))).ok()?, scope }));
        Ok(Self { text: text(lock.as_ref().map(|lock| lock.scope)), lock })
    }

    /// Whether the node that was called `other` has certainly ended. The lock of a node on another host or in
    /// another network namespace looks free from here while that node runs, whatever IP address it has had.
    pub fn has_ended(&self, other: &str) -> bool {
        let scope = DefaultName::parse(other).and_then(|name| name.scope);
        self.lock.as_ref().is_some_and(|lock| scope == Some(lock.scope) && lock.held.finds_free(other))
    }
}

/// A number that stands for this boot of this host, and the calling thread's network namespace.
/// The boot id is random. A namespace's inode is used again only once nothing is left in it.
fn current_scope() -> Option<u32> {
    let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let boot = u32::from_str_radix(boot_id.get(..8)?, 16).ok()?;
    let namespace = fs::metadata("/proc/thread-self/ns/net").ok()?.ino();
    Some(boot ^ namespace as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_default_name_whose_node_is_gone_from_this_namespace_has_ended() {
        let [judge, running] = [(); 2].map(|()| Name::new(&Config::default()).unwrap());
        assert_ne!(judge.text, running.text);
        let unheld = |scope| DefaultName { host: "gone", pid: 1, random: 2, scope }.to_string();
        let here = current_scope().unwrap();
        for name in [&running.text, &unheld(Some(here ^ 1)), &unheld(None), "pricer-1"] {
            assert!(!judge.has_ended(name), "{name}");
        }
        assert!(judge.has_ended(&unheld(Some(here))));
    }

    #[test]
    fn the_longest_default_name_is_valid() {
        let longest = DefaultName { host: &"h".repeat(HOST_LEN), pid: 1 << 22, random: 0, scope: Some(0) };
        Config { name: Some(longest.to_string()), ..Config::default() }.validate().unwrap();
    }
}
