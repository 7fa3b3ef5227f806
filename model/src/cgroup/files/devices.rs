//! v1's devices controller: a default, and exceptions to it.

use super::row::{File, Write, everywhere};
use crate::cgroup::controller::Controller;
use crate::cgroup::errno::{EINVAL, EPERM, Result};
use crate::cgroup::state::{Cgroupfs, Id};
use crate::cgroup::text::{self, is_space, strip};

const ANY: u32 = u32::MAX;
const ACCESS_LETTERS: [u8; 3] = *b"rwm";
const PARENT_DENIES: &str = "the parent does not allow that";

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Policy {
    denies: bool,
    exceptions: Vec<Entry>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Entry {
    kind: u8,
    /// The major and the minor.
    numbers: [u32; 2],
    /// A bit for each letter.
    access: u8,
}

pub const V1: &[File] = &[
    everywhere("devices.allow").takes(|fs, w| change(fs, w, false)),
    everywhere("devices.deny").takes(|fs, w| change(fs, w, true)),
    everywhere("devices.list").shows(|fs, id| match &fs[id].settings.devices {
        Policy { denies: false, .. } => "a *:* rwm\n".into(),
        Policy { exceptions, .. } => exceptions.iter().map(Entry::line).collect(),
    }),
];

pub fn start(fs: &mut Cgroupfs, id: Id) {
    fs[id].settings.devices = inherited(fs, id);
}

fn inherited(fs: &Cgroupfs, id: Id) -> Policy {
    fs[id]
        .parent
        .map(|parent| fs[parent].settings.devices.clone())
        .unwrap_or_default()
}

impl Entry {
    fn parse(text: &[u8]) -> Option<Self> {
        fn number(text: &[u8]) -> Option<(u32, &[u8])> {
            if let Some(rest) = text.strip_prefix(b"*") {
                return Some((ANY, rest));
            }
            let field = &text[..text.len().min(11)];
            let digits = text::digits(field, 10)?;
            Some((
                digits.value.try_into().ok()?,
                &text[field.len() - digits.rest.len()..],
            ))
        }
        let after_space = |text| {
            <[u8]>::split_first(text)
                .filter(|(first, _)| is_space(**first))
                .map(|(_, rest)| rest)
        };
        let (kind, rest) = text
            .split_first()
            .filter(|(kind, _)| b"bc".contains(kind))?;
        let (major, rest) = number(after_space(rest)?)?;
        let (minor, rest) = number(rest.strip_prefix(b":")?)?;
        let mut letters = after_space(rest)?
            .iter()
            .take(3)
            .take_while(|letter| **letter != b'\n');
        let access = letters.try_fold(0, |all, letter| {
            Some(all | 1 << ACCESS_LETTERS.iter().position(|known| known == letter)?)
        })?;
        Some(Self {
            kind: *kind,
            numbers: [major, minor],
            access,
        })
    }

    fn line(&self) -> String {
        let [major, minor] = self.numbers.map(|number| {
            if number == ANY {
                "*".into()
            } else {
                number.to_string()
            }
        });
        let letters = (0..3)
            .filter(|bit| self.access >> bit & 1 == 1)
            .map(|bit| char::from(ACCESS_LETTERS[bit]));
        format!(
            "{} {major}:{minor} {}\n",
            char::from(self.kind),
            letters.collect::<String>()
        )
    }

    fn names_same_devices(&self, other: &Self) -> bool {
        (self.kind, self.numbers) == (other.kind, other.numbers)
    }

    fn covers(&self, other: &Self) -> bool {
        let numbers = self
            .numbers
            .iter()
            .zip(other.numbers)
            .all(|(own, its)| [ANY, its].contains(own));
        self.kind == other.kind && numbers && other.access & !self.access == 0
    }

    fn overlaps(&self, other: &Self) -> bool {
        let numbers = self
            .numbers
            .iter()
            .zip(other.numbers)
            .all(|(own, its)| its == ANY || [ANY, its].contains(own));
        self.kind == other.kind && numbers && other.access & self.access != 0
    }
}

impl Policy {
    fn allows(&self, entry: &Entry) -> bool {
        if self.denies {
            self.exceptions.iter().any(|one| one.covers(entry))
        } else {
            !self.touches(entry)
        }
    }

    fn touches(&self, entry: &Entry) -> bool {
        self.exceptions.iter().any(|one| one.overlaps(entry))
    }

    /// Only an exception for exactly the same devices is changed.
    fn apply(&mut self, entry: Entry, denies: bool) {
        let same = self
            .exceptions
            .iter()
            .position(|one| one.names_same_devices(&entry));
        match (same, denies != self.denies) {
            (Some(same), true) => self.exceptions[same].access |= entry.access,
            (None, true) => self.exceptions.push(entry),
            (Some(same), false) if self.exceptions[same].access & !entry.access == 0 => {
                _ = self.exceptions.remove(same)
            }
            (Some(same), false) => self.exceptions[same].access &= !entry.access,
            (None, false) => {}
        }
    }
}

fn change(fs: &mut Cgroupfs, write: &Write, denies: bool) -> Result<()> {
    let (id, text) = (write.id, strip(write.text));
    EPERM.when(
        !fs.user().is_root(),
        "only root may change the access to devices",
    )?;
    let above = inherited(fs, id);
    if text.starts_with(b"a") {
        EINVAL.when(
            fs.children_with(id, Controller::Devices).next().is_some(),
            "the default cannot change in a cgroup with children",
        )?;
        EPERM.when(!denies && above.denies, PARENT_DENIES)?;
        fs[id].settings.devices = if denies {
            Policy {
                denies,
                exceptions: Vec::new(),
            }
        } else {
            above
        };
        return Ok(());
    }
    let entry = Entry::parse(text)
        .ok_or(EINVAL.because("a rule is `a`, or like `c 1:3 rwm` or `b 8:* r`"))?;
    if !denies {
        let is_allowed = if fs[id].settings.devices.denies {
            above.allows(&entry)
        } else {
            !above.touches(&entry)
        };
        EPERM.when(!is_allowed, PARENT_DENIES)?;
        fs[id].settings.devices.apply(entry, false);
        return Ok(());
    }
    for below in fs.live_subtree(id) {
        let above = inherited(fs, below);
        let policy = &mut fs[below].settings.devices;
        policy.apply(entry, true);
        if policy.denies && below != id {
            policy
                .exceptions
                .retain(|exception| above.allows(exception));
        }
    }
    Ok(())
}
