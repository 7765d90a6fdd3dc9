//! The C tests, linked with the C ABI. `main` is in `harness.c`.

#![no_main]

use vcast_c as _;
