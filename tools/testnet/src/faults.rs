//! Faults. They add up, and last until [`Network::heal`].
//!
//! Drops happen in the switch, silently, and for each receiver of a multicast separately. They
//! spare ARP and neighbour discovery, so a one-way cut stays one-way and healing is immediate.

use std::io;
use std::time::Duration;

use crate::relay::Relay;
use crate::{INTERFACE, Network};

const CHAIN: &str = "add table bridge faults
    add chain bridge faults forward { type filter hook forward priority 0; }";
const NEIGHBOURS: &str = "ether type arp accept
    add rule bridge faults forward icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept";
const MULTICAST: &str = "ether daddr & 01:00:00:00:00:00 == 01:00:00:00:00:00";
const UNICAST: &str = "ether daddr & 01:00:00:00:00:00 == 00:00:00:00:00:00";

impl Network {
    /// Drops this percentage of all packets at random.
    pub fn lose(&self, percent: f64) -> io::Result<()> {
        self.drop_matching(&randomly(percent)?)
    }

    /// Drops this percentage of the packets going to one host.
    pub fn lose_to(&self, host: usize, percent: f64) -> io::Result<()> {
        self.drop_matching(&format!("oifname {} {}", self.port(host), randomly(percent)?))
    }

    /// Drops all that the hosts `from` send to the hosts `to`, but not the reverse.
    pub fn cut_one_way(&self, from: &[usize], to: &[usize]) -> io::Result<()> {
        self.drop_matching(&format!("iifname {} oifname {}", self.ports(from), self.ports(to)))
    }

    /// Drops all between two sides. With one host a side, it breaks a single link.
    pub fn partition(&self, one: &[usize], other: &[usize]) -> io::Result<()> {
        self.cut_one_way(one, other)?;
        self.cut_one_way(other, one)
    }

    /// Makes a host silent and deaf.
    pub fn isolate(&self, host: usize) -> io::Result<()> {
        self.partition(&[host], &Vec::from_iter(0..self.hosts.len()))
    }

    /// Stops forwarding multicast to these hosts.
    pub fn block_multicast(&self, to: &[usize]) -> io::Result<()> {
        self.drop_matching(&format!("oifname {} {MULTICAST}", self.ports(to)))
    }

    /// Forwards nothing but multicast to this host.
    pub fn block_unicast(&self, to: usize) -> io::Result<()> {
        self.drop_matching(&format!("oifname {} {UNICAST}", self.port(to)))
    }

    /// Drops IP packets of more than `bytes` to and from a host, as a path with a smaller MTU
    /// and no ICMP does. Under [`Offload`](crate::Profile::Offload) a burst counts as one packet.
    pub fn drop_larger(&self, host: usize, bytes: usize) -> io::Result<()> {
        ["iifname", "oifname"]
            .iter()
            .try_for_each(|side| self.drop_matching(&format!("{side} {} meta length > {bytes}", self.port(host))))
    }

    /// Limits a host's link in both directions, behind a queue of 20 ms.
    pub fn slow_link(&self, host: usize, bits_per_second: u64) -> io::Result<()> {
        // The bucket must hold a timer tick's worth, or the rate is never reached.
        let burst = (bits_per_second / 8 / 250).max(16 << 10);
        self.slowed.lock().expect("no holder panics").insert(host);
        self.on_both_ends(host, |end| {
            format!("tc qdisc replace dev {end} root tbf rate {bits_per_second}bit burst {burst} latency 20ms")
        })
    }

    /// Holds back every packet by `delay`, so that a round trip takes twice that, and each by up to
    /// `jitter` more, at random, which reorders them. It replaces any earlier delay.
    ///
    /// A thread of this process relays the packets, singly even under [`Offload`](crate::Profile::Offload).
    /// They are delayed after the drops, and before the queue of a slow link to their receiver.
    pub fn delay(&self, delay: Duration, jitter: Duration) -> io::Result<()> {
        self.end_delay()?;
        let ports: Vec<String> = (0..self.hosts.len()).map(|host| self.port(host)).collect();
        let relay = Relay::start(&self.switch, &ports, delay, jitter)?;
        *self.relay.lock().expect("no holder panics") = Some(relay);
        Ok(())
    }

    /// The packets that are still held back are lost.
    fn end_delay(&self) -> io::Result<()> {
        let relay = self.relay.lock().expect("no holder panics").take();
        if relay.is_some() {
            for host in 0..self.hosts.len() {
                self.switch.run(&format!("tc qdisc del dev {} clsact", self.port(host)))?;
            }
        }
        Ok(())
    }

    /// Sets the MTU of a host's link. Healing leaves it as it is.
    pub fn set_mtu(&self, host: usize, mtu: usize) -> io::Result<()> {
        self.on_both_ends(host, |end| format!("ip link set {end} mtu {mtu}"))
    }

    /// Gives a host's link this many queues each way, at most one a core. Needs `ethtool`.
    pub fn set_queues(&self, host: usize, queues: usize) -> io::Result<()> {
        self.on_both_ends(host, |end| format!("ethtool -L {end} rx {queues} tx {queues}"))
    }

    /// Makes the switch forward a multicast address only to hosts that keep answering its IGMP
    /// queries. It asks every second, and forgets a host after one and a half. Healing leaves it so.
    pub fn snoop_multicast(&self) -> io::Result<()> {
        let timers = "mcast_query_interval 100 mcast_startup_query_interval 100 \
            mcast_query_response_interval 10 mcast_membership_interval 150";
        // In two steps, or the first query would be scheduled by the old timers.
        for settings in [timers, "mcast_snooping 1 mcast_querier 1"] {
            self.switch.run(&format!("ip link set switch type bridge {settings}"))?;
        }
        (0..self.hosts.len())
            .try_for_each(|host| self.switch.run(&format!("bridge link set dev {} mcast_flood off", self.port(host))))
    }

    /// Ends all drops, delays and slow links.
    pub fn heal(&self) -> io::Result<()> {
        self.end_delay()?;
        self.switch.run("nft flush ruleset")?;
        let slowed = std::mem::take(&mut *self.slowed.lock().expect("no holder panics"));
        slowed.into_iter().try_for_each(|host| {
            self.on_both_ends(host, |end| {
                format!("if tc qdisc show dev {end} | grep -q tbf; then tc qdisc del dev {end} root; fi")
            })
        })
    }

    fn drop_matching(&self, condition: &str) -> io::Result<()> {
        let add = "add rule bridge faults forward";
        self.switch.run(&format!(
            "nft list tables | grep -q faults || nft '{CHAIN}\n{add} {NEIGHBOURS}'
            nft '{add} {condition} drop'"
        ))
    }

    fn on_both_ends(&self, host: usize, script: impl Fn(&str) -> String) -> io::Result<()> {
        self.switch.run(&script(&self.port(host)))?;
        self.shell(host, &script(INTERFACE))
    }

    fn ports(&self, hosts: &[usize]) -> String {
        let ports: Vec<String> = hosts.iter().map(|&host| self.port(host)).collect();
        format!("{{ {} }}", ports.join(", "))
    }
}

fn randomly(percent: f64) -> io::Result<String> {
    if !(0.0..=100.0).contains(&percent) {
        return Err(io::Error::other(format!("a loss of {percent}% is not between 0 and 100")));
    }
    let spared = ((100.0 - percent) * 1e4).round();
    // nft refuses to compare with a number that the generator cannot reach.
    Ok(if spared < 1e6 { format!("numgen random mod 1000000 >= {spared}") } else { "meta length 0".to_owned() })
}
