//! Functions to patch, made of the instructions that are hard to move elsewhere.

use super::Case;
use super::isa::{Labels, Piece};

/// Where the parts of a generated function are, after its prologue: a second way out, a function that it calls,
/// and sixteen bytes of data, of which the last eight point at that way out.
const EXIT: u64 = 64;
const HELPER: u64 = 80;
const DATA: u64 = 96;

/// The most pieces in a function.
pub const PIECES_MAX: usize = 3;

/// How much of a function, and of what follows it, a patcher can look at.
pub const SITE_CODE_LEN: u64 = 64;

/// Some of a function's first instructions.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    /// They refer to other parts of the function.
    Piece(&'a Piece),
    /// They are the same wherever they are.
    Fixed(&'a [u8]),
}

/// A function that starts with the case's prologue and these parts, and leaves a trace of its path in a register.
/// A part for which there is no room is left out.
pub fn generate(case: &Case, parts: &[Part]) -> Vec<u8> {
    let set = case.abi.convention().instructions;
    let order = case.abi.cpu().byte_order();
    let mut code = case.context.site_prologue.clone();
    let start = code.len() as u64;
    for part in parts {
        let from_here = |offset: u64| (start + offset) as i64 - code.len() as i64;
        let bytes = match part {
            Part::Fixed(bytes) => bytes.to_vec(),
            Part::Piece(piece) => (piece.code)(Labels {
                order,
                here: case.site + code.len() as u64,
                exit: from_here(EXIT),
                helper: from_here(HELPER),
                data: from_here(DATA),
            }),
        };
        if (bytes.len() + set.ret().len()) as i64 <= from_here(EXIT) {
            code.extend(bytes);
        }
    }
    for (end, amount) in [(EXIT, 1), (HELPER, 50), (DATA, 100)] {
        let end = (start + end) as usize;
        for step in 0.. {
            if code.len() + set.count(amount).len() + set.ret().len() > end {
                break;
            }
            code.extend(set.count(amount + step));
        }
        code.extend(set.ret());
        code.resize(end, 0);
    }
    let exit = case.site + start + EXIT;
    code.extend(order.words(&[5, 0x1234_5678, exit as u32, (exit >> 32) as u32]));
    code
}

impl Case {
    /// What memory holds from the function's first byte on, for a patcher that looks at it.
    ///
    /// It is `context.site_code` if the case has any. Otherwise it is the prologue, no-ops and a return, which
    /// another function follows with no padding.
    pub fn site_code(&self) -> Vec<u8> {
        let (context, set) = (&self.context, self.abi.convention().instructions);
        if !context.site_code.is_empty() {
            return context.site_code.clone();
        }
        let mut code = context.site_prologue.clone();
        let whole = code.len() + SITE_CODE_LEN as usize;
        let len = context
            .site_len
            .map_or(whole, |len| whole.min(len as usize));
        let nop = set.nop();
        let ret = set.ret();
        let count = set.count(1);
        code.reserve(whole);
        while code.len() + ret.len() < len {
            code.extend_from_slice(&nop);
        }
        code.extend(ret);
        while code.len() < whole {
            code.extend_from_slice(&count);
        }
        code
    }
}
