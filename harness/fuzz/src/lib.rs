//! What the fuzz targets share.

/// A libFuzzer target for `UNDERSTUDY_SUBJECT`, or else for some subjects that need no set-up.
#[macro_export]
macro_rules! target {
    ($suite:ty, $($default:literal),+) => {
        thread_local! {
            static FUZZER: std::cell::RefCell<understudy::Fuzzer<$suite>> = {
                let chosen = std::env::var("UNDERSTUDY_SUBJECT");
                let specs = chosen.as_deref().map_or(vec![$($default),+], |spec| vec![spec]);
                let subjects = specs.into_iter().flat_map(|spec| understudy::Subject::named(spec).unwrap());
                understudy::Fuzzer::new(subjects).unwrap().into()
            };
        }

        libfuzzer_sys::fuzz_target!(|bytes: &[u8]| FUZZER.with_borrow_mut(|fuzzer| fuzzer.test(bytes)));
    };
}
