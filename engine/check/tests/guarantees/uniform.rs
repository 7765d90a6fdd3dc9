//! What one member learns, and those that go on must honour.

use vcast_check::Guarantee::*;

use crate::script::{breaks, legal};

#[test]
fn a_safe_delivery_anywhere_binds_the_next_view() {
    legal(&["1:ab Ta1 Sa2 Ta3", "1:ab Ta1 Sa2 Tb1 2:b"]);
    breaks(&[Safe], &["1:ab Sa1", "1:ab 2:b"]);
    breaks(&[Safe], &["1:ab blocked Sa1 excluded=0", "1:ab 2:b"]);
    breaks(&[Safe], &["1:ab Sa1", "1:ab Tb1 Sa1 2:b"]);
}

#[test]
fn a_refounding_neither_binds_nor_is_bound() {
    legal(&["1:ab Sa1", "1:ab blocked 2':b"]);
    legal(&["1:ab blocked Sa1 2':a stable=1", "1:ab 2:b"]);
    legal(&["1:ab blocked Sa1", "1:ab 2:b"]);
    legal(&["1:abc Sa1", "1:abc 2:b", "1:abc Sa1 2':ac"]);
    breaks(&[Safe], &["1:ab Sa1 blocked 2':a", "1:ab 2:b"]);
}

#[test]
fn a_stable_message_outlives_its_sender() {
    legal(&["1:ab >F1 >F2 stable=1 excluded=1", "1:ab Fa1 2:b"]);
    breaks(&[Stability], &["1:ab >F1 stable=1", "1:ab 2:b"]);
    breaks(&[Stability], &["1:ab >F1 >F2 excluded=2", "1:ab Fa1 2:b"]);
    breaks(&[Stability], &["mute 1:ab >F1 left", "1:ab 2:b"]);
    breaks(&[Stability], &["complete 1:a >F1 stable=2"]);
}

#[test]
fn a_stable_message_is_due_only_in_the_view_where_it_went_out() {
    legal(&["1:ab >F1 2:ab stable=1", "1:ab 2:ab"]);
    legal(&["1:ab >F1 stable=1", "1:ab blocked 2':b"]);
    breaks(&[Stability], &["1:ab >F1 Fa1 stable=1", "1:ab 2:ab"]);
}
