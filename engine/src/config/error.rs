//! What is wrong with a setting, and where.

use std::path::{Path, PathBuf};

/// A setting that is unknown or has a bad value, or a file that cannot be read.
///
/// Its text gives the file and line, where there are any, then the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", self.place())]
pub struct ConfigError {
    file: Option<PathBuf>,
    line: Option<usize>,
    message: String,
}

impl ConfigError {
    /// The line at fault, counted from 1, if the setting came from TOML.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { file: None, line: None, message: message.into() }
    }

    pub(super) fn about(self, setting: &str) -> Self {
        Self { message: format!("{setting}: {}", self.message), ..self }
    }

    /// Places the error at byte `offset` of `text`.
    pub(super) fn at(self, text: &str, offset: usize) -> Self {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        Self { line: Some(line), ..self }
    }

    pub(super) fn in_file(self, path: &Path) -> Self {
        Self { file: Some(path.to_owned()), ..self }
    }

    fn place(&self) -> String {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => format!("config file {file:?}, line {line}: "),
            (Some(file), None) => format!("config file {file:?}: "),
            (None, Some(line)) => format!("line {line}: "),
            (None, None) => String::new(),
        }
    }
}
