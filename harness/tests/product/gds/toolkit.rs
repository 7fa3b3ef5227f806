//! Programs that are built with NVIDIA's own headers and runtime.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::rules::assert_surface;
use super::sandbox;
use crate::packages::install;
use crate::sandbox::{Sandbox, fixture};

const HEADERS: [&str; 4] = ["cufile.h", "cuda.h", "driver_types.h", "cuda_runtime_api.h"];

/// NVIDIA's headers, and its static runtime. Its `libcufile` comes along, and is never loaded.
static TOOLKIT: LazyLock<PathBuf> = LazyLock::new(|| {
    let packages = [
        "nvidia-cuda-crt==13.5.79",
        "nvidia-cuda-runtime==13.5.76",
        "nvidia-cufile==1.20.1.14",
    ];
    install("gds-toolkit", &packages).join("nvidia/cu13")
});

fn with_toolkit(sandbox: &Sandbox, compiler: &str, arguments: &[&str]) {
    let include = format!("-I{}", TOOLKIT.join("include").display());
    sandbox
        .tool(compiler, &[&[&*include], arguments].concat())
        .exits(0);
}

fn link_statically(sandbox: &Sandbox, program: &str, option: &str) {
    let runtime = TOOLKIT.join("lib/libcudart_static.a");
    let source = fixture("gds/surface.c");
    let libraries = [
        "-Lsdk/lib",
        "-lcufile",
        "-lcuda",
        "-lstdc++",
        "-ldl",
        "-lrt",
    ];
    let inputs = [&source, runtime.to_str().unwrap(), option, "-o", program];
    with_toolkit(sandbox, "cc", &[&inputs[..], &libraries].concat());
}

#[test]
fn a_static_runtime_leads_to_the_stand_in() {
    let sandbox = sandbox();
    link_statically(&sandbox, "static", "-g");
    assert_surface(&sandbox, "static");
    let search = [
        "gds", "explore", "--faults", "none", "--", "./static", "vectored",
    ];
    sandbox.run(&search).exits(0);
}

#[test]
fn a_stripped_one_makes_the_result_incomplete() {
    let sandbox = sandbox();
    link_statically(&sandbox, "stripped", "-s");
    for command in [&["gds", "run", "--strict"][..], &["gds", "explore"]] {
        let finished = sandbox
            .run(&[command, &["--", "./stripped", "vectored"]].concat())
            .exits(3);
        assert!((finished.stdout + &finished.stderr).contains("-cudart shared"));
    }
}

fn matches(pattern: &str, text: &str) -> BTreeSet<String> {
    let pattern = Regex::new(pattern).unwrap();
    pattern
        .captures_iter(text)
        .map(|found| found[1].into())
        .collect()
}

fn own_headers(sandbox: &Sandbox) -> String {
    String::from_iter(HEADERS.map(|name| sandbox.read(format!("sdk/include/{name}"))))
}

#[test]
fn the_sdk_has_nvidias_values_and_sizes() {
    let sandbox = sandbox();
    let headers = own_headers(&sandbox);
    let mut values = BTreeSet::new();
    for members in matches(r"enum \w+ \{([^}(]*)\}", &headers) {
        values.extend(matches(r"\b([A-Za-z]\w+)", &members));
    }
    values.extend(matches(r"#define (\w+) [(\d]", &headers));
    values.retain(|name| !name.ends_with("_VERSION"));
    let types = matches(r"((?:struct|enum) \w+) \{", &headers);
    values.extend(types.iter().map(|name| format!("sizeof({name})")));
    assert!(values.len() > 900, "{}", values.len());

    let mut source =
        "#include <stdio.h>\n#include <cuda_runtime.h>\n#include <cufile.h>\nint main(void) {\n"
            .to_owned();
    for value in values {
        source += &format!("printf(\"{value} %ld\\n\", (long)({value}));\n");
    }
    sandbox.write("values.c", source + "}");
    with_toolkit(&sandbox, "cc", &["values.c", "-o", "theirs"]);
    sandbox
        .tool("cc", &["-Isdk/include", "values.c", "-o", "ours"])
        .exits(0);
    sandbox
        .tool(
            "sh",
            &["-c", "./ours >ours.txt && ./theirs | diff - ours.txt"],
        )
        .exits(0);
}

#[test]
fn the_sdk_has_nvidias_prototypes_and_all_of_cufile() {
    let sandbox = sandbox();
    let headers = own_headers(&sandbox);
    let mut source = "#include <cuda_runtime.h>\n#include <cufile.h>
        #define UNDERSTUDY_DEFAULT(value)
        #define UNDERSTUDY_DRIVER(name, ...) CUresult name(__VA_ARGS__)
        #define UNDERSTUDY_RUNTIME(name, ...) cudaError_t name(__VA_ARGS__)\n"
        .to_owned();
    let prototypes = matches(r"(?m)^((?:UNDERSTUDY_\w+\(|\w+ cuFile)[^;]*;)", &headers);
    assert!(prototypes.len() > 250, "{}", prototypes.len());
    // The headers also keep the forms that these have in CUDA 12.
    let older = [
        "(cuCtxCreate,",
        "(cuMemcpyBatchAsync,",
        "(cuStreamGetCaptureInfo,",
    ];
    source.extend(
        prototypes
            .into_iter()
            .filter(|prototype| !older.iter().any(|name| prototype.contains(name))),
    );
    // A second declaration of another type is an error.
    with_toolkit(
        &sandbox,
        "cc",
        &["-fsyntax-only", sandbox.write("prototypes.c", source)],
    );

    let theirs = std::fs::read_to_string(TOOLKIT.join("include/cufile.h")).unwrap();
    let function = r"(?m)^\w+ +(cuFile\w+) *\(";
    let ours = matches(function, &headers);
    assert!(ours.is_superset(&matches(function, &theirs)));
    for name in ours {
        let unversioned = name.trim_end_matches("_v2");
        assert!(
            understudy_model::gds::gpu::Function::named(unversioned).is_some(),
            "{name}"
        );
    }
}

#[test]
fn the_sdk_has_the_overloads_of_cpp() {
    let sandbox = sandbox();
    let source = "#include <cuda_runtime.h>\n#include <cufile.h>
        int main() {
            float *floats;
            cudaEvent_t event;
            cudaMallocManaged(&floats, 4);
            cudaHostAlloc(&floats, 4, cudaHostAllocDefault);
            cudaMallocAsync(&floats, 4, cudaStreamPerThread);
            cudaEventCreate(&event, cudaEventDisableTiming);
            cudaEventRecord(event);
            cudaMemcpyAsync(floats, floats, 4, cudaMemcpyDefault);
        }";
    let source = sandbox.write("overloads.cc", source);
    with_toolkit(&sandbox, "c++", &["-fsyntax-only", source]);
    sandbox
        .tool("c++", &["-fsyntax-only", "-Isdk/include", source])
        .exits(0);
}
