use std::time::Duration;

use vcast::{Error, Event, Founders, InquiryError, Order, Reason};

use crate::support::{Member, PATIENCE, builder, found, group_name, names};

#[test]
fn a_member_evicts_the_oldest_which_is_told_and_can_join_again_on_purpose() {
    let [mut a, mut b, _c] = found(&[]);
    let group = b.group.name().to_owned();
    b.node.evict(&group, "a", PATIENCE).unwrap();
    assert_eq!(names(b.view().left()), ["a"]);
    let excluded = a.until(|event| if let Event::Excluded(departure) = event { Some(departure) } else { None });
    let left = a.until(|event| if let Event::Left(departure) = event { Some(departure) } else { None });
    assert_eq!([excluded.reason, left.reason], [Some(Reason::Evicted); 2]);
    assert!(matches!(a.group.send(Order::Total, b"late"), Err(Error::Closed)));

    let refused = a.node.evict(&group, "b", PATIENCE);
    assert!(matches!(refused, Err(Error::Inquiry { cause: InquiryError::BelowFloor, .. })), "{refused:?}");
    let _again = a.node.join(&group, Founders(3)).unwrap();
    assert_eq!(names(b.view().joined()), ["a"]);
}

#[test]
fn an_inline_node_lists_a_group_of_only_itself_and_gets_no_event_of_that() {
    let group = group_name();
    let mut alone = Member::new(builder("a", &[]).inline(), &group, Founders(1));
    let view = alone.view();
    let listed = alone.node.members(&group, PATIENCE).unwrap();
    assert_eq!((listed.lineage, listed.members.len(), &listed.members[0].member), (view.lineage(), 1, view.me()));
    assert!(alone.events.recv_timeout(Duration::ZERO).unwrap().is_none());

    let missing = alone.node.members(&group_name(), Duration::from_millis(100));
    assert!(matches!(missing, Err(Error::Inquiry { cause: InquiryError::NoAnswer, .. })), "{missing:?}");
    alone.node.try_close().unwrap();
    assert!(matches!(alone.node.members(&group, PATIENCE), Err(Error::Closed)));
}
