//! The flags that configure a node.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use vcast::Config;

#[derive(Args)]
#[command(next_help_heading = "Node")]
pub struct NodeOptions {
    /// This process's name in views [default: the host's name, the pid and a random part]
    #[arg(long)]
    name: Option<String>,
    /// The network interface [default: loopback, and no packet leaves the machine]
    #[arg(long, value_name = "NAME|ADDRESS|SUBNET")]
    interface: Option<String>,
    /// The cluster key, from `vcast keygen`; off loopback, this or --insecure is required
    #[arg(long, value_name = "FILE", conflicts_with = "insecure")]
    key_file: Option<PathBuf>,
    /// Run with no key: anyone on the network, and every local user, can read, forge and join
    #[arg(long)]
    insecure: bool,
    /// A few members to reach by unicast, for networks without multicast
    #[arg(long, value_name = "HOST[:PORT],...")]
    peers: Vec<String>,
    /// Use only unicast
    #[arg(long)]
    no_multicast: bool,
    /// The UDP port for unicast [default: the lowest that is free from 27401 on]
    #[arg(long)]
    port: Option<String>,
    /// Where others reach this node, as behind a port mapping
    #[arg(long, value_name = "ADDRESS:PORT")]
    advertise: Option<String>,
    /// One that is named outright is used or refused, never swapped [default: auto]
    #[arg(long, value_name = "auto|uring|socket|xdp")]
    transport: Option<String>,
    /// Settings in TOML; variables such as VCAST_NAME override them, and flags override both
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Any setting of the config file, such as ring_size=8MiB; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl NodeOptions {
    /// Applies the config file, then the environment, then `--set`, then the other flags.
    pub fn config(&self) -> Result<Config> {
        self.apply_flags(self.inherited_config()?)
    }

    /// The settings of the config file and the environment.
    pub fn inherited_config(&self) -> Result<Config> {
        Ok(self.config.as_ref().map_or_else(Config::from_env, Config::load)?)
    }

    pub fn apply_flags(&self, mut config: Config) -> Result<Config> {
        for pair in &self.set {
            let (key, value) =
                pair.split_once('=').with_context(|| format!("--set {pair:?} has no value; write KEY=VALUE"))?;
            config.set(key, value)?;
        }
        let peers = (!self.peers.is_empty()).then(|| self.peers.join(","));
        for (key, value) in [
            ("name", &self.name),
            ("interface", &self.interface),
            ("peers", &peers),
            ("port", &self.port),
            ("advertise", &self.advertise),
            ("transport", &self.transport),
        ] {
            if let Some(value) = &value {
                config.set(key, value)?;
            }
        }
        if self.insecure || self.key_file.is_some() {
            (config.insecure, config.key_file) = (self.insecure, self.key_file.clone());
        }
        config.multicast &= !self.no_multicast;
        Ok(config)
    }
}
