//! A mailbox with real threads.
#![cfg(not(loom))]

use std::thread;

use vcast_ringbuf::{PostError, mailbox};

#[test]
fn a_full_mailbox_refuses_until_a_post_is_taken_and_a_cell_keeps_its_value() {
    let (mailbox, mut reader) = mailbox::<Vec<u8>>(2);
    let post = |byte| mailbox.post(|cell| cell.push(byte));
    assert_eq!([post(1), post(2), post(3)], [Ok(0), Ok(1), Err(PostError::Full)]);
    assert!(reader.take(|number, cell| assert_eq!((number, &cell[..]), (0, &[1][..]))));
    assert_eq!((post(4), mailbox.count()), (Ok(2), 3));
    reader.close();
    assert_eq!((post(5), mailbox.count()), (Err(PostError::Closed), 3));
    let mut rest = Vec::new();
    while reader.take(|_, cell| rest.push(cell.clone())) {}
    assert_eq!(rest, [vec![2], vec![1, 4]]);
}

#[test]
fn every_post_that_was_accepted_is_taken_once_under_its_number() {
    let (mailbox, mut reader) = mailbox::<(usize, usize)>(64);
    let send = |sender: usize| {
        let mut numbers = Vec::new();
        loop {
            match mailbox.post(|cell| *cell = (sender, numbers.len())) {
                Ok(number) => numbers.push(number),
                Err(PostError::Full) => thread::yield_now(),
                Err(PostError::Closed) => return numbers,
            }
        }
    };
    thread::scope(|scope| {
        let senders = [0, 1, 2].map(|sender| scope.spawn(move || send(sender)));
        let mut taken = [const { Vec::new() }; 3];
        let mut note = |number, &mut (sender, count): &mut (usize, usize)| {
            assert_eq!(taken[sender].len(), count);
            taken[sender].push(number);
        };
        while mailbox.count() < 20_000 {
            if !reader.take(&mut note) {
                thread::yield_now();
            }
        }
        reader.close();
        while reader.take(&mut note) {}
        assert_eq!(senders.map(|sender| sender.join().unwrap()), taken);
    });
}
