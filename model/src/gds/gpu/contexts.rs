//! Contexts, and the device that each thread is on.

use std::collections::{BTreeMap, BTreeSet};

use super::super::codes::cuda;
use super::objects::Kind;
use super::session::{Outcome, Session};

/// What `cuCtxGetApiVersion` gives for every context since CUDA 3.2.
const API_VERSION: u32 = 3020;

#[derive(Clone, Default)]
struct Context {
    device: u32,
    flags: u64,
    /// The devices whose memory it has been given access to.
    peers: BTreeSet<u32>,
    /// Of a primary one.
    retains: u64,
    is_used_by_runtime: bool,
}

#[derive(Clone, Default)]
pub struct Contexts {
    created: BTreeMap<u64, Context>,
    primary: BTreeMap<u64, Context>,
}

pub fn primary_of(device: u32) -> u64 {
    Kind::Context.built_in(device)
}

impl Contexts {
    fn primary(&mut self, device: u32) -> &mut Context {
        self.primary
            .entry(primary_of(device))
            .or_insert_with(|| Context {
                device,
                ..Context::default()
            })
    }

    fn get(&self, handle: u64) -> Option<&Context> {
        self.created.get(&handle).or(self.primary.get(&handle))
    }

    fn get_mut(&mut self, handle: u64) -> Option<&mut Context> {
        self.created
            .get_mut(&handle)
            .or(self.primary.get_mut(&handle))
    }

    fn is_live(&self, handle: u64) -> bool {
        let is_active = |primary: &Context| primary.retains > 0 || primary.is_used_by_runtime;
        self.created.contains_key(&handle) || self.primary.get(&handle).is_some_and(is_active)
    }

    pub fn is_primary(&self, handle: u64) -> bool {
        !self.created.contains_key(&handle)
    }

    pub fn device_of(&self, handle: u64) -> u32 {
        self.get(handle).map_or(0, |context| context.device)
    }
}

impl Session<'_> {
    /// The thread's, if it has one that is live.
    pub fn context(&mut self) -> Option<u64> {
        let top = self.thread().contexts.last().copied();
        top.filter(|context| self.gpu.contexts.is_live(*context))
    }

    pub fn current_device(&mut self) -> u32 {
        match self.thread().contexts.last().copied() {
            Some(context) => self.gpu.contexts.device_of(context),
            None => 0,
        }
    }

    /// The one that the runtime would use.
    pub fn context_or_primary(&mut self) -> u64 {
        let device = self.current_device();
        self.context().unwrap_or(primary_of(device))
    }

    /// The runtime keeps to a context that the program has made current, and otherwise takes the primary one.
    pub fn see_to_runtime_context(&mut self) {
        let context = self.context_or_primary();
        if self.gpu.contexts.is_primary(context) {
            let device = self.current_device();
            self.use_primary(device);
        }
    }

    fn use_primary(&mut self, device: u32) {
        self.gpu.contexts.primary(device).is_used_by_runtime = true;
        self.replace_context(Some(primary_of(device)));
    }

    pub fn set_device(&mut self) -> Outcome {
        let device = self.device(0)?;
        self.use_primary(device);
        Ok(())
    }

    pub fn initialise_device(&mut self) -> Outcome {
        let device = self.device(0)?;
        self.gpu.contexts.primary(device).is_used_by_runtime = true;
        Ok(())
    }

    pub fn store_current_device(&mut self) -> Outcome {
        let device = self.current_device();
        self.store_int(self.arguments[0], device)
    }

    fn replace_context(&mut self, context: Option<u64>) {
        self.thread().contexts.pop();
        self.thread().contexts.extend(context);
    }

    fn known_context(&mut self, context: u64) -> Outcome<u64> {
        if self.gpu.contexts.get(context).is_some() {
            return Ok(context);
        }
        self.dead(Kind::Context, context, cuda::INVALID_CONTEXT)
    }

    /// The context in an argument, where null means the thread's own.
    pub fn named_context(&mut self, index: usize) -> Outcome<u64> {
        match (self.arguments[index], self.context()) {
            (0, Some(current)) => Ok(current),
            (0, None) => self.refuse(cuda::INVALID_CONTEXT, "the thread has no context"),
            (context, _) => self.known_context(context),
        }
    }

    /// The device is the last argument, after the flags.
    pub fn create_context(&mut self, device_index: usize) -> Outcome {
        let context = Context {
            device: self.device(device_index)?,
            flags: self.arguments[device_index - 1],
            ..Context::default()
        };
        let handle = self.hand_out(Kind::Context, self.arguments[0])?;
        self.gpu.contexts.created.insert(handle, context);
        self.thread().contexts.push(handle);
        Ok(())
    }

    pub fn destroy_context(&mut self) -> Outcome {
        let [context] = self.take();
        if !self.gpu.contexts.created.contains_key(&context) {
            return self.dead_on_release(Kind::Context, context, cuda::INVALID_CONTEXT);
        }
        self.empty_context(context)?;
        self.gpu.contexts.created.remove(&context);
        self.end(context);
        self.thread().contexts.pop_if(|top| *top == context);
        Ok(())
    }

    /// The end of a context is the end of its memory, its streams and its events.
    fn empty_context(&mut self, context: u64) -> Outcome {
        self.wait(&self.gpu.queue.end_of(context))?;
        self.free_all(context)?;
        self.destroy_streams_and_events(context);
        self.gpu.queue.forget_losses_of(context);
        if let Some(context) = self.gpu.contexts.get_mut(context) {
            context.peers.clear();
        }
        Ok(())
    }

    pub fn store_current_context(&mut self) -> Outcome {
        let context = self.thread().contexts.last().copied().unwrap_or(0);
        self.store_word(self.arguments[0], context)
    }

    pub fn set_context(&mut self) -> Outcome {
        let context = match self.arguments[0] {
            0 => None,
            context => Some(self.known_context(context)?),
        };
        self.replace_context(context);
        Ok(())
    }

    pub fn push_context(&mut self) -> Outcome {
        let context = self.known_context(self.arguments[0])?;
        self.thread().contexts.push(context);
        Ok(())
    }

    pub fn pop_context(&mut self) -> Outcome {
        match self.thread().contexts.pop() {
            None => self.refuse(cuda::INVALID_CONTEXT, "the thread has no context"),
            Some(context) => self.store_if_wanted(self.arguments[0], &context.to_le_bytes()),
        }
    }

    pub fn device_of_named_context(&mut self) -> Outcome {
        let context = self.named_context(1)?;
        self.store_int(self.arguments[0], self.gpu.contexts.device_of(context))
    }

    pub fn context_api_version(&mut self) -> Outcome {
        self.named_context(0)?;
        self.store_int(self.arguments[1], API_VERSION)
    }

    pub fn context_id(&mut self) -> Outcome {
        let context = self.named_context(0)?;
        self.store_word(self.arguments[1], context)
    }

    pub fn context_flags(&mut self) -> Outcome {
        let context = self.context_or_primary();
        let flags = self
            .gpu
            .contexts
            .get(context)
            .map_or(0, |context| context.flags);
        self.store_int(self.arguments[0], flags as u32)
    }

    pub fn set_context_flags(&mut self) -> Outcome {
        let context = self.context_or_primary();
        if let Some(context) = self.gpu.contexts.get_mut(context) {
            context.flags = self.arguments[0];
        }
        Ok(())
    }

    pub fn retain_primary(&mut self) -> Outcome {
        let device = self.device(1)?;
        self.store_word(self.arguments[0], primary_of(device))?;
        self.gpu.contexts.primary(device).retains += 1;
        Ok(())
    }

    pub fn release_primary(&mut self) -> Outcome {
        let device = self.device(0)?;
        let primary = self.gpu.contexts.primary(device);
        match primary.retains {
            0 => return self.refuse(cuda::INVALID_CONTEXT, "it has not been retained"),
            1 if !primary.is_used_by_runtime => self.empty_context(primary_of(device))?,
            _ => {}
        }
        self.gpu.contexts.primary(device).retains -= 1;
        Ok(())
    }

    pub fn reset_primary(&mut self, device: u32) -> Outcome {
        self.empty_context(primary_of(device))
    }

    pub fn set_primary_flags(&mut self) -> Outcome {
        let device = self.device(0)?;
        self.gpu.contexts.primary(device).flags = self.arguments[1];
        Ok(())
    }

    pub fn primary_state(&mut self) -> Outcome {
        let [_, flags_out, is_active_out] = self.take();
        let device = self.device(0)?;
        let flags = self.gpu.contexts.primary(device).flags;
        self.store_int(flags_out, flags as u32)?;
        let is_active = self.gpu.contexts.is_live(primary_of(device));
        self.store_int(is_active_out, is_active.into())
    }

    /// The runtime names a peer by its device, and the driver by its context.
    pub fn set_peer_access(&mut self, enables: bool) -> Outcome {
        let peer = if self.is_runtime() {
            self.device(0)?
        } else {
            let context = self.known_context(self.arguments[0])?;
            self.gpu.contexts.device_of(context)
        };
        if peer == self.current_device() {
            return self.refuse(cuda::PEER_UNSUPPORTED, "a device is not its own peer");
        }
        let context = self.context_or_primary();
        let Some(Context { peers, .. }) = self.gpu.contexts.get_mut(context) else {
            return self.refuse(cuda::INVALID_CONTEXT, "");
        };
        if enables && !peers.insert(peer) {
            return self.refuse(cuda::PEER_ENABLED, "");
        }
        if !enables && !peers.remove(&peer) {
            return self.refuse(cuda::PEER_NOT_ENABLED, "");
        }
        Ok(())
    }
}
