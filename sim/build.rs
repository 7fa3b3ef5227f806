//! Compiles the stand-in libraries, which then travel inside the binary.

fn main() {
    println!("cargo::rerun-if-changed=standin/library.c");
    println!("cargo::rerun-if-changed=standin/unmodelled.txt");
    #[cfg(feature = "gds")]
    libraries::build();
}

#[cfg(feature = "gds")]
mod libraries {
    use std::path::{Path, PathBuf};

    use understudy_model::gds::gpu::{Api, DRIVER_VERSION, Function};

    const UNMODELLED: &str = include_str!("standin/unmodelled.txt");

    pub fn build() {
        let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
        compile(&out, "libcufile.so.0", Api::CuFile, DRIVER_VERSION);
        compile(&out, "libcudart.so.12", Api::Runtime, 12090);
        compile(&out, "libcudart.so.13", Api::Runtime, 13000);
        compile(&out, "libcuda.so.1", Api::Driver, DRIVER_VERSION);
    }

    /// The lines that `library.c` includes.
    fn function_list(api: Api) -> String {
        let mut list = String::new();
        let own = Function::all().filter(|function| function.api == api);
        for function in own.filter(|function| !function.name.starts_with("understudy")) {
            let name = function.name;
            let unversioned = name.split("_v").next().unwrap_or(name);
            list += &format!("MODELLED({name}, {unversioned}, {})\n", function.since);
            if name == unversioned && Function::named(&format!("{name}_v2")).is_none() {
                list += &format!("SECOND_VERSION({name})\n");
            }
        }
        let names = UNMODELLED.lines().filter(|line| !line.starts_with('#'));
        for name in names
            .flat_map(str::split_whitespace)
            .filter(|name| Api::of(name) == api)
        {
            list += &format!("UNMODELLED({name})\n");
        }
        list
    }

    fn compile(out: &Path, name: &str, api: Api, release: u32) {
        let list = out.join(format!("{name}.list"));
        std::fs::write(&list, function_list(api)).expect("OUT_DIR is writable");
        let compiler = cc::Build::new()
            .opt_level(1)
            .debug(false)
            .pic(true)
            .get_compiler();
        let mut command = compiler.to_command();
        command
            .args([
                "-shared",
                "-s",
                "-pthread",
                "standin/library.c",
                "-Wl,-Bsymbolic",
                "-Wl,-z,nodelete",
            ])
            .arg("-o")
            .arg(out.join(name))
            .arg(format!("-Wl,-soname,{name}"))
            .arg(format!("-DRELEASE={release}"))
            .arg(format!("-D{}", format!("{api:?}").to_uppercase()))
            .arg(format!("-DFUNCTIONS=\"{}\"", list.display()));
        // Programs that were linked against the real runtime ask for its name as their symbols' version.
        if api == Api::Runtime {
            let script = out.join(format!("{name}.map"));
            std::fs::write(&script, format!("{name} {{ global: *; }};\n"))
                .expect("OUT_DIR is writable");
            command
                .arg("-Xlinker")
                .arg(format!("--version-script={}", script.display()));
        }
        let is_built = command.status().is_ok_and(|status| status.success());
        assert!(is_built, "cannot compile {name}: {command:?}");
    }
}
