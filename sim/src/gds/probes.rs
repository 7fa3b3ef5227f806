//! The files by which programs find out that a host has a GPU and GPUDirect Storage.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use understudy_model::gds::gpu::MODULE_VERSION;

use crate::process::syscall::{FileAction, PathName};
use crate::process::{Call, Handled, Verdict};

const CONFIGURATION: &str = "/etc/cufile.json";
const MODULES: &str = "/proc/modules";
const FOLDERS: [&str; 5] = [
    "/run/udev",
    "/proc/driver/nvidia",
    "/proc/driver/nvidia-fs",
    "/sys/module/nvidia",
    "/sys/module/nvidia_fs",
];
/// `nvidia-fs` has this many nodes, however many GPUs there are.
const STORAGE_NODES: u32 = 16;
/// Where the files are in the kit's folder.
const ROOT: &str = "host";

fn files() -> [(&'static str, String); 6] {
    let [major, minor] = MODULE_VERSION;
    let modules = "nvidia_fs 262144 0 - Live 0x0000000000000000\nnvidia 1048576 1 nvidia_fs, Live 0x0000000000000000\n";
    [
        (CONFIGURATION, "{}\n".into()),
        (MODULES, modules.into()),
        (
            "/proc/driver/nvidia/version",
            "NVRM version: understudy Kernel Module  580.65.06\n".into(),
        ),
        (
            "/proc/driver/nvidia-fs/version",
            format!("{major}.{minor}\n"),
        ),
        (
            "/proc/driver/nvidia-fs/devcount",
            format!("{STORAGE_NODES}\n"),
        ),
        (
            "/sys/module/nvidia_fs/version",
            format!("{major}.{minor}.0\n"),
        ),
    ]
}

fn below(kit: &Path, path: &str) -> PathBuf {
    kit.join(format!("{ROOT}{path}"))
}

pub fn write_files(kit: &Path) -> io::Result<()> {
    for folder in FOLDERS.into_iter().chain(["/etc"]) {
        std::fs::create_dir_all(below(kit, folder))?;
    }
    for (path, text) in files() {
        std::fs::write(below(kit, path), text)?;
    }
    Ok(())
}

fn is_device_node(path: &str, devices: u32) -> bool {
    let is_below = |number: &str, count| number.parse().is_ok_and(|number: u32| number < count);
    match path.strip_prefix("/dev/nvidia") {
        Some("ctl" | "-uvm") => true,
        Some(rest) => match rest.strip_prefix("-fs") {
            Some(number) => is_below(number, STORAGE_NODES),
            None => is_below(rest, devices),
        },
        None => false,
    }
}

/// What a program finds at a path, if that is not the host's own.
pub fn stand_in(kit: &Path, path: &[u8], devices: u32) -> Option<PathBuf> {
    let path = str::from_utf8(path).ok()?.trim_end_matches('/');
    if is_device_node(path, devices) {
        return Some("/dev/null".into());
    }
    let is_about_gpus =
        path.contains("nvidia") || [CONFIGURATION, MODULES, FOLDERS[0]].contains(&path);
    if !is_about_gpus || !(FOLDERS.contains(&path) || files().iter().any(|(own, _)| *own == path)) {
        return None;
    }
    // A real `/run/udev` has more to say, and serves as well.
    if path == FOLDERS[0] && Path::new(path).exists() {
        return None;
    }
    Some(below(kit, path))
}

/// For a real cuFile, which must find no `nvidia-fs`. It never ends its search on a kernel that has no list of modules.
pub fn stand_in_for_real_library(path: &[u8]) -> Option<PathBuf> {
    if path == MODULES.as_bytes() {
        return Some("/dev/null".into());
    }
    None
}

/// Has a call that only looks, or opens a device, go to another path.
pub fn divert(call: &mut Call, name: PathName, action: FileAction, to: &Path) -> Handled {
    let only_looks = match action {
        FileAction::Open(flags) => {
            to.starts_with("/dev") || flags & libc::O_ACCMODE == libc::O_RDONLY
        }
        FileAction::Status(_) | FileAction::CheckAccess { .. } | FileAction::ReadLink(_) => true,
        _ => false,
    };
    if !only_looks {
        return Ok(Verdict::Pass);
    }
    let mut arguments = call.arguments();
    arguments[name.argument] = call.put_string(0, to.as_os_str().as_bytes())?;
    Ok(Verdict::Rewrite(arguments))
}
