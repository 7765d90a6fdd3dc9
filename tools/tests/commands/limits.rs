//! Running members that have reached a resource limit while others join and leave.

use std::path::Path;
use std::ptr;

use nix::sys::resource::Resource;

use crate::support::*;

const FLAGS: &str = "--founders 3 --set failure_timeout=3s";

/// Sets the soft limit of a running member. `None` raises it to the hard limit.
fn limit(member: &Member, resource: Resource, soft: Option<u64>) {
    let (_, hard) = nix::sys::resource::getrlimit(resource).unwrap();
    let new = libc::rlimit { rlim_cur: soft.unwrap_or(hard), rlim_max: hard };
    // SAFETY: the kernel only reads `new`, and the old limit may be null.
    let result = unsafe { libc::prlimit(member.status("Pid").parse().unwrap(), resource as _, &new, ptr::null_mut()) };
    assert_eq!(result, 0);
}

fn trio(group: &str) -> Vec<Member> {
    let members = ["a", "b", "c"].map(|name| Member::local(group, name, FLAGS));
    exchange(&members, 10, 10);
    members.into()
}

/// Has the last of the founders leave, and waits until the others have a view without it.
fn lose_one(members: &mut Vec<Member>) -> Member {
    let mut leaver = members.pop().unwrap();
    leaver.end_input();
    assert!(leaver.wait().success());
    until("the view after the leave", || members.iter().all(|member| member.log().views > 1));
    leaver
}

#[test]
fn members_with_no_spare_descriptor_let_others_leave_and_join() {
    // The standard streams and the node's first descriptors. `poll` needs a limit of at least its list's length.
    const IN_USE: u64 = 5;
    let group = unique_group();
    let mut members = trio(&group);
    for member in &members {
        assert!((0..IN_USE).all(|fd| Path::new(&format!("/proc/{}/fd/{fd}", member.status("Pid"))).is_symlink()));
        limit(member, Resource::RLIMIT_NOFILE, Some(IN_USE));
    }
    let leaver = lose_one(&mut members);
    members.push(Member::local(&group, "d", FLAGS));
    await_view(&members);
    exchange(&members, 10, 10);
    members.push(leaver);
    finish(&mut members);
}

#[test]
fn members_with_no_spare_address_space_go_on_and_a_joiner_waits_for_them() {
    // The heap can grow a little, but not even the ring of an order log fits.
    const SPARE_KIB: u64 = 448;
    let group = unique_group();
    let mut members = trio(&group);
    for member in &members {
        let used: u64 = member.status("VmSize").parse().unwrap();
        limit(member, Resource::RLIMIT_AS, Some((used + SPARE_KIB) << 10));
    }
    // The first joiner comes before any leave has freed a ring.
    let joiner = Member::local(&group, "d", FLAGS);
    joiner.await_note("has no memory for another member");
    members.iter().for_each(|member| member.await_note("cannot map a ring for the joiner d"));
    exchange(&members, 10, 10);
    assert!(members.iter().all(|member| member.log().views == 1));

    let leaver = lose_one(&mut members);
    members.iter().for_each(|member| limit(member, Resource::RLIMIT_AS, None));
    members.push(joiner);
    await_view(&members);
    exchange(&members, 10, 10);
    assert!(members.iter().all(|member| member.log().exclusions == 0));
    members.push(leaver);
    finish(&mut members);
}
