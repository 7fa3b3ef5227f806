//! Reads the frames of a stopped thread from CPython's memory, on a 64-bit host.
//!
//! The offsets are those of each release's `pystate.h`, `frameobject.h` or `pycore_frame.h`, `code.h` and
//! `unicodeobject.h`. The tables of lines are described in CPython's `lnotab_notes.txt` and `locations.md`.

use crate::process::Memory;

const DEPTH_MAX: usize = 64;
const TEXT_LEN_MAX: u64 = 4096;
const LINE_TABLE_LEN_MAX: u64 = 1 << 20;
/// Of `bytes` and of `str`.
const LEN_OFFSET: u64 = 16;
const BYTES_OFFSET: u64 = 32;
const TEXT_STATE_OFFSET: u64 = 32;
/// A frame with this `owner`, or a later one, runs no code.
const OWNED_BY_INTERPRETER: u8 = 3;
/// Since 3.14, a frame's pointer to its code has a tag.
const TAG_MASK: u64 = 3;

/// One call of a Python function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct PythonFrame {
    pub file: String,
    pub function: String,
    pub line: u32,
}

/// A thread's `PyThreadState`, in CPython 3.`minor`.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct PythonThread {
    pub state: u64,
    pub minor: u64,
}

#[derive(Clone, Copy)]
struct Layout {
    /// The pointers that lead from the thread's state to its innermost frame.
    to_frame: &'static [u64],
    // In a frame.
    previous: u64,
    code: u64,
    instruction: u64,
    owner: Option<u64>,
    // In a code object.
    file: u64,
    name: u64,
    first_line: u64,
    line_table: u64,
    /// `None` where a frame has the index of its instruction, and not its address.
    instructions: Option<u64>,
    /// Where the characters of a string are if it is ASCII, and otherwise.
    characters: [u64; 2],
}

const PYTHON_3_10: Layout = Layout {
    to_frame: &[24],
    previous: 24,
    code: 32,
    instruction: 96,
    owner: None,
    file: 104,
    name: 112,
    first_line: 40,
    line_table: 120,
    instructions: None,
    characters: [48, 72],
};
const PYTHON_3_11: Layout = Layout {
    to_frame: &[56, 8],
    previous: 48,
    instruction: 56,
    file: 112,
    name: 120,
    first_line: 72,
    line_table: 136,
    instructions: Some(184),
    ..PYTHON_3_10
};
const PYTHON_3_12: Layout = Layout {
    to_frame: &[56, 0],
    previous: 8,
    code: 0,
    owner: Some(70),
    first_line: 68,
    instructions: Some(192),
    characters: [40, 56],
    ..PYTHON_3_11
};
const PYTHON_3_13: Layout = Layout {
    to_frame: &[72],
    instructions: Some(200),
    ..PYTHON_3_12
};
const PYTHON_3_14: Layout = Layout {
    owner: Some(74),
    instructions: Some(208),
    ..PYTHON_3_13
};

impl PythonThread {
    /// The innermost first. A release that is not known has none.
    pub fn frames(self, memory: &impl Memory) -> Vec<PythonFrame> {
        let layout = match self.minor {
            10 => PYTHON_3_10,
            11 => PYTHON_3_11,
            12 => PYTHON_3_12,
            13 => PYTHON_3_13,
            14 => PYTHON_3_14,
            _ => return Vec::new(),
        };
        let reader = Reader { memory, layout };
        let mut frames = Vec::new();
        let mut next = layout
            .to_frame
            .iter()
            .try_fold(self.state, |object, offset| reader.word(object, *offset));
        for _ in 0..DEPTH_MAX {
            let Some(frame) = next.filter(|frame| *frame != 0) else {
                break;
            };
            frames.extend(reader.frame(frame));
            next = reader.word(frame, layout.previous);
        }
        frames
    }
}

struct Reader<'a, M> {
    memory: &'a M,
    layout: Layout,
}

impl<M: Memory> Reader<'_, M> {
    fn word(&self, object: u64, offset: u64) -> Option<u64> {
        self.memory.get(object.wrapping_add(offset)).ok()
    }

    fn frame(&self, frame: u64) -> Option<PythonFrame> {
        let layout = self.layout;
        if let Some(owner) = layout.owner
            && self.word(frame, owner)? as u8 >= OWNED_BY_INTERPRETER
        {
            return None;
        }
        let code = self.word(frame, layout.code)? & !TAG_MASK;
        let table = self.word(code, layout.line_table)?;
        let table_len = self.word(table, LEN_OFFSET)?.min(LINE_TABLE_LEN_MAX);
        let table: Vec<u8> = self
            .memory
            .read(table + BYTES_OFFSET, table_len as usize)
            .ok()?;
        let instruction = self.word(frame, layout.instruction)?;
        let lines_down = match layout.instructions {
            Some(start) => line_by_locations(&table, instruction.saturating_sub(code + start) / 2),
            None => line_by_pairs(&table, 2 * u64::from(instruction as u32)),
        };
        Some(PythonFrame {
            file: self.text(self.word(code, layout.file)?)?,
            function: self.text(self.word(code, layout.name)?)?,
            line: (self.word(code, layout.first_line)? as u32).wrapping_add(lines_down as u32),
        })
    }

    fn text(&self, object: u64) -> Option<String> {
        let len = self.word(object, LEN_OFFSET)?.min(TEXT_LEN_MAX) as usize;
        let state = self.word(object, TEXT_STATE_OFFSET)?;
        let width = (state >> 2 & 7).clamp(1, 4) as usize;
        let is_ascii = state >> 6 & 1 == 1;
        let start = object + self.layout.characters[usize::from(!is_ascii)];
        let bytes: Vec<u8> = self.memory.read(start, len * width).ok()?;
        let character = |unit: &[u8]| {
            let number = unit
                .iter()
                .rev()
                .fold(0, |number, byte| number << 8 | u32::from(*byte));
            char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
        };
        Some(bytes.chunks(width).map(character).collect())
    }
}

/// 3.10 has pairs of a number of bytes and a change of line.
fn line_by_pairs(table: &[u8], offset: u64) -> i64 {
    const NO_LINE: i8 = -128;
    let mut end = 0;
    let mut line = 0;
    for [len, change] in table.as_chunks().0 {
        if *change as i8 != NO_LINE {
            line += i64::from(*change as i8);
        }
        end += u64::from(*len);
        if end > offset {
            break;
        }
    }
    line
}

/// Later releases have entries of any length, in which only the first byte has its top bit.
fn line_by_locations(table: &[u8], index: u64) -> i64 {
    let mut end = 0;
    let mut line = 0i64;
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let change = match entry[0] >> 3 & 15 {
            form @ 10..=12 => i64::from(form - 10),
            13 | 14 => signed_number(&entry[1..]),
            _ => 0,
        };
        line = line.wrapping_add(change);
        end += u64::from(entry[0] & 7) + 1;
        if end > index {
            break;
        }
    }
    line
}

/// Six bits a byte, lowest first, with the sign in the lowest.
fn signed_number(bytes: &[u8]) -> i64 {
    let mut number = 0;
    for (index, byte) in bytes.iter().take(6).enumerate() {
        number |= i64::from(byte & 63) << (6 * index);
        if byte & 64 == 0 {
            break;
        }
    }
    if number & 1 == 1 {
        -(number >> 1)
    } else {
        number >> 1
    }
}
