//! Showing text from elsewhere without letting it control a terminal.

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write as _};
use std::sync::OnceLock;

/// The first error that cost a report some of its lines.
static OUTPUT_ERROR: OnceLock<io::Error> = OnceLock::new();

/// Whether a terminal would act on `c`: controls, line separators and overrides of direction.
pub fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Displays bytes, with escapes for those that are not UTF-8 or are active, except tabs.
pub struct Inert<'a>(pub &'a [u8]);

impl Display for Inert<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for c in chunk.valid().chars() {
                if is_active(c) && c != '\t' { c.escape_default().fmt(f) } else { f.write_char(c) }?;
            }
            chunk.invalid().escape_ascii().fmt(f)?;
        }
        Ok(())
    }
}

/// Prints a diagnostic. It is one write, so that processes that share a terminal do not mix theirs.
pub fn note(message: impl Display) {
    let line = format!("vcast: {}\n", Inert(message.to_string().as_bytes()));
    io::stderr().write_all(line.as_bytes()).ok();
}

/// Prints a line of a report. A failure does not stop the command, but is kept for [`check_output`].
pub fn say(line: impl Display) {
    record_output(writeln!(io::stdout(), "{}", Inert(line.to_string().as_bytes())));
}

/// Keeps the failure of a write to standard output. A reader that has had enough is no failure.
pub fn record_output(outcome: io::Result<()>) {
    if let Err(error) = outcome
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        OUTPUT_ERROR.set(error).ok();
    }
}

/// Fails if part of a report could not be written.
pub fn check_output() -> anyhow::Result<()> {
    match OUTPUT_ERROR.get() {
        Some(error) => anyhow::bail!("cannot write to standard output: {error}"),
        None => Ok(()),
    }
}

/// `1 line`, `2 lines`.
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// At most three significant digits, in the largest unit that leaves a whole part.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let digits = format!("{value:.*}", usize::from(value < 99.95) + usize::from(value < 9.995 && unit > 0));
    let digits = if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    format!("{digits}{}", units[unit])
}

/// `64 B`, `1.5 MiB`.
pub fn bytes(bytes: f64) -> String {
    scaled(bytes, 1024.0, &[" B", " KiB", " MiB", " GiB", " TiB"])
}

/// `950`, `12.3 M`.
pub fn amount(amount: f64) -> String {
    scaled(amount, 1000.0, &["", " k", " M", " G"])
}

/// `85 µs`, `1.2 ms`.
pub fn micros(micros: f64) -> String {
    scaled(micros, 1000.0, &[" µs", " ms", " s"])
}

/// A share of 1, as `2.5%`.
pub fn percent(share: f64) -> String {
    scaled(100.0 * share, 1.0, &["%"])
}

/// Escapes text for a cell or a label, where a tab would do harm too.
pub fn inert(text: &str) -> String {
    Inert(text.as_bytes()).to_string().replace('\t', "\\t")
}
