//! The backtraces of a run, each kept once.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use understudy_model::gds::gpu::host::Origin;

use crate::process::stack::{PythonThread, Stack, Unwinder};
use crate::process::{Call, Pid};

/// Later ones are all empty, so that a program which recurses does not fill the memory.
const STACKS_MAX: usize = 100_000;

/// What it takes to find where a process's threads are.
#[derive(Clone, Default)]
pub struct Threads {
    /// Copies of a process share it, until one maps other code.
    unwinder: Option<Rc<RefCell<Unwinder>>>,
    python: HashMap<Pid, PythonThread>,
}

impl Threads {
    pub fn forget_code(&mut self) {
        self.unwinder = None;
    }

    pub fn note_python(&mut self, thread: Pid, python: PythonThread) {
        self.python.insert(thread, python);
    }

    pub fn unwinder(&mut self, call: &Call) -> &RefCell<Unwinder> {
        self.unwinder
            .get_or_insert_with(|| Rc::new(Unwinder::new(call.proc_fs(), call.tid).into()))
    }

    fn stack(&mut self, call: &Call) -> Stack {
        let native = self
            .unwinder(call)
            .borrow_mut()
            .walk(call, call.frame_registers());
        let python = self.python.get(&call.tid);
        Stack {
            native,
            python: python.map(|thread| thread.frames(call)).unwrap_or_default(),
        }
    }
}

#[derive(Clone)]
pub struct Origins {
    /// The first is empty.
    stacks: Vec<Arc<Stack>>,
    numbers: HashMap<Arc<Stack>, Origin>,
    pub are_wanted: bool,
}

impl Origins {
    pub fn new(are_wanted: bool) -> Self {
        Self {
            stacks: vec![Arc::default()],
            numbers: HashMap::new(),
            are_wanted,
        }
    }

    /// Where a thread is, without the stand-ins' own frames.
    pub fn of(&mut self, call: &Call, threads: &mut Threads, kit: &Path) -> Origin {
        if !self.are_wanted {
            return Origin::default();
        }
        let mut stack = threads.stack(call);
        let kit = kit.as_os_str().as_encoded_bytes();
        stack
            .native
            .retain(|code| !code.file.as_os_str().as_encoded_bytes().starts_with(kit));
        if let Some(known) = self.numbers.get(&stack) {
            return *known;
        }
        if self.stacks.len() >= STACKS_MAX {
            return Origin::default();
        }
        let origin = Origin(self.stacks.len());
        let stack = Arc::new(stack);
        self.stacks.push(stack.clone());
        self.numbers.insert(stack, origin);
        origin
    }

    pub fn stack(&self, origin: Origin) -> Arc<Stack> {
        self.stacks[origin.0].clone()
    }
}
