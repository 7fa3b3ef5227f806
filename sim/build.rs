//! Compiles the stand-in libraries, which then travel inside the binary.

fn main() {
    println!("cargo::rerun-if-changed=standin/library.c");
    #[cfg(feature = "gds")]
    libraries::build();
}

#[cfg(feature = "gds")]
mod libraries {
    use std::path::PathBuf;

    use understudy_model::gds::gpu::{Api, FUNCTIONS};

    pub fn build() {
        let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
        let compiler = cc::Build::new()
            .opt_level(1)
            .debug(false)
            .pic(true)
            .get_compiler();
        for (name, api, release) in [
            ("libcufile.so.0", Api::CuFile, 12060),
            ("libcudart.so.12", Api::Runtime, 12060),
            ("libcudart.so.13", Api::Runtime, 13000),
            ("libcuda.so.1", Api::Driver, 12060),
        ] {
            let own = FUNCTIONS
                .iter()
                .filter(|function| function.api == api && !function.name.starts_with("understudy"));
            let mut command = compiler.to_command();
            command
                .args([
                    "-shared",
                    "-s",
                    "-pthread",
                    "standin/library.c",
                    "-Wl,-Bsymbolic",
                    "-Wl,-z,nodelete",
                    "-o",
                ])
                .arg(out.join(name))
                .args([
                    format!("-Wl,-soname,{name}"),
                    format!("-DRELEASE={release}"),
                ])
                .arg(format!("-D{}", format!("{api:?}").to_uppercase()))
                .arg(format!(
                    "-DFUNCTIONS={}",
                    String::from_iter(own.map(|function| format!("EACH({})", function.name)))
                ));
            // Programs that were linked against the real runtime ask for its name as their symbols' version.
            if api == Api::Runtime {
                let script = out.join(format!("{name}.map"));
                std::fs::write(&script, format!("{name} {{ global: *; }};\n"))
                    .expect("OUT_DIR is writable");
                command
                    .arg("-Xlinker")
                    .arg(format!("--version-script={}", script.display()));
            }
            assert!(
                command.status().is_ok_and(|status| status.success()),
                "cannot compile {name}: {command:?}"
            );
        }
    }
}
