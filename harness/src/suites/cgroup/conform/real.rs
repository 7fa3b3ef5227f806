//! A real kernel that carries out scripts, one after another.

use std::path::Path;
use std::time::{Duration, Instant};

use understudy_model::cgroup::script::{self, Exchange, Leftovers, Op, Trace};
use understudy_model::cgroup::{Errno, INIT, Kernel, Layout, MOUNT_POINT, World, mounts};
use understudy_sim::guest::{Guest, Machine, SHARED_LEN};

use super::kernels::Image;
use super::wire::{self, Batch, Kind, Reply};
use crate::error::{Context, Error, Result};

/// The loop devices that every guest has.
pub const DISKS: [(u32, u32); 2] = [(7, 0), (7, 1)];
/// Without accounts of the kernel's own memory, a cgroup in which nothing is allocated uses none.
/// The rest saves time.
const PARAMETERS: &str = "cgroup.memory=nokmem mitigations=off noreplace-smp cryptomgr.notests nowatchdog tsc=reliable no_timer_check";
const PATIENCE: Duration = Duration::from_secs(120);

pub struct RealKernel<'a> {
    image: &'a Image,
    pub(super) world: &'a World,
    memory: u64,
    /// Only while it is as after its boot.
    guest: Option<Guest>,
    pub boots: u64,
}

/// A script, and the operations that undo it, with the kernel's answers.
#[derive(Clone)]
pub struct Trial {
    pub trace: Trace,
    /// The first step that the model answers differently.
    pub difference: Option<usize>,
    /// How long the kernel took, without its boot.
    pub in_guest: Duration,
}

impl<'a> RealKernel<'a> {
    pub fn new(image: &'a Image, world: &'a World, memory: u64) -> Self {
        Self {
            image,
            world,
            memory,
            guest: None,
            boots: 0,
        }
    }

    pub fn shut_down(&mut self) {
        self.guest = None;
    }

    /// Runs those of the operations that can be compared, and boots first if it must.
    pub fn run(&mut self, ops: Vec<Op>) -> Result<Trial> {
        if !ops.starts_with(&script::warm_up(self.world)) {
            self.shut_down();
        }
        let (mut steps, mut model) = script::predict(self.world, ops);
        let (own_len, (undoing, leftovers)) = (steps.len(), model.clean_up());
        steps.extend(undoing);

        let mut guest = self.guest.take().map_or_else(|| self.boot(), Ok)?;
        let mut batch = Batch::new(true, INIT);
        steps.iter().for_each(|(op, _)| batch.add(op));
        let started = Instant::now();
        let mut replies = exchange(&mut guest, batch)?.into_iter();
        let in_guest = started.elapsed();
        let mut trace = Trace {
            world: self.world.clone(),
            release: self.image.release.clone(),
            steps: Vec::new(),
        };
        let mut differences = Vec::new();
        for (op, model) in steps {
            let outcome = wire::outcome(&op, &mut replies)
                .ok_or_else(|| Error::not_ready("the guest's answer is cut short"))?;
            let kernel = model.mask.apply(outcome);
            differences.extend((kernel != model.outcome).then_some(trace.steps.len()));
            trace.steps.push(Exchange { op, kernel });
        }
        // The undoing ends with a look at all that a root has, so agreement there means that it worked.
        if leftovers != Leftovers::InKernel && differences.last().is_none_or(|last| *last < own_len)
        {
            if leftovers == Leftovers::OnDisks || !differences.is_empty() {
                prepare(&mut guest, |batch| plug_disks(batch, true))?;
            }
            self.guest = Some(guest);
        }
        Ok(Trial {
            trace,
            difference: differences.first().copied(),
            in_guest,
        })
    }

    pub fn release(&self) -> &str {
        &self.image.release
    }

    /// Runs a program that leaves the hierarchy as it has found it, and returns what it has made of its standard input.
    pub fn play(&mut self, program: &Path, input: &[u8]) -> Result<Vec<u8>> {
        let program = std::fs::read(program).in_file(program)?;
        let mut guest = self.guest.take().map_or_else(|| self.boot(), Ok)?;
        let mut batch = Batch::new(true, INIT);
        // A small pid could be taken for another number.
        batch.direct(Kind::Write, [0; 2], "/proc/sys/kernel/ns_last_pid", "1000");
        batch.push(Kind::Play, INIT, [0; 2], [&program, input]);
        let Some(Ok(output)) = exchange(&mut guest, batch)?.pop() else {
            return Err(Error::not_ready("the guest cannot run a program"));
        };
        self.guest = Some(guest);
        Ok(output)
    }

    fn boot(&mut self) -> Result<Guest> {
        let Image {
            qemu,
            kernel,
            agent,
            disks,
            ..
        } = self.image;
        let files = [("init", &agent[..]), ("loop.ko", disks)];
        // The agent starts the other CPUs. 7.3 reserves time only on those that it has started itself.
        let parameters = if self.world.kernel_version() < Kernel::V7_3 {
            format!("{PARAMETERS} maxcpus=1")
        } else {
            PARAMETERS.to_owned()
        };
        let machine = Machine {
            qemu,
            kernel,
            parameters: &parameters,
            files: &files,
            cpus: self.world.cpu_count(),
            memory: self.memory,
            patience: PATIENCE,
        };
        let mut guest = Guest::boot(&machine).map_err(Error::not_ready_because)?;
        self.boots += 1;
        prepare(&mut guest, |batch| {
            batch.direct(Kind::Write, [0; 2], "/proc/sys/kernel/pid_max", "4194304");
            batch.direct(Kind::LoadModule, [0; 2], "/loop.ko", "max_loop=2");
            plug_disks(batch, false);
            mount_all(batch, self.world);
            batch.direct(Kind::Enter, [0; 2], MOUNT_POINT, "");
        })?;
        Ok(guest)
    }
}

fn exchange(guest: &mut Guest, batch: Batch) -> Result<Vec<Reply>> {
    let turn = || {
        guest.take_turn(&batch.finish())?;
        let len = guest
            .read(0, 4)?
            .first_chunk()
            .map_or(0, |len| u32::from_le_bytes(*len));
        guest.read(SHARED_LEN / 2, len as usize)
    };
    turn()
        .map(|bytes| wire::replies(&bytes).collect())
        .map_err(Error::not_ready_because)
}

fn prepare(guest: &mut Guest, fill: impl FnOnce(&mut Batch)) -> Result<()> {
    let mut batch = Batch::new(true, INIT);
    fill(&mut batch);
    let failure = exchange(guest, batch)?
        .into_iter()
        .enumerate()
        .find_map(|(step, reply)| Some((step, reply.err()?)));
    failure.map_or(Ok(()), |(step, errno): (_, Errno)| {
        Err(Error::not_ready(format!(
            "step {step} of preparing the guest failed with {errno}"
        )))
    })
}

/// A disk that has had a cost model keeps it until it is removed.
fn plug_disks(batch: &mut Batch, replaces: bool) {
    const ADD: u32 = 0x4c80;
    const REMOVE: u32 = 0x4c81;
    for (_, minor) in DISKS {
        for request in [REMOVE, ADD].into_iter().filter(|_| replaces) {
            batch.direct(Kind::ControlLoop, [request, minor], "/dev/loop-control", "");
        }
        batch.direct(
            Kind::Write,
            [0; 2],
            &format!("/sys/block/loop{minor}/queue/rotational"),
            "0",
        );
    }
}

fn mount_all(batch: &mut Batch, world: &World) {
    const NO_SUID_DEV_EXEC: u32 = 0xe;
    const REMOUNT_READ_ONLY: u32 = 0x21;
    let mount = |batch: &mut Batch, point: &str, kind: &str, flags: u32, options: &str| {
        batch.direct(
            Kind::Mount,
            [NO_SUID_DEV_EXEC | flags, kind.len() as u32 + 1],
            point,
            &format!("{kind}\0{options}"),
        );
    };
    if world.layout_kind() == Layout::V2 {
        return mount(batch, MOUNT_POINT, "cgroup2", 0, "");
    }
    mount(batch, MOUNT_POINT, "tmpfs", 0, "mode=755");
    for hierarchy in mounts(world) {
        let point = format!("{MOUNT_POINT}/{}", hierarchy.folder);
        batch.direct(Kind::Mkdir, [0o755, 0], &point, "");
        let options = format!(
            "{}{}",
            if hierarchy.selector().starts_with("name=") {
                "none,"
            } else {
                ""
            },
            hierarchy.selector()
        );
        mount(
            batch,
            &point,
            if hierarchy.is_v2() {
                "cgroup2"
            } else {
                "cgroup"
            },
            0,
            &options,
        );
        for link in hierarchy.links() {
            batch.direct(
                Kind::Symlink,
                [0; 2],
                &format!("{MOUNT_POINT}/{link}"),
                hierarchy.folder,
            );
        }
    }
    mount(batch, MOUNT_POINT, "tmpfs", REMOUNT_READ_ONLY, "mode=755");
}
