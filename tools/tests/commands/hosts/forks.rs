//! A forked child holds nothing of its parent's nodes.

use std::collections::BTreeSet;
use std::io;

use vcast::{Builder, Config, Event, Founders, TransportKind};
use vcast_testnet::sandboxed;

use super::*;

/// The files that a process has open or mapped, and that only a node would have.
fn holdings(pid: u32) -> BTreeSet<String> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let open = descriptors
        .filter_map(|entry| Some(format!("{:?} {}", entry.file_name(), fs::read_link(entry.path()).ok()?.display())));
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let is_of_a_node = |name: &String| {
        ["socket:", "anon_inode:", "vcast-ring", "vcast-shared", "/igmp", "vcast-counters"]
            .iter()
            .any(|kind| name.contains(kind))
    };
    open.chain(maps.lines().map(str::to_owned)).filter(is_of_a_node).collect()
}

/// A child that has dropped its copy of some handles, and then stopped.
struct Child(libc::pid_t);

impl Child {
    fn fork<T>(handles: T) -> (Self, T) {
        // SAFETY: the child only frees memory, which glibc and musl allow, and never returns.
        let pid = unsafe { libc::fork() };
        assert!(pid >= 0, "{}", io::Error::last_os_error());
        if pid == 0 {
            // SAFETY: these calls take no pointers.
            unsafe {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                libc::alarm(60);
                drop(handles);
                libc::raise(libc::SIGSTOP);
                libc::_exit(0);
            }
        }
        let (child, mut status) = (Self(pid), 0);
        // SAFETY: `status` is valid for the call.
        unsafe { libc::waitpid(pid, &raw mut status, libc::WUNTRACED) };
        assert!(libc::WIFSTOPPED(status), "the child ended with {status:#x}");
        (child, handles)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: the process is a child that has not been reaped, and the status may be null.
            unsafe {
                libc::kill(self.0, libc::SIGKILL);
                libc::waitpid(self.0, std::ptr::null_mut(), 0);
            }
        }
    }
}

fn builder(transport: TransportKind) -> Builder {
    let mut config = Config::default();
    (config.interface, config.insecure, config.transport) = (Some("eth0".into()), true, transport);
    config.into()
}

fn check(site: &Site, transport: TransportKind) {
    for start in [Builder::spawn, Builder::inline] {
        let before = holdings(std::process::id());
        let (node, mut events) = site.on(0, || start(builder(transport))).unwrap();
        let group = node.join(GROUP, Founders(1)).unwrap();
        events.recv().unwrap();
        drop(events.fd().unwrap());
        assert!(!holdings(std::process::id()).is_subset(&before));
        let (child, handles) = Child::fork((node, events, group));
        let kept: Vec<_> = holdings(child.0 as u32).difference(&before).cloned().collect();
        assert_eq!(kept, [""; 0]);
        drop(handles);
    }
}

#[test]
#[ignore = "needs test hosts"]
fn a_forked_child_holds_no_socket_or_ring() {
    sandboxed(|| {
        let site = Site::new(1);
        check(&site, TransportKind::Socket);
        check(&site, TransportKind::Uring);
    });
}

#[test]
#[ignore = "needs test hosts"]
fn a_forked_child_holds_nothing_that_its_parent_shares_with_a_neighbour() {
    sandboxed(|| {
        let site = Site::new(1);
        let before = holdings(std::process::id());
        let start = |()| {
            let (node, events) = site.on(0, || builder(TransportKind::Auto).spawn()).unwrap();
            (node.join(GROUP, Founders(2)).unwrap(), events)
        };
        let nodes = [(); 2].map(start);
        let is_of_a_peer = |name: &&String| name.contains("vcast-shared") && name.contains("r--s");
        until("both to share", || holdings(std::process::id()).iter().filter(is_of_a_peer).count() == 2);
        let (child, _nodes) = Child::fork(nodes);
        let kept: Vec<_> = holdings(child.0 as u32).difference(&before).cloned().collect();
        assert_eq!(kept, [""; 0]);
    });
}

#[test]
#[ignore = "needs test hosts"]
fn a_forked_child_may_drop_a_state_that_is_being_written() {
    sandboxed(|| {
        let site = Site::new(1);
        let start = || {
            let (node, events) = site.on(0, || builder(TransportKind::Auto).spawn()).unwrap();
            (node.join(GROUP, Founders(1).with_state()).unwrap(), events)
        };
        let (group, mut events) = start();
        while !matches!(events.recv().unwrap(), Event::View(_)) {}
        let (_joiner, mut joiner_events) = start();
        let writer = loop {
            if let Event::StateRequest(writer) = events.recv().unwrap() {
                break writer;
            }
        };
        let (_child, (writer, _group, _events)) = Child::fork((writer, group, events));
        writer.finish();
        while !matches!(joiner_events.recv().unwrap(), Event::State(piece) if piece.is_last()) {}
    });
}

#[test]
#[ignore = "needs root and test hosts"]
fn a_forked_child_holds_no_xdp_program_or_queue() {
    let site = Site::on(Network::privileged(1, Profile::Wire).unwrap());
    let start = || site.on(0, || builder(TransportKind::Xdp).spawn());
    let has_bpf = |pid| holdings(pid).iter().any(|name| name.contains("bpf"));
    let (child, handles) = Child::fork(start().unwrap());
    assert!(has_bpf(std::process::id()) && !has_bpf(child.0 as u32));
    drop(handles);
    until("the queue to be free while the child lives", || start().is_ok());
}
