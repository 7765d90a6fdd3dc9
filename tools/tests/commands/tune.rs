//! `tune` on loopback. What it should find is tested on a model.

use std::fs;

use crate::support::*;

#[test]
fn it_writes_a_config_that_loads_and_a_plot_and_keeps_them() {
    let directory = tempfile::tempdir().unwrap();
    let tune = || {
        let flags = "tune --members 2 --senders 1 --size 300KiB --trial 10ms --rate 20 --goal p99=1min --out fast.toml";
        vcast(flags).current_dir(&directory).output().unwrap()
    };
    let output = tune();
    assert!(output.status.success() && said(&output).contains("The target is met"), "{}", said(&output));
    let config = vcast::Config::load(directory.path().join("fast.toml")).unwrap();
    assert!(config.ring_size >= 600 << 10 && !config.busy_poll);
    assert!(fs::read_to_string(directory.path().join("fast.svg")).unwrap().contains("(chosen)"));
    assert_refused(&tune(), &["exists", "--overwrite"]);
}

#[test]
fn a_workload_that_makes_no_sense_is_refused() {
    for (flags, phrase) in [
        ("--goal p99", "give --rate"),
        ("--rate 5", "--goal p99"),
        ("--goal p99=5", "with its unit"),
        ("--senders 4", "1 to 3"),
        ("--members 1", "2..=128"),
        ("--size 1GiB", "8MiB"),
        ("--trial 1h", "60s"),
        ("--out absent/x.toml", "does not exist"),
    ] {
        assert_refused(&vcast(&format!("tune {flags}")).output().unwrap(), &[phrase]);
    }
}
