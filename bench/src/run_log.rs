//! The results of runs, kept in a file as they come, so that an interrupted `compare` or `report` can go on.

use std::collections::HashMap;
use std::fs::{self, File};
use std::hash::Hash;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::control;

/// The file has a key and its result on each line.
pub struct RunLog<K, V> {
    file: Option<File>,
    results: HashMap<K, V>,
}

impl<K: Eq + Hash + Serialize + DeserializeOwned, V: Serialize + DeserializeOwned> RunLog<K, V> {
    /// Opens `runs.jsonl` in `directory`, which must have no runs unless the caller is to `resume`. Without a
    /// directory, the log is in memory only.
    pub fn open(directory: Option<&Path>, resume: bool) -> Result<Self> {
        let Some(directory) = directory else {
            return Ok(Self { file: None, results: HashMap::new() });
        };
        let path = directory.join("runs.jsonl");
        let file = fs::create_dir_all(directory).and_then(|()| File::options().create(true).append(true).open(&path));
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        let text = fs::read_to_string(&path)?;
        ensure!(resume || text.is_empty(), "{} has runs; add --resume, or choose another --out", path.display());
        let results = text.lines().map(serde_json::from_str::<(K, V)>).collect::<Result<_, _>>();
        Ok(Self { file: Some(file), results: results.with_context(|| format!("cannot read {}", path.display()))? })
    }

    pub fn add(&mut self, key: K, result: V) -> Result<()> {
        if let Some(file) = &self.file {
            control::write(file, &(&key, &result))?;
        }
        self.results.insert(key, result);
        Ok(())
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.results.get(key)
    }

    /// Hands a result over. The file keeps it.
    pub fn take(&mut self, key: &K) -> Option<V> {
        self.results.remove(key)
    }
}
