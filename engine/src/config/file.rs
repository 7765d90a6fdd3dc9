//! Settings from TOML. Values become plain text, so files and flags share one parser.

use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Config, ConfigError, environment, settings, split_peer};
use vcast_wire::text_file;

impl Config {
    /// Reads a file as [`from_toml`](Self::from_toml) reads text. A relative `key_file` is relative to that file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let unreadable = |error| ConfigError::new(text_file::explain(&error)).in_file(path);
        let text = text_file::read(path).map_err(unreadable)?;
        let mut config = Self::parse(&text).map_err(|error| error.in_file(path))?;
        if let Some(key_file) = &mut config.key_file {
            // Absolute, as the key file is read again later, perhaps after a change of directory.
            let beside = path.with_file_name("").join(&key_file);
            *key_file = std::path::absolute(beside).map_err(unreadable)?;
        }
        config.with_env()
    }

    /// Reads and validates flat TOML. Settings that it leaves out keep their defaults, `${VARIABLE}` in a string stands
    /// for that variable, and the [environment's settings](Self::from_env) override it.
    pub fn from_toml(text: &str) -> Result<Self, ConfigError> {
        Self::parse(text)?.with_env()
    }

    fn parse(text: &str) -> Result<Self, ConfigError> {
        let table = DeTable::parse(text).map_err(|error| syntax_error(text, &error))?;
        let mut entries: Vec<_> = table.get_ref().iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);

        let mut config = Self::default();
        for (key, value) in entries {
            let here = |error: ConfigError| error.at(text, key.span().start);
            let name = &**key.get_ref();
            if value.get_ref().is_table() {
                let message = format!("{name:?} is a table; write every setting at the top level");
                return Err(here(ConfigError::new(message)));
            }
            let setting = settings::find(name).map_err(here)?;
            let plain = match value.get_ref() {
                DeValue::Array(peers) if name == "peers" => peer_list(text, peers)?,
                value => plain_text(value).map_err(|error| here(error.about(name)))?,
            };
            // Validating at every step puts a conflict on the line that completes it.
            setting.apply(&mut config, &plain).and_then(|()| config.validate()).map_err(here)?;
        }
        Ok(config)
    }
}

/// Never quotes the text, which could be a key file named by mistake.
fn syntax_error(text: &str, error: &toml::de::Error) -> ConfigError {
    let message = format!(
        "not valid TOML ({}); write each setting once, as in ttl = 1, with straight quotes \
         around text, sizes and durations, as in ring_size = \"2 MiB\"",
        error.message()
    );
    ConfigError::new(message).at(text, error.span().map_or(0, |span| span.start))
}

fn plain_text(value: &DeValue<'_>) -> Result<String, ConfigError> {
    match value {
        DeValue::String(text) => environment::expand(text),
        DeValue::Boolean(flag) => Ok(flag.to_string()),
        DeValue::Float(number) => Ok(number.as_str().to_owned()),
        DeValue::Integer(number) => Ok(i128::from_str_radix(number.as_str(), number.radix())
            .map_or_else(|_| number.to_string(), |number| number.to_string())),
        other => Err(ConfigError::new(format!(
            "a TOML {} does not fit here; write one string in quotes, a number, true or false",
            other.type_str()
        ))),
    }
}

/// Checks each peer here, where its own line is known.
fn peer_list(text: &str, peers: &[Spanned<DeValue<'_>>]) -> Result<String, ConfigError> {
    let checked = peers.iter().map(|peer| {
        plain_text(peer.get_ref())
            .and_then(|plain| split_peer(plain.trim()).map(drop).and(Ok(plain)))
            .map_err(|error| error.about("peers").at(text, peer.span().start))
    });
    Ok(checked.collect::<Result<Vec<_>, _>>()?.join(","))
}
