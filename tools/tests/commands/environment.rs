//! Settings from variables, and the log.

use std::process::Output;

use crate::support::*;

/// Runs a member that founds a group and leaves it, with a config file that holds `toml`.
fn cat(toml: &str, variables: &[(&str, &str)], flags: &str) -> Output {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("vcast.toml"), toml).unwrap();
    let config = if toml.is_empty() { "" } else { "--config vcast.toml" };
    let mut command = vcast(&format!("cat {} --founders 1 --json {config} {flags}", unique_group()));
    run(command.current_dir(&directory).envs(variables.iter().copied()), b"")
}

#[track_caller]
fn name_in(output: &Output) -> String {
    assert!(output.status.success(), "{}", said(output));
    json_lines(output)[0]["me"].as_str().unwrap().to_owned()
}

#[test]
fn a_variable_overrides_the_file_and_a_flag_overrides_both() {
    let (file, variable) = ("name = 'file'", [("VCAST_NAME", "variable")]);
    assert_eq!(name_in(&cat("", &variable, "")), "variable");
    assert_eq!(name_in(&cat(file, &variable, "")), "variable");
    assert_eq!(name_in(&cat(file, &[("VCAST_NAME", "")], "")), "file");
    assert_eq!(name_in(&cat(file, &variable, "--name flag")), "flag");
}

#[test]
fn a_file_can_name_variables() {
    let file = "name = '${POD_NAME}.$${POD_NAME}.${-}$'";
    assert_eq!(name_in(&cat(file, &[("POD_NAME", "orders-0")], "")), "orders-0.${POD_NAME}.${-}$");
    assert_refused(&cat(file, &[], ""), &["line 1", "POD_NAME is not set"]);
}

#[test]
fn a_bad_variable_is_named_and_a_misspelt_one_is_warned_of() {
    assert_refused(&cat("", &[("VCAST_RING_SIZE", "3MB")], ""), &["VCAST_RING_SIZE", "power of two"]);
    assert_refused(&cat("", &[("VCAST_LOG", "loud")], ""), &["VCAST_LOG", "debug"]);
    let output = cat("", &[("VCAST_RINGSIZE", "8MiB"), ("VCAST_GROUP", "g"), ("VCAST_VIEW", "1")], "");
    assert!(output.status.success() && said(&output).contains("did you mean VCAST_RING_SIZE?"), "{}", said(&output));
    assert_eq!(said(&output).matches("is no setting").count(), 1);
}

#[test]
fn the_debug_log_is_shown_on_request() {
    let has_log = |output: Output| said(&output).lines().any(|line| line.contains("DEBUG view 1 of"));
    assert!(has_log(cat("", &[], "--log debug")));
    assert!(has_log(cat("", &[("VCAST_LOG", "debug")], "")));
    assert!(!has_log(cat("", &[("VCAST_LOG", "debug")], "--log warn")));
}

#[test]
fn every_variable_of_the_deployment_files_is_known() {
    let files = [include_str!("../../deploy/kubernetes.yaml"), include_str!("../../deploy/vcast@.service")];
    let mut unknown = words_with_prefix("VCAST_", &files);
    unknown.retain(|&variable| !vcast::inspect::setting_variables().any(|setting| setting == variable));
    assert_eq!(unknown, [COUNTERS].into());
}
