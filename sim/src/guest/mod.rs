//! A real x86-64 kernel under QEMU's software emulation, with no network and no privileges.
//!
//! The guest's program and the host share [`SHARED_LEN`] bytes, as the memory of a PCI device in
//! slot 5, and take turns by writing a newline to the second serial port. The guest's clock counts
//! 64 ns for each instruction and jumps ahead while it is idle, so sleeping there is nearly free, and a busy host
//! changes nothing that the guest can see.

mod initramfs;
mod tether;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::address_space;

/// The size of the shared memory.
pub const SHARED_LEN: u64 = 32 << 20;

/// The address space that QEMU takes beside the guest's memory.
const QEMU_LEN: u64 = 2 << 30;

/// How many of the console's last lines an error shows.
const LINES_SHOWN: usize = 12;

/// What to boot.
pub struct Machine<'a> {
    /// `qemu-system-x86_64`.
    pub qemu: &'a Path,
    /// The kernel's image.
    pub kernel: &'a Path,
    /// More of the kernel's command line.
    pub parameters: &'a str,
    /// The names and contents of the files in the root. `init` is run.
    pub files: &'a [(&'a str, &'a [u8])],
    /// The cores of its one socket.
    pub cpus: u16,
    /// In MiB.
    pub memory: u64,
    /// How long the guest may take for one turn, its boot included.
    pub patience: Duration,
}

/// A running guest. It ends when this is dropped, or when this program ends.
pub struct Guest {
    qemu: Child,
    _tether: tether::Tether,
    shared: File,
    patience: Duration,
    /// The console, and QEMU's own messages.
    log: File,
}

impl Guest {
    /// Returns when the guest's program has ended its first turn.
    pub fn boot(machine: &Machine) -> io::Result<Self> {
        let len = (machine.memory << 20) + QEMU_LEN;
        address_space::require_for_child("the guest", len, Some("lower --memory"))
            .map_err(io::Error::other)?;
        let folder = tempfile::Builder::new()
            .prefix("understudy-guest-")
            .tempdir()?;
        fs::write(
            folder.path().join("initramfs"),
            initramfs::pack(machine.files)?,
        )?;
        let shared = File::create_new(folder.path().join("shared"))?;
        shared.set_len(SHARED_LEN)?;
        let log = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(folder.path().join("log"))?;
        let mut command = Command::new(machine.qemu);
        command
            .current_dir(&folder)
            .args([
                "-accel",
                "tcg",
                "-icount",
                "shift=6,sleep=off",
                "-nodefaults",
                "-no-user-config",
                "-no-reboot",
            ])
            .args(["-nic", "none", "-display", "none", "-initrd", "initramfs"])
            .args([
                "-smp",
                &format!("{0},sockets=1,cores={0}", machine.cpus),
                "-m",
                &format!("{}M", machine.memory),
            ])
            .args([
                "-object",
                &format!(
                    "memory-backend-file,id=shared,share=on,mem-path=shared,size={SHARED_LEN}"
                ),
            ])
            .args(["-device", "ivshmem-plain,memdev=shared,addr=5"])
            .args([
                "-chardev",
                "file,id=console,path=log,append=on",
                "-serial",
                "chardev:console",
            ])
            .args([
                "-chardev",
                "stdio,id=bell,signal=off",
                "-serial",
                "chardev:bell",
            ])
            .args([
                "-append",
                &format!("console=ttyS0 quiet panic=-1 {}", machine.parameters),
            ])
            .arg("-kernel")
            .arg(machine.kernel)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log.try_clone()?);
        let (qemu, _tether) = tether::spawn(command)?;
        let mut guest = Self {
            qemu,
            _tether,
            shared,
            patience: machine.patience,
            log,
        };
        // QEMU then has its files open, and their folder goes.
        guest.wait().map(|()| guest)
    }

    /// Puts bytes at the start of the shared memory, and gives the guest a turn.
    pub fn take_turn(&mut self, request: &[u8]) -> io::Result<()> {
        self.shared.write_all_at(request, 0)?;
        // If QEMU has ended, waiting says why.
        _ = self
            .qemu
            .stdin
            .as_mut()
            .expect("it is piped")
            .write_all(b"\n");
        self.wait()
    }

    /// Reads the shared memory.
    pub fn read(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.shared
            .read_exact_at(&mut bytes, offset)
            .map(|()| bytes)
    }

    fn wait(&mut self) -> io::Result<()> {
        let bell = self.qemu.stdout.as_mut().expect("it is piped");
        let limit = Timespec::try_from(self.patience).map_err(io::Error::other)?;
        let failure = match rustix::io::retry_on_intr(|| {
            poll(&mut [PollFd::new(bell, PollFlags::IN)], Some(&limit))
        })? {
            0 => format!(
                "the guest did not answer within {} s",
                self.patience.as_secs()
            ),
            _ if bell.read(&mut [0])? == 1 => return Ok(()),
            _ => "the guest ended".to_owned(),
        };
        let mut logs = vec![0; self.log.metadata()?.len() as usize];
        self.log.read_exact_at(&mut logs, 0)?;
        let log = String::from_utf8_lossy(&logs);
        let lines: Vec<&str> = log.lines().collect();
        let last = &lines[lines.len().saturating_sub(LINES_SHOWN)..];
        Err(io::Error::other(
            [&[failure.as_str()], last].concat().join("\n"),
        ))
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        _ = self.qemu.kill();
        _ = self.qemu.wait();
    }
}
