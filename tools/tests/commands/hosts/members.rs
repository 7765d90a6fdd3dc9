//! `members` and `evict`, from a host that runs no member.

use std::process::Output;

use serde_json::json;

use super::{GROUP, Site};
use crate::support::*;

impl Site {
    /// Runs `vcast` with its settings in the environment, as in a pod.
    fn operate(&self, host: usize, arguments: &str) -> Output {
        let mut command = self.program(host, VCAST);
        command.env("VCAST_INTERFACE", "eth0").env("VCAST_KEY_FILE", "cluster.key");
        command.args(arguments.split_whitespace()).output().unwrap()
    }
}

#[test]
#[ignore = "needs ip, nft and ethtool"]
fn another_host_lists_and_evicts() {
    let site = Site::new(4);
    let mut members = site.group(3, "");
    let list = |flags: &str| {
        let output = site.operate(3, &format!("members {GROUP} --json --timeout 60s {flags}"));
        assert!(output.status.success(), "{}", said(&output));
        json_lines(&output).remove(0)
    };
    let first = list("");
    assert_eq!(first["members"], json!(["h0", "h1", "h2"]));
    let peer = first["details"][1]["address"].as_str().unwrap();
    until("all to answer through one peer", || {
        let details = list(&format!("--no-multicast --peers {peer}"))["details"].clone();
        details.as_array().unwrap().iter().all(|member| member["state"] == "running")
    });

    // A hop limit of 0 keeps the question on its host.
    let confined = site.operate(3, &format!("members {GROUP} --timeout 500ms --set ttl=0"));
    assert_refused(&confined, &["no member answers"]);

    let output = site.operate(3, &format!("evict {GROUP} h0 --timeout 60s"));
    assert!(output.status.success(), "{}", said(&output));
    assert_eq!(members[0].wait().code(), Some(1));
    assert_eq!(list("")["members"], json!(["h1", "h2"]));
    exchange(&members[1..], 10, 10);
    assert_guarantees(&members);
}
