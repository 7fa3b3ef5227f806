//! Initialisation, the one device, contexts and the words for errors.

use std::collections::BTreeSet;

use super::super::codes::{self, cuda, cufile};
use super::super::rules::{INVALID_ARGUMENT, USE_AFTER_FORK};
use super::functions::{Api, Needs};
use super::objects::Kind;
use super::session::{Outcome, Session};
use super::{Life, TEXTS_LEN};
use crate::Fault;

pub const DEVICE_NAME: &str = "understudy simulated GPU";
pub const PRIMARY: u64 = Kind::Context.built_in();
const TEXT_LEN: u64 = 64;

/// Those that are not zero: threads, warp, processors, mapping, bus, engines, unified addresses,
/// compute capability, managed memory and GPUDirect.
const ATTRIBUTES: &[(u64, u32)] = &[
    (1, 1024),
    (10, 32),
    (16, 1),
    (19, 1),
    (33, 1),
    (40, 2),
    (41, 1),
    (75, 8),
    (83, 1),
    (116, 1),
];

#[derive(Default)]
pub struct Contexts {
    created: BTreeSet<u64>,
    primary_users: u64,
    runtime_uses_primary: bool,
}

impl Contexts {
    fn is_live(&self, context: u64) -> bool {
        self.created.contains(&context)
            || (context == PRIMARY && (self.primary_users > 0 || self.runtime_uses_primary))
    }
}

impl Session<'_> {
    /// Sees to what the function needs.
    pub fn enter(&mut self) -> Outcome {
        let (api, needs) = (self.request.function.api, self.request.function.needs);
        let is_in_host_function = self.thread().is_in_host_function;
        match (api, needs) {
            (_, Needs::Nothing) => return Ok(()),
            (Api::Driver | Api::Runtime, _) if is_in_host_function => {
                let text = "in a host function, which must make no CUDA call";
                return self.misuse(
                    &INVALID_ARGUMENT,
                    "host function",
                    text,
                    cuda::NOT_PERMITTED,
                );
            }
            (Api::Driver, _) if matches!(self.gpu.life, Life::Untouched | Life::Failed) => {
                return self.refuse(cuda::NOT_INITIALIZED, "cuInit has not succeeded");
            }
            _ => self.start()?,
        }
        match (api, needs, self.context()) {
            (Api::CuFile, ..) => self.open_driver(),
            (Api::Driver, Needs::Context, None) => {
                self.refuse(cuda::INVALID_CONTEXT, "the thread has no context")
            }
            (Api::Runtime, Needs::Context, None | Some(PRIMARY)) => {
                self.gpu.contexts.runtime_uses_primary = true;
                self.replace_context(Some(PRIMARY));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub fn start(&mut self) -> Outcome {
        if self.gpu.life == Life::Untouched {
            let fails = self.strikes(
                Fault::NoDriver,
                self.blamed,
                "there is no GPU, for CUDA or for cuFile",
            );
            self.gpu.life = if fails { Life::Failed } else { Life::Started };
            self.gpu.has_been_refused |= fails;
        }
        match self.gpu.life {
            Life::Failed => self.refuse(self.either(cuda::NO_DEVICE, cufile::NOT_INITIALIZED), ""),
            Life::Inherited => {
                let code = self.either(cuda::NOT_INITIALIZED, cufile::NOT_INITIALIZED);
                self.misuse(
                    &USE_AFTER_FORK,
                    "child",
                    "in a child whose parent had initialised the GPU",
                    code,
                )
            }
            _ => Ok(()),
        }
    }

    /// The thread's, if it has one that is live.
    pub fn context(&mut self) -> Option<u64> {
        self.thread()
            .contexts
            .last()
            .copied()
            .filter(|context| self.gpu.contexts.is_live(*context))
    }

    fn replace_context(&mut self, context: Option<u64>) {
        self.thread().contexts.pop();
        self.thread().contexts.extend(context);
    }

    fn live_context(&mut self, context: u64) -> Outcome<u64> {
        if context == PRIMARY || self.gpu.contexts.is_live(context) {
            return Ok(context);
        }
        self.dead(Kind::Context, context, cuda::INVALID_CONTEXT)
    }

    pub fn create_context(&mut self) -> Outcome {
        let context = self.hand_out(Kind::Context, self.arguments[0])?;
        self.gpu.contexts.created.insert(context);
        self.thread().contexts.push(context);
        Ok(())
    }

    pub fn destroy_context(&mut self) -> Outcome {
        let [context] = self.take();
        if !self.gpu.contexts.created.contains(&context) {
            return self.dead_on_release(Kind::Context, context, cuda::INVALID_CONTEXT);
        }
        self.free_all(context)?;
        self.gpu.contexts.created.remove(&context);
        self.thread().contexts.pop_if(|top| *top == context);
        Ok(())
    }

    pub fn current_context(&mut self) -> Outcome {
        let context = self.thread().contexts.last().copied().unwrap_or(0);
        self.store_word(self.arguments[0], context)
    }

    pub fn set_context(&mut self) -> Outcome {
        let context = Some(self.arguments[0]).filter(|context| *context != 0);
        let context = context
            .map(|context| self.live_context(context))
            .transpose()?;
        self.replace_context(context);
        Ok(())
    }

    pub fn push_context(&mut self) -> Outcome {
        self.live_context(self.arguments[0])
            .map(|context| self.thread().contexts.push(context))
    }

    pub fn pop_context(&mut self) -> Outcome {
        match (self.thread().contexts.pop(), self.arguments[0]) {
            (None, _) => self.refuse(cuda::INVALID_CONTEXT, "the thread has no context"),
            (_, 0) => Ok(()),
            (Some(context), address) => self.store_word(address, context),
        }
    }

    pub fn retain_primary(&mut self) -> Outcome {
        self.device(1)?;
        self.store_word(self.arguments[0], PRIMARY)
            .map(|()| self.gpu.contexts.primary_users += 1)
    }

    pub fn release_primary(&mut self) -> Outcome {
        self.device(0)?;
        match self.gpu.contexts.primary_users {
            0 => return self.refuse(cuda::INVALID_CONTEXT, "it has not been retained"),
            1 if !self.gpu.contexts.runtime_uses_primary => self.free_all(PRIMARY)?,
            _ => {}
        }
        self.gpu.contexts.primary_users -= 1;
        Ok(())
    }

    pub fn reset_primary(&mut self) -> Outcome {
        self.free_all(PRIMARY)
    }

    /// Checks the ordinal in an argument.
    pub fn device(&mut self, index: usize) -> Outcome {
        if self.arguments[index] == 0 {
            Ok(())
        } else {
            self.refuse(cuda::INVALID_DEVICE, "there is one device")
        }
    }

    pub fn device_count(&mut self) -> Outcome {
        let started = self.start();
        self.store_int(self.arguments[0], started.is_ok().into())
            .and(started)
    }

    pub fn device_attribute(&mut self) -> Outcome {
        let [out, attribute] = self.take();
        self.device(2)?;
        self.store_int(
            out,
            ATTRIBUTES
                .iter()
                .find(|(known, _)| *known == attribute)
                .map_or(0, |(_, value)| *value),
        )
    }

    pub fn device_text(&mut self, text: &str) -> Outcome {
        let [out, len] = self.take();
        self.device(2)?;
        self.require(len as i32 > 0, "no room for the text")?;
        self.store(
            out,
            &[&text.as_bytes()[..text.len().min(len as usize - 1)], &[0]].concat(),
        )
    }

    /// Fills in the fields that lie at the same place in CUDA 12 and 13.
    pub fn device_properties(&mut self) -> Outcome {
        self.device(1)?;
        let (mut record, memory) = ([0; 1008], self.gpu.hardware.memory.to_le_bytes());
        let (name, warp, threads, major) =
            (DEVICE_NAME.as_bytes(), [32], 1024u32.to_le_bytes(), [8]);
        for (offset, bytes) in [
            (0, name),
            (288, &memory),
            (308, &warp),
            (320, &threads),
            (360, &major),
        ] {
            record[offset..][..bytes.len()].copy_from_slice(bytes);
        }
        self.store(self.arguments[0], &record)
    }

    pub fn cuda_version(&mut self) -> Outcome {
        self.store_int(self.arguments[0], self.request.version)
    }

    /// Results that the caller may decline with a null pointer.
    pub fn optional_ints(&mut self, values: [i32; 2]) -> Outcome {
        let mut wanted = self
            .take::<2>()
            .into_iter()
            .zip(values)
            .filter(|(address, _)| *address != 0);
        wanted.try_for_each(|(address, value)| self.store_int(address, value as u32))
    }

    pub fn last_error(&mut self, clears: bool) -> Outcome {
        self.returned.value = self.thread().last_error.into();
        if clears {
            self.thread().last_error = 0;
        }
        Ok(())
    }

    /// Each text has a place of its own among the caller's, so it stays valid.
    pub fn error_text(&mut self, wants_meaning: bool) -> Outcome {
        const _: () = assert!(2 * (codes::CUDA.len() as u64 + 1) * TEXT_LEN <= TEXTS_LEN);
        let ([code, out], is_driver) = (self.take(), self.request.function.api == Api::Driver);
        let known = codes::CUDA
            .iter()
            .position(|row| row.0 == code as i32 && !(is_driver && row.2.is_empty()));
        let text = match known.map(|index| codes::CUDA[index]) {
            Some((.., meaning)) if wants_meaning => meaning,
            Some((_, of_runtime, of_driver, _)) => [of_runtime, of_driver][usize::from(is_driver)],
            None if is_driver => {
                return self
                    .store_word(out, 0)
                    .and(self.refuse(cuda::INVALID_VALUE, ""));
            }
            None => "no such error code",
        };
        let slot = 2 * known.unwrap_or(codes::CUDA.len()) as u64 + u64::from(wants_meaning);
        let address = self.request.texts + slot * TEXT_LEN;
        self.store(address, &[text.as_bytes(), &[0]].concat())?;
        if is_driver {
            return self.store_word(out, address);
        }
        self.returned.value = address as i64;
        Ok(())
    }
}
