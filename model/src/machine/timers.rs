//! What is due at which virtual time.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::time::Duration;

/// At most one deadline for each key. Those of one instant come in the order in which they were set.
#[derive(Clone)]
pub struct Deadlines<Key> {
    order: BTreeMap<(Duration, u64), Key>,
    places: HashMap<Key, (Duration, u64)>,
    set_so_far: u64,
}

impl<Key> Default for Deadlines<Key> {
    fn default() -> Self {
        Self {
            order: BTreeMap::new(),
            places: HashMap::new(),
            set_so_far: 0,
        }
    }
}

impl<Key: Copy + Eq + Hash> Deadlines<Key> {
    /// Replaces a key's deadline, or removes it.
    pub fn set(&mut self, key: Key, deadline: Option<Duration>) {
        if let Some(place) = self.places.remove(&key) {
            self.order.remove(&place);
        }
        if let Some(deadline) = deadline {
            self.set_so_far += 1;
            self.order.insert((deadline, self.set_so_far), key);
            self.places.insert(key, (deadline, self.set_so_far));
        }
    }

    /// The earliest.
    pub fn next(&self) -> Option<Duration> {
        self.order.keys().next().map(|(deadline, _)| *deadline)
    }

    /// Takes out the earliest, if it has come.
    pub fn pop_due(&mut self, now: Duration) -> Option<Key> {
        if self.next()? > now {
            return None;
        }
        let (_, key) = self.order.pop_first()?;
        self.places.remove(&key);
        Some(key)
    }
}

/// What `setitimer`, `timer_settime` and `timerfd_settime` set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IntervalTimer {
    /// When it next expires. `None` while it is disarmed.
    pub expiry: Option<Duration>,
    /// Zero if it expires once.
    pub interval: Duration,
}

impl IntervalTimer {
    /// Counts its expirations up to now, and moves it past them, as `hrtimer_forward` does.
    pub fn forward(&mut self, now: Duration) -> u64 {
        let Some(expiry) = self.expiry.filter(|expiry| *expiry <= now) else {
            return 0;
        };
        if self.interval.is_zero() {
            self.expiry = None;
            return 1;
        }
        let late = (now - expiry).as_nanos();
        let interval = self.interval.as_nanos();
        let into_period = Duration::from_nanos((late % interval) as u64);
        self.expiry = Some((now - into_period).saturating_add(self.interval));
        (late / interval) as u64 + 1
    }

    /// The time until it next expires, or zero if it never will.
    pub fn remaining(mut self, now: Duration) -> Duration {
        self.forward(now);
        self.expiry.map_or(Duration::ZERO, |expiry| expiry - now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_periodic_timer_keeps_its_phase() {
        let millis = Duration::from_millis;
        let mut timer = IntervalTimer {
            expiry: Some(millis(5)),
            interval: millis(10),
        };
        assert_eq!(timer.forward(millis(4)), 0);
        assert_eq!(timer.forward(millis(37)), 4);
        assert_eq!(timer.remaining(millis(37)), millis(8));
        assert_eq!(timer.forward(millis(45)), 1);
    }
}
