//! Test hosts on a private switch, with faults to order.
//!
//! Each host is a network namespace whose `eth0` is a veth to a bridge in a namespace of its own.
//! Nothing routes out. All of it belongs to a fresh user namespace, so it needs no root, and is
//! held only by descriptors and by processes that die with their maker, so nothing can be left
//! behind. It needs `ip`, `ethtool` for [`Profile::Wire`], and `nft` and `tc` for faults. A
//! [delay](Network::delay) also needs `/dev/net/tun`.
//!
//! ```no_run
//! use vcast_testnet::{Network, Process, Profile};
//!
//! let network = Network::new(3, Profile::Wire)?;
//! network.lose(10.0)?;
//! let mut member = Process::spawn(network.command(0, "ip").arg("address"))?;
//! member.wait()?;
//! network.heal()?;
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! `VCAST_TESTNET_DEVICE` makes `eth0` a `bond`, a `vlan` or a `virtio` NIC instead, for the run on a second kernel.
//!
//! To put a test's own threads and sockets on hosts, see [`sandboxed`] and [`Network::on`].

mod device;
mod faults;
mod namespace;
mod network;
mod process;
mod relay;
mod sandbox;

pub use network::{INTERFACE, Network, Profile};
pub use process::Process;
pub use sandbox::sandboxed;

pub use nix::sys::signal::Signal;
