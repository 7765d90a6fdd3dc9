//! Turns the `peers` setting into seeds. Each name has a thread of its own, so a slow look-up delays no other.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex};

use super::hub::Hub;
use super::upkeep::{self, Task};
use crate::config::split_peer;
use crate::protocol::seeds::Seeds;
use crate::{Config, Error};
use vcast_sync::lock;
use vcast_transport::Interface;

const MAX_SEEDS: usize = 256;

/// One entry of `peers`.
struct Peer {
    port: Option<u16>,
    /// None until its first look-up has ended. The addresses are kept while the name does not resolve.
    found: Option<BTreeSet<IpAddr>>,
}

/// Whether a node on `interface` can send to `address`.
fn reaches(interface: &Interface, address: IpAddr) -> bool {
    address.is_ipv4() == interface.address.is_ipv4() && (address.is_loopback() || !interface.loopback)
}

fn seeds_of(peers: &[Peer]) -> Seeds {
    let mut seeds = Seeds { complete: peers.iter().all(|peer| peer.found.is_some()), ..Seeds::default() };
    let found = peers.iter().flat_map(|peer| peer.found.iter().flatten().map(|&ip| (ip, peer.port)));
    for (ip, port) in found.take(MAX_SEEDS) {
        match port {
            Some(port) => seeds.addresses.push(SocketAddr::new(ip, port)),
            None => seeds.hosts.push(ip),
        }
    }
    seeds
}

/// Returns the seeds that need no look-up, and the tasks that give the engine the others from now on.
pub fn start(hub: &Arc<Hub>, config: &Config, interface: &Interface) -> Result<(Seeds, Vec<Task>), Error> {
    let (mut peers, mut names) = (Vec::new(), Vec::new());
    for (index, peer) in config.peers.iter().enumerate() {
        let (host, port) = split_peer(peer)?;
        let address = host.parse::<IpAddr>().ok();
        match address {
            Some(address) if !reaches(interface, address) => {
                let (peer, address) = (peer.clone(), interface.address);
                return Err(Error::UnreachablePeer { peer, interface: interface.name.clone(), address });
            }
            Some(_) => {}
            None => names.push((index, host.to_owned())),
        }
        peers.push(Peer { port, found: address.map(|address| [address].into()) });
    }
    let seeds = seeds_of(&peers);
    let peers = Arc::new(Mutex::new(peers));
    let follow = |(index, name)| follow(hub.clone(), interface.clone(), peers.clone(), index, name);
    Ok((seeds, names.into_iter().map(follow).collect::<io::Result<_>>()?))
}

/// Looks `name` up again and again, for the peer at `index`.
fn follow(
    hub: Arc<Hub>,
    interface: Interface,
    peers: Arc<Mutex<Vec<Peer>>>,
    index: usize,
    name: String,
) -> io::Result<Task> {
    upkeep::repeat("vcast-resolver", upkeep::PERIOD, move || {
        let all = (name.as_str(), 0).to_socket_addrs().into_iter().flatten().map(|address| address.ip());
        let usable: BTreeSet<_> = all.filter(|&address| reaches(&interface, address)).collect();
        let resolved = !usable.is_empty();
        // The lock is held while posting, so that older seeds never overtake newer ones.
        let mut peers = lock(&peers);
        let found = &mut peers[index].found;
        if found.is_none() || (resolved && found.as_ref() != Some(&usable)) {
            *found = Some(usable);
            let seeds = seeds_of(&peers);
            hub.post(move |engine| engine.set_seeds(seeds));
        }
        if resolved {
            return Ok(());
        }
        Err(format!("peer {name:?} has no address that {} can reach; check the name and the interface", interface.name))
    })
}
