//! Hands libFuzzer's inputs to the target that `FUZZ_TARGET` names.

#![no_main]

use std::sync::LazyLock;

use holdover_fuzz::Target;

static TARGET: LazyLock<&Target> =
    LazyLock::new(|| Target::named(&std::env::var("FUZZ_TARGET").unwrap_or_default()));

libfuzzer_sys::fuzz_target!(
    init: {
        if let Some(folder) = std::env::var_os("FUZZ_SEED_INTO") {
            TARGET.write_seeds(folder.as_ref()).expect("the seeds are written");
        }
    },
    |input: &[u8]| (TARGET.run)(input)
);
