//! From packets to protocol events.

use std::collections::HashMap;
use std::fmt::Debug;

use serde::Serialize;
use serde_json::{Value, json};
use vcast::{Incarnation, Keyring};
use vcast_wire::chunk::{Ack, Chunk, Chunks, Status};
use vcast_wire::control::Control;
use vcast_wire::fragments::Assembler;
use vcast_wire::gossip::{Gossip, RawMark};
use vcast_wire::header::{HEADER_LEN, Header, MAGIC, VERSION};
use vcast_wire::ids::Ranks;
use vcast_wire::journal::{Follow, JournalMessage};
use vcast_wire::sealer::{Reject, Sealer};
use vcast_wire::session::SessionMessage;
use zerocopy::FromBytes;

use crate::text::Inert;

/// Beyond this many, members and groups go by their numbers.
const MAX_NAMES: usize = 1 << 16;

pub struct Event {
    pub group: String,
    pub view: u32,
    pub sender: String,
    pub kind: String,
    pub details: Value,
}

pub struct Decoder {
    plain: Sealer,
    keyed: Sealer,
    assembler: Assembler,
    members: HashMap<[u8; 16], String>,
    groups: HashMap<u32, String>,
    with_payload: bool,
    pub datagrams: u64,
    pub unopened: u64,
}

impl Decoder {
    pub fn new(keys: Option<&Keyring>, with_payload: bool) -> Self {
        Self {
            // These sealers only open datagrams, so their incarnation does not matter.
            plain: Sealer::new(None, [0; 16]),
            keyed: Sealer::new(keys, [0; 16]),
            assembler: Assembler::default(),
            members: HashMap::new(),
            groups: HashMap::new(),
            with_payload,
            datagrams: 0,
            unopened: 0,
        }
    }

    /// The events in a UDP payload. Under GSO or GRO that is a whole burst, with no record of where
    /// its datagrams end.
    pub fn decode(&mut self, payload: &[u8], cut: bool) -> Vec<Event> {
        let mut events = Vec::new();
        if !payload.starts_with(&MAGIC) {
            return events;
        }
        let segment = segment(payload);
        if segment < payload.len() && self.datagram(payload, &mut events).is_ok() {
            return events;
        }
        let mut datagrams = payload.chunks(segment).peekable();
        while let Some(datagram) = datagrams.next() {
            if let Err(reject) = self.datagram(datagram, &mut events) {
                self.datagrams += 1;
                self.unopened += u64::from(matches!(reject, Reject::Sealed | Reject::UnknownKey));
                let (kind, why) = explain(reject, cut && datagrams.peek().is_none());
                events.push(self.event(datagram, kind, json!({ "bytes": datagram.len(), "why": why })));
            }
        }
        events
    }

    fn datagram(&mut self, datagram: &[u8], events: &mut Vec<Event>) -> Result<(), Reject> {
        let sealed = Header::ref_from_prefix(datagram).is_ok_and(|(header, _)| header.key != 0);
        let mut copy = datagram.to_vec();
        let (header, body) = if sealed { &mut self.keyed } else { &mut self.plain }.open(&mut copy)?;
        self.datagrams += 1;
        for chunk in Chunks(body) {
            let described = match chunk {
                Ok(Chunk::Control(fragment, bytes)) => {
                    let whole = self.assembler.add(Incarnation(header.sender), fragment, bytes);
                    let Some(whole) = whole else { continue };
                    Control::decode(&whole).map(|message| match message {
    Control::Journal(JournalMessage::Copy { from, offset, bytes }) => {
        let payload = self.with_payload.then(|| Inert(&bytes).to_string());
        ("copy".into(), json!({ "from": from, "offset": offset, "bytes": bytes.len(), "payload": payload }))
    }
    Control::Journal(message) => self.control(header, &message),
    message => self.control(header, &message),
})
                }
                Ok(Chunk::Gossip(bytes)) => Gossip::decode(bytes).map(|message| self.control(header, &message)),
                Ok(Chunk::Session(bytes)) => SessionMessage::decode(bytes).map(|message| self.control(header, &message)),
                Ok(Chunk::Announce(announce, name)) => announce.check(name).map(|(marks, name)| {
                    ("announce".into(), json!({ "publisher": name, "born": announce.born.get(), "reach": announce.reach.get(), "marks": marks, "transmitter": announce.transmitter.get() }))
                }),
                Ok(chunk) => Some(describe(chunk, datagram.len(), self.with_payload)),
                Err(_) => None,
            };
            let (kind, details) = described.unwrap_or_else(|| ("malformed".into(), Value::Null));
            events.push(self.event(datagram, &kind, details));
        }
        Ok(())
    }

    fn event(&self, datagram: &[u8], kind: &str, details: Value) -> Event {
        let header = Header::ref_from_prefix(datagram).ok().filter(|(header, _)| header.version == VERSION);
        let (group, view, sender) = header.map_or(("?".into(), 0, "?".into()), |(header, _)| {
            let group = self.groups.get(&header.group.get()).cloned();
            (group.unwrap_or_else(|| format!("#{:08x}", header.group)), header.view.get(), self.name(header.sender))
        });
        Event { group, view, sender, kind: kind.to_owned(), details }
    }

    fn name(&self, id: [u8; 16]) -> String {
        self.members.get(&id).cloned().unwrap_or_else(|| format!("#{:.8}", Incarnation(id).to_string()))
    }

    /// Decodes a control message by its serialised form, so that it needs no list of kinds.
    fn control(&mut self, header: &Header, message: &(impl Serialize + Debug)) -> (String, Value) {
        let Ok(Value::Object(tagged)) = serde_json::to_value(message) else {
            return by_debug(message);
        };
        let Some((kind, mut details)) = tagged.into_iter().next() else {
            return by_debug(message);
        };
        if let Some(group) = details["group"].as_str().filter(|_| self.groups.len() < MAX_NAMES) {
            self.groups.insert(header.group.get(), group.to_owned());
            // The datagrams to a session's client, or to an inquirer, name a hash of its own.
            if let Some(hash) = details["hash"].as_u64().or(details["reply_to"].as_u64()) {
                self.groups.insert(hash as u32, group.to_owned());
            }
        }
        self.name_members(&mut details);
        (kind.to_lowercase(), details)
    }

    /// Replaces members and incarnations by names, and learns those.
    fn name_members(&mut self, value: &mut Value) {
        let id = |value: &Value| serde_json::from_value::<[u8; 16]>(value.clone()).ok();
        if let (Some(id), Some(name)) = (id(&value["id"]), value["name"].as_str()) {
            if self.members.len() < MAX_NAMES {
                self.members.insert(id, name.to_owned());
            }
            *value = name.into();
        } else if let Some(fields) = value.as_object_mut() {
            for (key, field) in fields {
                // A list of positions can look like an incarnation too.
                match id(field).filter(|_| !["cut", "received"].contains(&key.as_str())) {
                    Some(id) => *field = self.name(id).into(),
                    None if ["lineage", "founding", "id"].contains(&key.as_str()) && field.is_u64() => {
                        *field = format!("{:016x}", field.as_u64().unwrap_or_default()).into();
                    }
                    None => self.name_members(field),
                }
            }
        } else if let Some(items) = value.as_array_mut() {
            for item in items {
                self.name_members(item);
            }
        }
    }
}

/// The least size at which every piece of `payload` starts as a datagram does.
fn segment(payload: &[u8]) -> usize {
    let start = &payload[..payload.len().min(MAGIC.len() + 1)];
    let fits = |&size: &usize| size > HEADER_LEN && payload.chunks(size).all(|piece| piece.starts_with(start));
    memchr::memmem::find_iter(payload, start).find(fits).unwrap_or(payload.len())
}

fn explain(reject: Reject, cut: bool) -> (&'static str, String) {
    match reject {
        Reject::Version(version) => ("unreadable", format!("wire version {version}")),
        Reject::Sealed => ("sealed", "no key was given".into()),
        Reject::UnknownKey => ("sealed", "another key".into()),
        Reject::Replayed => ("duplicate", "seen before".into()),
        _ if cut => ("unreadable", "cut short by the capture; use tcpdump -s 0".into()),
        _ => ("unreadable", "wrong checksum or tag".into()),
    }
}

fn describe(chunk: Chunk<'_>, datagram: usize, with_payload: bool) -> (String, Value) {
    let ranks = |set: u128| Ranks(set).iter().map(|rank| rank.0).collect::<Vec<_>>();
    let (kind, details) = match chunk {
        Chunk::Data { log: rank, from, bytes } => {
            let payload = with_payload.then(|| Inert(bytes).to_string());
            ("data", json!({ "log": rank.0, "from": from, "bytes": bytes.len(), "payload": payload }))
        }
        Chunk::Acks(acks) => {
            let all = acks.iter().map(|ack| (ack.log, ack.received.get(), ack.freed.get()));
            (
                "acks",
                all.map(|(log, received, freed)| json!({"log": log, "received": received, "freed": freed})).collect(),
            )
        }
        Chunk::Nak { log: rank, ranges } => {
            let ranges = ranges.iter().map(|range| json!({ "from": range.from.get(), "bytes": range.len.get() }));
            ("nak", json!({ "log": rank.0, "missing": ranges.collect::<Value>() }))
        }
        Chunk::Status(status) => {
            let details = json!({
                "wedged": status.is(Status::WEDGED), "blocked": status.is(Status::BLOCKED),
                "leaving": status.is(Status::LEAVING), "stalling": status.is(Status::STALLING),
                "forced": status.is(Status::FORCED), "settled": status.is(Status::SETTLED),
                "silent": ranks(status.silent.get()), "unheard": ranks(status.unheard.get()),
                "closed": ranks(status.closed.get()),
                "idle": status.is(Status::IDLE), "awaiting": status.is(Status::AWAITING), "wants": status.wants.get(),
                "unread": status.reading.unread.get(), "stuck_ms": status.reading.stuck_ms.get(),
                "holds_back": status.reading.holds_back != 0,
                "relayed": status.relayed != 0,
            });
            ("status", details)
        }
        Chunk::Lead(lead) => {
            let details = json!({
                "asks": lead.asks != 0, "committed": lead.committed.get(), "sent": lead.sent.get(),
                "round": lead.round.get(), "oldest": lead.oldest.get(),
            });
            ("lead", details)
        }
        Chunk::Follow(follow) => {
            let details = json!({
                "matched": follow.is(Follow::MATCHED), "matching": follow.is(Follow::MATCHING),
                "multicast": follow.is(Follow::MULTICAST), "behind": follow.is(Follow::BEHIND),
                "leaving": follow.is(Follow::LEAVING), "admitted": follow.is(Follow::ADMITTED),
                "tip": follow.tip(), "last_index": follow.last_index.get(), "received": follow.received.get(),
                "freed": follow.freed.get(), "synced": follow.synced.get(), "committed": follow.committed.get(),
                "round": follow.round.get(), "request": follow.request.get(), "start": follow.start.get(),
            });
            ("follow", details)
        }
        Chunk::Ping(time) => ("ping", json!({ "time": time })),
        Chunk::Pong(pong) => ("pong", json!({ "time": pong.ping.get(), "largest_probe": pong.probe_size.get() })),
        Chunk::Probe(probe) => ("probe", json!({ "bytes": datagram, "in_burst": probe.in_burst != 0 })),
        Chunk::Queued(entries) => {
            ("queued", entries.iter().map(|entry| json!({ "log": entry.log(), "to": entry.to() })).collect())
        }
        Chunk::Gathered { members, acks } => {
            let entry = |ack: &Ack| json!({ "log": ack.log, "received": ack.received.get(), "freed": ack.freed.get() });
            ("gathered", json!({ "members": ranks(members.0), "acks": acks.iter().map(entry).collect::<Value>() }))
        }
        Chunk::Heard(members) => ("heard", json!({ "members": ranks(members.0) })),
        Chunk::Marks(marks) => ("marks", json!(marks.iter().map(RawMark::get).collect::<Vec<_>>())),
        other => return by_debug(&other),
    };
    (kind.to_owned(), details)
}

/// A variant's name, and the rest of its debug form.
fn by_debug(value: &impl Debug) -> (String, Value) {
    let text = format!("{value:?}");
    let (kind, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric()).unwrap_or(text.len()));
    (kind.to_lowercase(), rest.trim().into())
}
