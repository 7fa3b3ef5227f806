//! Subject `library-handle`: two threads that each load a library, digest with it and unload it.

use std::sync::Arc;

use loom::sync::Mutex;
use loom::sync::atomic::{AtomicUsize, Ordering::AcqRel};
use serde::{Deserialize, Serialize};
use understudy_model::gds::rules::{LEAK, USE_AFTER_FREE};

use super::Gds;
use crate::engine::interleavings::{self, Interleaved, Log, Searched};
use crate::report::variant_name;
use crate::setup::{Builtin, Release};

pub const BUILTIN: Builtin<Gds> = Builtin {
    name: Protocol::SUBJECT,
    releases: &[Release::Linked("", interleavings::subject::<Protocol>)],
    recipe: None,
};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Protocol {
    /// A twin of the samples: each thread opens the library, and whoever finds the one handle closes it.
    SharedHandle,
    /// Under a lock, the first user opens it and the last closes it.
    CountedUsers,
    /// That needs its lock.
    CountedWithoutLock,
}

/// Every access sees the latest value, so what is found needs no weak memory.
#[derive(Default)]
struct Variable(AtomicUsize);

impl Variable {
    fn get(&self) -> usize {
        self.0.fetch_add(0, AcqRel)
    }

    fn set(&self, value: usize) {
        self.0.swap(value, AcqRel);
    }
}

#[derive(Default)]
struct World {
    /// The dynamic loader's own count.
    references: AtomicUsize,
    handle: Variable,
    users: Variable,
    lock: Mutex<()>,
    log: Log,
}

impl World {
    fn open(&self, actor: usize) {
        self.references.fetch_add(1, AcqRel);
        self.log.add(actor, "opens the library");
        self.handle.set(1);
        self.log.add(actor, "stores the handle");
    }

    fn digest(&self, actor: usize) {
        let is_loaded = self.references.fetch_add(0, AcqRel) > 0;
        self.log.add(actor, "digests");
        if !is_loaded {
            self.log.fail(
                &USE_AFTER_FREE,
                "a thread calls into a library that has been unloaded",
            );
        }
    }

    fn close(&self, actor: usize) {
        if self.handle.get() == 0 {
            return self.log.add(actor, "finds no handle, and closes nothing");
        }
        let was_open =
            self.references
                .fetch_update(AcqRel, std::sync::atomic::Ordering::Acquire, |count| {
                    count.checked_sub(1)
                });
        self.log.add(actor, "closes the library");
        if was_open.is_err() {
            self.log.fail(
                &USE_AFTER_FREE,
                "a thread closes a library that has been unloaded",
            );
        }
        self.handle.set(0);
        self.log.add(actor, "clears the handle");
    }

    /// Changes the count of users, and gives it.
    fn count(&self, actor: usize, change: isize) -> usize {
        let users = self.users.get().saturating_add_signed(change);
        self.users.set(users);
        self.log
            .add(actor, format!("sets the count of users to {users}"));
        users
    }

    fn run(&self, actor: usize, protocol: Protocol) {
        let guarded = |work: &dyn Fn()| {
            let _guard = (protocol == Protocol::CountedUsers).then(|| self.lock.lock());
            work();
        };
        let is_counted = protocol != Protocol::SharedHandle;
        guarded(&|| _ = (!is_counted || self.count(actor, 1) == 1).then(|| self.open(actor)));
        self.digest(actor);
        guarded(&|| _ = (!is_counted || self.count(actor, -1) == 0).then(|| self.close(actor)));
    }
}

impl Interleaved for Protocol {
    type Suite = Gds;
    const SUBJECT: &str = "library-handle";

    fn all() -> Vec<Self> {
        vec![Self::SharedHandle, Self::CountedUsers]
    }

    fn search(self) -> Searched {
        Searched::default().and(move || {
            let world = Arc::new(World::default());
            let theirs = world.clone();
            let other = loom::thread::spawn(move || theirs.run(1, self));
            world.run(0, self);
            other.join().expect("no model panics");
            if world.references.fetch_add(0, AcqRel) > 0 {
                world.log.fail(&LEAK, "the library stays loaded for ever");
            }
            world.log.take_failure()
        })
    }

    fn location(self) -> String {
        variant_name(&self)
    }

    fn known_defect(self, rule: &str) -> Option<(&'static str, &'static str)> {
        (self == Self::SharedHandle && rule == LEAK.name)
            .then_some(("handle-race", "one variable stands for two references"))
    }

    fn actors(self) -> [&'static str; 2] {
        ["one thread", "another"]
    }
}
