//! One call in progress: its arguments, its refusals and its words.

use std::fmt::Display;

use super::super::codes::{self, CUFILE_BASE, cuda, cufile};
use super::super::rules::{INVALID_ARGUMENT, OUT_OF_RANGE, USE_AFTER_DEREGISTER, USE_AFTER_FREE};
use super::functions::{Api, Gives};
use super::host::{Host, Origin};
use super::memory::{Found, Owner};
use super::misuse::{Misuse, Place};
use super::objects::Kind;
use super::{ARGUMENTS_MAX, ErrorForm, Event, Gpu, Request, Returned, Thread};
use crate::cpu::Span;
use crate::{Fault, Rule};

const TEXT_LEN_MAX: u64 = 4096;

/// Why a call does not succeed.
#[derive(Clone, Copy)]
pub enum Stop {
    /// It waits for a host function, or for a value.
    Again,
    /// It fails with a code of its API, or with a POSIX error.
    Fails(i32),
}

pub type Outcome<T = ()> = Result<T, Stop>;

/// The call that mistakes are charged to. For queued work it is the one that queued it.
#[derive(Clone, Copy)]
pub struct Blame {
    pub function: &'static str,
    /// `None` until it is needed.
    pub origin: Option<Origin>,
    pub is_queued: bool,
}

pub struct Session<'a> {
    pub gpu: &'a mut Gpu,
    pub host: &'a mut dyn Host,
    pub request: &'a Request,
    pub arguments: [u64; ARGUMENTS_MAX],
    pub returned: Returned,
    pub form: ErrorForm,
    /// What the timeline says beside the result.
    pub remark: String,
    pub blame: Blame,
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
        for (argument, kind) in arguments
            .iter_mut()
            .zip(request.function.parameters.chars())
        {
            if kind == 'i' {
                *argument = (*argument as u32).into();
            }
        }
        Self {
            form: gpu.hardware.errors,
            gpu,
            host,
            request,
            arguments,
            returned: Returned::default(),
            remark: String::new(),
            blame: Blame {
                function: request.function.name,
                origin: None,
                is_queued: false,
            },
            misuses: Vec::new(),
        }
    }

    pub fn run(mut self) -> Option<Returned> {
        let function = self.request.function;
        let title = self.title();
        let outcome = self.enter().and_then(|()| (function.run)(&mut self));
        self.returned.is_early |= matches!(outcome, Err(Stop::Fails(cuda::NOT_READY)));
        self.returned.is_fruitless |= outcome.is_err() || self.returned.is_early;
        let result = match (outcome, function.gives) {
            (Err(Stop::Again), _) => None,
            (Ok(()), Gives::Count) => Some(self.returned.value.to_string()),
            (Ok(()), _) => Some("ok".into()),
            (Err(Stop::Fails(code)), _) => Some(self.fail(code)),
        };
        if let Some(result) = &result {
            self.count_call(outcome.is_ok());
            let mut result = result.clone();
            if !self.remark.is_empty() {
                result += &format!(": {}", self.remark);
            }
            if function.gives != Gives::Text && !function.name.starts_with("understudy") {
                self.gpu.events.push(Event::Call(title, result));
            }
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
        let function = self.request.function;
        let words = Vec::from_iter(
            function
                .parameters
                .chars()
                .zip(self.arguments)
                .filter_map(word),
        );
        format!("{}({})", function.name, words.join(", "))
    }

    /// The first arguments.
    pub fn take<const N: usize>(&self) -> [u64; N] {
        std::array::from_fn(|index| self.arguments[index])
    }

    pub fn thread(&mut self) -> &mut Thread {
        self.gpu.threads.entry(self.request.thread).or_default()
    }

    /// Where the call that is blamed was made.
    pub fn origin(&mut self) -> Origin {
        *self.blame.origin.get_or_insert_with(|| self.host.origin())
    }

    pub fn is_runtime(&self) -> bool {
        self.request.function.api == Api::Runtime
    }

    /// The code for this call's API.
    pub fn either(&self, of_cuda: i32, of_cufile: i32) -> i32 {
        if self.blame.function.starts_with("cuFile") {
            of_cufile
        } else {
            of_cuda
        }
    }

    /// `cause` must not hold a name or a number.
    pub fn report(&mut self, rule: &'static Rule, cause: &str, text: impl Display) {
        self.report_with(rule, cause, text, Vec::new());
    }

    pub fn report_with(
        &mut self,
        rule: &'static Rule,
        cause: &str,
        text: impl Display,
        related: Vec<Place>,
    ) {
        let function = self.blame.function;
        let mut places = vec![Place::new("the call", self.origin())];
        places.extend(related);
        let cause = format!("{function}: {cause}");
        let text = format!("calls {function} {text}");
        self.misuses.push(Misuse::new(rule, cause, text, places));
    }

    pub fn misuse<T>(
        &mut self,
        rule: &'static Rule,
        cause: &str,
        text: impl Display,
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
        let text = format!("{} fails: {what}", self.blame.function);
        self.gpu.events.push(Event::Unsupported(text));
        Err(Stop::Fails(code))
    }

    pub fn strikes(&mut self, fault: Fault, at: &str, effect: impl Display) -> bool {
        self.strikes_on(fault, at, None, effect)
    }

    pub fn strikes_on(
        &mut self,
        fault: Fault,
        at: &str,
        file: Option<&str>,
        effect: impl Display,
    ) -> bool {
        if !self.host.strikes(fault, at, file) {
            return false;
        }
        let mut origins = vec![self.origin()];
        if self.blame.is_queued {
            origins.push(self.host.origin());
        }
        self.gpu
            .events
            .push(Event::Fault(format!("{fault}: {effect}"), origins));
        true
    }

    /// An opportunity for this call to fail outright.
    pub fn may_fail(&mut self, fault: Fault, code: i32) -> Outcome {
        if self.strikes(fault, self.blame.function, "the next call fails") {
            self.gpu.has_been_refused = true;
            return Err(Stop::Fails(code));
        }
        Ok(())
    }

    pub fn load<const N: usize>(&mut self, address: u64) -> Outcome<[u8; N]> {
        let mut bytes = [0; N];
        let is_read = self.host.read(address, &mut bytes);
        self.require(is_read, "a null or unreadable pointer")?;
        Ok(bytes)
    }

    pub fn load_word(&mut self, address: u64) -> Outcome<u64> {
        self.load(address).map(u64::from_le_bytes)
    }

    pub fn load_words<const N: usize>(&mut self, address: u64) -> Outcome<[u64; N]> {
        let mut bytes = [[0; 8]; N];
        let is_read = self.host.read(address, bytes.as_flattened_mut());
        self.require(is_read, "a null or unreadable pointer")?;
        Ok(bytes.map(u64::from_le_bytes))
    }

    /// An element of an array of words.
    pub fn load_element(&mut self, array: u64, index: u64) -> Outcome<u64> {
        self.load_word(array.wrapping_add(index.wrapping_mul(8)))
    }

    pub fn load_int(&mut self, address: u64) -> Outcome<u32> {
        self.load(address).map(u32::from_le_bytes)
    }

    pub fn load_text(&mut self, address: u64) -> Outcome<Vec<u8>> {
        let mut text = Vec::new();
        for offset in 0..TEXT_LEN_MAX {
            match self.load(address.wrapping_add(offset))? {
                [0] => return Ok(text),
                [byte] => text.push(byte),
            }
        }
        self.invalid("a text that is too long")
    }

    pub fn store(&mut self, address: u64, bytes: &[u8]) -> Outcome {
        let is_written = self.host.write(address, bytes);
        self.require(is_written, "a null or unwritable pointer for its result")
    }

    pub fn store_word(&mut self, address: u64, word: u64) -> Outcome {
        self.store(address, &word.to_le_bytes())
    }

    pub fn store_words(&mut self, address: u64, words: &[u64]) -> Outcome {
        let bytes = Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
        self.store(address, &bytes)
    }

    pub fn store_int(&mut self, address: u64, int: u32) -> Outcome {
        self.store(address, &int.to_le_bytes())
    }

    /// For a result that the caller may decline with a null pointer.
    pub fn store_if_wanted(&mut self, address: u64, bytes: &[u8]) -> Outcome {
        if address == 0 {
            return Ok(());
        }
        self.store(address, bytes)
    }

    pub fn issue(&mut self, kind: Kind) -> u64 {
        let origin = self.origin();
        self.gpu.objects.issue(kind, origin)
    }

    /// Makes a handle, and gives it to the program.
    pub fn hand_out(&mut self, kind: Kind, address: u64) -> Outcome<u64> {
        let handle = self.issue(kind);
        self.store_word(address, handle)?;
        self.remark = Kind::name(handle);
        Ok(handle)
    }

    /// Notes where a handle has ended.
    pub fn end(&mut self, handle: u64) {
        let origin = self.origin();
        self.gpu.objects.end(handle, origin);
    }

    /// For a handle that stands for nothing.
    pub fn dead<T>(&mut self, kind: Kind, handle: u64, code: i32) -> Outcome<T> {
        let noun = kind.noun();
        if !self.gpu.objects.has_issued(kind, handle) {
            let what = if handle == 0 {
                format!("a null {noun}")
            } else {
                format!("something that is no {noun}")
            };
            return self.misuse(&INVALID_ARGUMENT, &what, format_args!("with {what}"), code);
        }
        let mut rule = &USE_AFTER_FREE;
        let mut verbs = ["created", "destroyed"];
        if kind == Kind::File {
            rule = &USE_AFTER_DEREGISTER;
            verbs = ["registered", "deregistered"];
        }
        let name = Kind::name(handle);
        let history = self.gpu.objects.history(handle);
        let places = history.map_or(Vec::new(), |history| {
            Place::of_history(&name, history, verbs)
        });
        let text = format!("with {noun} {name}, which has been {}", verbs[1]);
        self.report_with(rule, noun, text, places);
        Err(Stop::Fails(code))
    }

    /// The same for a call that releases it. A program may release what a fault has refused it.
    pub fn dead_on_release(&mut self, kind: Kind, handle: u64, code: i32) -> Outcome {
        if self.gpu.has_been_refused && handle == 0 {
            Err(Stop::Fails(code))
        } else {
            self.dead(kind, handle, code)
        }
    }

    /// Where the buffer at an address was allocated, and where it was freed.
    pub fn buffer_places(&self, address: u64) -> Vec<Place> {
        match self.gpu.memory.history(address) {
            Some((name, history)) => Place::of_buffer(name, history),
            None => Vec::new(),
        }
    }

    /// `len` bytes at `offset` from a pointer, which must stay inside the pointer's buffer.
    pub fn span(&mut self, pointer: u64, offset: u64, len: u64) -> Outcome<Span> {
        let buffer = match self.gpu.memory.find(pointer) {
            Found::Null => return self.invalid("a null buffer"),
            Found::Freed => return self.freed(pointer),
            // Work that was queued before the release may still use it.
            Found::Buffer(buffer) if buffer.history.released.is_some() && !self.blame.is_queued => {
                return self.freed(pointer);
            }
            Found::Buffer(buffer) => Some((buffer.span, buffer.owner)),
            Found::Host => None,
        };
        let end = pointer
            .checked_add(offset)
            .and_then(|start| start.checked_add(len));
        let Some(end) = end.filter(|end| i64::try_from(*end).is_ok()) else {
            let code = self.either(cuda::INVALID_VALUE, cufile::INVALID_VALUE);
            let text = format!("with a size that overflows: {len}");
            return self.misuse(&OUT_OF_RANGE, "overflow", text, code);
        };
        let span = Span::new(end - len, len);
        match buffer {
            Some((whole, _)) if end > whole.end() => {
                let text = format!(
                    "on {len} bytes at offset {} of {}, which has {}",
                    span.address - whole.address,
                    self.gpu.memory.name(whole.address),
                    whole.len
                );
                let allocation = self.buffer_places(pointer);
                self.report_with(&OUT_OF_RANGE, "past the allocation", text, allocation);
                Err(Stop::Fails(
                    self.either(cuda::INVALID_VALUE, cufile::PAST_ALLOCATION),
                ))
            }
            Some((_, Owner::Reservation)) => self.require_mapped(span).map(|()| span),
            None if span.overlaps(self.gpu.memory.space) => self.unreachable(),
            _ => Ok(span),
        }
    }

    pub fn freed<T>(&mut self, pointer: u64) -> Outcome<T> {
        let text = format!("on {}, which has been freed", self.gpu.memory.name(pointer));
        self.report_with(&USE_AFTER_FREE, "memory", text, self.buffer_places(pointer));
        Err(Stop::Fails(
            self.either(cuda::INVALID_VALUE, cufile::POINTER_INVALID),
        ))
    }

    pub fn unreachable<T>(&mut self) -> Outcome<T> {
        let code = self.either(cuda::INVALID_VALUE, cufile::POINTER_INVALID);
        let text = "on host memory that it cannot read or write";
        self.misuse(&INVALID_ARGUMENT, "wild buffer", text, code)
    }
}
