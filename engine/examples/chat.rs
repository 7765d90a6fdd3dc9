//! A chat room. Every member prints the same lines in the same order, and a joiner gets the history.
//!
//! ```sh
//! cargo run --example chat lobby 1 'name = "ann"'
//! ```

use std::io::{self, Write};
use std::time::Duration;

use vcast::{Builder, Config, Error, Event, Founders, Group, Order};

type Result = std::result::Result<(), Box<dyn std::error::Error>>;

fn send_input(group: &mut Group) -> Result {
    for line in io::stdin().lines() {
        let line = line?;
        loop {
            match group.send_wait(Order::Total, line.as_bytes(), Duration::MAX) {
                Err(Error::Full) => continue,
                sent => break sent.map(drop)?,
            }
        }
    }
    Ok(())
}

fn main() -> Result {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, name, founders, toml @ ..] = &arguments[..] else {
        return Err("usage: chat GROUP FOUNDERS [TOML]".into());
    };
    let (node, mut events) = Builder::from(Config::from_toml(&toml.concat())?).spawn()?;
    let mut group = node.join(name, Founders(founders.parse()?).with_state())?;
    std::thread::spawn(move || {
        send_input(&mut group).unwrap_or_else(|error| eprintln!("{error}"));
        group.leave();
    });

    let mut history = Vec::new();
    loop {
        let shown = history.len();
        match events.recv()? {
            Event::Message(message) => {
                history.extend([message.sender().name().as_bytes(), b": ", message.bytes(), b"\n"].concat());
            }
            Event::State(piece) => history.extend(piece.bytes()),
            Event::StateRequest(mut writer) => match writer.write_all(&history) {
                Ok(()) => writer.finish(),
                Err(error) => eprintln!("{error}"),
            },
            Event::Excluded(departure) => {
                eprintln!("{departure}");
                history.clear();
                continue;
            }
            Event::View(view) => eprintln!("{view}"),
            Event::Blocked(blocked) => eprintln!("{blocked}"),
            Event::Warning { warning, .. } => eprintln!("{warning}"),
            // A close does not report again what this event has told.
            Event::Left(departure) if departure.reason.is_some() => return Err(departure.to_string().into()),
            Event::Left(_) => break,
            _ => {}
        }
        io::stdout().write_all(&history[shown..])?;
    }
    node.try_close()?;
    Ok(())
}
