//! The form of the name that a node makes up for itself when it is given none.

use std::fmt;

/// A default name, written `host-pid~random`, or with `+` for `~` if it is not locked.
pub struct DefaultName<'a> {
    /// The name of the host.
    pub host: &'a str,
    /// The id of the process.
    pub pid: u32,
    /// Containers can have both the host's name and the process id in common.
    pub random: u32,
    /// Whether its node holds a lock on it, by which other nodes at that IP address can tell that it runs.
    pub locked: bool,
}

impl<'a> DefaultName<'a> {
    /// The parts of `name`, if it is a default name.
    pub fn parse(name: &'a str) -> Option<Self> {
        let (rest, random) = name.rsplit_once(['~', '+']).filter(|(_, random)| random.len() == 8)?;
        let (host, pid) = rest.rsplit_once('-')?;
        let locked = name[rest.len()..].starts_with('~');
        Some(Self { host, pid: pid.parse().ok()?, random: u32::from_str_radix(random, 16).ok()?, locked })
    }
}

impl fmt::Display for DefaultName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.locked { '~' } else { '+' };
        write!(f, "{}-{}{separator}{:08x}", self.host, self.pid, self.random)
    }
}
