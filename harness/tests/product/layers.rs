//! The modules of the harness import only those below them, as `docs/architecture.md` says.

use std::path::Path;

/// From the bottom up.
const LAYERS: [&[&str]; 9] = [
    &["error"],
    &["disassembly", "elf_symbols", "files", "word"],
    &["report"],
    &["verdict"],
    &["engine"],
    &["setup"],
    &["suites", "bitfield", "cgroup", "frames", "gds", "patch"],
    &["replay"],
    &["check", "fuzzer", "registry", "doctor", "cli"],
];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|modules| modules.contains(&module))
}

#[test]
fn no_module_imports_one_above_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut imports = 0;
    for entry in walkdir::WalkDir::new(&source) {
        let file = entry.unwrap().into_path();
        let module = file
            .strip_prefix(&source)
            .unwrap()
            .iter()
            .next()
            .map(Path::new)
            .and_then(Path::file_stem);
        let Some(own) = module
            .filter(|_| file.is_file())
            .and_then(|name| layer(name.to_str()?))
        else {
            continue;
        };
        let text = std::fs::read_to_string(&file).unwrap();
        for code in text
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"))
        {
            for path in code.split("crate::").skip(1) {
                let name = path
                    .split(|next: char| !next.is_alphanumeric() && next != '_')
                    .next()
                    .unwrap();
                assert!(layer(name) <= Some(own), "{}: {code}", file.display());
                imports += 1;
            }
        }
    }
    assert!(imports > 100);
}
