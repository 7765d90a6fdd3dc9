//! A datagram on the simulated network, and ways to look into it.

use std::net::SocketAddr;
use std::rc::Rc;

use zerocopy::FromBytes;

use vcast_wire::chunk::{Chunk, Chunks};
use vcast_wire::control::Control;
use vcast_wire::header::Header;
use vcast_wire::sealer::Sealer;

#[derive(Clone)]
pub struct Datagram {
    pub from: SocketAddr,
    pub to: SocketAddr,
    pub bytes: Rc<[u8]>,
}

impl Datagram {
    /// Whether it is unsealed, and any of its chunks passes `test`.
    pub fn has(&self, test: impl FnMut(Chunk<'_>) -> bool) -> bool {
        let mut bytes = self.bytes.to_vec();
        Sealer::new(None, [0; 16]).open(&mut bytes).is_ok_and(|(_, body)| Chunks(body).flatten().any(test))
    }

    pub fn is_on_a_channel(&self) -> bool {
        Header::ref_from_prefix(&self.bytes).is_ok_and(|(header, _)| header.view == 0 && header.lineage != 0)
    }

    /// Its control message, if that is small enough for one datagram.
    pub fn control(&self) -> Option<Control> {
        let mut message = None;
        self.has(|chunk| {
            if let Chunk::Control(_, bytes) = chunk {
                message = Control::decode(bytes);
            }
            message.is_some()
        });
        message
    }

    pub(super) fn describe(&self, all: bool) -> String {
        let mut parts = Vec::new();
        self.has(|chunk| {
            parts.extend(match chunk {
                Chunk::Control(..) => self.control().map(|message| format!("{message:?}")),
                Chunk::Data { log, from, bytes } => all.then(|| format!("Data({} {}+{})", log.0, from.0, bytes.len())),
                _ => all.then(|| format!("{chunk:?}")),
            });
            false
        });
        parts.join(" ")
    }
}
