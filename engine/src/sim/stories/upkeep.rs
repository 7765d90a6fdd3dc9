//! What a group sends while idle, and to change its view. For the figures, set `VCAST_MEMBERS` and pass `--nocapture`.

use std::cell::Cell;

use super::*;
use crate::Config;

#[derive(Clone, Copy, Default)]
struct Traffic {
    /// The datagrams that all members sent, with a multicast as one, and those of them with a control message.
    sent: usize,
    control: usize,
    /// The bytes that one member received.
    received: usize,
}

/// Runs `work`, and returns its traffic and how long it took.
fn measure(world: &mut World, work: impl FnOnce(&mut World) -> Outcome) -> Result<(Traffic, Duration), String> {
    let (total, start) = (Rc::new(Cell::new(Traffic::default())), world.now());
    let (counted, mut last) = (total.clone(), None::<Datagram>);
    world.intercept(move |_, to, datagram| {
        let mut traffic = counted.get();
        if last
            .replace(datagram.clone())
            .is_none_or(|last| !Rc::ptr_eq(&last.bytes, &datagram.bytes) || last.to != datagram.to)
        {
            traffic.sent += 1;
            traffic.control += usize::from(datagram.has(|chunk| matches!(chunk, Chunk::Control(..))));
        }
        if to == 2 {
            traffic.received += datagram.bytes.len();
        }
        counted.set(traffic);
        false
    });
    work(world)?;
    Ok((total.get(), world.now() - start))
}

#[test]
fn a_crowd_of_founders_calms_down_after_its_greetings_were_late() {
    needs(Rule::CrowdsGreetByMulticast, "Storm", || {
        const PRESENT: usize = 32;
        let mut world = World::of(PRESENT + 1, PRESENT + 1, |setup| setup.settings.ring_size = 64 << 10);
        for host in 0..PRESENT {
            world.start(host);
        }
        world.run(20 * TICK)?;
        for port in &mut world.network().ports {
            port.blocks_multicast = true;
        }
        world.run(15 * TICK)?;
        for port in &mut world.network().ports {
            port.blocks_multicast = false;
        }
        world.run(10 * TICK)?;
        let (waiting, _) = measure(&mut world, |world| world.run(10 * TICK))?;
        if waiting.sent > 10 * PRESENT {
            return Err(format!("Storm: {} datagrams in 10 ticks", waiting.sent));
        }
        world.start(PRESENT);
        world.await_view(&Vec::from_iter(0..=PRESENT))
    });
}

#[test]
fn idling_and_changing_the_view_take_few_datagrams() -> Outcome {
    let (members, defaults) = (crate::sim::variable("VCAST_MEMBERS").unwrap_or(16), Config::default());
    let all: Vec<_> = (0..members).collect();
    let mut world = World::of(members, members, |setup| {
        let settings = &mut setup.settings;
        (settings.failure_timeout, settings.slow_timeout) = (defaults.failure_timeout, defaults.slow_timeout);
        (settings.ring_size, settings.order_log_size) = (64 << 10, 64 << 10);
        (settings.buffer, setup.tuning.lag) = (2 * defaults.socket_buffer, TICK / 20);
    });
    // 8 Gbit/s into each host.
    for port in &mut world.network().ports {
        port.downlink = Some(Bottleneck::per_byte(1, 8 << 20));
    }
    world.admit(0..members)?;
    world.run(Duration::from_millis(1500))?;

    let (idle, _) = measure(&mut world, |world| world.run(Duration::from_secs(1)))?;
    println!("idle: {} datagrams/s in all, {} bytes/s at one member", idle.sent, idle.received);
    assert!(idle.sent < 40 * members);

    let leave: fn(&mut World) = |world| world.leave(1);
    let changes = [
        ("leave", leave, Some(1)),
        ("join", |world| world.start(1), None),
        ("crash", |world| world.crash(0, false), Some(0)),
    ];
    for (name, cause, absent) in changes {
        world.run(20 * TICK)?;
        let (change, time) = measure(&mut world, |world| {
            cause(world);
            world.await_view(&all.iter().copied().filter(|&host| Some(host) != absent).collect::<Vec<_>>())
        })?;
        println!("{name}: {} datagrams in {time:?}, {} of them with control messages", change.sent, change.control);
        // A leaver sends each member the decision, which takes a datagram for about each 10 members.
        assert!(change.control < members * (10 + members / 8));
    }
    world.workload.recorder.judge(false)
}
