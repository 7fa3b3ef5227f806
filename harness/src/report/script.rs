//! What tells apart the programs that one interpreter runs.

use std::ffi::OsString;
use std::path::Path;

use crate::files::digest;

/// Without a version, as `python3.11` has one.
const INTERPRETERS: &[&str] = &[
    "sh", "ash", "bash", "dash", "ksh", "mksh", "zsh", "fish", "python", "pypy", "perl", "ruby",
    "node", "lua", "php",
];
/// Programs that run another.
const WRAPPERS: &[&str] = &[
    "env", "busybox", "timeout", "nice", "nohup", "setsid", "stdbuf",
];
/// A module of Python that runs the script after it.
const AS_CUPY: &str = "understudy_array.as_cupy";
/// Options of a shell whose value is no script.
const SHELL_SETTINGS: &[&str] = &["-o", "+o", "-O", "+O"];

fn file_name(word: &str) -> &str {
    Path::new(word)
        .file_name()
        .and_then(|name| name.to_str())
        .unwrap_or(word)
}

fn is_among(word: &str, programs: &[&str]) -> bool {
    programs.contains(
        &file_name(word).trim_end_matches(|last: char| last.is_ascii_digit() || last == '.'),
    )
}

/// The file that a command has an interpreter run, or a digest of the code that it gives one. Any other program is
/// known by its name alone, since its arguments often hold temporary paths.
pub fn script_of(command: &[OsString]) -> Option<String> {
    let words: Vec<String> = command
        .iter()
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    script_in(&words)
}

fn script_in(words: &[String]) -> Option<String> {
    let (program, arguments) = words.split_first()?;
    if is_among(program, WRAPPERS) {
        let is_setting = |word: &String| {
            word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
                || word.contains('=')
        };
        let wrapped = &arguments[arguments.iter().position(|word| !is_setting(word))?..];
        let name = file_name(&wrapped[0]);
        return Some(match script_in(wrapped) {
            Some(script) => format!("{name} {script}"),
            None => name.to_owned(),
        });
    }
    if !is_among(program, INTERPRETERS) {
        return None;
    }
    let code_options: &[char] = if file_name(program).ends_with("sh") {
        &['c']
    } else {
        &['c', 'e', 'E', 'r']
    };
    let mut is_code = false;
    let mut rest = arguments.iter();
    while let Some(word) = rest.next() {
        if SHELL_SETTINGS.contains(&word.as_str()) || (word.starts_with('-') && word.ends_with('o'))
        {
            rest.next();
        } else if word.starts_with('-') {
            is_code |= !word.starts_with("--") && word.contains(code_options);
        } else if is_code {
            return Some(format!("-c {:08x}", digest(word.as_bytes()) >> 32));
        } else if word != AS_CUPY {
            return Some(file_name(word).to_owned());
        }
    }
    None
}

#[cfg(test)]
mod tests {
    fn script(command: &str) -> Option<String> {
        super::script_in(&shlex::split(command).unwrap())
    }

    #[test]
    fn an_interpreters_program_is_its_script() {
        for (command, expected) in [
            ("./loader /tmp/x1", None),
            ("sh", None),
            ("/bin/sh -e /tmp/x1/stop.sh now", Some("stop.sh")),
            ("bash -euo pipefail stop.sh", Some("stop.sh")),
            ("python3.11 -u -m pytest", Some("pytest")),
            ("python3 -m understudy_array.as_cupy a.py", Some("a.py")),
            ("env A=1 timeout 5 sh stop.sh", Some("timeout sh stop.sh")),
        ] {
            assert_eq!(script(command).as_deref(), expected, "{command}");
        }
    }

    #[test]
    fn code_on_the_command_line_counts_whole_and_its_arguments_do_not() {
        assert_ne!(
            script("sh -c 'rmdir /a/job'"),
            script("sh -c 'rmdir /b/job'")
        );
        assert_eq!(
            script("sh -c 'rmdir $0' one"),
            script("sh -ec 'rmdir $0' two")
        );
    }
}
