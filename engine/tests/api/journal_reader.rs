//! Reading a journal's files offline.

use std::io::Write;

use tempfile::TempDir;
use vcast::{Batch, Error, Event, Founders, JournalError, JournalReader, Listen, Order};

use crate::support::*;

/// A journal whose entry `n` is the message `n`, from 2 to 1001, with a snapshot as of entry 500.
fn journal() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let (node, mut events) = builder("ada", &[]).spawn().unwrap();
    let mut group = node.join(&group_name(), Founders(1).journal(&directory)).unwrap();
    for index in 2..=1001u64 {
        let order = if index % 300 < 150 { Order::Total } else { Order::Fifo };
        group.send_wait(order, &index.to_le_bytes(), PATIENCE).unwrap();
    }
    until(&mut events, |event| matches!(event, Event::Message(last) if last.index() == Some(1001)).then_some(()));
    let mut snapshot = group.save_snapshot(500).unwrap();
    snapshot.write_all(&[9; 200_000]).unwrap();
    snapshot.finish().unwrap();
    node.try_close().unwrap();
    directory
}

/// The state and the indices of the messages, which must agree with their bytes. It takes at most 7 of each run.
fn read(directory: &TempDir, listen: Listen) -> (Vec<u8>, Vec<u64>) {
    let (mut reader, mut state, mut indices) = (JournalReader::open(directory, listen).unwrap(), vec![], vec![]);
    let Some(Event::View(view)) = reader.next_event().unwrap() else { panic!("no view comes first") };
    assert_eq!((view.index(), view.state_follows()), (Some(1), listen == Listen::WithState));
    while let Some(batch) = reader.next_batch().unwrap() {
        match batch {
            Batch::Event(Event::State(piece)) => {
                assert_eq!(piece.is_last(), state.len() == 200_000);
                state.extend(piece.bytes());
            }
            Batch::Event(_) => {}
            Batch::Messages(run) => {
                for message in run.take(7) {
                    let index = message.index().unwrap();
                    assert_eq!((message.sender().name(), message.bytes()), ("ada", &index.to_le_bytes()[..]));
                    assert_eq!(message.order() == Order::Total, index % 300 < 150);
                    indices.push(index);
                }
            }
        }
    }
    (state, indices)
}

#[test]
fn it_starts_at_the_oldest_entry_at_an_index_or_with_a_snapshot() {
    let directory = journal();
    assert_eq!(read(&directory, Listen::Messages), (vec![], (2..=1001).collect()));
    for start in [0, 1, 2, 3, 777, 1001] {
        assert_eq!(read(&directory, Listen::From(start)), (vec![], (start.max(2)..=1001).collect()));
    }
    assert_eq!(read(&directory, Listen::WithState), (vec![9; 200_000], (501..=1001).collect()));
}

#[test]
fn an_empty_directory_holds_no_journal() {
    let opened = JournalReader::open(tempfile::tempdir().unwrap(), Listen::Messages);
    assert!(matches!(opened, Err(Error::Journal(JournalError::Missing { .. }))));
}
