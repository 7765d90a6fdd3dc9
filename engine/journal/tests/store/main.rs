//! The store, on a simulated disk and on real files.

mod campaign;
mod damage;
mod directories;
mod offline;
mod retention;
mod rig;
mod samples;
mod tampering;
