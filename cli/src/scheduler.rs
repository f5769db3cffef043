//! The option `--scheduler`.

use anyhow::Result;
use rt_core::schedule::{Scheduler, plugin};
use std::{env, error::Error, mem::ManuallyDrop, path, process::Command};

#[derive(clap::Args)]
pub struct Scheduling {
    /// Schedule the program's work by a policy: direct (the default), priority, fair, edf,
    /// partition, random, or the path of a plug-in. Example: fair:weight.1=3,weight.2=1
    #[arg(long, value_name = "NAME|FILE[:KEY=VALUE,...]")]
    scheduler: Option<String>,
}

impl Scheduling {
    /// Checks the policy and its keys, and has the library in `command` use them.
    pub fn put_under(self, command: &mut Command) -> Result<()> {
        let inherited = || env::var(Scheduler::VARIABLE).ok().filter(|text| !text.is_empty());
        let Some(mut text) = self.scheduler.or_else(inherited) else { return Ok(()) };
        let load =
            |path: &str| load(path).map_err(|error| error.source().unwrap_or(&error).to_string());
        // The program may change its folder, and the loader would search for a bare name.
        if let Some((file, _)) = plugin::split_path(&text) {
            text.replace_range(..file.len(), &path::absolute(file)?.to_string_lossy());
        }
        // SAFETY: the user vouches for the plug-in, as for the program.
        unsafe { Scheduler::parse(&text, load) }?;
        command.env(Scheduler::VARIABLE, text);
        Ok(())
    }
}

fn load(path: &str) -> Result<*const plugin::Descriptor, libloading::Error> {
    // SAFETY: as above.
    unsafe { Ok(*ManuallyDrop::new(libloading::Library::new(path)?).get(plugin::SYMBOL)?) }
}
