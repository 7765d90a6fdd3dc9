use std::panic;

use super::play;

#[test]
fn random_scripts_cause_no_panic_and_no_loop() {
    let count: u64 = std::env::var("VCAST_SCRIPTS").map_or(1500, |text| text.parse().unwrap());
    let (mut changed, mut failed) = (0, Vec::new());
    for seed in 0..count {
        let mut script = [0; 400];
        fastrand::Rng::with_seed(seed).fill(&mut script);
        panic::catch_unwind(|| play(&script)).map_or_else(|_| failed.push(seed), |more| changed += more as u64);
    }
    assert_eq!(failed, []);
    assert!(changed > 10 * count, "only {changed} datagrams were changed");
}
