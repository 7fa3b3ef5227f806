//! When a known finding has become so much worse that it is another.

use crate::report::{Growth, Run};

/// How many times its size, or the odds that a case shows it, must have grown.
const FACTOR: u64 = 2;
/// The standard deviations by which another seed may move a count.
const DEVIATIONS: f64 = 4.0;

/// How often a search has met a finding.
#[derive(Clone)]
pub struct Prevalence {
    version: String,
    count: u64,
    cases: u64,
    /// With the skipped cases.
    planned: u64,
    enumeration: Option<u64>,
}

impl Prevalence {
    /// A campaign seeks failures out, and one shard is no fair sample, so their shares mean nothing.
    pub fn of(run: &Run) -> Option<Self> {
        if run.seed.is_none() || run.is_campaign() || run.is_partial() || run.cases == 0 {
            return None;
        }
        Some(Self {
            version: run.version.clone(),
            count: 0,
            cases: run.cases,
            planned: run.offered(),
            enumeration: run.enumeration,
        })
    }

    pub fn with_count(self, count: u64) -> Self {
        Self { count, ..self }
    }

    /// The share of its cases that came from an enumeration of this size. The rest were random.
    fn enumerated_share(&self, enumeration: u64) -> f64 {
        (enumeration as f64 / self.planned as f64).min(0.75)
    }
}

/// The most that a count could have been by chance.
fn with_margin(count: f64) -> f64 {
    count + DEVIATIONS * count.sqrt() + DEVIATIONS
}

/// How many times more often a search can meet a finding only because it has another mix of enumerated and random cases.
fn effect_of_mix(before: &Prevalence, now: &Prevalence) -> f64 {
    let Some(enumeration) = now
        .enumeration
        .or(before.enumeration)
        .filter(|len| *len > 0)
    else {
        return 1.0;
    };
    let earlier = before.enumerated_share(enumeration);
    let later = now.enumerated_share(enumeration);
    f64::max(later / earlier, (1.0 - later) / (1.0 - earlier))
}

fn has_grown(before: &Prevalence, now: &Prevalence) -> bool {
    let share = with_margin(before.count as f64) / before.cases as f64 * effect_of_mix(before, now);
    let share = share.min(1.0);
    let factor = FACTOR as f64;
    let share_at_higher_odds = factor * share / (1.0 - share + factor * share);
    now.count as f64 > with_margin(share_at_higher_odds * now.cases as f64)
}

/// A search is compared with those of its own version, if there are any.
pub fn in_share(earlier: &[Prevalence], now: &Prevalence) -> Option<Growth> {
    let has_version = earlier.iter().any(|before| before.version == now.version);
    let comparable: Vec<&Prevalence> = earlier
        .iter()
        .filter(|before| !has_version || before.version == now.version)
        .collect();
    let before = comparable.first()?;
    if !comparable.iter().all(|before| has_grown(before, now)) {
        return None;
    }
    Some(Growth::Share {
        before: before.count,
        before_of: before.cases,
        now: now.count,
        now_of: now.cases,
    })
}

pub fn in_size(before: Option<u64>, now: Option<u64>) -> Option<Growth> {
    match (before, now) {
        (Some(before), Some(now)) if now > before.saturating_mul(FACTOR) => {
            Some(Growth::Size { before, now })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(count: u64, cases: u64) -> Prevalence {
        Prevalence {
            version: String::new(),
            count,
            cases,
            planned: cases,
            enumeration: Some(100_000),
        }
    }

    #[test]
    fn a_marked_growth_fails_at_any_size_of_search() {
        for (before, now) in [
            (search(8, 20_000), search(11_848, 20_000)),
            (search(8, 20_000), search(100, 20_000)),
            (search(800, 20_000), search(600, 1000)),
            (search(12_000, 20_000), search(19_000, 20_000)),
        ] {
            assert!(
                has_grown(&before, &now),
                "{} to {}",
                before.count,
                now.count
            );
        }
    }

    #[test]
    fn another_seed_or_size_is_no_growth() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut sample =
            |share: f64, cases: u64| (0..cases).filter(|_| random.f64() < share).count() as u64;
        for share in [0.0005, 0.01, 0.3, 0.9] {
            for (first, second) in [(2000, 2000), (50, 5000), (5000, 50)] {
                for _ in 0..100 {
                    let before = search(sample(share, first).max(1), first);
                    assert!(!has_grown(&before, &search(sample(share, second), second)));
                }
            }
        }
        // A bug that only random cases show, and then one that only the enumeration does.
        assert!(!has_grown(
            &search(10_000, 133_333),
            &search(2_970_000, 10_000_000)
        ));
        assert!(!has_grown(
            &search(50_000, 10_000_000),
            &search(50_000, 133_333)
        ));
    }
}
