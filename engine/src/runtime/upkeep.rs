//! The work that may block, and so has a thread of its own: looking up peers and reloading keys.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use super::hub::Hub;
use crate::transport::Interface;
use crate::{Config, Error, Keyring, split_peer};

const PERIOD: Duration = Duration::from_secs(1);
const MOST_SEEDS: usize = 256;

/// Whether a node on `interface` can send to `address`.
fn reaches(interface: &Interface, address: IpAddr) -> bool {
    address.is_ipv4() == interface.address.is_ipv4() && (address.is_loopback() || !interface.loopback)
}

/// The peers' addresses, if none of them needs a look-up.
pub fn literal_seeds(config: &Config, interface: &Interface) -> Result<Option<Vec<SocketAddr>>, Error> {
    let mut seeds = Vec::new();
    for peer in &config.peers {
        let (host, port) = split_peer(peer)?;
        let address = host.parse::<IpAddr>().ok();
        if address.is_some_and(|address| !reaches(interface, address)) {
            return Err(Error::UnreachablePeer {
                peer: peer.clone(),
                interface: interface.name.clone(),
                address: interface.address,
            });
        }
        seeds.push(address.map(|address| SocketAddr::new(address, port)));
    }
    Ok(seeds.into_iter().collect())
}

struct Upkeep {
    hub: Arc<Hub>,
    config: Config,
    interface: Interface,
    /// Each peer's latest addresses, which are kept while its name does not resolve.
    found: Vec<Vec<SocketAddr>>,
    keys: Option<Keyring>,
    complaints: Vec<String>,
}

/// Starts the thread, which ends when the result is dropped.
pub fn start(
    hub: Arc<Hub>,
    config: Config,
    interface: Interface,
    keys: Option<Keyring>,
) -> std::io::Result<SyncSender<()>> {
    let (alive, ended) = sync_channel(0);
    let mut upkeep =
        Upkeep { hub, found: vec![Vec::new(); config.peers.len()], config, interface, keys, complaints: Vec::new() };
    super::core::spawn("vcast-upkeep", move || {
        loop {
            upkeep.run();
            if ended.recv_timeout(PERIOD) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
    })?;
    Ok(alive)
}

impl Upkeep {
    fn run(&mut self) {
        let complaints: Vec<_> = self.reload_keys().into_iter().chain(self.resolve()).collect();
        for complaint in complaints.iter().filter(|complaint| !self.complaints.contains(complaint)) {
            tracing::warn!("{complaint}");
        }
        self.complaints = complaints;
    }

    fn reload_keys(&mut self) -> Option<String> {
        match Keyring::load(self.config.key_file.as_ref()?) {
            Ok(keys) if self.keys.as_ref() == Some(&keys) => {}
            Ok(keys) => {
                tracing::info!("the key file has changed; using its keys");
                self.keys = Some(keys.clone());
                self.hub.post(move |engine| engine.set_keys(keys));
            }
            Err(error) => return Some(format!("keeping the keys in use: {error}")),
        }
        None
    }

    fn resolve(&mut self) -> Vec<String> {
        let mut complaints = Vec::new();
        for (peer, found) in self.config.peers.iter().zip(&mut self.found) {
            let all = split_peer(peer).ok().and_then(|place| place.to_socket_addrs().ok());
            let usable: Vec<_> =
                all.into_iter().flatten().filter(|address| reaches(&self.interface, address.ip())).collect();
            if usable.is_empty() {
                let Interface { name, address, .. } = &self.interface;
                complaints.push(format!(
                    "peer {peer:?} has no address that {name} ({address}) can reach; check the name and the interface"
                ));
            } else {
                *found = usable;
            }
        }
        let seeds = self.found.iter().flatten().copied().take(MOST_SEEDS).collect();
        self.hub.try_post(move |engine| engine.set_seeds(seeds));
        complaints
    }
}
