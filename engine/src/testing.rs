//! Tests a [`Machine`](crate::Machine) under faults, in a plain `#[test]`. It needs no network, disk, thread or root.
//!
//! ```
//! # use std::io::{self, Read, Write};
//! # use vcast::{Context, Input, Machine};
//! # #[derive(Default)]
//! # struct Counter(u64);
//! # impl Machine for Counter {
//! #     fn apply(&mut self, cx: &mut Context, input: Input) {
//! #         if let Input::Command { .. } = input {
//! #             self.0 += 1;
//! #             cx.reply(self.0.to_string().as_bytes());
//! #         }
//! #     }
//! #     fn save(&self, to: &mut dyn Write) -> io::Result<()> { write!(to, "{}", self.0) }
//! #     fn load(from: &mut dyn Read) -> io::Result<Self> {
//! #         io::read_to_string(from)?.parse().map(Self).map_err(io::Error::other)
//! #     }
//! # }
//! use vcast::testing::Cluster;
//!
//! let mut cluster = Cluster::new(3, 1, Counter::default);
//! let client = cluster.client();
//! assert_eq!(cluster.call(client, b"next")?, b"1");
//!
//! let second = cluster.send(client, b"next");
//! let leader = cluster.leader()?;
//! cluster.cut_power(leader);
//! assert_eq!(cluster.wait(second)?, b"2");
//!
//! cluster.random_faults();
//! for count in 3..20 {
//!     assert_eq!(cluster.call(client, b"next")?, count.to_string().as_bytes());
//! }
//! # Ok::<(), vcast::testing::Failure>(())
//! ```

pub use crate::sim::replicas::{Client, Cluster, Failure, Pending};
