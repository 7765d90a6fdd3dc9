use std::time::Duration;

use tokio::time::timeout;
use vcast::{Builder, Error, Event, Events, Founders, Node, Order};

use crate::sessions::Replicas;
use crate::support::{Member, PATIENCE, builder, found, group_name};

const SMALL: &[(&str, &str)] = &[("ring_size", "64 KiB"), ("failure_timeout", "10s")];
const COUNT: u32 = 3000;

/// On one thread, where a call that blocked would stop every task.
fn run(test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { timeout(PATIENCE, test).await }).unwrap();
}

async fn read_all(mut events: Events) -> (Events, Vec<(usize, u32)>) {
    let mut heard = Vec::new();
    while heard.len() < 2 * COUNT as usize {
        // A receive that is cancelled again and again must lose nothing.
        if let Ok(event) = timeout(Duration::ZERO, events.recv_async()).await
            && let Event::Message(message) = event.unwrap()
        {
            heard.push((message.rank(), u32::from_le_bytes(*message.bytes().first_chunk().unwrap())));
        }
    }
    (events, heard)
}

fn exchange(start: fn(Builder) -> Result<(Node, Events), Error>) {
    run(async {
        let name = group_name();
        let tasks = ["a", "b"].map(|member| {
            let Member { mut group, events, node } = Member::new(start(builder(member, SMALL)), &name, Founders(2));
            let sender = tokio::spawn(async move {
                let mut last = None;
                for number in 0..COUNT {
                    last = Some(group.send_async(Order::Safe, &number.to_le_bytes().repeat(100)).await.unwrap());
                }
                group.wait_stable_async(last.unwrap()).await.unwrap();
                group
            });
            tokio::spawn(async move {
                let (mut events, heard) = read_all(events).await;
                sender.await.unwrap().leave();
                while !matches!(events.recv_async().await.unwrap(), Event::Left(_)) {}
                node.try_close().unwrap();
                assert!(matches!(events.recv_async().await, Err(Error::Closed)));
                heard
            })
        });
        let [a, b] = tasks;
        let (a, b) = (a.await.unwrap(), b.await.unwrap());
        assert_eq!(a, b);
        assert!(a.iter().filter(|(rank, _)| *rank == 1).map(|(_, number)| *number).eq(0..COUNT));
    });
}

#[test]
fn tasks_exchange_many_rings_of_messages() {
    exchange(Builder::spawn);
}

#[test]
fn tasks_drive_inline_engines() {
    exchange(Builder::inline);
}

#[test]
fn a_task_that_never_receives_is_told_that_the_group_is_full() {
    let [mut member] = found(SMALL);
    member.fill();
    run(async { assert!(matches!(member.group.send_async(Order::Total, &[7; 30_000]).await, Err(Error::Full))) });
}

#[test]
fn a_task_gives_a_state_larger_than_the_ring() {
    let (name, state) = (group_name(), (0..1 << 20).map(|index| (index % 251) as u8).collect::<Vec<_>>());
    let mut donor = Member::new(builder("a", SMALL).spawn(), &name, Founders(1).with_state());
    donor.view();
    let mut joiner = Member::new(builder("b", SMALL).spawn(), &name, Founders(2).with_state());
    let mut writer = donor.until(|event| if let Event::StateRequest(writer) = event { Some(writer) } else { None });
    run(async {
        let (given, mut got) = (state.clone(), Vec::<u8>::new());
        tokio::spawn(async move {
            writer.write_async(&given).await.unwrap();
            writer.finish();
        });
        loop {
            match joiner.events.recv_async().await.unwrap() {
                Event::State(piece) if piece.is_last() => break,
                Event::State(piece) => got.extend(piece.bytes()),
                _ => {}
            }
        }
        assert!(got == state);
    });
}

#[test]
fn tasks_await_the_calls_of_a_shared_session() {
    let replicas = Replicas::start(1);
    let (node, _events) = builder("client", SMALL).spawn().unwrap();
    let session = node.session(&replicas.group).unwrap();
    run(async {
        // Together the commands are more than a ring, so some tasks wait for room.
        let tasks = [1, 2, 3, 4, 5, 6].map(|byte: u8| {
            let session = session.clone();
            tokio::spawn(async move {
                let bytes = vec![byte; 20_000];
                assert!(session.call(&bytes).await.unwrap() == bytes);
                assert!(session.query(&bytes).await.unwrap() == bytes);
            })
        });
        for task in tasks {
            task.await.unwrap();
        }
    });
}
