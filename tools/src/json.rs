//! The lines of `--json`: what `cat` writes and `check` reads.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::text::is_active;

/// An ordering, as flags and JSON spell it.
#[derive(Clone, Copy, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    Fifo,
    Causal,
    Total,
    Safe,
}

macro_rules! convert {
    ($($from:ty => $to:ty),*) => {$(
        impl From<$from> for $to {
            fn from(order: $from) -> Self {
                match order {
                    <$from>::Fifo => Self::Fifo,
                    <$from>::Causal => Self::Causal,
                    <$from>::Total => Self::Total,
                    <$from>::Safe => Self::Safe,
                }
            }
        }
    )*};
}
convert!(Order => vcast::Order, vcast::Order => Order, Order => vcast_check::Order);

/// Fields that other writers of this format may leave out have defaults.
#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Line {
    View(View),
    Message {
        from: String,
        order: Option<Order>,
        /// Only in a journaled group.
        #[serde(skip_serializing_if = "Option::is_none")]
        index: Option<u64>,
        #[serde(flatten)]
        body: Body,
    },
    Sent {
        order: Order,
        #[serde(flatten)]
        body: Body,
    },
    Gap {
        from: String,
        #[serde(default)]
        first: u64,
        #[serde(default)]
        count: u64,
    },
    Blocked {
        #[serde(default)]
        unreachable: Vec<String>,
    },
    Excluded(Departure),
    Left(Departure),
    Counters(BTreeMap<String, u64>),
    #[serde(other)]
    Other,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct View {
    pub lineage: String,
    pub number: u32,
    pub members: Vec<String>,
    #[serde(default)]
    pub incarnations: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub me: Option<String>,
    #[serde(default)]
    pub floor: usize,
    #[serde(default)]
    pub history_may_be_lost: bool,
    /// Only a journaled group has these three.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leader: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub voters: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Departure {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// How many of this life's last messages may or may not have been delivered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_doubt: Option<u64>,
}

/// A message's bytes. The default has none, and stands for them in a [`Template`].
#[derive(Default, Serialize, Deserialize)]
pub struct Body {
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
}

impl Body {
    pub fn into_bytes(self) -> Result<Vec<u8>> {
        match (self.text, self.base64) {
            (Some(text), None) => Ok(text.into_bytes()),
            (None, Some(encoded)) => Ok(BASE64_STANDARD.decode(encoded)?),
            _ => bail!("a message needs either `text` or `base64`"),
        }
    }
}

impl From<&vcast::View> for View {
    fn from(view: &vcast::View) -> Self {
        Self {
            lineage: view.lineage().to_string(),
            number: view.number(),
            members: view.members().map(ToString::to_string).collect(),
            incarnations: view.members().map(|member| member.incarnation().to_string()).collect(),
            me: Some(view.me().to_string()),
            floor: view.floor(),
            history_may_be_lost: view.history_may_be_lost(),
            index: view.index(),
            leader: view.leader().map(ToString::to_string),
            voters: view.voters().map(str::to_owned).collect(),
        }
    }
}

impl Line {
    pub fn write(&self, out: &mut Vec<u8>) -> io::Result<()> {
        write_line(out, self)
    }
}

pub fn write_line(out: &mut Vec<u8>, value: &impl Serialize) -> io::Result<()> {
    write_value(out, value)?;
    writeln!(out)
}

/// Writes one line to standard output.
pub fn print(value: &impl Serialize) -> io::Result<()> {
    let mut line = Vec::new();
    write_line(&mut line, value)?;
    io::stdout().write_all(&line)
}

/// A line without its body, serialised once for a whole run of messages.
pub struct Template(Vec<u8>);

impl Template {
    pub fn new(line: &impl Serialize) -> io::Result<Self> {
        let mut start = Vec::new();
        write_value(&mut start, line)?;
        start.pop();
        Ok(Self(start))
    }

    pub fn write(&self, out: &mut Vec<u8>, bytes: &[u8]) -> io::Result<()> {
        self.write_entry(out, None, bytes)
    }

    /// Adds the `index` that a message of a journaled group has.
    pub fn write_entry(&self, out: &mut Vec<u8>, index: Option<u64>, bytes: &[u8]) -> io::Result<()> {
        out.extend_from_slice(&self.0);
        if let Some(index) = index {
            out.extend_from_slice(br#","index":"#);
            write_value(out, &index)?;
        }
        match str::from_utf8(bytes) {
            Ok(text) => {
                out.extend_from_slice(br#","text":"#);
                write_value(out, text)?;
            }
            Err(_) => write!(out, r#","base64":"{}""#, BASE64_STANDARD.encode(bytes))?,
        }
        out.write_all(b"}\n")
    }
}

fn write_value(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, InertStrings))?)
}

/// Also escapes the characters that JSON allows but a terminal acts on.
struct InertStrings;

impl serde_json::ser::Formatter for InertStrings {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, mut text: &str) -> io::Result<()> {
        while let Some((at, c)) = text.char_indices().find(|&(_, c)| is_active(c)) {
            write!(out, "{}\\u{:04x}", &text[..at], u32::from(c))?;
            text = &text[at + c.len_utf8()..];
        }
        out.write_all(text.as_bytes())
    }
}
