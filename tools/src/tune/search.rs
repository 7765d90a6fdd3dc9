//! Finds the best settings, one setting at a time, and then asks whether they really beat the defaults.
//!
//! A machine's speed drifts, so every decision rests on ratios from alternating runs.

use anyhow::Result;

use super::settings::{AXES, Settings};

/// A value must be this much better than the present one, in the median of `DUELS` pairs of runs.
const WORTHWHILE: f64 = 1.04;
const DUELS: usize = 3;
pub const PAIRS: usize = 8;
/// By chance, that many wins or more happen once in 28 times.
const WINS: usize = 7;
const PASSES: usize = 2;

/// Runs trials.
pub trait Bench {
    /// Runs a trial. The score is in proportion to how good the settings are, and is 0 if the trial failed.
    fn score(&mut self, settings: Settings) -> Result<f64>;
    /// Whether the settings are worth a trial.
    fn admits(&self, settings: Settings) -> bool;
    /// Step `done` of `steps` is over.
    fn progress(&mut self, done: usize, steps: usize);
}

pub struct Verdict {
    pub winner: Settings,
    /// The winner's score over that of the defaults, for each pair of runs. None if they are the same.
    pub ratios: Vec<f64>,
}

impl Verdict {
    pub fn wins(&self) -> usize {
        self.ratios.iter().filter(|&&ratio| ratio > 1.0).count()
    }

    pub fn is_real(&self) -> bool {
        self.wins() >= WINS && median(self.ratios.iter().copied()) >= WORTHWHILE
    }
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).map_or(0.0, |upper| upper.midpoint(values[(values.len() - 1) / 2]))
}

pub fn run(bench: &mut impl Bench, start: Settings, defaults: Settings) -> Result<Verdict> {
    let steps = PASSES * AXES.len() + 2;
    // Where several settings are bad, changing any one of them may show no gain.
    let mut best = improve(bench, defaults, vec![start])?.unwrap_or(defaults);
    // An axis is searched again only if another has moved since.
    let mut settled = 0;
    for (step, axis) in AXES.iter().cycle().take(PASSES * AXES.len()).enumerate() {
        if settled < AXES.len() {
            let better = improve(bench, best, axis(best))?;
            settled = if better.is_some() { 1 } else { settled + 1 };
            best = better.unwrap_or(best);
        }
        bench.progress(step + 1, steps);
    }
    let ratios = if best == defaults { Vec::new() } else { duel(bench, best, defaults, PAIRS)? };
    bench.progress(steps, steps);
    Ok(Verdict { winner: best, ratios })
}

/// Tries each candidate once, and has the best of them duel with `present`.
fn improve(bench: &mut impl Bench, present: Settings, candidates: Vec<Settings>) -> Result<Option<Settings>> {
    let candidates: Vec<_> = candidates.into_iter().filter(|&other| other != present && bench.admits(other)).collect();
    let mut challenger = (candidates.first().copied(), 0.0);
    for &candidate in candidates.iter().filter(|_| candidates.len() > 1) {
        let score = bench.score(candidate)?;
        if score > challenger.1 {
            challenger = (Some(candidate), score);
        }
    }
    let Some(challenger) = challenger.0 else {
        return Ok(None);
    };
    let mut ratios = duel(bench, challenger, present, 1)?;
    // A large difference needs no second pair of runs.
    if (0.8..1.5).contains(&ratios[0]) {
        ratios.extend(duel(bench, challenger, present, DUELS - 1)?);
    }
    Ok((median(ratios.into_iter()) >= WORTHWHILE).then_some(challenger))
}

/// The scores of `one` over those of `other`. They take turns to go first.
fn duel(bench: &mut impl Bench, one: Settings, other: Settings, pairs: usize) -> Result<Vec<f64>> {
    let pair = |pair| {
        let mut scores = [0.0f64; 2];
        for side in [pair % 2, 1 - pair % 2] {
            scores[side] = bench.score([one, other][side])?;
        }
        Ok(scores[0] / scores[1].max(f64::MIN_POSITIVE))
    };
    (0..pairs).map(pair).collect()
}

#[cfg(test)]
mod tests {
    use vcast::Config;

    use super::*;

    /// A machine whose scores vary by a tenth, and drift.
    struct Model {
        truth: fn(Settings) -> f64,
        rng: fastrand::Rng,
        drift: f64,
    }

    impl Bench for Model {
        fn score(&mut self, settings: Settings) -> Result<f64> {
            self.drift *= 0.995;
            Ok((self.truth)(settings) * self.drift * (0.95 + self.rng.f64() / 10.0))
        }

        fn admits(&self, _: Settings) -> bool {
            true
        }

        fn progress(&mut self, _: usize, _: usize) {}
    }

    fn verdicts(truth: fn(Settings) -> f64) -> impl Iterator<Item = Verdict> {
        let defaults = Settings::of(&Config::default());
        let bad = Settings { ring_size: 64 << 10, socket_buffer: 32 << 10, multicast: false, ..defaults };
        (0..100).map(move |seed| {
            run(&mut Model { truth, rng: fastrand::Rng::with_seed(seed), drift: 1.0 }, bad, defaults).unwrap()
        })
    }

    #[test]
    fn a_real_gain_is_found_even_where_two_settings_limit_each_other() {
        let truth = |settings: Settings| ((2 * settings.ring_size).min(settings.socket_buffer) as f64).sqrt();
        for verdict in verdicts(truth) {
            assert!(verdict.is_real());
            assert_eq!(truth(verdict.winner), 4096.0, "{}", verdict.winner);
        }
    }

    #[test]
    fn noise_is_seldom_taken_for_a_gain() {
        assert!(verdicts(|_| 1.0).filter(Verdict::is_real).count() <= 3);
    }
}
