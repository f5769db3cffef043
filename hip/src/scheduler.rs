//! The scheduling policy that the environment asks for.

use rt_core::{
    Runtime,
    schedule::{Scheduler, plugin},
};
use std::{env, error::Error, mem::ManuallyDrop, path::Path};

/// Puts the runtime under that policy, if there is one.
pub fn attach(runtime: &Runtime) -> rt_core::Result<()> {
    let Some(text) = env::var_os(Scheduler::VARIABLE).filter(|text| !text.is_empty()) else {
        return Ok(());
    };
    // As for the loader's own variables: whoever starts a setuid program must not choose its code.
    let load = |path: &str| match crate::variables::is_privileged() {
        true => Err("the program has more privileges than its user".into()),
        false => load(path).map_err(|error| error.source().unwrap_or(&error).to_string()),
    };
    // SAFETY: the user vouches for the plug-in, as for any preloaded library.
    runtime.schedule(unsafe { Scheduler::parse(&text.to_string_lossy(), load) }?)
}

fn load(path: &str) -> Result<*const plugin::Descriptor, libloading::Error> {
    // SAFETY: as above. The loader would search for a bare name.
    unsafe {
        let library = ManuallyDrop::new(libloading::Library::new(Path::new(".").join(path))?);
        Ok(*library.get(plugin::SYMBOL)?)
    }
}
