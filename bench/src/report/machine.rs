//! The machine that a report was measured on.

use std::process::Command;
use std::{fmt, fs, thread};

use anyhow::Result;
use bytesize::ByteSize;
use serde::Serialize;

#[derive(Serialize)]
pub struct Machine {
    description: String,
}

pub fn describe() -> Result<Machine> {
    let field = |path: &str, name: &str| -> Result<Option<String>> {
        let text = fs::read_to_string(path)?;
        let line = text.lines().find(|line| line.starts_with(name));
        Ok(line.and_then(|line| line.split_once(':')).map(|(_, value)| value.trim().to_owned()))
    };
    let cores = thread::available_parallelism()?;
    let processor = field("/proc/cpuinfo", "model name")?.unwrap_or_else(|| std::env::consts::ARCH.to_owned());
    let kibibytes: u64 = field("/proc/meminfo", "MemTotal")?.unwrap_or_default().trim_end_matches(" kB").parse()?;
    let release = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let linux = release.trim().split('-').next().unwrap_or_default();
    let rmem_max = ByteSize(fs::read_to_string("/proc/sys/net/core/rmem_max")?.trim().parse()?);
    let java = match Command::new("java").arg("--version").output() {
        Ok(output) => String::from_utf8_lossy(&output.stdout).split(' ').take(2).collect::<Vec<_>>().join(" "),
        Err(_) => "no Java".to_owned(),
    };
    let memory = ByteSize::kib(kibibytes);
    let description = format!(
        "{cores} cores ({processor}), {memory} of memory, Linux {linux}, an `rmem_max` of {rmem_max}, and {java}"
    );
    Ok(Machine { description })
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.description)
    }
}
