//! Scripted scenarios of a journaled group.
