//! Settings from TOML, from plain text and from code.

use std::fs;
use std::time::Duration;

use vcast::Config;

#[test]
fn toml_and_plain_text_give_the_same_settings() {
    let toml = "\u{feff}name = 'é 1'\r\npeers = ['a', '[::1]:9']\r\nmulticast = false\r\n\
                dscp = 0x2e\r\nbacklog = 1_000_000\r\nring_size = '8 MiB'\r\nslow_timeout = '1.5s'";
    let mut set = Config::default();
    for (key, value) in [
        ("name", "é 1"),
        ("peers", "a, [::1]:9,"),
        ("multicast", "0"),
        ("dscp", "46"),
        ("backlog", "1MB"),
        ("ring-size", "8mib"),
        ("slow_timeout", "1500 ms"),
    ] {
        set.set(key, value).unwrap();
    }
    let mut expected = Config::default();
    expected.name = Some("é 1".into());
    expected.peers = vec!["a".into(), "[::1]:9".into()];
    expected.multicast = false;
    expected.dscp = 46;
    expected.backlog = 1_000_000;
    expected.ring_size = 8 << 20;
    expected.slow_timeout = Duration::from_millis(1500);
    assert_eq!(set, expected);
    assert_eq!(Config::from_toml(toml).unwrap(), expected);
}

#[test]
fn every_mistake_names_its_line_and_remedy() {
    let many_peers = format!("peers = '{}'", "a,".repeat(65));
    for (mistake, expected) in [
        ("ringsize = 1", "did you mean ring_size?"),
        ("colour = 1", "the settings are name, interface"),
        ("[vcast]", "top level"),
        ("ring_size = 2 MiB", "quotes"),
        ("key_file = 'again'", "each setting once"),
        ("ring_size = '2MB'", "not a power of two; try \"2 MiB\""),
        ("ring_size = '99999 EiB'", "at most \"256 MiB\""),
        ("socket_buffer = 1024", "at least \"32 KiB\""),
        ("backlog = '1,5 GiB'", "such as"),
        ("failure_timeout = 700", "with its unit"),
        ("failure_timeout = '11min'", "use 50ms to 10m"),
        ("slow_timeout = '0s'", "out of range"),
        ("dscp = 64", "0 to 63"),
        ("ttl = -1", "0 to 255"),
        ("ttl = [1]", "array"),
        ("port = 65536", "at most 65535"),
        ("multicast_port = 0", "1 to 65535"),
        ("multicast_range = '239.1.2.3'", "write a subnet"),
        ("multicast_range = '10.0.0.0/8'", "not all multicast"),
        ("multicast_range = '239.1.2.3/16'", "try \"239.1.0.0/16\""),
        ("multicast_range = '224.0.0.0/4'", "reserved"),
        ("topic_rate = '8 Mbaud'", "write a rate"),
        ("multicast = 'maybe'", "true or false"),
        ("name = ''", "1 to 64"),
        ("name = \"a\\u001b\"", "\"a\\u{1b}\" has control characters"),
        ("interface = ''", "empty"),
        ("advertise = '0.0.0.0:1'", "nobody can send"),
        ("advertise = 'host'", "IP address and port"),
        ("peers = ['udp://a']", "HOST:PORT"),
        (&many_peers, "at most 64"),
        ("insecure = true", "both set"),
        ("transport = 'tcp'", "auto, uring, socket or xdp"),
    ] {
        let error = Config::from_toml(&format!("key_file = 'k'\n\n{mistake}\n")).unwrap_err();
        let text = error.to_string();
        assert!(text.starts_with("line 3: ") && text.contains(expected), "{mistake}: {text}");
    }
    let error = Config::from_toml("peers = [\n'a',\n'b:x',\n]").unwrap_err();
    assert_eq!(error.line(), Some(3));
}

#[test]
fn a_rate_in_bits_is_an_eighth_of_one_in_bytes() {
    let mut config = Config::default();
    for text in ["8 Mb/s", "8Mbit/s", "8 Mbps", "8 mbits", "8000000 b/s", "1 MB/s", "1MBps", "1 M", "1000000"] {
        config.set("topic_rate", text).unwrap();
        assert_eq!(config.topic_rate, 1_000_000, "{text}");
    }
    config.set("topic_rate", "8 Mibit/s").unwrap();
    assert_eq!(config.topic_rate, 1 << 20);
}

#[test]
fn names_are_spread_over_the_multicast_range() {
    let addresses = |config: &Config, local: &str| -> std::collections::BTreeSet<_> {
        (0..1000).map(|n| config.multicast_address(&format!("feed-{n}"), local.parse().unwrap()).unwrap()).collect()
    };
    let mut config = Config::default();
    assert!(addresses(&config, "127.0.0.1").len() > 950 && addresses(&config, "::1").len() > 950);
    config.set("multicast_range", "239.255.118.0/28").unwrap();
    assert!(
        addresses(&config, "127.0.0.1").into_iter().eq((0..16).map(|n| std::net::IpAddr::from([239, 255, 118, n])))
    );

    config.set("multicast_range", "ff15::/64").unwrap();
    let refusal = vcast::Builder::from(config).spawn().map(drop).unwrap_err();
    assert!(refusal.to_string().contains("different families"), "{refusal}");
}

#[test]
fn a_refused_value_changes_nothing_and_fields_are_validated_too() {
    let mut config = Config::default();
    config.set("dscp", "64").unwrap_err();
    assert_eq!(config, Config::default());
    config.validate().unwrap();
    config.dscp = 64;
    assert!(config.validate().unwrap_err().to_string().starts_with("dscp: "));
}

#[test]
fn a_key_file_is_relative_to_the_config_file() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("vcast.toml");
    for (written, meant) in [("keys/a", dir.path().join("keys/a")), ("/etc/a", "/etc/a".into())] {
        fs::write(&path, format!("key_file = '{written}'")).unwrap();
        assert_eq!(Config::load(&path).unwrap().key_file, Some(meant));
    }
}

#[test]
fn a_key_file_loaded_as_config_is_not_shown() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "ab".repeat(32)).unwrap();
    let error = Config::load(&file).unwrap_err();
    assert!(error.to_string().starts_with(&format!("config file {:?}, line 1: ", file.path())));
    assert!(!format!("{error:?}").contains("abababab"));
}

#[test]
fn the_documentation_lists_every_setting_with_its_default() {
    let page = include_str!("../../docs/configuration.md");
    let mut documented = Vec::new();
    for row in page.lines().filter(|line| line.starts_with("| `")) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let name = cells[1].trim_matches('`');
        documented.push(name);
        if cells[2].starts_with('`') {
            let line = format!("{name} = {}", cells[2].trim_matches('`'));
            assert_eq!(Config::from_toml(&line), Ok(Config::default()), "{line}");
        }
    }
    let debug = format!("{:#?}", Config::default());
    let fields = debug.lines().filter_map(|line| line.trim().split_once(':'));
    let mut fields: Vec<_> = fields.map(|(name, _)| name).collect();
    fields.sort_unstable();
    documented.sort_unstable();
    assert_eq!(documented, fields);

    let example = page.split("```").nth(1).unwrap();
    Config::from_toml(example.strip_prefix("toml").unwrap()).unwrap();
}
