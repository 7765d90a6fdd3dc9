//! Gives the shared library its soname.

use std::path::PathBuf;

/// Changes only when the ABI breaks.
const SONAME: &str = "libvcast.so.0";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{SONAME}");
    // A node's helper thread ends shortly after the node does, so `dlclose` must not unmap its code.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");

    // The loader looks for the soname, and Cargo makes no such file. This one lets programs run
    // against the build directory; an installed library does not need it, so a failure is harmless.
    let out = PathBuf::from(std::env::var_os("OUT_DIR").unwrap_or_default());
    if let Some(profile) = out.ancestors().nth(3) {
        std::os::unix::fs::symlink("libvcast.so", profile.join(SONAME)).ok();
    }
}
