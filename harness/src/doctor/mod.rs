//! What this host allows, found out by trying it, and the remedy for the rest.

#[cfg(any(feature = "cgroup", feature = "gds"))]
mod programs;
mod tools;

use std::path::Path;

use serde::Serialize;

/// How well something works here.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// It works, less well than it could.
    Limited,
    /// A tool that only some jobs need is not installed.
    Missing,
    /// A command cannot run at all.
    Fails,
}

/// One thing that has been tried.
#[derive(Serialize)]
pub struct Item {
    pub name: &'static str,
    pub status: Status,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

impl Item {
    fn new(name: &'static str, status: Status, detail: impl ToString) -> Self {
        Self {
            name,
            status,
            detail: detail.to_string(),
            remedy: None,
        }
    }

    fn with_remedy(mut self, remedy: impl ToString) -> Self {
        self.remedy = Some(remedy.to_string());
        self
    }
}

/// The machine that the command runs on.
#[derive(Serialize)]
pub struct Host {
    pub kernel: String,
    pub cpu: &'static str,
    pub is_root: bool,
    /// `docker` or `podman`.
    pub container: Option<&'static str>,
}

impl Host {
    pub fn this() -> Self {
        let mut container = None;
        for (marker, engine) in [("/.dockerenv", "docker"), ("/run/.containerenv", "podman")] {
            if Path::new(marker).exists() {
                container = Some(engine);
            }
        }
        Self {
            kernel: rustix::system::uname().release().to_string_lossy().into(),
            cpu: std::env::consts::ARCH,
            is_root: rustix::process::geteuid().is_root(),
            container,
        }
    }

    pub fn examine(&self) -> Vec<Item> {
        let mut items = vec![self.kernel_version()];
        #[cfg(any(feature = "cgroup", feature = "gds"))]
        items.extend(programs::examine(self));
        #[cfg(any(feature = "frames", feature = "patch"))]
        items.push(emulator());
        items.extend(tools::examine());
        items
    }

    fn kernel_version(&self) -> Item {
        let oldest = procfs::KernelVersion::new(5, 9, 0);
        if self
            .kernel
            .parse()
            .is_ok_and(|own: procfs::KernelVersion| own < oldest)
        {
            let detail = format!("Linux {} is older than 5.9", self.kernel);
            return Item::new("kernel", Status::Limited, detail).with_remedy(
                "use a newer kernel for `run`, `explore` and `frames check --native`",
            );
        }
        Item::new("kernel", Status::Ok, format!("Linux {}", self.kernel))
    }
}

#[cfg(any(feature = "frames", feature = "patch"))]
fn emulator() -> Item {
    const NAME: &str = "emulator";
    match understudy_sim::cpu::Machine::new(understudy_model::cpu::Cpu::Aarch64) {
        Ok(_) => Item::new(
            NAME,
            Status::Ok,
            "`frames check` and `patch` can emulate CPUs",
        ),
        Err(error) => Item::new(NAME, Status::Fails, error),
    }
}
