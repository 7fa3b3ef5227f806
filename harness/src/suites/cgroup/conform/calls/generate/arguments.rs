//! Short ways to write the arguments of generated calls.

use crate::cgroup::conform::calls::outputs::Form;
use crate::cgroup::conform::calls::program::{Argument, Call};

/// One of the C library's constants, or several of them together.
macro_rules! named {
    ($($name:ident)|+) => {
        Argument::Named([$(stringify!($name)),+].join("|"), $(libc::$name as i64)|+)
    };
}
pub(super) use named;

pub fn call<const N: usize>(name: &str, arguments: [Argument; N]) -> Call {
    Call {
        name: name.into(),
        arguments: arguments.into(),
        yields: Vec::new(),
    }
}

impl Call {
    pub(super) fn yielding(mut self, descriptor: u8) -> Self {
        self.yields.push(descriptor);
        self
    }
}

impl Argument {
    /// The flags of both.
    pub(super) fn with(self, more: Self) -> Self {
        if self == Self::Number(0) {
            return more;
        }
        Self::Named(format!("{self}|{more}"), self.value() | more.value())
    }
}

pub fn number(value: impl Into<i64>) -> Argument {
    Argument::Number(value.into())
}

pub fn null() -> Argument {
    Argument::Named("NULL".into(), 0)
}

pub fn octal(value: u16) -> Argument {
    Argument::Named(format!("0{value:o}"), value.into())
}

pub fn text(text: impl Into<String>) -> Argument {
    Argument::Text(text.into())
}

pub fn structure(fields: &[(Argument, u8)], form: Option<Form>) -> Argument {
    Argument::Structure(fields.into(), form)
}
