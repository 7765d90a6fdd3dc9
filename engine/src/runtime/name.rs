//! Default names. No two processes ever have the same, and a host can tell whose process has ended.

use std::io;

use crate::Config;
use vcast_transport::host_lock::HostLock;
use vcast_wire::default_name::DefaultName;

/// A node's name in views.
pub struct Name {
    pub text: String,
    lock: Option<HostLock>,
}

impl Name {
    /// The configured name, or else one made of the host's name, the process's id and a random part.
    pub fn new(config: &Config) -> io::Result<Self> {
        if let Some(text) = config.name.clone() {
            return Ok(Self { text, lock: None });
        }
        let host = nix::unistd::gethostname().unwrap_or_default();
        let host: String = host.to_string_lossy().chars().filter(char::is_ascii_graphic).take(40).collect();
        let random = getrandom::u32().map_err(|error| io::Error::other(error.to_string()))?;
        let text = |locked| DefaultName { host: &host, pid: std::process::id(), random, locked }.to_string();
        // An advertised address can belong to another network namespace, where the lock would look free.
        let lock = if config.advertise.is_none() { HostLock::take(&text(true)).ok() } else { None };
        Ok(Self { text: text(lock.is_some()), lock })
    }

    /// Whether the node that was called `other`, and had this node's IP address, has certainly ended.
    pub fn has_ended(&self, other: &str) -> bool {
        let was_locked = DefaultName::parse(other).is_some_and(|name| name.locked);
        was_locked && self.lock.as_ref().is_some_and(|lock| lock.finds_free(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_default_name_whose_node_is_gone_has_ended() {
        let [judge, running] = [(); 2].map(|()| Name::new(&Config::default()).unwrap());
        let advertised = Config { advertise: Some(([192, 0, 2, 1], 9).into()), ..Config::default() };
        let advertised = Name::new(&advertised).unwrap().text;
        assert_ne!(judge.text, running.text);
        for name in [&running.text, &advertised, "pricer-1"] {
            assert!(!judge.has_ended(name), "{name}");
        }
        assert!(judge.has_ended("gone-1~0123abcd"));
    }
}
