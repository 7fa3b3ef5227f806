//! What the fuzz targets share.

/// A libFuzzer target for a suite's reference, and for `UNDERSTUDY_SUBJECT` or else `$default`.
#[macro_export]
macro_rules! target {
    ($suite:ty, $default:literal) => {
        thread_local! {
            static FUZZER: std::cell::RefCell<understudy::Fuzzer<$suite>> = {
                let chosen = std::env::var("UNDERSTUDY_SUBJECT").unwrap_or($default.into());
                let subjects = ["reference", &chosen].map(|spec| understudy::Subject::named(spec).unwrap());
                understudy::Fuzzer::new(subjects.into_iter().flatten()).unwrap().into()
            };
        }

        libfuzzer_sys::fuzz_target!(|bytes: &[u8]| FUZZER.with_borrow_mut(|fuzzer| fuzzer.test(bytes)));
    };
}
