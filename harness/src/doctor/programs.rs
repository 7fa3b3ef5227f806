//! Whether `run` and `explore` work here. The program that they are tried on is `understudy --version`.

use std::fs;

use understudy_sim::process::{calls_refused_by_host, can_fix_addresses, can_trap_cpu_clock};

use super::{Host, Item, Status};
use crate::error::{Error, Result};

/// It is this program even if its file has been replaced.
const PROGRAM: &str = "/proc/self/exe";

pub fn examine(host: &Host) -> Vec<Item> {
    let mut items = Vec::new();
    #[cfg(feature = "cgroup")]
    items.extend(cgroup(host));
    #[cfg(feature = "gds")]
    items.push(gds(host));
    items.push(determinism(host));
    items
}

fn has_setting(name: &str, value: &str) -> bool {
    let path = format!("/proc/sys/{}", name.replace('.', "/"));
    fs::read_to_string(path).is_ok_and(|text| text.trim() == value)
}

fn seccomp_remedy(host: &Host) -> String {
    match host.container {
        Some(engine) => {
            format!("start the container with `{engine} run --security-opt seccomp=unconfined`")
        }
        None => "lift the seccomp filter that this process has inherited".into(),
    }
}

#[cfg(feature = "cgroup")]
fn namespace_remedy(host: &Host) -> String {
    // Each setting, the value that forbids user namespaces, and one that allows them. The first is Ubuntu's.
    const SETTINGS: [[&str; 3]; 4] = [
        ["kernel.apparmor_restrict_unprivileged_userns", "1", "0"],
        ["kernel.unprivileged_userns_clone", "0", "1"],
        ["user.max_user_namespaces", "0", "10000"],
        ["user.max_mnt_namespaces", "0", "10000"],
    ];
    let mut steps = Vec::new();
    if let Some(engine) = host.container {
        steps.push(format!(
            "start the container with `{engine} run --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`"
        ));
    }
    for [name, forbidding, allowing] in SETTINGS {
        if has_setting(name, forbidding) {
            steps.push(format!(
                "run `sudo sysctl -w {name}={allowing}` on the host"
            ));
        }
    }
    if steps.is_empty() {
        return "allow this user to make user namespaces and to mount /proc in them, or run as root".into();
    }
    steps.join(", and ")
}

fn ptrace_remedy(host: &Host) -> Option<String> {
    const SCOPE: &str = "kernel.yama.ptrace_scope";
    if has_setting(SCOPE, "3") {
        Some(format!(
            "set {SCOPE} to 1 in /etc/sysctl.d and reboot, since 3 cannot be lowered"
        ))
    } else if has_setting(SCOPE, "2") {
        Some(format!("run `sudo sysctl -w {SCOPE}=1` on the host"))
    } else if host.container.is_some() {
        Some(seccomp_remedy(host))
    } else {
        None
    }
}

/// An error's own words have the remedy, unless the host shows a more exact one.
fn failure(name: &'static str, error: &Error, host: &Host) -> Item {
    let mut item = Item::new(name, Status::Fails, error);
    if item.detail.contains("ptrace") {
        item.remedy = ptrace_remedy(host);
    }
    item
}

fn require_quiet_success(status: std::process::ExitStatus, stderr: &[u8]) -> Result<()> {
    if status.success() && stderr.is_empty() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(stderr);
    let first = said.lines().next().unwrap_or("nothing");
    Err(Error::new(format!(
        "a trial program has ended with {status}, and said: {first}"
    )))
}

#[cfg(feature = "cgroup")]
fn try_cgroup() -> Result<understudy_sim::cgroup::Namespaces> {
    use understudy_sim::cgroup::Simulator;
    use understudy_sim::process::Execution;
    let output = crate::cgroup::Command::new(PROGRAM)
        .arg("--version")
        .output()?;
    require_quiet_success(output.status, &output.stderr)?;
    crate::engine::threads::on_own_thread(|| {
        let simulator =
            Simulator::start(&[], Execution::Deterministic).map_err(Error::caused_by)?;
        Ok(simulator.namespaces())
    })
}

#[cfg(feature = "cgroup")]
fn cgroup(host: &Host) -> Vec<Item> {
    const NAME: &str = "cgroup";
    let namespaces = match try_cgroup() {
        Ok(namespaces) => namespaces,
        Err(error) => {
            let mut item = failure(NAME, &error, host);
            if item.detail.contains("cannot be protected") {
                item.remedy = Some(namespace_remedy(host));
            }
            return vec![item];
        }
    };
    let item = if !namespaces.has_own_mounts {
        let detail = "`cgroup run` and `explore` work, with Landlock to protect the host's cgroups. Without namespaces, \
            container runtimes cannot run and a search takes no snapshots, so it is slower";
        Item::new(NAME, Status::Limited, detail).with_remedy(namespace_remedy(host))
    } else if !namespaces.has_own_pids {
        let detail = "`cgroup run` and `explore` work. Without a pid namespace, a search takes no snapshots, so it is slower";
        Item::new(NAME, Status::Limited, detail).with_remedy(namespace_remedy(host))
    } else {
        Item::new(
            NAME,
            Status::Ok,
            "`cgroup run` and `explore` work, in namespaces of their own",
        )
    };
    let mut items = vec![item];
    let refused = calls_refused_by_host();
    if !refused.is_empty() {
        let detail = format!(
            "a seccomp filter refuses {} before the simulator can answer",
            refused.join(" and ")
        );
        items.push(
            Item::new("system-calls", Status::Limited, detail).with_remedy(seccomp_remedy(host)),
        );
    }
    items
}

#[cfg(feature = "gds")]
fn gds(host: &Host) -> Item {
    const NAME: &str = "gds";
    let output = match crate::gds::Command::new(PROGRAM).arg("--version").output() {
        Ok(output) => output,
        Err(error) => return failure(NAME, &error, host),
    };
    match require_quiet_success(output.status, &output.stderr) {
        Ok(()) => Item::new(NAME, Status::Ok, "`gds run` and `explore` work"),
        Err(error) => Item::new(NAME, Status::Fails, error)
            .with_remedy("set TMPDIR to a folder that is not mounted `noexec`, since the stand-ins are loaded from there"),
    }
}

fn determinism(host: &Host) -> Item {
    const NAME: &str = "determinism";
    if !can_fix_addresses() {
        let detail = "`explore` cannot turn off address randomisation, so a program that depends on its addresses will not repeat";
        Item::new(NAME, Status::Limited, detail).with_remedy(seccomp_remedy(host))
    } else if !can_trap_cpu_clock() {
        let detail =
            "under `explore`, a program that reads the CPU's counter itself gets the real time";
        Item::new(NAME, Status::Limited, detail).with_remedy("on AArch64, use Linux 6.12 or later")
    } else {
        Item::new(
            NAME,
            Status::Ok,
            "`explore` controls addresses and the CPU's counter",
        )
    }
}
