//! Processes that are allowed little, as in containers.

use std::io;
use std::os::unix::process::CommandExt;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::*;

/// Refuses io_uring to this one process, as Docker's default profile does.
fn without_io_uring(mut command: Command) -> Command {
    let (rules, refuse) = ([(libc::SYS_io_uring_setup, vec![])].into(), SeccompAction::Errno(libc::EPERM as u32));
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into().unwrap());
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    // SAFETY: the hook only makes system calls.
    unsafe { command.pre_exec(move || seccompiler::apply_filter(&program).map_err(|_| io::Error::last_os_error())) };
    command
}

#[test]
#[ignore = "needs test hosts"]
fn where_io_uring_is_forbidden_auto_uses_sockets_and_uring_is_refused() {
    let site = Site::new(2);
    let confined = |flags| site.launch(without_io_uring(site.program(1, VCAST)), 1, flags);
    let mut refused = confined("--founders 2 --transport uring");
    assert_eq!(refused.wait().code(), Some(1));
    refused.await_note("io_uring is unavailable");

    let mut members = [site.member(0, "--founders 2"), confined("--founders 2")];
    members[1].await_note("io_uring is forbidden");
    members[1].await_note("with transport socket");
    exchange(&members, 500, 1000);
    finish_undisturbed(&mut members);
}

#[test]
#[ignore = "needs test hosts"]
fn no_privilege_is_needed() {
    let site = Site::new(3);
    let start = |host| {
        let mut command = site.program(host, "setpriv");
        command.args(["--securebits=+noroot", "--bounding-set=-all", "prlimit", "--memlock=65536", VCAST]);
        site.launch(command, host, "--founders 3")
    };
    let mut members = [0, 1, 2].map(start);
    exchange(&members, 500, 1000);
    members.iter().for_each(|member| assert_eq!(u64::from_str_radix(&member.status("CapEff"), 16), Ok(0)));
    finish_undisturbed(&mut members);
}
