//! What is delivered, and in which order.

use vcast_check::Guarantee::*;
use vcast_check::{Options, Record};

use crate::script::{breaks, judge, legal, run};

#[test]
fn a_message_is_delivered_once_and_only_after_it_was_sent() {
    breaks(&[Integrity, Fifo], &["1:a >F1 Fa1 Fa1"]);
    breaks(&[Integrity], &["complete 1:ab >F1", "1:ab Fa1 Fa2"]);
    breaks(&[Integrity], &["1:a Fa1 >F1"]);
    breaks(&[Integrity], &["1:a >F1 >F1"]);
    legal(&["1:ab >F1", "1:ab Fa1 Fa2"]);
}

#[test]
fn a_message_keeps_its_bytes_order_and_sending_view() {
    breaks(&[Integrity], &["1:a >T1 Fa1"]);
    let cases = [(1, 1, &[][..]), (9, 1, &[Integrity]), (1, 2, &[VirtualSynchrony])];
    for (bytes, view, expected) in cases {
        let mut histories = run(&["1:a >F1 2:a Fa1"]);
        let Record::Delivered { digest, sent_in, .. } = &mut histories[0].records[3] else { panic!("not a delivery") };
        (*digest, *sent_in) = (bytes, Some(view));
        judge(&histories, &Options::default(), expected);
    }
}

#[test]
fn a_sender_is_heard_in_order_without_gaps() {
    breaks(&[Fifo], &["1:ab Fb2"]);
    breaks(&[Fifo], &["1:ab Fb1 Tb3 Fb2"]);
    breaks(&[Fifo], &["1:ab Fb1 2:ab Fb3"]);
    breaks(&[Fifo], &["1:a 2:ab Fb2"]);
}

#[test]
fn a_joiner_skips_exactly_the_earlier_views() {
    let founder = "1:a Fa1 2:ab 3:ab Fa2 Fa3";
    legal(&[founder, "2:ab 3:ab Fa2 Fa3"]);
    breaks(&[Fifo], &[founder, "2:ab 3:ab Fa3"]);
    breaks(&[Fifo, VirtualSynchrony], &[founder, "2:ab Fa1"]);
}

#[test]
fn an_effect_follows_its_cause() {
    legal(&["1:abc >F1", "1:abc Fa1 >C1", "1:abc Fa1 Cb1"]);
    breaks(&[Causal], &["1:abc >F1", "1:abc Fa1 >C1", "1:abc Cb1 Fa1"]);
    breaks(&[Causal], &["1:abc >F1", "1:abc Fa1 >T1", "1:abc Tb1 2:c"]);
    breaks(&[Causal], &["1:abc", "1:abc Fa1 >C1 Fa2 >F2 >C3", "1:abc Fa1 Cb1 Fb2 Cb3"]);
}

#[test]
fn causality_is_transitive_only_through_causal_messages() {
    breaks(&[Causal], &["1:abcd", "1:abcd Ca1 >C1", "1:abcd Ca1 Cb1 >C1", "1:abcd Cb1 Cc1"]);
    legal(&["1:abcd", "1:abcd Ca1 >F1", "1:abcd Fb1 >C1", "1:abcd Fb1 Cc1 Ca1"]);
}

#[test]
fn concurrent_messages_and_those_before_a_join_are_not_causes() {
    legal(&["1:ab >C1 Ca1 Cb1 2:ab", "1:ab >C1 Cb1 Ca1 2:ab"]);
    legal(&["1:ab Ca1 2:abc Cb1", "1:ab Ca1 >C1 2:abc Cb1", "2:abc Cb1"]);
    breaks(&[Causal], &["1:ab 2:abc", "1:ab 2:abc Ca1 >C1", "2:abc Cb1"]);
}

#[test]
fn total_order_binds_those_that_go_on_together() {
    breaks(&[Total], &["1:ab Ta1 Tb1 2:ab", "1:ab Tb1 Ta1 2:ab"]);
    breaks(&[Total], &["1:abc Ta1 Tb1 2':ab", "1:abc Tb1 Ta1 2':ab"]);
    breaks(&[Total], &["1:ab Ta1 Tb1 2:a", "1:ab Tb1 Ta1 left"]);
    legal(&["1:ab Ta1 Ta2 Tb1 excluded=0", "1:ab Tb1 Ta1 2:b"]);
    legal(&["1:ab Ta1 Tb1 2:a", "1:ab Tb1 blocked 2':b"]);
    legal(&["1:ab Ta1 Fb1 2:ab", "1:ab Fb1 Ta1 2:ab"]);
}

#[test]
fn those_that_go_on_together_delivered_the_same_set() {
    breaks(&[VirtualSynchrony], &["1:abc Fc1 2:ab", "1:abc 2:ab"]);
    breaks(&[VirtualSynchrony], &["1:ab Fa1 2:a", "1:ab left"]);
    breaks(&[VirtualSynchrony], &["1:ab Fa1 left", "1:ab Fa1 Fb1 left"]);
    legal(&["1:ab Fb1 2:ab", "mute 1:ab >F1 2:ab"]);
    legal(&["1:abc Fa1 2:a", "1:abc Fb1 2':b", "1:abc Fb1 left"]);
}

#[test]
fn a_message_belongs_to_one_view_which_lists_its_sender() {
    breaks(&[VirtualSynchrony], &["1:ab 2:a Fb1"]);
    breaks(&[VirtualSynchrony], &["1:ab 2:a Fa1", "1:ab Fa1"]);
    breaks(&[VirtualSynchrony], &["1:ab 2:a >F1", "1:ab Fa1"]);
    breaks(&[VirtualSynchrony], &["Fa1 1:a"]);
    legal(&["complete >T1 1:a 2:a Ta1"]);
}

#[test]
fn a_leaver_delivers_all_that_it_sent() {
    breaks(&[SelfDelivery], &["1:a >F1 >F2 Fa1 left"]);
    legal(&["1:a >F1 >F2 Fa1 2:a Fa2 left"]);
    legal(&["1:ab >F1 excluded=0"]);
    breaks(&[SelfDelivery], &[">F1 left"]);
    legal(&["left"]);
}
