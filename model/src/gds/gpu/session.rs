//! One call in progress: its arguments, its refusals and its words.

use std::collections::BTreeSet;

use super::super::codes::{self, CUFILE_BASE, cuda, cufile};
use super::super::rules::{INVALID_ARGUMENT, OUT_OF_RANGE, USE_AFTER_DEREGISTER, USE_AFTER_FREE};
use super::functions::{Api, Gives};
use super::host::Host;
use super::memory::Found;
use super::objects::Kind;
use super::{ErrorForm, Event, Gpu, Misuse, Request, Returned, Thread};
use crate::Fault;
use crate::Rule;
use crate::cpu::Span;

/// Why a call does not succeed.
#[derive(Clone, Copy)]
pub enum Stop {
    /// It waits for a host function.
    Again,
    /// It fails with a code of its API, or with a POSIX error.
    Fails(i32),
}

pub type Outcome<T = ()> = Result<T, Stop>;

pub struct Session<'a> {
    pub gpu: &'a mut Gpu,
    pub host: &'a mut dyn Host,
    pub request: &'a Request,
    pub arguments: [u64; super::ARGUMENTS_MAX],
    pub returned: Returned,
    pub form: ErrorForm,
    /// What the timeline says beside the result.
    pub remark: String,
    /// The function that mistakes are charged to. For queued work it is the one that queued it.
    pub blamed: &'static str,
    misuses: Vec<Misuse>,
}

/// A transfer's error as its return value and `errno`.
pub fn encode_error(code: i32, form: ErrorForm) -> (i64, Option<i32>) {
    if code > CUFILE_BASE && form == ErrorForm::Negated {
        (-i64::from(code), None)
    } else {
        (-1, Some(code))
    }
}

pub fn file_error_name(code: i32) -> String {
    codes::file_error(code).map_or_else(|| code.to_string(), |(name, _)| format!("{code} {name}"))
}

impl<'a> Session<'a> {
    pub fn new(gpu: &'a mut Gpu, host: &'a mut dyn Host, request: &'a Request) -> Self {
        let mut arguments = request.arguments;
        for (argument, _) in arguments
            .iter_mut()
            .zip(request.function.parameters.chars())
            .filter(|(_, is)| *is == 'i')
        {
            *argument = (*argument as u32).into();
        }
        let (returned, remark, misuses) = Default::default();
        let (form, blamed) = (gpu.hardware.errors, request.function.name);
        Self {
            gpu,
            host,
            request,
            arguments,
            returned,
            form,
            remark,
            blamed,
            misuses,
        }
    }

    pub fn run(mut self) -> Option<Returned> {
        let (function, title) = (self.request.function, self.title());
        let outcome = self.enter().and_then(|()| (function.run)(&mut self));
        self.returned.is_early |= matches!(outcome, Err(Stop::Fails(cuda::NOT_READY)));
        self.returned.is_fruitless |= outcome.is_err() || self.returned.is_early;
        let result = match (outcome, function.gives) {
            (Err(Stop::Again), _) => None,
            (Ok(()), Gives::Count) => Some(self.returned.value.to_string()),
            (Ok(()), _) => Some("ok".into()),
            (Err(Stop::Fails(code)), _) => Some(self.fail(code)),
        };
        if let Some(result) = result.as_ref().filter(|_| function.gives != Gives::Text) {
            let result = if self.remark.is_empty() {
                result.clone()
            } else {
                format!("{result}: {}", self.remark)
            };
            self.gpu.events.push(Event::Call(title, result));
        }
        self.gpu
            .events
            .extend(self.misuses.into_iter().map(Event::Misuse));
        result.map(|_| self.returned)
    }

    fn fail(&mut self, code: i32) -> String {
        self.returned.value = code.into();
        let named = codes::CUDA.iter().find(|(known, ..)| *known == code);
        match (self.request.function.api, self.request.function.gives) {
            (_, Gives::Count) => {
                (self.returned.value, self.returned.errno) = encode_error(code, self.form);
                let how = if self.returned.errno.is_some() {
                    "-1 and errno "
                } else {
                    "-"
                };
                format!("{how}{}", file_error_name(code))
            }
            (Api::CuFile, _) => file_error_name(code),
            (Api::Driver, _) => named.map_or("", |(_, _, name, _)| name).into(),
            (Api::Runtime, _) => {
                if code != cuda::NOT_READY {
                    self.thread().last_error = code;
                }
                named.map_or("", |(_, name, ..)| name).into()
            }
        }
    }

    fn title(&self) -> String {
        let word = |(kind, value): (char, u64)| match kind {
            'p' => Some(self.gpu.memory.name(value)),
            'h' => Some(Kind::name(value)),
            'n' => Some(value.to_string()),
            'o' => Some((value as i64).to_string()),
            'i' => Some((value as i32).to_string()),
            _ => None,
        };
        let words = Vec::from_iter(
            self.request
                .function
                .parameters
                .chars()
                .zip(self.arguments)
                .filter_map(word),
        );
        format!("{}({})", self.request.function.name, words.join(", "))
    }

    /// The first arguments.
    pub fn take<const N: usize>(&self) -> [u64; N] {
        std::array::from_fn(|index| self.arguments[index])
    }

    pub fn thread(&mut self) -> &mut Thread {
        self.gpu.threads.entry(self.request.thread).or_default()
    }

    /// The code for this call's API.
    pub fn either(&self, of_cuda: i32, of_cufile: i32) -> i32 {
        if self.blamed.starts_with("cuFile") {
            of_cufile
        } else {
            of_cuda
        }
    }

    /// `cause` must not hold a name or a number.
    pub fn report(&mut self, rule: &'static Rule, cause: &str, text: impl std::fmt::Display) {
        let function = self.blamed;
        self.misuses.push(Misuse {
            rule,
            cause: format!("{function}: {cause}"),
            text: format!("calls {function} {text}"),
            size: None,
            buffer_sizes: BTreeSet::new(),
        });
    }

    pub fn misuse<T>(
        &mut self,
        rule: &'static Rule,
        cause: &str,
        text: impl std::fmt::Display,
        code: i32,
    ) -> Outcome<T> {
        self.report(rule, cause, text);
        Err(Stop::Fails(code))
    }

    /// `what` completes "calls the function with".
    pub fn invalid<T>(&mut self, what: &str) -> Outcome<T> {
        let code = self.either(cuda::INVALID_VALUE, cufile::INVALID_VALUE);
        self.misuse(&INVALID_ARGUMENT, what, format_args!("with {what}"), code)
    }

    pub fn require(&mut self, holds: bool, otherwise: &str) -> Outcome {
        if holds {
            Ok(())
        } else {
            self.invalid(otherwise)
        }
    }

    /// A failure that is no mistake of the program's.
    pub fn refuse<T>(&mut self, code: i32, why: impl Into<String>) -> Outcome<T> {
        self.remark = why.into();
        Err(Stop::Fails(code))
    }

    pub fn unsupported<T>(&mut self, code: i32, what: &str) -> Outcome<T> {
        self.gpu
            .events
            .push(Event::Unsupported(format!("{} fails: {what}", self.blamed)));
        Err(Stop::Fails(code))
    }

    pub fn strikes(&mut self, fault: Fault, at: &str, effect: impl std::fmt::Display) -> bool {
        self.strikes_on(fault, at, None, effect)
    }

    pub fn strikes_on(
        &mut self,
        fault: Fault,
        at: &str,
        file: Option<&str>,
        effect: impl std::fmt::Display,
    ) -> bool {
        let strikes = self.host.strikes(fault, at, file);
        if strikes {
            self.gpu
                .events
                .push(Event::Fault(format!("{fault}: {effect}")));
        }
        strikes
    }

    /// An opportunity for this call to fail outright.
    pub fn may_fail(&mut self, fault: Fault, code: i32) -> Outcome {
        if self.strikes(fault, self.blamed, "the next call fails") {
            self.gpu.has_been_refused = true;
            return Err(Stop::Fails(code));
        }
        Ok(())
    }

    pub fn load<const N: usize>(&mut self, address: u64) -> Outcome<[u8; N]> {
        let mut bytes = [0; N];
        let is_read = self.host.read(address, &mut bytes);
        self.require(is_read, "a null or unreadable pointer")
            .map(|()| bytes)
    }

    pub fn load_word(&mut self, address: u64) -> Outcome<u64> {
        self.load(address).map(u64::from_le_bytes)
    }

    pub fn store(&mut self, address: u64, bytes: &[u8]) -> Outcome {
        let is_written = self.host.write(address, bytes);
        self.require(is_written, "a null or unwritable pointer for its result")
    }

    pub fn store_word(&mut self, address: u64, word: u64) -> Outcome {
        self.store(address, &word.to_le_bytes())
    }

    pub fn store_int(&mut self, address: u64, int: u32) -> Outcome {
        self.store(address, &int.to_le_bytes())
    }

    /// Makes a handle, and gives it to the program.
    pub fn hand_out(&mut self, kind: Kind, address: u64) -> Outcome<u64> {
        let handle = self.gpu.objects.issue(kind);
        self.store_word(address, handle)?;
        self.remark = Kind::name(handle);
        Ok(handle)
    }

    /// For a handle that stands for nothing.
    pub fn dead<T>(&mut self, kind: Kind, handle: u64, code: i32) -> Outcome<T> {
        let (noun, name) = (kind.noun(), Kind::name(handle));
        if !self.gpu.objects.has_issued(kind, handle) {
            let what = if handle == 0 {
                format!("a null {noun}")
            } else {
                format!("something that is no {noun}")
            };
            return self.invalid(&what).or(Err(Stop::Fails(code)));
        }
        let (rule, end) = if kind == Kind::File {
            (&USE_AFTER_DEREGISTER, "deregistered")
        } else {
            (&USE_AFTER_FREE, "destroyed")
        };
        self.misuse(
            rule,
            noun,
            format_args!("with {noun} {name}, which has been {end}"),
            code,
        )
    }

    /// The same for a call that releases it. A program may release what a fault has refused it.
    pub fn dead_on_release(&mut self, kind: Kind, handle: u64, code: i32) -> Outcome {
        if self.gpu.has_been_refused && handle == 0 {
            Err(Stop::Fails(code))
        } else {
            self.dead(kind, handle, code)
        }
    }

    /// `len` bytes at `offset` from a pointer, which must stay inside the pointer's buffer.
    pub fn span(&mut self, pointer: u64, offset: u64, len: u64) -> Outcome<Span> {
        let bounds = match self.gpu.memory.find(pointer) {
            Found::Null => return self.invalid("a null buffer"),
            Found::Freed => return self.freed(pointer),
            Found::Buffer(buffer) => Some((buffer.span, buffer.name.clone())),
            Found::Host => None,
        };
        let end = pointer
            .checked_add(offset)
            .and_then(|start| start.checked_add(len));
        let Some(end) = end.filter(|end| i64::try_from(*end).is_ok()) else {
            let code = self.either(cuda::INVALID_VALUE, cufile::INVALID_VALUE);
            return self.misuse(
                &OUT_OF_RANGE,
                "overflow",
                format_args!("with a size that overflows: {len}"),
                code,
            );
        };
        let span = Span::new(end - len, len);
        match bounds {
            Some((whole, name)) if end > whole.end() => {
                let (start, code) = (
                    span.address - whole.address,
                    self.either(cuda::INVALID_VALUE, cufile::PAST_ALLOCATION),
                );
                let text = format!(
                    "on {len} bytes at offset {start} of {name}, which has {}",
                    whole.len
                );
                self.misuse(&OUT_OF_RANGE, "past the allocation", text, code)
            }
            None if span.overlaps(self.gpu.memory.space) => self.unreachable(),
            _ => Ok(span),
        }
    }

    pub fn freed<T>(&mut self, pointer: u64) -> Outcome<T> {
        let (name, code) = (
            self.gpu.memory.name(pointer),
            self.either(cuda::INVALID_VALUE, cufile::POINTER_INVALID),
        );
        self.misuse(
            &USE_AFTER_FREE,
            "memory",
            format_args!("on {name}, which has been freed"),
            code,
        )
    }

    pub fn unreachable<T>(&mut self) -> Outcome<T> {
        let code = self.either(cuda::INVALID_VALUE, cufile::POINTER_INVALID);
        self.misuse(
            &INVALID_ARGUMENT,
            "wild buffer",
            "on host memory that it cannot read or write",
            code,
        )
    }
}
