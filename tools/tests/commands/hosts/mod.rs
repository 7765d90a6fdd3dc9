//! Members on test hosts, where the network can be made to fail.

mod addressing;
mod causes;
mod chaos;
mod confinement;
mod faults;
mod floor;
mod forks;
mod members;
mod moves;
mod ports;
mod sealing;
mod shared_memory;
mod soak;
mod transports;
mod tune;

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;
use vcast_testnet::{Network, Profile};

use crate::support::*;

const GROUP: &str = "orders";

/// Hosts on the `wire` profile, and a directory with a key for them.
struct Site {
    network: Network,
    directory: TempDir,
}

impl Deref for Site {
    type Target = Network;

    fn deref(&self) -> &Network {
        &self.network
    }
}

impl Site {
    fn new(hosts: usize) -> Self {
        Self::on(Network::new(hosts, Profile::Wire).unwrap())
    }

    fn on(network: Network) -> Self {
        let site = Self { network, directory: TempDir::new().unwrap() };
        site.keygen("cluster.key");
        site
    }

    fn path(&self, file: &str) -> PathBuf {
        self.directory.path().join(file)
    }

    fn keygen(&self, file: &str) -> String {
        assert!(vcast("keygen").arg(self.path(file)).output().unwrap().status.success());
        fs::read_to_string(self.path(file)).unwrap()
    }

    /// Runs in the site's directory.
    fn program(&self, host: usize, program: &str) -> Command {
        let mut command = self.command(host, program);
        command.current_dir(&self.directory).env(COUNTERS, self.path(&format!("counters{host}")));
        command
    }

    /// A member named after its host, with the site's key, and patient enough for a busy machine.
    /// `flags` can override any of that.
    fn launch(&self, command: Command, host: usize, flags: &str) -> Member {
        self.launch_as(&format!("h{host}"), command, host, flags)
    }

    fn launch_as(&self, name: &str, command: Command, host: usize, flags: &str) -> Member {
        let key = if flags.contains("--insecure") { "" } else { "--set key_file=cluster.key" };
        let order = if flags.contains("--order") { "" } else { &format!("--order {}", ORDERS[host % ORDERS.len()]) };
        let flags = format!("--set interface=eth0 --set failure_timeout=3s {key} {order} {flags}");
        Member::start(command, GROUP, name, &flags)
    }

    fn member(&self, host: usize, flags: &str) -> Member {
        self.launch(self.program(host, VCAST), host, flags)
    }

    /// A running group on the first hosts.
    #[track_caller]
    fn group(&self, size: usize, flags: &str) -> Vec<Member> {
        let members: Vec<_> = (0..size).map(|host| self.member(host, &format!("--founders {size} {flags}"))).collect();
        await_view(&members);
        members
    }

    /// Starts to count the UDP packets that reach a host and meet an nftables condition.
    fn watch(&self, host: usize, condition: &str) -> impl Fn() -> u64 + use<'_> {
        let table = format!("inet watch{}", fastrand::u32(..));
        let rule = format!("type filter hook prerouting priority 0; meta l4proto udp {condition} counter;");
        self.shell(host, &format!("nft 'table {table} {{ chain in {{ {rule} }}; }}'")).unwrap();
        move || {
            let listing = self.path("listing");
            self.shell(host, &format!("nft list table {table} > '{}'", listing.display())).unwrap();
            let listing = fs::read_to_string(listing).unwrap();
            listing.split_whitespace().skip_while(|&word| word != "packets").nth(1).unwrap().parse().unwrap()
        }
    }
}
