//! `vcast dump`: a capture, as protocol events.

mod capture;
mod decode;
mod kinds;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use vcast::Keyring;
use vcast::inspect::UserKey;

use self::decode::{Decoder, Event};
use crate::json::write_line;
use crate::text::{Inert, count, note};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tcpdump -i eth0 -w trouble.pcap udp
  vcast dump trouble.pcap --key-file cluster.key --only prepare,commit
  tcpdump -i lo -U -w - udp | vcast dump - --only nak")]
pub struct Options {
    /// A pcap or pcapng capture, or - for standard input
    file: PathBuf,
    /// The cluster key, to open sealed datagrams [default: this user's key for loopback]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// Print only these kinds of event, such as hello, commit, data or nak
    #[arg(long, value_name = "KIND,...", value_delimiter = ',', value_parser = kinds::parse)]
    only: Vec<String>,
    /// Also print the bytes of the logs, with escapes
    #[arg(long)]
    payload: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let keys = match &options.key_file {
        Some(path) => Some(Keyring::load(path)?),
        // The capture may well be from elsewhere, so it is worth reading without this key.
        None => UserKey::own().find().unwrap_or_default(),
    };
    let unreadable = || format!("cannot dump {:?}", options.file);
    let input: Box<dyn Read + Send> = match options.file.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(&options.file).with_context(unreadable)?),
    };
    let mut decoder = Decoder::new(keys.as_ref(), options.payload);
    let (mut start, mut lines) = (None, Vec::new());
    capture::read(input, |packet| {
        lines.clear();
        for Event { group, view, sender, kind, details } in decoder.decode(packet.payload, packet.cut) {
            let (since, from, to) = (packet.time - *start.get_or_insert(packet.time), packet.from, packet.to);
            if !(options.only.is_empty() || options.only.contains(&kind)) {
                continue;
            }
            if options.json {
                let line = json!({
                    "time": packet.time, "from": from, "to": to, "group": group, "view": view,
                    "sender": sender, "event": kind, "details": details,
                });
                write_line(&mut lines, &line)?;
            } else {
                let details = brief(&details, false);
                let line = format!("{since:10.6} {from} > {to} {group}/{view} {sender} {kind} {details}");
                writeln!(lines, "{}", Inert(line.trim_end().as_bytes()))?;
            }
        }
        Ok(io::stdout().write_all(&lines)?)
    })
    .with_context(unreadable)?;

    if decoder.datagrams == 0 {
        note(
            "the capture has no vcast datagram; check the interface and the filter that it was made with, \
             and start the nodes of one host with VCAST_SHARED_MEMORY=false",
        );
    } else if decoder.unopened > 0 {
        let remedy =
            if options.key_file.is_some() { " with a key that is not in --key-file" } else { "; give --key-file" };
        note(format_args!("{} of {} are sealed{remedy}", decoder.unopened, count(decoder.datagrams, "datagram")));
    }
    Ok(())
}

/// `key=value` for each field, without those that are absent, false or empty.
fn brief(value: &Value, nested: bool) -> String {
    let (parts, brackets): (Vec<_>, _) = match value {
        Value::Null if !nested => return String::new(),
        Value::String(text) if !nested || !text.contains(' ') => return text.clone(),
        Value::Array(items) => (items.iter().map(|item| brief(item, true)).collect(), ['[', ']']),
        Value::Object(fields) => {
            let shown = fields.iter().filter_map(|(key, field)| match field {
                Value::Null | Value::Bool(false) => None,
                Value::Array(items) if items.is_empty() => None,
                Value::Bool(true) => Some(key.clone()),
                _ => Some(format!("{key}={}", brief(field, true))),
            });
            (shown.collect(), ['{', '}'])
        }
        _ => return value.to_string(),
    };
    if nested { format!("{}{}{}", brackets[0], parts.join(" "), brackets[1]) } else { parts.join(" ") }
}
