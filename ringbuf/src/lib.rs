//! Mirror-mapped byte rings and a doorbell.
