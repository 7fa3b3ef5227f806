//! `.ARM.exidx` and `.ARM.extab`: a little program for each function that undoes its prologue.
//!
//! It is right only where the prologue is complete and no epilogue has begun, which is at calls.

use super::row::{Cfa, Place, Recovered, Row};
use super::{Arch, Memory, Registers, slot};

const CANNOT_UNWIND: u32 = 1;

/// Why a table cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// An entry leads outside the file.
    #[error("an entry points at {0:#x}, which is not in the file")]
    Outside(u64),
    /// Only routines 0 to 2 are defined.
    #[error("an entry names personality routine {0}, which does not exist")]
    Personality(u32),
    /// An instruction is reserved, or lacks its operand.
    #[error("unwinding instruction {0:#04x} is reserved or cut short")]
    Instruction(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Add(i64),
    /// The stack pointer takes this register's value.
    From(u8),
    /// A bit for each of `r0` to `r15`.
    Pop(u16),
    /// `count` registers from `d{first}`.
    PopFloats {
        first: u8,
        count: u8,
    },
}

/// The instructions of one entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    steps: Vec<Step>,
    language_data: Option<u64>,
}

/// The address that a 31-bit offset at `place` refers to.
pub fn relative(place: u64, word: u32) -> u64 {
    Arch::Arm.add(place, i64::from((word << 1) as i32 >> 1))
}

impl Entry {
    /// Reads the entry whose second word is at `place`. `None` says that the function cannot be unwound.
    pub fn read(file: &impl Memory, mut place: u64) -> Result<Option<Self>, Error> {
        let word_at = |address| {
            file.number(address, 4)
                .map(|word| word as u32)
                .ok_or(Error::Outside(address))
        };
        let mut word = word_at(place)?;
        if word == CANNOT_UNWIND {
            return Ok(None);
        }
        if word >> 31 == 0 {
            place = relative(place, word);
            word = word_at(place)?;
        }
        let has_own_routine = word >> 31 == 0;
        let (skipped, more) = match word >> 24 {
            0x80 => (1, 0),
            0x81 | 0x82 => (2, word >> 16 & 0xff),
            routine @ 0x83.. => return Err(Error::Personality(routine - 0x80)),
            // A routine's address. gcc's and clang's routines keep a count and the instructions after it.
            _ => {
                place += 4;
                word = word_at(place)?;
                (1, word >> 24)
            }
        };
        let mut bytes = word.to_be_bytes()[skipped..].to_vec();
        for index in 1..=u64::from(more) {
            bytes.extend(word_at(place + 4 * index)?.to_be_bytes());
        }
        let mut entry = Self::decode(&bytes)?;
        if has_own_routine && let Some(entry) = &mut entry {
            entry.language_data = Some(place + 4 * u64::from(more + 1));
        }
        Ok(entry)
    }

    /// Where the data of its personality routine is.
    pub fn language_data(&self) -> Option<u64> {
        self.language_data
    }

    /// The same rules as a row of DWARF, unless they go on after loading sp or restore a signal's context.
    pub fn row(&self) -> Option<Row> {
        let arch = Arch::Arm;
        let (mut base, mut offset) = (slot::SP, 0);
        // Each slot with its distance from the base. A later one replaces an earlier.
        let mut popped = std::collections::BTreeMap::new();
        for step in &self.steps {
            match *step {
                _ if popped.contains_key(&slot::SP) => return None,
                Step::Add(amount) => offset += amount,
                Step::From(number) if popped.is_empty() => {
                    (base, offset) = (arch.slot_of(number.into())?, 0);
                }
                Step::Pop(mask) if mask >> 13 & 1 == 0 || mask >> 15 == 0 => {
                    for number in (0..16).filter(|number| mask >> number & 1 == 1) {
                        popped.insert(arch.slot_of(number.min(14))?, offset);
                        offset += 4;
                    }
                }
                Step::PopFloats { first, count } => {
                    for number in u16::from(first)..u16::from(first + count) {
                        popped.extend(arch.slot_of(256 + number).map(|slot| (slot, offset)));
                        offset += 8;
                    }
                }
                Step::From(_) | Step::Pop(_) => return None,
            }
        }
        let saved = popped.into_iter().filter(|(slot, _)| *slot < slot::SCRATCH);
        Some(Row {
            cfa: Cfa::Offset(base, offset),
            places: saved
                .map(|(slot, at)| (slot, Place::Saved(at - offset)))
                .collect(),
            is_signed: false,
        })
    }

    fn decode(bytes: &[u8]) -> Result<Option<Self>, Error> {
        let (mut bytes, mut steps) = (bytes.iter().copied(), Vec::new());
        while let Some(code) = bytes.next() {
            let bad = Error::Instruction(code);
            let mut operand = || bytes.next().ok_or(bad.clone());
            let floats = |base: u8, range: u8| Step::PopFloats {
                first: base + (range >> 4),
                count: (range & 15) + 1,
            };
            let from_r4 = |code: u8| ((2 << (code & 7)) - 1) << 4;
            match code {
                0x00..=0x3f => steps.push(Step::Add(4 * i64::from(code) + 4)),
                0x40..=0x7f => steps.push(Step::Add(-4 * i64::from(code & 0x3f) - 4)),
                0x80..=0x8f => match u16::from_be_bytes([code, operand()?]) << 4 {
                    0 => return Ok(None),
                    mask => steps.push(Step::Pop(mask)),
                },
                0x90..=0x9c | 0x9e => steps.push(Step::From(code & 15)),
                0xa0..=0xa7 => steps.push(Step::Pop(from_r4(code))),
                0xa8..=0xaf => steps.push(Step::Pop(from_r4(code) | 1 << 14)),
                0xb0 => break,
                0xb1 => match operand()? {
                    mask @ 1..16 => steps.push(Step::Pop(mask.into())),
                    _ => return Err(bad),
                },
                0xb2 => {
                    let (mut words, mut shift, mut byte) = (0, 0, 0x80);
                    while byte >= 0x80 && shift < 35 {
                        byte = operand()?;
                        words |= i64::from(byte & 0x7f) << shift;
                        shift += 7;
                    }
                    steps.push(Step::Add(0x204 + 4 * words));
                }
                // `fstmx` stores a word more than the registers.
                0xb3 => steps.extend([floats(0, operand()?), Step::Add(4)]),
                0xb8..=0xbf => steps.extend([floats(8, code & 7), Step::Add(4)]),
                0xc8 => steps.push(floats(16, operand()?)),
                0xc9 => steps.push(floats(0, operand()?)),
                0xd0..=0xd7 => steps.push(floats(8, code & 7)),
                _ => return Err(bad),
            }
        }
        Ok(Some(Self {
            steps,
            language_data: None,
        }))
    }

    /// Unwinds one frame.
    pub fn apply(&self, registers: &Registers, memory: &impl Memory) -> Recovered {
        let mut core: [Option<u64>; 16] =
            std::array::from_fn(|number| registers.numbered(number as u16));
        let (mut recovered, mut returns_through) = (Recovered::unchanged(registers), 14);
        for step in &self.steps {
            let mut sp = core[13];
            let mut pop = |len: u64| {
                let value = sp.and_then(|sp| memory.number(sp, len));
                sp = sp.map(|sp| Arch::Arm.add(sp, len as i64));
                value
            };
            match *step {
                Step::Add(offset) => sp = sp.map(|sp| Arch::Arm.add(sp, offset)),
                Step::From(number) => sp = core[usize::from(number)],
                Step::Pop(mask) => {
                    (0..16)
                        .filter(|number| mask >> number & 1 == 1)
                        .for_each(|number| core[number] = pop(4));
                    returns_through = if mask >> 15 == 1 { 15 } else { returns_through };
                    sp = if mask >> 13 & 1 == 1 { core[13] } else { sp };
                }
                Step::PopFloats { first, count } => {
                    for (number, value) in
                        (first..first + count).map(|number| (usize::from(number), pop(8)))
                    {
                        if (8..16).contains(&number) {
                            recovered.set(slot::FLOATS.start + number - 8, value);
                        }
                    }
                }
            }
            core[13] = sp;
        }
        core[14] = core[returns_through];
        for slot in Arch::Arm
            .slots()
            .filter(|slot| *slot < slot::SCRATCH && !slot::FLOATS.contains(slot))
        {
            recovered.set(slot, core[usize::from(Arch::Arm.dwarf_of(slot))]);
        }
        recovered
    }

    /// The instructions in words.
    pub fn text(&self) -> String {
        let text = |step: &Step| match *step {
            Step::Add(offset) => format!("sp = sp{offset:+}"),
            Step::From(number) => format!("sp = r{number}"),
            Step::Pop(mask) => {
                let names = (0..16)
                    .filter(|number| mask >> number & 1 == 1)
                    .map(|number| format!("r{number}"));
                format!("pop {{{}}}", Vec::from_iter(names).join(", "))
            }
            Step::PopFloats { first, count } => format!("pop {{d{first}-d{}}}", first + count - 1),
        };
        if self.steps.is_empty() {
            "nothing to undo".to_owned()
        } else {
            Vec::from_iter(self.steps.iter().map(text)).join("; ")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instructions_are_decoded() {
        let text = |bytes: &[u8]| Entry::decode(bytes).map(|entry| entry.map(|entry| entry.text()));
        let decoded = text(&[
            0x9b, 0x41, 0xb2, 0x81, 0x01, 0xc9, 0x81, 0xb8, 0xa9, 0xb1, 0x0c, 0x84, 0x80, 0xb0,
            0xff,
        ]);
        let expected = "sp = r11; sp = sp-8; sp = sp+1032; pop {d8-d9}; pop {d8-d8}; sp = sp+4; \
            pop {r4, r5, r14}; pop {r2, r3}; pop {r11, r14}";
        assert_eq!(decoded, Ok(Some(expected.to_owned())));
        assert_eq!(text(&[0x80, 0x00]), Ok(None));
        for bytes in [&[0x9d][..], &[0xb1, 0x10], &[0x84], &[0xb2, 0x80]] {
            assert_eq!(text(bytes), Err(Error::Instruction(bytes[0])));
        }
    }
}
