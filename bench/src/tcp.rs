//! One bulk TCP flow beside a run, to see how the two share a link.

use std::env;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use socket2::{Domain, Socket, Type};
use vcast_testnet::{Network, Process};

use crate::members::{Child, PATIENCE};
use crate::{clock, control};

const PORT: u16 = 5001;

/// The two ends of the flow, each a process on its host.
pub struct Flow {
    _source: Process,
    sink: Child,
}

impl Flow {
    /// Returns once the flow from one host to another is connected. `algorithm` is its congestion control.
    pub fn start(network: &Network, from: usize, to: usize, algorithm: &str) -> Result<Self> {
        let address = SocketAddr::from((network.ipv4(to), PORT)).to_string();
        let mut command = network.command(to, env::current_exe()?);
        let sink = Child::spawn("the TCP flow's receiver".into(), command.args(["tcp-sink", &address]))?;
        sink.hear::<()>("starting", PATIENCE)?;
        let source =
            Process::spawn(network.command(from, env::current_exe()?).args(["tcp-source", &address, algorithm]))?;
        sink.hear::<()>("waiting for its sender", PATIENCE)?;
        Ok(Self { _source: source, sink })
    }

    /// Lets the flow run until the end of `period`, by the wall clock, and has it count the bytes in that period.
    pub fn measure(&mut self, period: Range<Duration>) -> Result<()> {
        self.sink.tell(&period)
    }

    /// The bytes a second that arrived in the period.
    pub fn rate(&self) -> Result<f64> {
        self.sink.hear("receiving", PATIENCE)
    }
}

/// Sends until the receiver closes the connection.
pub fn source(to: SocketAddr, algorithm: &str) -> Result<()> {
    let mut socket = Socket::new(Domain::for_address(to), Type::STREAM, None)?;
    socket
        .set_tcp_congestion(algorithm.as_bytes())
        .with_context(|| format!("TCP has no {algorithm}; see net.ipv4.tcp_available_congestion_control"))?;
    socket.connect(&to.into())?;
    let bytes = vec![0; 1 << 16];
    while socket.write_all(&bytes).is_ok() {}
    Ok(())
}

/// Writes a line when it listens and another when it is connected. Then it reads a period, and answers with the rate.
pub fn sink(address: SocketAddr) -> Result<()> {
    let listener = TcpListener::bind(address)?;
    control::write(io::stdout(), &())?;
    let (mut stream, _) = listener.accept()?;
    control::write(io::stdout(), &())?;
    let period: Range<Duration> = serde_json::from_str(&control::first_line()?)?;
    let (mut buffer, mut bytes) = (vec![0; 1 << 16], 0);
    while clock::wall() < period.end {
        let len = stream.read(&mut buffer)?;
        ensure!(len > 0, "the TCP flow ended early");
        if period.contains(&clock::wall()) {
            bytes += len;
        }
    }
    control::write(io::stdout(), &(bytes as f64 / (period.end - period.start).as_secs_f64()))
}
