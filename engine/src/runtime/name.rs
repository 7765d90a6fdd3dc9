//! Default names. No two processes ever have the same, and a host can tell whose process has ended.

use std::io;

use crate::Config;
use crate::host_lock::HostLock;

/// Stands before the random part of a name that its node holds a [`HostLock`] on.
const LOCKED: char = '~';
const RANDOM_DIGITS: usize = 8;

/// A node's name in views.
pub struct Name {
    pub text: String,
    lock: Option<HostLock>,
}

impl Name {
    /// The configured name, or else one made of the host's name, the process's id and a random part.
    /// Containers can have both of the first two in common.
    pub fn new(config: &Config) -> io::Result<Self> {
        if let Some(text) = config.name.clone() {
            return Ok(Self { text, lock: None });
        }
        let host = nix::unistd::gethostname().unwrap_or_default();
        let host: String = host.to_string_lossy().chars().filter(char::is_ascii_graphic).take(40).collect();
        let random = getrandom::u32().map_err(|error| io::Error::other(error.to_string()))?;
        let with = |separator| format!("{host}-{}{separator}{random:0RANDOM_DIGITS$x}", std::process::id());
        // An advertised address can belong to another network namespace, where the lock would look free.
        let lock = if config.advertise.is_none() { HostLock::take(&with(LOCKED)).ok() } else { None };
        Ok(Self { text: with(if lock.is_some() { LOCKED } else { '-' }), lock })
    }

    /// Whether the node that was called `other`, and had this node's IP address, has certainly ended.
    pub fn has_ended(&self, other: &str) -> bool {
        let is_random = |text: &str| text.len() == RANDOM_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let was_locked = other.rsplit_once(LOCKED).is_some_and(|(_, random)| is_random(random));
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
