//! What `doctor` and `top` say about one thing: how bad it is, the cause, and the fix.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// Matters only to those who want the feature.
    Note,
    /// vcast works, but worse than it could.
    Warn,
    /// vcast cannot work.
    Fail,
}

#[derive(Clone, Serialize)]
pub struct Finding {
    pub level: Level,
    /// A fixed word for scripts.
    pub topic: &'static str,
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

impl Level {
    pub fn of(self, topic: &'static str, text: impl ToString) -> Finding {
        Finding { level: self, topic, text: text.to_string(), fix: None }
    }
}

impl Finding {
    pub fn fix(self, fix: impl ToString) -> Self {
        Self { fix: Some(fix.to_string()), ..self }
    }

    /// An error of the library, whose message gives the cause and then the remedy.
    pub fn from_message(level: Level, topic: &'static str, message: impl ToString) -> Self {
        let message = message.to_string();
        message.split_once("; ").map_or_else(|| level.of(topic, &message), |(text, fix)| level.of(topic, text).fix(fix))
    }

    /// A finding for an interface that takes less than tunnels and overlays commonly do.
    pub fn small_mtu(interface: &str, max_datagram: usize) -> Option<Self> {
        let text = format!(
            "small MTU: {interface} takes datagrams of only {max_datagram} bytes, so the whole group sends those"
        );
        (max_datagram < 1200).then(|| {
            Level::Warn.of("mtu", text).fix(format!("if the network allows: ip link set {interface} mtu 1500"))
        })
    }

    pub fn is_small_buffer(size: usize) -> bool {
        size < vcast::Config::default().socket_buffer / 8
    }

    /// A finding about the socket buffer, unless the kernel granted what was asked for, and that is enough.
    pub fn small_buffer(granted: usize, asked: usize) -> Option<Self> {
        let enough = vcast::Config::default().socket_buffer;
        let size = crate::text::bytes;
        let small = |text: String| Level::Warn.of("socket-buffer", format!("small socket buffer: {text}"));
        if granted < asked {
            let text = format!("the kernel grants {} of the {} asked for", size(granted as f64), size(asked as f64));
            Some(small(text).fix(format!("sysctl -w net.core.rmem_max={asked} net.core.wmem_max={asked}")))
        } else {
            Self::is_small_buffer(granted).then(|| {
                small(format!("socket_buffer is set to only {}", size(granted as f64)))
                    .fix(format!("set socket_buffer = \"{}\"", size(enough as f64)))
            })
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["ok", "note", "WARN", "FAIL"][*self as usize])
    }
}
