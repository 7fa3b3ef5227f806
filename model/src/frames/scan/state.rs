//! The registers and the frame before one instruction, on some of the paths to it.

use super::value::{Base, CONSTANT, Element, RETURN_ADDRESS, SAVED, STACK, Slots, Value};
use crate::code::instruction::{Condition, LINK, REGISTER_COUNT, Register, SP, Width};
use crate::frames::{Arch, slot};

/// Addresses are kept in a frame only while it has fewer words than this. Saved registers always are.
const WORDS_MAX: usize = 48;

/// No register's bit: a word has been forgotten.
pub const WORDS: u64 = 1 << 63;

/// A word of memory whose value is known.
#[derive(Clone, Copy, PartialEq)]
pub struct Word {
    pub address: Value,
    pub value: Value,
}

#[derive(Clone)]
pub struct State {
    pub arch: Arch,
    registers: [Value; REGISTER_COUNT],
    /// A bit for each register that may no longer be what the function got.
    changed: u64,
    words: Vec<Word>,
    /// The caller's values that have been copied to where they are not followed, and so may come back from there.
    pub hidden: Slots,
    /// What the flags were last set by subtracting.
    pub comparison: Option<(Register, Value)>,
    /// What the path knows of the flags, within a run of conditional instructions.
    pub assumption: Option<Condition>,
    /// A bit for each register that has been written since this was last cleared, and [`WORDS`].
    pub written: u64,
}

impl State {
    /// Just after a call.
    pub fn at_entry(arch: Arch) -> Self {
        let mut state = Self {
            arch,
            registers: std::array::from_fn(|register| Value::entry(register as Register)),
            changed: 0,
            words: Vec::new(),
            hidden: 0,
            comparison: None,
            assumption: None,
            written: 0,
        };
        if arch.call_len() > 0 {
            state.store(state.sp(), Value::entry(LINK), arch.call_len() as u8);
            state.set(LINK, Value::COMPUTED);
        }
        state
    }

    pub fn get(&self, register: Register) -> Value {
        self.registers[usize::from(register)]
    }

    pub fn sp(&self) -> Value {
        self.get(SP)
    }

    pub fn words(&self) -> &[Word] {
        &self.words
    }

    /// The callee-saved registers that may not hold the caller's values.
    pub fn changed_saved(&self) -> Slots {
        self.changed as Slots & SAVED
    }

    pub fn set(&mut self, register: Register, value: Value) {
        let value = value.wrapped(self.arch);
        if usize::from(register) < slot::COUNT {
            self.changed |= 1 << register;
            if value == Value::entry(register) {
                self.changed &= !(1 << register);
            }
            self.written |= 1 << register;
        }
        self.registers[usize::from(register)] = value;
        if self.comparison.is_some_and(|(left, _)| left == register) {
            self.comparison = None;
        }
    }

    pub fn hide(&mut self, value: Value) {
        self.hidden |= value.candidates() & (SAVED | RETURN_ADDRESS);
        if self.may_find_frame(value) {
            self.hidden |= STACK;
        }
    }

    /// Whether a value may be kept to find the frame by, and is not just the address of a local variable.
    fn may_find_frame(&self, value: Value) -> bool {
        /// A copy of sp is taken before a frame is built, or else once its registers are saved.
        const SAVES_LEN_MAX: i64 = 64;
        let Some(offset) = value.distance_from(Value::entry(SP)) else {
            return value.is_on_stack();
        };
        offset >= -SAVES_LEN_MAX
            || self.sp().base() != Some(Base::Entry(SP))
            || [self.sp(), self.get(slot::FP as Register)].contains(&value)
    }

    /// What may be anything that is not followed.
    pub fn untracked(&self) -> Value {
        Value::Unknown(self.hidden)
    }

    fn len_of(&self, value: Value) -> u8 {
        match value.base() {
            Some(Base::Entry(register)) if slot::FLOATS.contains(&register.into()) => 8,
            _ => self.arch.word_size() as u8,
        }
    }

    pub fn load(&self, address: Value, width: Width) -> Value {
        let address = address.wrapped(self.arch);
        let is_whole = u64::from(width.len) >= self.arch.word_size();
        if let Some(word) = self.words.iter().find(|word| word.address == address) {
            return if width.len == self.len_of(word.value) {
                word.value
            } else if is_whole {
                Value::Unknown(word.value.candidates() | self.hidden)
            } else {
                Value::COMPUTED
            };
        }
        if !is_whole {
            return Value::COMPUTED;
        }
        if address.base().is_some_and(Base::is_uncertain) {
            let stored = self.words.iter().map(|word| word.value.candidates());
            return Value::Unknown(stored.fold(self.hidden, |all, one| all | one));
        }
        self.untracked()
    }

    /// A load from the file's own data, which may be a table of jumps or a pointer to a function.
    pub fn load_element(&self, address: Value, width: Width) -> Option<Value> {
        let (table, stride, count) = match address {
            // An index may have been scaled before it was known to be one.
            Value::Indexed {
                start,
                shift,
                count,
            } => (start, width.len.max(1 << shift), count),
            // A variable may hold a register that the function has put there.
            _ if self.hidden & !STACK != 0 => return None,
            _ => (address.as_constant()?, width.len, 1),
        };
        Some(Value::Element(Element {
            table: u32::try_from(table).ok().filter(|table| *table > 0)?,
            addend: 0,
            count,
            stride,
            shift: 0,
            is_subtracted: false,
            width,
        }))
    }

    /// A store through a pointer that is not followed is taken to miss the saved registers.
    pub fn store(&mut self, address: Value, value: Value, len: u8) {
        let address = address.wrapped(self.arch);
        let Some(base) = address.base().filter(|base| *base != Base::Zero) else {
            return self.hide(value);
        };
        self.overwrite(address, len);

        let is_callers = value.candidates() & (SAVED | RETURN_ADDRESS) != 0;
        let is_in_frame = base == Base::Entry(SP) || Some(base) == self.sp().base();
        let is_address =
            self.may_find_frame(value) || value.as_constant().is_some_and(is_like_address);
        let has_room = base.is_on_stack() && self.words.len() < WORDS_MAX;
        let is_kept = len == self.len_of(value)
            && value.base().is_some()
            && (is_callers && self.words.len() < 4 * WORDS_MAX || is_address && has_room);
        if is_kept {
            self.words.push(Word { address, value });
        }
        if !is_kept || !is_in_frame {
            self.hide(value);
        }
    }

    /// Code that replaces the only copy of a caller's value means to return with another, or is on a path that cannot run.
    fn overwrite(&mut self, address: Value, len: u8) {
        while let Some(index) = self
            .words
            .iter()
            .position(|word| self.is_hit(word, address, len))
        {
            let old = self.words.remove(index).value;
            self.written |= WORDS;
            if !old.is_on_stack() && old.candidates() != 0 && !self.holds(old) {
                self.hide(old);
            }
        }
    }

    fn is_hit(&self, word: &Word, address: Value, len: u8) -> bool {
        let overlapping = 1 - i64::from(self.len_of(word.value))..i64::from(len);
        let distance = word.address.distance_from(address);
        distance.is_some_and(|distance| overlapping.contains(&distance))
    }

    /// Whether a store would overwrite a register that is saved on the stack.
    pub fn hits_saved(&self, address: Value, len: u8) -> bool {
        let is_saved = |word: &Word| word.value.candidates() & (SAVED | RETURN_ADDRESS) != 0;
        address.is_on_stack()
            && self
                .words
                .iter()
                .any(|word| is_saved(word) && self.is_hit(word, address, len))
    }

    fn holds(&self, value: Value) -> bool {
        self.registers[..slot::COUNT].contains(&value)
            || self.words.iter().any(|word| word.value == value)
    }

    /// Whether an address is further below sp than this, at every vector length.
    pub fn is_below_sp(&self, address: Value, margin: u64) -> bool {
        address
            .difference(self.sp())
            .is_some_and(|(granules, offset)| {
                let at_shortest = offset.saturating_add(2 * i64::from(granules));
                granules <= 0 && at_shortest < -(margin as i64)
            })
    }

    /// Forgets the memory that a callee is free to use.
    pub fn lend_stack(&mut self) {
        let mut words = std::mem::take(&mut self.words);
        let count = words.len();
        words.retain(|word| word.address.is_on_stack() && !self.is_below_sp(word.address, 0));
        if words.len() < count {
            self.written |= WORDS;
        }
        self.words = words;
    }

    /// Whether a condition holds, if that is certain. Other branches are followed both ways.
    pub fn decides(&self, condition: Condition) -> Option<bool> {
        if self.assumption == Some(condition) || self.assumption == Some(condition.inverse()) {
            return Some(self.assumption == Some(condition));
        }
        // Any other address may have come from a word that a callee has changed since.
        let (_, right) = self.comparison.filter(|(left, _)| *left == SP)?;
        let distance = self.sp().distance_from(right)?;
        match condition {
            Condition::EQUAL => Some(distance == 0),
            Condition::NOT_EQUAL => Some(distance != 0),
            _ => None,
        }
    }

    /// What a condition that holds says about a register: the end of a loop that probes the stack, or an index's bound.
    pub fn learns(&self, condition: Condition) -> Option<(Register, Value)> {
        let (left, right) = self.comparison?;
        let known = self.get(left);
        if condition == Condition::EQUAL {
            let is_news = left == SP && right.is_on_stack() && known.base() != right.base();
            return is_news.then_some((left, right));
        }
        let count = match condition {
            Condition::NOT_ABOVE => right.as_constant()?.checked_add(1)?,
            Condition::BELOW => right.as_constant()?,
            _ => return None,
        };
        let index = Value::Indexed {
            start: 0,
            shift: 0,
            count: u16::try_from(count).ok()?,
        };
        let is_needed = known.base().is_some() && known.candidates() != 0;
        (!is_needed && left != SP).then_some((left, index))
    }

    /// Makes it the state of the paths on which a condition holds.
    pub fn assume(&mut self, condition: Condition) {
        if let Some((register, value)) = self.learns(condition) {
            self.set(register, value);
        }
        self.assumption = Some(condition);
    }

    /// Makes it hold on the paths of `other` too, and says whether that can change a verdict.
    pub fn absorb(&mut self, other: &Self, name: u16) -> bool {
        let hidden_before = self.hidden;
        let mut has_grown = false;
        let mut differing = self.changed | other.changed;
        while differing != 0 {
            let register = differing.trailing_zeros() as Register;
            differing &= differing - 1;
            let (own, theirs) = (self.get(register), other.get(register));
            if own == theirs {
                continue;
            }
            let joined = match register {
                SP => Value::at(Base::Merged(name), 0),
                _ => own.join(theirs),
            };
            has_grown |= joined != own && is_telling(own, joined);
            self.registers[usize::from(register)] = joined;
            self.changed |= 1 << register;
        }
        has_grown |= self.absorb_words(other);
        self.hidden |= other.hidden;
        if self.comparison != other.comparison {
            has_grown |= self.comparison.take().is_some();
        }
        has_grown || self.hidden != hidden_before
    }

    fn absorb_words(&mut self, other: &Self) -> bool {
        if other.words.starts_with(&self.words) {
            return false;
        }
        let mut has_grown = false;
        let mut words = std::mem::take(&mut self.words);
        words.retain_mut(|word| {
            let mut theirs = other.words.iter();
            let same = theirs.find(|theirs| theirs.address == word.address);
            let theirs = same.map_or(other.untracked(), |theirs| theirs.value);
            if theirs == word.value {
                return true;
            }
            // The other path may have the same word under another name.
            if word.address.base() != Some(Base::Entry(SP)) {
                self.hide(word.value);
            }
            let joined = word.value.join(theirs);
            has_grown |= word.value.candidates() & !CONSTANT != 0 && is_telling(word.value, joined);
            word.value = joined;
            joined.candidates() & !CONSTANT != 0
        });
        self.words = words;
        has_grown
    }
}

/// Whether a verdict can depend on what has been lost in a join. None does on an index or on an argument.
fn is_telling(before: Value, after: Value) -> bool {
    match before {
        Value::Exact { base, .. } => base == Base::Zero || before.candidates() != 0,
        _ => (before.candidates() ^ after.candidates()) & !CONSTANT != 0,
    }
}

/// Smaller numbers are not worth a word.
fn is_like_address(number: i64) -> bool {
    (0x1000..=u32::MAX.into()).contains(&number)
}
