//! The long form: libFuzzer keeps each input that reaches new code, and mutates those.

use crate::Target;
use anyhow::{Result, ensure};
use std::ffi::{CString, c_char, c_int};
use std::{fs, sync::OnceLock};

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(
        count: &mut c_int,
        arguments: &mut *const *const c_char,
        run: unsafe extern "C" fn(*const u8, usize) -> c_int,
    ) -> c_int;
}

static TARGET: OnceLock<&Target> = OnceLock::new();

/// A panic aborts here, and libFuzzer then saves the input.
unsafe extern "C" fn run_one(input: *const u8, len: usize) -> c_int {
    // SAFETY: libFuzzer passes an allocation of that length.
    TARGET.wait().accepts(unsafe { std::slice::from_raw_parts(input, len) });
    0
}

/// The corpus in `folder` grows from run to run.
pub fn run(target: &'static Target, folder: &str, flags: &[&str]) -> Result<()> {
    TARGET.get_or_init(|| target);
    let (corpus, dictionary) = (format!("{folder}/corpus"), format!("{folder}/words"));
    fs::create_dir_all(&corpus)?;
    for (index, seed) in (target.seeds)().iter().enumerate() {
        fs::write(format!("{corpus}/seed-{index}"), seed)?;
    }
    let words = target.words.split_whitespace().map(|word| format!("{word:?}\n"));
    fs::write(&dictionary, String::from_iter(words))?;

    let own = [format!("-dict={dictionary}"), format!("-artifact_prefix={folder}/"), corpus];
    let all = ["parsers"].iter().chain(flags).copied().chain(own.iter().map(String::as_str));
    let all = all.map(CString::new).collect::<Result<Vec<_>, _>>()?;
    let pointers = Vec::from_iter(all.iter().map(|argument| argument.as_ptr()));
    let (mut count, mut arguments) = (pointers.len() as c_int, pointers.as_ptr());
    // SAFETY: there are that many strings, which outlive the call.
    let status = unsafe { LLVMFuzzerRunDriver(&mut count, &mut arguments, run_one) };
    ensure!(status == 0, "libFuzzer gave status {status}");
    Ok(())
}
