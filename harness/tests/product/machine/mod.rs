//! The deterministic machine under `explore`, and the terminal under `run`.

mod faults;
mod races;
mod reduction;
mod runtimes;
mod shortcuts;
mod terminal;
mod time;

/// A shell command, in which `$C` is the hierarchy.
fn shell(script: &str) -> [&str; 4] {
    ["sh", "-c", "C=/sys/fs/cgroup; eval \"$0\"", script]
}
