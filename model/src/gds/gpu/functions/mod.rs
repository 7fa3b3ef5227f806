//! Every function that the stand-ins model.
//!
//! Each is under its name without `_v2`, `_ptsz` and the like, unless a version takes other arguments.

mod cufile;
mod driver;
mod runtime;

use std::collections::HashMap;
use std::sync::LazyLock;

use super::super::codes::cuda;
use super::session::{Outcome, Session};

/// The library that a function belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// `libcufile`.
    CuFile,
    /// `libcudart`.
    Runtime,
    /// `libcuda`.
    Driver,
}

impl Api {
    /// That of a function with this name.
    pub const fn of(name: &str) -> Self {
        match name.as_bytes() {
            [b'c', b'u', b'F', b'i', b'l', b'e', ..] => Self::CuFile,
            [b'c', b'u', b'A'..=b'Z', ..] => Self::Driver,
            _ => Self::Runtime,
        }
    }
}

/// What must have happened before a function does its work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    Nothing,
    /// CUDA has been initialised. The runtime and cuFile see to that themselves.
    Start,
    /// The thread has a context too, or cuFile's driver is open.
    Context,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gives {
    Status,
    Count,
    /// The name or the meaning of an error, which no timeline shows.
    Text,
}

/// One function of the interface.
pub struct Function {
    /// As C calls it.
    pub name: &'static str,
    /// Its library.
    pub api: Api,
    /// A letter for each: `p` a buffer, `h` a handle, `n` a size, `o` an offset, `i` an `int`, `_` another pointer.
    pub parameters: &'static str,
    /// The first release of CUDA for which `cuGetProcAddress` gives this version of it.
    pub since: u32,
    pub(super) needs: Needs,
    pub(super) gives: Gives,
    /// The code with which `call-fails` strikes before it does anything. Other functions have sites of their own.
    pub(super) failure: Option<i32>,
    pub(super) run: Run,
}

type Run = fn(&mut Session) -> Outcome;

impl Function {
    /// The whole interface.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        [cufile::ALL, runtime::ALL, driver::ALL]
            .into_iter()
            .flatten()
    }

    /// Looks one up.
    pub fn named(name: &str) -> Option<&'static Self> {
        static BY_NAME: LazyLock<HashMap<&str, &Function>> = LazyLock::new(|| {
            Function::all()
                .map(|function| (function.name, function))
                .collect()
        });
        BY_NAME.get(name).copied()
    }

    /// Whether it only asks what there is, or starts CUDA, as a program does that then falls back to the CPU.
    pub fn is_probe(&self) -> bool {
        self.gives == Gives::Text || (self.api != Api::CuFile && self.needs != Needs::Context)
    }

    /// Whether it asks if work has finished, and does not wait.
    pub(super) fn is_query(&self) -> bool {
        self.name.ends_with("Query")
    }

    const fn needing(self, needs: Needs) -> Self {
        Self { needs, ..self }
    }

    const fn giving(self, gives: Gives) -> Self {
        Self { gives, ..self }
    }

    const fn failing_with(self, code: i32) -> Self {
        Self {
            failure: Some(code),
            ..self
        }
    }

    const fn since(self, since: u32) -> Self {
        Self { since, ..self }
    }
}

const fn function(name: &'static str, parameters: &'static str, run: Run) -> Function {
    Function {
        name,
        api: Api::of(name),
        parameters,
        since: 0,
        needs: Needs::Context,
        gives: Gives::Status,
        failure: None,
        run,
    }
}

const fn started(name: &'static str, parameters: &'static str, run: Run) -> Function {
    function(name, parameters, run).needing(Needs::Start)
}

const fn anytime(name: &'static str, parameters: &'static str, run: Run) -> Function {
    function(name, parameters, run).needing(Needs::Nothing)
}

const fn kernel(name: &'static str) -> Function {
    anytime(name, "", |call| {
        let why = "the stand-in has no GPU behind it, and cannot load or launch a kernel";
        call.unsupported(cuda::NOT_SUPPORTED, why)
    })
}
