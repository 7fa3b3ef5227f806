//! Changes a copy of a real subject, checks that copy, and requires what the change should come to.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use understudy::internal::{DebianSuite, Workshop, run};

use crate::sandbox::{Sandbox, items, repository, text};
use crate::trees::{copy, edit};

/// What a check must say of a changed subject.
#[derive(Clone, Copy)]
pub enum Verdict {
    /// It fails, with a new finding under this rule.
    Breaks(&'static str),
    /// It passes, and this known defect has gone.
    Fixes(&'static str),
    /// It passes. The name of the defect that it fixes stays, for another CPU or for other defects in the same cases.
    Passes,
}

/// An edit to a source file.
pub struct Change {
    pub name: &'static str,
    pub file: &'static str,
    pub old: &'static str,
    pub new: &'static str,
    pub verdict: Verdict,
}

/// An edit to the machine code in a static library. The bytes are in hex.
pub struct BinaryChange {
    pub name: &'static str,
    pub old: &'static str,
    pub new: &'static str,
    pub verdict: Verdict,
}

impl Change {
    /// A copy of a tree that has this change.
    pub fn apply(&self, source: &Path) -> PathBuf {
        let tree = copy(source, self.name);
        edit(&tree.join(self.file), self.old, self.new);
        tree
    }

    /// A folder that has only the changed file.
    pub fn apply_to_file(&self, source: &Path) -> PathBuf {
        let folder = folder_for(self.name);
        let file = folder.join(self.file);
        fs::write(&file, fs::read(source.join(self.file)).unwrap()).unwrap();
        edit(&file, self.old, self.new);
        folder
    }
}

/// It stays the same, so that the cache does not grow with every run.
fn folder_for(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&folder).unwrap();
    folder
}

impl BinaryChange {
    /// A folder that has only the changed archive.
    pub fn apply(&self, archive: &Path) -> PathBuf {
        let old = hex::decode(self.old).unwrap();
        let new = hex::decode(self.new).unwrap();
        let mut bytes = fs::read(archive).unwrap();
        let places =
            Vec::from_iter((0..bytes.len()).filter(|start| bytes[*start..].starts_with(&old)));
        assert_eq!(
            places.len(),
            1,
            "{}: places in {}",
            self.name,
            archive.display()
        );
        bytes[places[0]..][..old.len()].copy_from_slice(&new);
        let folder = folder_for(self.name);
        fs::write(folder.join(archive.file_name().unwrap()), bytes).unwrap();
        folder
    }
}

/// A subject, and how many cases are enough for it. `None` is a default check.
pub struct Trial {
    pub subject: &'static str,
    pub cases: Option<u32>,
}

impl Trial {
    /// Checks the build at a path, with an environment variable of the change's name.
    pub fn require(&self, path: &Path, name: &str, verdict: Verdict) {
        let sandbox = Sandbox::new();
        let subject = format!("{}={}", self.subject, path.display());
        let mut command = sandbox.command(
            "understudy",
            &["check", "--format", "json", "--subject", &subject],
        );
        if let Some(cases) = self.cases {
            command.args(["--cases", &cases.to_string()]);
        }
        let output = command.env(name, "1").output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        let result: Value =
            serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{name}: {errors}"));
        let run = &result["runs"][0];
        let new = items(&run["findings"])
            .iter()
            .filter(|finding| finding["known"] == false);
        let rules = Vec::from_iter(new.map(|finding| text(&finding["rule"])));
        let context = format!("{name}: the new findings are {rules:?}\n{errors}");
        match verdict {
            Verdict::Breaks(rule) => {
                assert!(rules.contains(&rule), "{context}");
                assert_eq!(output.status.code(), Some(1), "{context}");
            }
            Verdict::Passes => assert_eq!(output.status.code(), Some(0), "{context}"),
            Verdict::Fixes(defect) => {
                assert_eq!(output.status.code(), Some(0), "{context}");
                assert!(
                    items(&run["absent_defects"]).contains(&defect.into()),
                    "{context}"
                );
            }
        }
    }

    /// Builds the subject once for each change.
    pub fn require_each(&self, source: &Path, changes: &[Change]) {
        for change in changes {
            self.require(&change.apply(source), change.name, change.verdict);
        }
    }

    /// Builds a crate once, since that is slow. `PLANTED` in a change becomes a test of whether it is its turn.
    pub fn require_each_in_one_build(&self, source: &Path, changes: &[Change]) {
        let tree = copy(source, &format!("{}-with-switches", self.subject));
        for change in changes {
            let is_planted = format!("std::env::var_os({:?}).is_some()", change.name);
            edit(
                &tree.join(change.file),
                change.old,
                &change.new.replace("PLANTED", &is_planted),
            );
        }
        for change in changes {
            self.require(&tree, change.name, change.verdict);
        }
    }
}

pub fn debian_source(package: &str, folder: &str) -> PathBuf {
    let workshop = Workshop::enter(None).unwrap();
    workshop
        .debian_source(DebianSuite::Trixie, package, folder)
        .unwrap()
        .root
}

pub fn debian_packages(suite: DebianSuite, names: &[&str]) -> PathBuf {
    let workshop = Workshop::enter(None).unwrap();
    workshop.debian_packages(suite, names).unwrap().root
}

/// The source of one of this workspace's dependencies.
pub fn crate_source(name: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["metadata", "--format-version", "1", "--locked"])
        .current_dir(repository());
    let metadata: Value = serde_json::from_str(&run(&mut cargo).unwrap()).unwrap();
    let package = items(&metadata["packages"])
        .iter()
        .find(|package| package["name"] == name)
        .unwrap();
    Path::new(text(&package["manifest_path"]))
        .parent()
        .unwrap()
        .to_owned()
}

pub fn find_file(tree: &Path, name: &str) -> PathBuf {
    let mut files = walkdir::WalkDir::new(tree).into_iter().flatten();
    files
        .find(|file| file.file_name() == name)
        .unwrap()
        .into_path()
}
