//! What must hold before any function does its work: CUDA has started, the thread has a context, and `main` goes on.

use super::super::codes::{cuda, cufile};
use super::super::rules::{AFTER_MAIN, INVALID_ARGUMENT, USE_AFTER_FORK};
use super::Life;
use super::functions::{Api, Gives, Needs};
use super::session::{Outcome, Session};
use crate::Fault;

impl Session<'_> {
    pub fn enter(&mut self) -> Outcome {
        let function = self.request.function;
        if self.request.is_after_main && function.gives != Gives::Text {
            let text = "after main has returned or exit has begun, when CUDA may be gone";
            self.report(&AFTER_MAIN, "exit", text);
        }
        if function.needs != Needs::Nothing {
            self.prepare()?;
        }
        match function.failure {
            Some(code) => self.may_fail(Fault::CallFails, code),
            None => Ok(()),
        }
    }

    fn prepare(&mut self) -> Outcome {
        let function = self.request.function;
        if function.api != Api::CuFile && self.thread().is_in_host_function {
            let text = "in a host function, which must make no CUDA call";
            return self.misuse(
                &INVALID_ARGUMENT,
                "host function",
                text,
                cuda::NOT_PERMITTED,
            );
        }
        if function.api == Api::Driver && matches!(self.gpu.life, Life::Untouched | Life::Failed) {
            return self.refuse(cuda::NOT_INITIALIZED, "cuInit has not succeeded");
        }
        self.start()?;
        match (function.api, function.needs) {
            (Api::CuFile, _) => self.open_driver(),
            (Api::Driver, Needs::Context) if self.context().is_none() => {
                self.refuse(cuda::INVALID_CONTEXT, "the thread has no context")
            }
            (Api::Runtime, Needs::Context) => {
                self.see_to_runtime_context();
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub fn start(&mut self) -> Outcome {
        if self.gpu.life == Life::Untouched {
            let effect = "there is no GPU, for CUDA or for cuFile";
            let fails = self.strikes(Fault::NoDriver, self.blame.function, effect);
            self.gpu.life = if fails { Life::Failed } else { Life::Started };
            self.gpu.has_been_refused |= fails;
        }
        match self.gpu.life {
            Life::Failed => self.refuse(self.either(cuda::NO_DEVICE, cufile::NOT_INITIALIZED), ""),
            Life::Inherited => {
                let code = self.either(cuda::NOT_INITIALIZED, cufile::NOT_INITIALIZED);
                let text = "in a child whose parent had initialised the GPU";
                self.misuse(&USE_AFTER_FORK, "child", text, code)
            }
            _ => Ok(()),
        }
    }
}
