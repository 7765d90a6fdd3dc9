//! Settings from `VCAST_*` variables, and `${VARIABLE}` in the strings of a config file.

use std::env::{self, VarError};

use super::{Config, ConfigError, settings};

const PREFIX: &str = "VCAST_";

impl Config {
    /// The defaults, overridden by the environment: `VCAST_NAME` sets `name`, and so on for every setting.
    pub fn from_env() -> Result<Self, ConfigError> {
        Self::default().with_env()
    }

    /// Applies the variables that name settings. One that is empty counts as not set.
    pub(super) fn with_env(mut self) -> Result<Self, ConfigError> {
        for setting in settings::ALL {
            let variable = variable_of(setting.name);
            if let Some(text) = read(&variable)?.filter(|text| !text.is_empty()) {
                setting.apply(&mut self, &text).map_err(|error| error.about(&variable))?;
            }
        }
        warn_of_misspellings();
        Ok(self)
    }
}

fn variable_of(setting: &str) -> String {
    format!("{PREFIX}{}", setting.to_uppercase())
}

/// The names of all variables that are settings.
#[cfg(feature = "internals")]
pub fn setting_variables() -> impl Iterator<Item = String> {
    settings::ALL.iter().map(|setting| variable_of(setting.name))
}

fn read(variable: &str) -> Result<Option<String>, ConfigError> {
    match env::var(variable) {
        Ok(text) => Ok(Some(text)),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(ConfigError::new("it is not UTF-8; set it to text").about(variable)),
    }
}

/// Other programs have variables with the prefix too, so an unknown one is no error.
fn warn_of_misspellings() {
    for (variable, _) in env::vars_os() {
        if let Some(variable) = variable.to_str()
            && let Some(meant) = variable.strip_prefix(PREFIX).and_then(settings::nearest).map(variable_of)
            && meant != variable
        {
            tracing::warn!("{variable} is no setting, and is ignored; did you mean {meant}?");
        }
    }
}

/// Replaces each `${VARIABLE}` in `text` with its value. `$${` stands for `${`.
pub(super) fn expand(mut text: &str) -> Result<String, ConfigError> {
    let is_variable = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        let reference = after.split_once('}').filter(|(name, _)| is_variable(name) && !before.ends_with('$'));
        if let Some((variable, rest)) = reference {
            let unset = || {
                ConfigError::new(format!("the variable {variable} is not set; set it, or write $${{ for a literal ${{"))
            };
            expanded.extend([before, &read(variable)?.ok_or_else(unset)?]);
            text = rest;
        } else {
            expanded.extend([before.strip_suffix('$').unwrap_or(before), "${"]);
            text = after;
        }
    }
    Ok(expanded + text)
}
