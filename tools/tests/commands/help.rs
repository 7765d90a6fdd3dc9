//! Help, completions, and a reader that goes away.

use crate::support::*;

#[test]
fn every_command_has_an_example_and_is_completed() {
    let help = said(&vcast("--help").output().unwrap());
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed.map(|line| line.split_whitespace().next().unwrap()).collect();
    assert!(commands.contains(&"top"));
    let scripts = ["bash", "zsh", "fish"].map(|shell| said(&vcast(&format!("completions {shell}")).output().unwrap()));
    for command in commands.into_iter().filter(|&command| command != "help") {
        let help = said(&vcast(&format!("{command} --help")).output().unwrap());
        let examples = help.split_once("Example").unwrap_or_else(|| panic!("{command} has no example")).1;
        assert!(examples.contains(&format!("vcast {command}")));
        assert!(scripts.iter().all(|script| script.contains(command)));
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    for arguments in ["--help", "completions bash", "doctor", "doctor --json", "top --json --interval 100ms"] {
        let (_, pipe) = std::io::pipe().unwrap();
        let output = vcast(arguments).stdout(pipe).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments}: {}", said(&output));
    }
}
