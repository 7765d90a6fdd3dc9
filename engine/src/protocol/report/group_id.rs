//! The number that stands for a group's name.

use vcast_wire::control::NameHash;

/// Stands for the name of a group or topic, and is as cheap to copy, compare and hash as a number.
///
/// A name has the same id in every process and after every join. No two groups of one node share an id, and no two
/// of its topics do.
///
/// ```
/// # use vcast::{Event, Founders, Node, Order};
/// # let (node, mut events) = Node::builder().spawn()?;
/// # let mut orders = node.join(&format!("ids-{}", std::process::id()), Founders(1))?;
/// orders.send(Order::Total, b"buy 100")?;
/// loop {
///     match events.recv()? {
///         Event::Message(message) if message.group_id() == orders.id() => break,
///         _ => {}
///     }
/// }
/// # Ok::<(), vcast::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GroupId(u64);

impl GroupId {
    /// The id of `name`.
    pub fn of(name: &str) -> Self {
        // A node refuses a second group with the lower of these hashes, and a second topic with the upper.
        Self(u64::from(NameHash::of_topic(name).0) << 32 | u64::from(NameHash::of(name).0))
    }
}

impl From<GroupId> for u64 {
    fn from(id: GroupId) -> Self {
        id.0
    }
}
