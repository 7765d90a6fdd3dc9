//! Tells the build scripts of dependent crates where to find `vcast.h`, as `DEP_VCAST_INCLUDE`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=include={}/include", env!("CARGO_MANIFEST_DIR"));
}
