//! The form of the name that a node makes up for itself when it is given none.

use std::fmt;

/// A default name, written `host-pid~` and then `random` and `scope` in 8 hexadecimal digits each.
pub struct DefaultName<'a> {
    /// The name of the host.
    pub host: &'a str,
    /// The id of the process.
    pub pid: u32,
    /// Containers can have both the host's name and the process id in common.
    pub random: u32,
    /// Stands for the boot and the network namespace in which its node holds a lock on it, if it holds one.
    /// By that lock, other nodes there can tell that it runs.
    pub scope: Option<u32>,
}

impl<'a> DefaultName<'a> {
    /// The parts of `name`, if it is a default name.
    pub fn parse(name: &'a str) -> Option<Self> {
        let (rest, digits) = name.rsplit_once('~')?;
        let (host, pid) = rest.rsplit_once('-')?;
        let number = |digits| u32::from_str_radix(digits, 16).ok();
        let (random, scope) = digits.split_at_checked(8)?;
        let scope = match scope.len() {
            0 => None,
            8 => Some(number(scope)?),
            _ => return None,
        };
        Some(Self { host, pid: pid.parse().ok()?, random: number(random)?, scope })
    }
}

impl fmt::Display for DefaultName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}~{:08x}", self.host, self.pid, self.random)?;
        self.scope.map_or(Ok(()), |scope| write!(f, "{scope:08x}"))
    }
}
