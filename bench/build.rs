//! Compiles the C caller.

fn main() -> Result<(), std::env::VarError> {
    let include = std::env::var("DEP_VCAST_INCLUDE")?;
    println!("cargo::rerun-if-changed=src/system/caller.c");
    println!("cargo::rerun-if-changed={include}/vcast.h");
    cc::Build::new().file("src/system/caller.c").include(include).std("c99").compile("caller");
    Ok(())
}
