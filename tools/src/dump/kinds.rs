//! The kinds of event that `--only` can name. They come from the wire's own types, so no list falls behind.

use serde::de::value::Error;
use serde::de::{Error as _, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};
use vcast_wire::chunk::Tag;
use vcast_wire::control::Control;
use vcast_wire::gossip::Gossip;
use vcast_wire::journal::JournalMessage;
use vcast_wire::session::SessionMessage;
use zerocopy::TryFromBytes;

/// What a datagram is shown as when it cannot be decoded.
const FAULTS: [&str; 4] = ["duplicate", "malformed", "sealed", "unreadable"];

/// Every kind, in alphabetical order.
pub fn all() -> Vec<String> {
    let tags = (0..=u8::MAX).filter_map(|byte| Tag::try_read_from_bytes(&[byte]).ok());
    // These chunks are shown as the messages that they carry.
    let chunks =
        tags.filter(|tag| !matches!(tag, Tag::Control | Tag::Gossip | Tag::Session)).map(|tag| format!("{tag:?}"));
    let others = [
        variants::<Control>(),
        variants::<JournalMessage>(),
        variants::<Gossip>(),
        variants::<SessionMessage>(),
        &FAULTS,
    ]
    .concat();
    let mut kinds: Vec<_> =
        chunks.chain(others.into_iter().map(str::to_owned)).map(|kind| kind.to_lowercase()).collect();
    // A journal's message is shown as itself, and not as the control message that carries it.
    kinds.retain(|kind| kind != "journal");
    kinds.sort();
    kinds.dedup();
    kinds
}

/// Checks a kind that the user named.
pub fn parse(text: &str) -> Result<String, String> {
    let (kind, kinds) = (text.to_lowercase(), all());
    if kinds.contains(&kind) { Ok(kind) } else { Err(format!("choose from {}", kinds.join(", "))) }
}

/// The names of an enum's variants, which it tells a deserializer before it reads anything.
fn variants<T: Deserialize<'static>>() -> &'static [&'static str] {
    let mut names: &[&str] = &[];
    T::deserialize(VariantNames(&mut names)).ok();
    names
}

struct VariantNames<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for VariantNames<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("there is nothing to read"))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        *self.0 = variants;
        self.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}
