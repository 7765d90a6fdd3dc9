//! The choice of transport, as users spell it.

use std::fmt;
use std::str::FromStr;

use super::TransportError;

/// How datagrams reach the network. A kind named outright is used or refused, never swapped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TransportKind {
    /// io_uring where it is allowed, and plain sockets with a warning elsewhere.
    #[default]
    Auto,
    /// io_uring, which needs Linux 6.1.
    Uring,
    /// Plain sockets.
    Socket,
    /// AF_XDP, past the kernel's UDP stack. It needs privileges, and an Ethernet interface on
    /// which no other node or program uses XDP. `Auto` never chooses it.
    Xdp,
}

impl TransportKind {
    fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Uring => "uring",
            Self::Socket => "socket",
            Self::Xdp => "xdp",
        }
    }
}

impl fmt::Display for TransportKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for TransportKind {
    type Err = TransportError;

    fn from_str(name: &str) -> Result<Self, TransportError> {
        [Self::Auto, Self::Uring, Self::Socket, Self::Xdp]
            .into_iter()
            .find(|kind| kind.name() == name)
            .ok_or_else(|| TransportError::UnknownKind(name.to_owned()))
    }
}

/// Serialises a [`TransportKind`] by its name, for `#[serde(with)]`. The type is part of vcast's API, of which serde is not.
pub mod kind_by_name {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::TransportKind;

    /// Writes the name.
    pub fn serialize<S: Serializer>(kind: &TransportKind, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(kind.name())
    }

    /// Reads the name.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TransportKind, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
