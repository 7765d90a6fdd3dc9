//! Compiles every file in `../tests/c`.

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let include = std::env::var("DEP_VCAST_INCLUDE")?;
    println!("cargo::rerun-if-changed=../tests/c");
    println!("cargo::rerun-if-changed={include}/vcast.h");
    let mut build = cc::Build::new();
    for entry in std::fs::read_dir("../tests/c")? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "c") {
            build.file(path);
        }
    }
    build.include(include).std("c99").compile("tests");
    Ok(())
}
