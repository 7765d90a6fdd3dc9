//! Compiles the C callers, and the library that slows syncs down.

use std::env;
use std::error::Error;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    let include = env::var("DEP_VCAST_INCLUDE")?;
    let callers = ["src/system/caller.c", "src/service/caller.c"];
    for source in callers.iter().chain(&["src/load/payload.h", "src/slow_sync.c", &format!("{include}/vcast.h")]) {
        println!("cargo::rerun-if-changed={source}");
    }
    cc::Build::new().files(callers).include(include).std("c99").compile("caller");

    let library = Path::new(&env::var("OUT_DIR")?).join("slow_sync.so");
    let mut compiler = cc::Build::new().get_compiler().to_command();
    let status = compiler.args(["-shared", "src/slow_sync.c", "-ldl", "-o"]).arg(library).status()?;
    if status.success() { Ok(()) } else { Err("cannot compile src/slow_sync.c".into()) }
}
