//! What a stranger can do with a recording of a sealed topic.

use super::super::world::address;
use super::*;
use crate::Start;

/// An address at which no node runs.
const STRANGER: usize = 1000;

impl World {
    /// Records all that is sent while a subscriber and a publisher meet and 50 messages pass. Returns those two as well.
    fn with_recording(seed: u64, one_host: bool) -> Result<(Self, Vec<Datagram>, [usize; 2]), String> {
        let mut world = Self::with_loss(seed, 0.1).sealed();
        world.share_clock(one_host);
        world.network().recording = Some(Vec::new());
        let (mut world, audience, publisher) = world.gather(1)?;
        world.stream(publisher, 50, 1000)?;
        world.run(ms(1000))?;
        world.assert_all_delivered(&audience, publisher);
        world.network().noise.loss = 0.0;
        let recording = world.network().recording.take().unwrap();
        Ok((world, recording, [audience[0], publisher]))
    }

    /// Plays every datagram of `recording` to `victim`, whomever it was for.
    fn play(&mut self, recording: &[Datagram], victim: usize) -> Outcome {
        for datagram in recording {
            self.forge(Datagram { from: address(STRANGER), to: address(victim), ..datagram.clone() });
            self.run(ms(2))?;
        }
        self.run(ms(2000))
    }
}

#[test]
fn a_recording_is_neither_delivered_nor_passed_on() -> Outcome {
    for (start, one_host) in
        [(Start::Live, false), (Start::History, false), (Start::Live, true), (Start::History, true)]
    {
        let (mut world, recording, [subscriber, publisher]) = World::with_recording(1, one_host)?;
        world.crash(subscriber, true);
        world.crash(publisher, true);
        let (victim, bystander) = (world.add(Some(start))?, world.add(Some(Start::History))?);
        world.run(ms(1000))?;
        world.play(&recording, victim)?;
        assert_eq!([victim, bystander].map(|node| world.account(node, publisher)), [Account::default(); 2]);
        world.run(ms(5000))?;
        assert!(world.tally(victim).replayed.get() > 0);
    }
    Ok(())
}

#[test]
fn a_recording_of_a_publisher_that_still_runs_does_not_move_a_subscribers_start() -> Outcome {
    let (mut world, recording, [_, publisher]) = World::with_recording(2, false)?;
    world.template().seeds = vec![address(publisher)];
    let victim = world.add(Some(Start::Live))?;
    // The recording comes before anything live does.
    for datagram in recording.iter().filter(|sent| sent.from == address(publisher) && sent.to.ip().is_multicast()) {
        world.forge(Datagram { from: address(STRANGER), to: address(victim), ..datagram.clone() });
    }
    world.run(ms(1000))?;
    world.stream(publisher, 5, 100)?;
    assert_eq!(world.account(victim, publisher), Account { first: 51, last: 55, delivered: 5, missed: 0 });
    Ok(())
}

#[test]
fn the_next_message_of_an_old_publisher_is_delivered_though_it_is_the_first_news_of_it() -> Outcome {
    let (mut world, _, [_, publisher]) = World::with_recording(3, false)?;
    let late = world.add(Some(Start::Live))?;
    world.stream(publisher, 1, 100)?;
    world.run(ms(100))?;
    assert_eq!(world.account(late, publisher), Account { first: 51, last: 51, delivered: 1, missed: 0 });
    Ok(())
}

#[test]
fn a_solicitation_that_is_resent_from_another_address_draws_no_repairs_there() -> Outcome {
    let (mut world, _, publisher) = World::with_loss(4, 0.0).sealed().gather(1)?;
    world.move_to_side(&[0], 1);
    world.stream(publisher, 100, 1000)?;
    world.move_to_side(&[0], 0);
    // The stranger's copy of all that the subscriber sends gets there first.
    world.network().shadow = Some((0, address(STRANGER)));
    world.network().recording = Some(Vec::new());
    world.run(ms(500))?;
    assert!(world.tally(0).datagrams_sent.get() > 0);
    let mut reflected =
        world.network().recording.take().unwrap().into_iter().filter(|sent| sent.to == address(STRANGER));
    assert!(reflected.all(|datagram| datagram.bytes.len() < 400));
    world.heal();
    world.run(ms(2000))?;
    world.assert_all_delivered(&[0], publisher);
    Ok(())
}

#[test]
fn proving_a_new_publisher_live_loads_it_no_more_in_a_larger_audience() -> Outcome {
    let load = |subscribers| -> Result<u64, String> {
        let (mut world, audience, _) = World::with_loss(5, 0.0).sealed().gather(subscribers)?;
        world.run(ms(1000))?;
        let publisher = world.add(None)?;
        world.stream(publisher, 1, 100)?;
        world.run(ms(600))?;
        world.assert_all_delivered(&audience, publisher);
        Ok(world.port(publisher).metered.datagrams)
    };
    let (small, large) = (load(30)?, load(300)?);
    assert!(large < 2 * small, "{small} and {large} datagrams");
    Ok(())
}
