use std::hash::{Hash, Hasher};

/// The things that one case has made a model or a subject do. A campaign keeps the cases that do something new.
#[derive(Default)]
pub struct Features(pub(crate) Vec<u16>);

impl Features {
    /// Records one feature of the case. `what` must have few enough values that they all come up, so leave out
    /// addresses and large numbers.
    pub fn add(&mut self, what: impl Hash) {
        let mut hasher = twox_hash::XxHash64::default();
        what.hash(&mut hasher);
        self.0.push(hasher.finish() as u16);
    }

    /// Records each item of a sequence, paired with the one before it, as a feature.
    pub fn add_transitions<T: Hash>(&mut self, things: impl IntoIterator<Item = T>) {
        let mut last = None;
        for next in things {
            self.add((&last, &next));
            last = Some(next);
        }
    }
}

/// Small numbers stay apart, and larger ones are known by their bit length.
pub fn magnitude(number: u64) -> u32 {
    if number < 4 {
        number as u32
    } else {
        number.ilog2() + 2
    }
}
