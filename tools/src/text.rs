//! Showing text from elsewhere without letting it control a terminal.

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write as _};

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

/// Prints a line of a report. The exit status carries the verdict, so it may go unread.
pub fn say(line: impl Display) {
    writeln!(io::stdout(), "{}", Inert(line.to_string().as_bytes())).ok();
}

/// `1 line`, `2 lines`.
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}
