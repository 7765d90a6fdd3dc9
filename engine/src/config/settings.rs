//! The table of settings: how each is read from text, and which values it may have.

use super::values::{self, require};
use super::{Config, ConfigError, check_name, multicast};

type Outcome = Result<(), ConfigError>;

pub struct Setting {
    pub name: &'static str,
    parse: fn(&mut Config, &str) -> Outcome,
    check: fn(&Config) -> Outcome,
}

impl Setting {
    /// Sets the field from `text`, or leaves `config` as it was.
    pub fn apply(&self, config: &mut Config, text: &str) -> Outcome {
        let mut changed = config.clone();
        (self.parse)(&mut changed, text).map_err(|error| error.about(self.name))?;
        self.verify(&changed)?;
        *config = changed;
        Ok(())
    }

    pub fn verify(&self, config: &Config) -> Outcome {
        (self.check)(config).map_err(|error| error.about(self.name))
    }
}

/// Rows are `field: parser, check;`. A field of `Config` without a row does not compile.
macro_rules! settings {
    ($($field:ident: $parse:expr, $check:expr;)*) => {
        pub const ALL: &[Setting] = &[$(Setting {
            name: stringify!($field),
            parse: |config, text| $parse(text).map(|value| config.$field = value.into()),
            check: |config| $check(&config.$field),
        }),*];
        const _: fn(Config) = |Config { $($field: _),* }| ();
    };
}

settings! {
    name: values::text, optional(|name: &String| check_name("member", name));
    interface: values::text, optional(|name: &String| require(
        !name.trim().is_empty(),
        "it is empty; give a name, address or subnet, or leave it out for loopback",
    ));
    ipv6: values::flag, any;
    multicast: values::flag, any;
    multicast_port: values::port, |&port| require(port != 0, "0 is no port; use 1 to 65535");
    multicast_range: values::text, optional(|range: &String| multicast::parse_range(range).map(drop));
    port: values::port, any;
    peers: values::list, values::check_peers;
    advertise: values::address, optional(values::check_advertised);
    ttl: |text| values::parse::<u8>(text, "a whole number from 0 to 255"), any;
    dscp: |text| values::parse::<u8>(text, "a whole number from 0 to 63"),
        |&dscp| require(dscp <= 63, format!("{dscp} is out of range; use 0 to 63"));
    key_file: values::path, optional(|path: &std::path::PathBuf| require(
        !path.as_os_str().is_empty(),
        "it is empty; name a file made by `vcast keygen`",
    ));
    insecure: values::flag, any;
    transport: values::transport, any;
    shared_memory: values::flag, any;
    pin: |text| values::parse::<usize>(text, "the number of a core, counted from 0"), any;
    busy_poll: values::flag, any;
    token_priority: |text| values::parse::<u8>(text, "a whole number from 0 to 255"), any;
    ring_size: values::size, values::check_ring_size;
    socket_buffer: values::size, |&size| values::check_size(size, 32 << 10, Some(1 << 30));
    failure_timeout: values::duration, |&time| values::check_timeout(time, 10 * 60);
    slow_timeout: values::duration, |&time| values::check_timeout(time, 24 * 60 * 60);
    min_members: |text| values::parse::<usize>(text, "a whole number from 1 to 128"), optional(|floor: &usize| require(
        (1..=crate::MAX_MEMBERS).contains(floor),
        format!("{floor} is out of range; use 1 to 128"),
    ));
    backlog: values::size, |&size| values::check_size(size, 64 << 10, None);
    retention: values::size, |&size| values::check_size(size, 48 << 10, Some(768 << 20));
    retention_time: values::duration, |&time| values::check_timeout(time, 30 * 24 * 60 * 60);
    topic_rate: values::rate, |&rate| values::check_size(rate, 1 << 10, None);
}

fn any<T>(_: &T) -> Outcome {
    Ok(())
}

fn optional<T>(check: impl Fn(&T) -> Outcome) -> impl Fn(&Option<T>) -> Outcome {
    move |value| value.as_ref().map_or(Ok(()), &check)
}

pub fn find(name: &str) -> Result<&'static Setting, ConfigError> {
    ALL.iter().find(|setting| setting.name == name).ok_or_else(|| {
        let remedy = match nearest(name) {
            Some(nearest) => format!("did you mean {nearest}?"),
            None => {
                format!("the settings are {}", ALL.iter().map(|setting| setting.name).collect::<Vec<_>>().join(", "))
            }
        };
        ConfigError::new(format!("unknown setting {name:?}; {remedy}"))
    })
}

/// The setting that `name` is, in any case, or is likely to be a misspelling of.
pub fn nearest(name: &str) -> Option<&'static str> {
    let distance = |known: &&str| strsim::osa_distance(known, &name.to_lowercase());
    ALL.iter().map(|setting| setting.name).min_by_key(distance).filter(|known| distance(known) <= 1 + known.len() / 5)
}
