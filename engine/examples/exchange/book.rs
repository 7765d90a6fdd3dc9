//! An order book for one instrument. This is all that the exchange's replicas run.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use vcast::{Context, Input, Machine, SessionId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    Buy,
    Sell,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    Place { side: Side, price: u32, quantity: u32, lifetime: Option<Duration> },
    Cancel { order: u64 },
}

/// A reply, or a push to the gateway that has placed the order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Report {
    Accepted { order: u64 },
    Filled { order: u64, price: u32, quantity: u32 },
    Cancelled { order: u64 },
    Expired { order: u64 },
    Rejected,
}

/// The market data: what has been traded. The feed's snapshot is the total so far, and each trade follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traded {
    pub price: u32,
    pub quantity: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Order {
    owner: SessionId,
    side: Side,
    price: u32,
    quantity: u32,
}

impl Order {
    /// Sorts the best price of its side first.
    fn rank(&self) -> u32 {
        if self.side == Side::Buy { u32::MAX - self.price } else { self.price }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Book {
    /// The resting orders. An order is named by the index of its command, which is also the id of its timer.
    orders: BTreeMap<u64, Order>,
    /// For each side, the ranks and names of those orders: the best price first, and then the oldest.
    queues: [BTreeSet<(u32, u64)>; 2],
    total: Traded,
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("these types always encode")
}

impl Book {
    fn place(&mut self, cx: &mut Context, mut order: Order, lifetime: Option<Duration>) {
        let id = cx.index();
        let expiry = lifetime.and_then(|lifetime| cx.now().checked_add(lifetime));
        if order.quantity == 0 || expiry.is_some_and(|at| cx.schedule(id, at).is_err()) {
            return cx.reply(&encode(&Report::Rejected));
        }
        cx.reply(&encode(&Report::Accepted { order: id }));
        while order.quantity > 0
            && let Some((resting_id, resting)) = self.best_match(&order)
        {
            let (price, quantity) = (resting.price, resting.quantity.min(order.quantity));
            (resting.quantity, order.quantity) = (resting.quantity - quantity, order.quantity - quantity);
            cx.push(resting.owner, &encode(&Report::Filled { order: resting_id, price, quantity }));
            cx.push(order.owner, &encode(&Report::Filled { order: id, price, quantity }));
            cx.publish(&encode(&Traded { price, quantity: quantity.into() }));
            if resting.quantity == 0 {
                self.remove(cx, resting_id);
            }
            self.total = Traded { price, quantity: self.total.quantity + u64::from(quantity) };
        }
        if order.quantity > 0 {
            self.queues[order.side as usize].insert((order.rank(), id));
            self.orders.insert(id, order);
        } else {
            cx.cancel(id);
        }
    }

    fn best_match(&mut self, order: &Order) -> Option<(u64, &mut Order)> {
        let &(_, id) = self.queues[1 - order.side as usize].first()?;
        let resting = self.orders.get_mut(&id)?;
        let crosses = if order.side == Side::Buy { resting.price <= order.price } else { resting.price >= order.price };
        crosses.then_some((id, resting))
    }

    fn remove(&mut self, cx: &mut Context, id: u64) -> Option<Order> {
        let order = self.orders.remove(&id)?;
        self.queues[order.side as usize].remove(&(order.rank(), id));
        cx.cancel(id);
        Some(order)
    }
}

impl Machine for Book {
    fn apply(&mut self, cx: &mut Context, input: Input<'_>) {
        match input {
            Input::Command { session, bytes } => match postcard::from_bytes(bytes) {
                Ok(Command::Place { side, price, quantity, lifetime }) => {
                    self.place(cx, Order { owner: session, side, price, quantity }, lifetime);
                }
                Ok(Command::Cancel { order }) if self.orders.get(&order).is_some_and(|it| it.owner == session) => {
                    self.remove(cx, order);
                    cx.reply(&encode(&Report::Cancelled { order }));
                }
                _ => cx.reply(&encode(&Report::Rejected)),
            },
            Input::Timer { id } => {
                if let Some(order) = self.remove(cx, id) {
                    cx.push(order.owner, &encode(&Report::Expired { order: id }));
                }
            }
            // A gateway that disconnects has its orders cancelled.
            Input::Closed { session } => {
                let owned: Vec<_> =
                    self.orders.iter().filter(|(_, it)| it.owner == session).map(|(&id, _)| id).collect();
                for id in owned {
                    self.remove(cx, id);
                }
            }
            Input::Subscribed { .. } => cx.reply(&encode(&self.total)),
            _ => {}
        }
    }

    /// Answers with the quantity that rests on each side.
    fn query(&self, _question: &[u8], reply: &mut Vec<u8>) {
        let mut resting = [0_u64; 2];
        for order in self.orders.values() {
            resting[order.side as usize] += u64::from(order.quantity);
        }
        reply.extend(encode(&resting));
    }

    fn save(&self, to: &mut dyn Write) -> io::Result<()> {
        to.write_all(&encode(self))
    }

    fn load(from: &mut dyn Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        from.read_to_end(&mut bytes)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }
}
