//! File systems in loop-mounted images, whose power can be cut.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use nix::sched::{CloneFlags, unshare};
use tempfile::TempDir;

use super::{said, vcast};

#[track_caller]
pub fn system(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", said(&output));
}

/// Gives this thread and its children mounts of their own, which end with them. Tells whether images can be mounted.
pub fn isolate_mounts() -> bool {
    if !Path::new("/dev/loop-control").exists() || unshare(CloneFlags::CLONE_NEWNS).is_err() {
        println!("skipped: mounting an image needs root and loop devices");
        return false;
    }
    system(Command::new("mount").args(["--make-rprivate", "/"]));
    true
}

/// A mounted ext4 file system in a file.
pub struct Image {
    pub file: PathBuf,
    pub root: PathBuf,
    _directory: TempDir,
}

impl Image {
    pub fn new(size: u64) -> Self {
        let directory = TempDir::with_prefix("vcast-image-").unwrap();
        let (file, root) = (directory.path().join("image"), directory.path().join("root"));
        File::create(&file).unwrap().set_len(size).unwrap();
        fs::create_dir(&root).unwrap();
        // Nothing may write to the image in the background while it is copied.
        system(Command::new("mkfs.ext4").args(["-qb4096", "-Elazy_itable_init=0,lazy_journal_init=0"]).arg(&file));
        let image = Self { file, root, _directory: directory };
        image.mount();
        image
    }

    fn mount(&self) {
        system(Command::new("mount").args(["-text4", "-oloop,commit=600"]).args([&self.file, &self.root]));
    }

    /// Loses what only the page cache holds. No process may have a file of the image open.
    pub fn cut_power(&self) {
        let copy = self.file.with_extension("copy");
        system(Command::new("cp").arg("--sparse=always").args([&self.file, &copy]));
        system(Command::new("umount").arg(&self.root));
        fs::rename(copy, &self.file).unwrap();
        self.mount();
    }

    pub fn journal(&self, command: &str) -> Output {
        vcast(&format!("journal {command}")).arg(&self.root).output().unwrap()
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        Command::new("umount").arg(&self.root).output().ok();
    }
}
