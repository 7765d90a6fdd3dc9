//! The store, on a simulated disk and on real files.

mod campaign;
mod rig;
